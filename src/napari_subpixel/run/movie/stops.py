"""What the picture at each stop of a sliding window is made from."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...base.arrays import Index, Window
from ...data.frames import Frames
from ..job import Job
from ..task import Calibrations, Task
from .sliding import Timeline

FILLED = "The frame is blank or excluded, so the movie shows its nearest usable neighbour."


def movie_tasks(
    job: Job, timeline: Timeline, place: Index, frames: Frames, calibrations: Calibrations
) -> Iterator[Task]:
    """For the plane at `place`. A frame that fits none of its neighbours is shown as it was recorded."""
    excluded, stabilise, time_axis = job.known.excluded, timeline.sliding.stabilise, job.layout.time_axis
    placed = [frame for frame in timeline.frames if frame in calibrations and frame not in excluded]
    positions = np.array([timeline.position[frame] for frame in placed], int)
    for stop, frame in enumerate(timeline.stops):
        after = int(np.searchsorted(positions, timeline.position[frame]))
        either_side = placed[max(after - 1, 0) : after + 1]
        nearest = min(either_side, key=partial(timeline.distance, frame), default=frame)
        segment, around = calibrations[nearest] if placed else None, timeline.around(frame)
        usable = set(segment.used_frames) - excluded if segment else set()
        window = [neighbour for neighbour in around if neighbour in usable]
        replaceable = nearest == frame or frame in excluded or _blank(frames, frame, job.window)

        task = partial(Task, (*place[:time_axis], stop, *place[time_axis:]))
        if segment and nearest in around and replaceable and len(window) > 1:
            calibration = job.known.amend(segment.select(window).with_reference(nearest, keep_grid=stabilise))
            calibration = replace(calibration, held_out_error=None)  # that of the whole segment
            held_by, notes = calibration.motion if stabilise else None, () if nearest == frame else (FILLED,)
            yield from (task(block, nearest, calibration, held_by, notes) for block in job.blocks)
        else:
            held_by = segment.motion_of(nearest) if segment and stabilise else None
            yield from (task(block, frame, None, held_by) for block in job.blocks)


def _blank(frames: Frames, frame: int, window: Window) -> bool:
    channels = frames.only([frame]).read(0, window)
    return all(len(np.unique(channel[np.isfinite(channel)])) < 2 for channel in channels)
