"""A checked, lazy view of the user's stack."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array, Window, binned

Loader = Callable[[int, Window], Array]


@dataclass(frozen=True, eq=False)
class Frames:
    """The chosen frames, in linear light. A frame's `position` is its place in `indices`."""

    load: Loader
    """From a position and a window within `bounds` to (channels, rows, columns), NaN where missing."""
    indices: tuple[int, ...]
    """The frames' indices in the stack."""
    shape: tuple[int, int]
    """(rows, columns) of a whole frame."""
    channels: int
    bounds: Window
    """The part of each frame that may be read."""

    def __len__(self) -> int:
        return len(self.indices)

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
            pixels[:, *inside.within(window)] = self.load(position, inside)

    def select(self, positions: Array) -> "Frames":
        return replace(
            self,
            load=lambda position, window: self.load(positions[position], window),
            indices=tuple(self.indices[position] for position in positions),
        )

    def channel(self, channel: int) -> "Frames":
        return replace(
            self, load=lambda position, window: self.load(position, window)[channel : channel + 1], channels=1
        )

    def grey(self) -> "Frames":
        """The mean of the channels."""
        if self.channels == 1:
            return self
        return replace(
            self, load=lambda position, window: self.read(position, window).mean(0, keepdims=True), channels=1
        )

    def binned(self, by: int) -> "Frames":
        """The same frames with pixels `by` times as wide."""
        if by == 1:
            return self
        top, left, bottom, right = self.bounds
        return replace(
            self,
            load=lambda position, window: binned(self.read(position, window.scaled(by)), by),
            shape=(self.shape[0] // by, self.shape[1] // by),
            bounds=Window(-(-top // by), -(-left // by), bottom // by, right // by),
        )
