"""From a job to its tasks, plane by plane: calibrate, and then cut the pictures into blocks."""

from collections.abc import Iterator
from dataclasses import replace

from ..base.arrays import Window
from ..base.steps import Step, Steps, part
from ..base.workers import Workers
from ..calibrate.calibrate import calibrate, surroundings
from ..calibrate.known import Known
from ..calibrate.verify import verify
from ..data.limits import Unusable
from ..data.spool import with_frame_cache
from ..methods.tiled import frames_for
from ..model.calibration import Calibration
from .job import Job, Plane
from .movie.segments import calibrate_segments
from .movie.sliding import Timeline
from .movie.stops import movie_tasks
from .shared_motion import follow, signal_to_noise
from .task import Calibrations, Task


def plane_order(job: Job) -> Steps[list[Plane]]:
    """The order of work. The first plane that can be calibrated leads a shared motion."""
    planes = job.planes
    if not job.shared_motion or len(planes) == 1:
        return planes
    scores = {}
    for plane in planes:
        yield Step("Finding the clearest plane", 0.0)
        scores[plane] = signal_to_noise(job.frames(plane), job.window)
    return sorted(planes, key=scores.__getitem__, reverse=True)


class PlanePlan:
    """`frames` keeps what calibrating has decoded, so that the tasks need not decode it again."""

    def __init__(self, job: Job, plane: Plane, workers: Workers) -> None:
        self.job, self.plane, self.workers, self.frames = job, plane, workers, job.frames(plane)
        self.timeline = Timeline(job.known.frames, job.sliding) if job.sliding else None

    def calibrations(self, leads: Calibrations) -> Steps[Calibrations]:
        """Estimate what the job does not say. `leads` are another plane's, if its motion is shared."""
        job = self.job
        if job.calibration is not None:
            yield from verify(self.frames, job.window, job.known.amend(job.calibration), self.workers)
            return dict.fromkeys(job.calibration.used_frames, job.calibration)
        if self.timeline is None:
            studied = surroundings(job.window, self.frames.shape)
            self.frames = yield from part(self.frames.spooled(studied), 0, 0.1)
        return (yield from part(self._estimated(job.known_of(self.plane), leads), 0.1, 1))

    def tasks(self, calibrations: Calibrations) -> Steps[Iterator[Task]]:
        job, place = self.job, self.plane.place
        if (timeline := self.timeline) is not None:
            length, step = timeline.sliding.length, timeline.sliding.step
            at_once = length + self.workers.count * min(step, length)
            self.frames = replace(self.frames, stack=with_frame_cache(self.frames.stack, at_once))
            return movie_tasks(job, timeline, place, self.frames, calibrations)
        if not calibrations:
            reference = job.known.frames[job.known.reference_position or 0]
            return (Task(place, block, reference, None) for block in job.blocks)
        calibration = job.known.amend(next(iter(calibrations.values())))
        self.frames = yield from frames_for(self.frames, calibration, job.window)
        return (Task(place, block, calibration.reference, calibration) for block in job.blocks)

    def _estimated(self, known: Known, leads: Calibrations) -> Steps[Calibrations]:
        window, timeline = self.job.window, self.timeline
        if leads:
            held = timeline is not None and timeline.sliding.stabilise
            return (yield from follow(self._calibrate, None if held else window, known, leads))
        try:
            if timeline is not None:
                return (yield from calibrate_segments(self._calibrate, window, known, timeline))
            calibration = yield from self._calibrate(window, known)
            return dict.fromkeys(calibration.used_frames, calibration)
        except Unusable:
            named = self.job.settings.reference is not None
            if known.reference is None or (named and len(self.job.planes) == 1):
                raise
        # A region's first frame may be blank, and so may the one reference of all planes in this one.
        return (yield from part(self._estimated(replace(known, reference=None), leads), 1, 1))

    def _calibrate(self, region: Window, known: Known) -> Steps[Calibration]:
        return calibrate(self.frames, region, known, self.job.settings.factor, self.workers)
