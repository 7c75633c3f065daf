"""The image so far, for whoever watches a run."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..base.arrays import Array, Window
from ..base.steps import Step
from .job import Job, Plane
from .output import Output

MOST_PIXELS = 2**26  # of a single picture, since each preview is a new array


class Preview:
    """A series shows the very array that is being filled. One picture is drawn over a frame, enlarged."""

    def __init__(self, job: Job, output: Output) -> None:
        self.job, self.output = job, output
        self.written: list[Window] = []

    def added_to(self, step: Step, block: Window | None = None) -> Step:
        """The step with the whole image as its preview. Its own preview, if any, is the light of `block`."""
        if self.job.layout.kept:
            filled = self.written and isinstance(self.output.image, np.ndarray)
            return replace(step, preview=(lambda: self.output.image) if filled else None)
        if block is None or math.prod(self.job.layout.shape) > MOST_PIXELS:
            return replace(step, preview=None)
        return replace(step, preview=partial(self._picture, block, step.preview))

    def _picture(self, block: Window, light: Callable[[], Array] | None) -> Array:
        layout = self.job.layout
        picture = self._frame.repeat(layout.factor, axis=1).repeat(layout.factor, axis=0)
        for place in map(layout.place, self.written):
            picture[place] = self.output.image[place]
        if light is not None:
            solved = self.job.frames(Plane(0, ())).to_picture(light())
            np.copyto(picture[layout.place(block)], solved, where=~np.isnan(solved))
        return picture

    @cached_property
    def _frame(self) -> Array:
        job, frames = self.job, self.job.frames(Plane(0, ()))
        position = job.calibration.reference_position if job.calibration else job.known.reference_position
        return frames.to_picture(np.nan_to_num(frames.read(position or 0, job.window)))
