"""A stack and its settings, checked against each other. Only `out` and the memory are left to `execute`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..base.arrays import Index, Window
from ..base.workers import core_count
from ..calibrate.known import Known
from ..data.corrections import corrected_frames
from ..data.frames import Frames
from ..data.gamma import curve_for, curve_title
from ..data.mosaic import in_colour
from ..data.stack import Stack
from ..methods import METHODS
from ..methods.protocol import Method, Size
from . import validation
from .layout import Layout
from .memory import image_memory, working_memory
from .movie.sliding import Sliding
from .settings import Settings

BLOCK_SIDE = 2048  # result pixels: many tiles for the threads to share, and little to lose if interrupted
BLOCK_STEP = 64  # input pixels; blocks start at its multiples, so that a pyramid can be binned block by block
DECODED = "The values were taken as {}, going by the file. If they are linear light, give a gamma of 1."
MOSAIC = "The frames were taken as {} mosaics, going by the file."


class Plane(NamedTuple):
    """One stack of frames within a job."""

    array: int
    """0 for the job's stack, and 1 and up for its siblings."""
    place: Index
    """Along the stack's `plane_axes`."""


class Job:
    """All that decides a result. No frame is read to make one. Raises a ValueError for bad input."""

    def __init__(
        self,
        stack: Stack,
        settings: Settings,
        *,
        siblings: Sequence[Stack] = (),
        shared_motion: bool = False,
        sliding: Sliding | None = None,
    ) -> None:
        if not isinstance(sliding, Sliding | None):
            raise ValueError(f"sliding must be a window, such as Sliding(length=9), got {sliding!r}.")
        for sibling in siblings:
            if sibling.shape != stack.shape:
                raise ValueError(
                    f"A sibling must have the stack's shape {stack.shape}, got {sibling.shape}. "
                    "Reconstruct it on its own."
                )
        self.notes: tuple[str, ...] = ()
        if settings.gamma is None and stack.gamma != 1:
            settings = replace(settings, gamma=stack.gamma)  # so that the settings alone repeat the run
            self.notes = (DECODED.format(curve_title(stack.gamma)),)
        axes = settings.frame_axis, settings.channel_axis
        self.stacks = [one.with_axes(*axes) for one in (stack, *siblings)]
        as_recorded = self.stacks[0].picture_axes == (len(stack.shape) - 2, len(stack.shape) - 1)
        if settings.cfa is None and stack.cfa and as_recorded:
            settings = replace(settings, cfa=stack.cfa)
            self.notes += (MOSAIC.format(stack.cfa),)
        self.settings, self.shared_motion, self.sliding = settings, shared_motion, sliding
        if settings.cfa:
            self.stacks = [in_colour(one) for one in self.stacks]
        self.stack = stack = self.stacks[0]
        self.method = method_of(settings)
        validation.check_method(self.method, settings)

        indices = validation.chosen_frames(settings, stack.shape[stack.frame_axis])
        gamma = curve_for(settings.gamma or 1.0, stack.data)
        frames = corrected_frames(
            stack, settings.mask, settings.dark, settings.flat, gamma, settings.cfa or None
        )
        self._frames = frames = frames.only(indices)
        self.known = validation.what_is_known(settings, frames, self.method)
        """Of all planes alike. `known_of` adds what differs between them."""
        self.calibration = validation.given_calibration(settings, frames, self.known, movie=bool(sliding))
        self.window, cut = validation.chosen_window(settings.region, stack.frame_shape)
        self.notes += cut

        layout = Layout.of(stack, self.window, settings.factor, indices[:: sliding.step] if sliding else None)
        self.blocks = blocks_of(self.window, settings.factor, self.method)
        at_once = len(indices) if sliding is None else min(sliding.length, len(indices))
        block = Size(at_once, stack.channels, self.blocks[0], settings.factor, self.known.psf)
        threads = settings.threads or core_count()
        self.working_memory = working_memory(stack, self.window, block, self.method, threads)
        """Bytes, beside the images."""
        images = sum(image_memory(layout, out) for out in (settings.out, *[None] * len(siblings)))
        self.layout = replace(layout, footprint=self.working_memory + images)

    @property
    def planes(self) -> list[Plane]:
        places = list(np.ndindex(*(self.stack.shape[axis] for axis in self.stack.plane_axes)))
        return [Plane(array, place) for array in range(len(self.stacks)) for place in places]

    def frames(self, plane: Plane) -> Frames:
        mask = self._frames.mask and self._frames.mask.plane(plane.place)
        return replace(self._frames, stack=self.stacks[plane.array].plane(plane.place), mask=mask)

    def known_of(self, plane: Plane) -> Known:
        lenses = validation.lenses_of(self.stacks[plane.array].plane(plane.place))
        return replace(self.known, lenses=None if self.known.psf else lenses)


def method_of(settings: Settings) -> Method:
    return METHODS[settings.method]() if isinstance(settings.method, str) else settings.method


def blocks_of(window: Window, factor: int, method: Method) -> list[Window]:
    """The parts of a picture that are solved, stored and checkpointed one at a time, wherever it goes."""
    return window.blocks(block_side(factor), block_side(factor)) if method.separable else [window]


def block_side(factor: int) -> int:
    """In input pixels."""
    return max(BLOCK_SIDE // factor // BLOCK_STEP, 1) * BLOCK_STEP
