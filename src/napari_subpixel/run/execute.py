"""The one loop from a job to its results. The functions, the docks and the command all run it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..base.compiled import is_compiled
from ..base.steps import Step, Steps, drain, mapped, part
from ..base.workers import Workers, open_workers
from ..data.limits import Unusable
from ..model.blur import convolve
from .collect import Collector
from .job import Job, Plane
from .memory import require_memory
from .output import ArrayOutput, Output
from .plan import PlanePlan, plane_order
from .preview import Preview
from .reuse import reusable_calibrations
from .series import Series
from .task import Calibrations, SolvedBlock, Task, solve_task

OPENING, CALIBRATING = 0.02, 0.45  # shares of the whole run and of a plane, for the progress bar
SMALL_PICTURE = 2**17  # fine pixels. It has too few tiles to share out, so each thread takes its own.


def execute(job: Job, output: Output | None = None, earlier: Series | None = None) -> Steps[Series]:
    """Run a job, step by step.

    The image goes to `output`, by default memory, as the siblings' always do. The calibrations of `earlier`
    are reused if they still hold.
    """
    outputs = [output or ArrayOutput(job.layout, job.settings.out)]
    outputs += [ArrayOutput(job.layout) for _ in job.stacks[1:]]
    require_memory(job.working_memory + sum(one.memory for one in outputs), job.layout)
    steps = _Execution(job, outputs, reusable_calibrations(earlier, job)).steps()
    return steps if is_compiled(convolve) else part(steps, 0, 1, "Compiling, once per install")


class _Execution:
    def __init__(self, job: Job, outputs: list[Output], reusable: dict[Plane, Calibrations]) -> None:
        self.job, self.outputs, self.reusable = job, outputs, reusable
        self.collectors = [Collector(job, output) for output in outputs]
        self.preview = Preview(job, outputs[0])
        self.pictures, self.blocks_done = math.prod(job.layout.shape[: job.layout.kept]) * len(outputs), 0
        self.leads: Calibrations = {}
        """Those whose motion the other planes share."""
        self.refusals: list[Unusable] = []

    def steps(self) -> Steps[Series]:
        job = self.job
        yield self.preview.added_to(Step("Starting", 0.0), job.window)
        for output in self.outputs:
            yield from part(output.open(), 0, OPENING)
        planes = yield from part(plane_order(job), OPENING, OPENING)
        share = (1 - OPENING) / len(planes)
        with open_workers(job.settings.threads, job.settings.scheduler) as workers:
            # Each plane is solved as soon as it is calibrated, so that there is something to preview early.
            for done, plane in enumerate(planes):
                steps = mapped(self._plane(PlanePlan(job, plane, workers), len(planes)), self._with_count)
                yield from part(steps, OPENING + done * share, OPENING + (done + 1) * share)
        first, *siblings = (collector.series() for collector in self.collectors)
        return replace(first, siblings=tuple(siblings))

    def _plane(self, plan: PlanePlan, planes: int) -> Steps[None]:
        plane, job = plan.plane, self.job
        output, collector = self.outputs[plane.array], self.collectors[plane.array]
        calibrating = part(self._calibrations(plan, planes), 0, CALIBRATING)
        calibrations = yield from mapped(calibrating, self.preview.added_to)
        collector.calibrations[plane.place] = calibrations
        if job.shared_motion:
            self.leads = self.leads or calibrations
        tasks = yield from part(plan.tasks(calibrations), CALIBRATING, CALIBRATING)

        share = (1 - CALIBRATING) / (len(job.blocks) * len(job.layout.times or [0]))
        for done, (task, steps) in enumerate(self._with_steps(tasks, plan, output)):
            if (report := output.saved_report(task)) is None:
                start = CALIBRATING + done * share
                shown = partial(self.preview.added_to, block=None if plane.array else task.block)
                block = yield from mapped(part(steps, start, start + share), shown)
                output.write(task, block)
                report = block.report
            collector.add(plane, task, report)
            self.blocks_done += 1
            if not plane.array:
                self.preview.written.append(task.block)

    def _calibrations(self, plan: PlanePlan, planes: int) -> Steps[Calibrations]:
        """Empty for a plane with nothing to reconstruct, which is an error only if all are."""
        plane, output = plan.plane, self.outputs[plan.plane.array]
        if (calibrations := output.saved_calibrations(plane.place)) is not None:
            return calibrations
        try:
            calibrations = self.reusable.get(plane) or (yield from plan.calibrations(self.leads))
        except Unusable as refusal:
            self.refusals.append(refusal)
            if len(self.refusals) == planes:
                raise self.refusals[0] from None
            return {}
        output.save_calibrations(plane.place, calibrations)
        return calibrations

    def _with_steps(
        self, tasks: Iterator[Task], plan: PlanePlan, output: Output
    ) -> Iterator[tuple[Task, Steps[SolvedBlock]]]:
        """Each task with the steps that solve it. A movie's small pictures are solved side by side."""
        job, frames, workers = self.job, plan.frames, plan.workers
        small = job.window.area * job.settings.factor**2 <= SMALL_PICTURE
        movie = len(job.layout.times or ()) > 1
        if not (small and movie and job.method.separable and workers.cluster is None):
            return ((task, solve_task(task, frames, job, workers)) for task in tasks)

        def solve_ahead(task: Task) -> tuple[Task, Steps[SolvedBlock]]:
            steps = solve_task(task, frames, job, Workers())
            return task, steps if output.saved_report(task) else _already_solved(drain(steps))

        return workers.map(solve_ahead, tasks)

    def _with_count(self, step: Step) -> Step:
        if self.pictures == 1:
            return step
        done = self.blocks_done // len(self.job.blocks)
        return replace(step, stage=f"{step.stage} ({done} of {self.pictures} pictures done)")


def _already_solved(block: SolvedBlock) -> Steps[SolvedBlock]:
    yield Step("Solving", 1.0)
    return block
