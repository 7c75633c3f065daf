"""The unit of work: one block of one picture, with all that has been estimated for it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..assess.aligned import on_grid
from ..base.arrays import Array, Index, Window
from ..base.steps import Step, Steps, part
from ..base.workers import Workers
from ..data.frames import Frames
from ..methods.protocol import Problem
from ..methods.tiled import frames_for
from ..model.calibration import Calibration
from ..model.motion import Motion
from .job import Job
from .movie.transients import transients

Calibrations = dict[int, Calibration]
"""For each frame of a plane that could be placed, the calibration that serves it. A movie has several."""

AT_REST = Motion.from_shifts(np.zeros((1, 2)))
AS_RECORDED = "Nothing could be reconstructed, so the frame is shown as recorded, enlarged."
UNSEEN = "Parts of the held view that no frame of the window shows are 0."


@dataclass(frozen=True, eq=False)
class Task:
    """One block of one picture."""

    index: Index
    """The picture's, along the kept axes of the image."""
    block: Window
    reference: int
    calibration: Calibration | None
    """Without one, the picture is the reference frame, enlarged."""
    held_by: Motion | None = None
    """In a stabilised movie, how the frames that make the picture lie on its grid."""
    notes: tuple[str, ...] = ()


class Report(NamedTuple):
    """What is kept of a solved block beside its pixels."""

    objective: Array | None
    """None if nothing was reconstructed."""
    notes: tuple[str, ...] = ()
    calibration: Calibration | None = None
    """The method's own, if it has changed the task's."""
    unsupported: float | None = None


class SolvedBlock(NamedTuple):
    image: Array
    """(rows, columns[, channels]) as in a result."""
    edge_weights: Array
    """(4, rows, columns), NaN if nothing was reconstructed."""
    report: Report


def solve_task(task: Task, frames: Frames, job: Job, workers: Workers) -> Steps[SolvedBlock]:
    """`frames` are those of the task's plane. The steps' previews are the method's."""
    settings, calibration, factor = job.settings, task.calibration, job.settings.factor
    unseen = np.zeros((), bool) if task.held_by is None else _unseen(task.held_by, frames.shape, task.block)
    if calibration is None or unseen.all():
        yield Step("Solving", 0.0)
        light = np.zeros((frames.channels, *task.block.scaled(factor).shape), np.float32)
        if calibration is None:
            read = partial(frames.only([task.reference]).read, 0)
            light = np.nan_to_num(on_grid(read, frames, task.held_by or AT_REST, task.block, factor))
        report = Report(None, (AS_RECORDED if calibration is None else UNSEEN,))
        no_weights = np.full((4, *light.shape[1:]), np.nan, np.float32)
        return SolvedBlock(frames.to_picture(light), no_weights, report)

    frames = yield from part(frames_for(frames, calibration, task.block), 0, 0)
    # A motion that was given, or that other planes or pictures share, has to stay as it is.
    shared = job.sliding or (job.shared_motion and len(job.planes) > 1)
    own_motion = not (job.calibration or job.known.motion or shared)
    asked = factor, settings.strength, settings.nonnegative
    problem = Problem(frames, calibration, task.block, *asked, refine_motion=own_motion)
    light, edge_weights, objective, changed, unsupported = yield from job.method.solve(problem, workers)
    if job.sliding is not None:
        light += transients(frames, changed or calibration, task.block, light)
        light = np.maximum(light, 0) if settings.nonnegative else light
    notes: tuple[str, ...] = ()
    if unseen.any():
        # The prior fills these parts with a smear that could pass for the scene.
        light[:, unseen.repeat(factor, axis=0).repeat(factor, axis=1)], notes = 0, (UNSEEN,)
    return SolvedBlock(frames.to_picture(light), edge_weights, Report(objective, notes, changed, unsupported))


def _unseen(motion: Motion, frame_shape: tuple[int, int], window: Window) -> Array:
    """(rows, columns) the input pixels of the grid's window whose centres lie in none of the frames."""
    points = np.indices(window.shape).reshape(2, -1) + window.corner[:, None]
    unseen, size = np.ones(window.area, bool), np.array(frame_shape)[:, None]
    for chosen in np.arange(len(motion.matrices))[:, None]:
        places = motion.select(chosen).to_frames(points[:, unseen])[0]
        unseen[unseen] = ((places < -0.5) | (places > size - 0.5)).any(axis=0)
    return unseen.reshape(window.shape)
