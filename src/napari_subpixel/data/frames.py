"""The chosen frames of one plane, read as linear light."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base.arrays import Array, Window
from ..base.steps import Steps
from .gamma import Gamma, decoded, encoded
from .indexing import finest, shape_of
from .mosaic import repeated
from .spool import spooled
from .stack import Stack


@dataclass(frozen=True, eq=False)
class Frames:
    """A lazy view. A frame's *index* is its number in the stack, its *position* its place in `indices`."""

    stack: Stack
    indices: tuple[int, ...]
    bounds: Window
    """The part of each frame that may be read."""
    gamma: Gamma = 1.0
    dark: Array | None = None
    """(channels or 1, rows, columns) subtracted from every frame."""
    response: Array | None = None
    """(channels or 1, rows, columns) by which every frame is divided; NaN where a pixel is masked or dead."""
    mask: Stack | None = None
    """True where valid, if that differs from frame to frame."""
    shares: Array | None = None
    """(the stack's channels,) if they are mixed into one."""
    cfa: str | None = None
    """The order of a mosaic's colours. `response` is then NaN where a colour is missing."""

    @classmethod
    def of(cls, stack: Stack) -> "Frames":
        """All of a stack, as it was recorded."""
        return cls(stack, tuple(range(stack.shape[stack.frame_axis])), Window(0, 0, *stack.frame_shape))

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns) of a whole frame."""
        return self.stack.frame_shape

    @property
    def channels(self) -> int:
        return self.stack.channels if self.shares is None else 1

    def read(self, position: int, window: Window | None = None) -> Array:
        """A new (channels, rows, columns) float32 array, NaN where missing or beyond `bounds`."""
        window = window or self.bounds
        pixels = np.empty((self.channels, *window.shape), np.float32)
        self.read_into(pixels, position, window)
        return pixels

    def read_into(self, pixels: Array, position: int, window: Window) -> None:
        inside = window.clipped(self.bounds)
        if inside != window:
            pixels.fill(np.nan)
        if inside.area:
            pixels[:, *inside.within(window)] = self._light(self.indices[position], inside)

    def _light(self, index: int, window: Window) -> Array:
        light = decoded(self.stack.read(index, window), self.gamma)
        if self.dark is not None:
            light = light - self.dark[:, *window.slices]
        if self.response is not None:
            light = light / self.response[:, *window.slices]
        if self.mask is not None:
            light = np.where(self.mask.read(index, window), light, np.float32(np.nan))
        if light.dtype.kind == "f" and (infinite := np.isinf(light)).any():
            light = np.where(infinite, np.nan, light)
        return light if self.shares is None else mixture(light, self.shares)

    def spooled(self, bounds: Window) -> Steps["Frames"]:
        """The frames' `bounds`, ready to be read many times over."""
        stack = yield from spooled(self.stack, self.indices, bounds)
        mask = self.mask and (yield from spooled(self.mask, self.indices, bounds))
        return replace(self, stack=stack, mask=mask, bounds=bounds)

    def only(self, indices: Sequence[int]) -> "Frames":
        """The frames with these indices in the stack."""
        return replace(self, indices=tuple(indices))

    def without(self, pixels: Array) -> "Frames":
        """These pixels, (rows, columns) bool, are missing from every frame."""
        response = np.ones((1, 1, 1), np.float32) if self.response is None else self.response
        return replace(self, response=np.where(pixels, np.float32(np.nan), response))

    def channel(self, channel: int) -> "Frames":
        return self.mixed(np.eye(self.channels)[channel])

    def mixed(self, shares: Array) -> "Frames":
        """One channel, the sum of these shares of each. Channels without a share may be missing."""
        return self if self.channels == 1 else replace(self, shares=shares)

    def in_array(self, array: Any) -> "Frames":
        """The same frames, read from another copy of the stack's array."""
        array = finest(array)
        if self.cfa and len(shape_of(array)) < len(self.stack.shape):
            array = repeated(array)
        if (shape := shape_of(array)) != self.stack.shape:
            raise ValueError(
                f"The result came from a stack of shape {self.stack.shape}, got {shape}. "
                "For a picture of a series, give series.stacks[index]."
            )
        return replace(self, stack=replace(self.stack, data=array))

    def channels_last(self, planes: Array) -> Array:
        """From (channels, rows, columns) to (rows, columns[, channels]), as users see pictures."""
        return (
            planes[0]
            if self.stack.channel_axis is None or self.shares is not None
            else np.moveaxis(planes, 0, -1)
        )

    def to_picture(self, light: Array) -> Array:
        """From (channels, rows, columns) of linear light to the form and the units of a result's image."""
        return encoded(self.channels_last(light), self.gamma)

    def to_light(self, picture: Any) -> Array:
        """The inverse of `to_picture`."""
        return decoded(np.moveaxis(np.atleast_3d(np.asarray(picture, np.float32)), -1, 0), self.gamma)


def mixture(channels: Array, shares: Array) -> Array:
    present = np.flatnonzero(shares)
    total = channels[present[0]] * np.float32(shares[present[0]])
    for number in present[1:]:
        total += channels[number] * np.float32(shares[number])
    return total
