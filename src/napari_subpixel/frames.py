"""A checked, lazy view of the user's stack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array, Window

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

    def only(self, indices: Sequence[int]) -> "Frames":
        """The frames with these indices in the stack."""
        position_of = {index: position for position, index in enumerate(self.indices)}
        return self.select(np.array([position_of[index] for index in indices]))

    def channel(self, channel: int) -> "Frames":
        return replace(
            self, load=lambda position, window: self.load(position, window)[channel : channel + 1], channels=1
        )

    def grey(self) -> "Frames":
        """The mean of the channels."""
        return self.mixed(np.full(self.channels, 1 / self.channels))

    def mixed(self, shares: Array) -> "Frames":
        """One channel, the sum of these shares of each. Channels without a share may be missing."""
        if self.channels == 1:
            return self
        return replace(
            self, load=lambda position, window: mixture(self.load(position, window), shares)[None], channels=1
        )


def mixture(channels: Array, shares: Array) -> Array:
    present = np.flatnonzero(shares)
    total = channels[present[0]] * np.float32(shares[present[0]])
    for number in present[1:]:
        total += channels[number] * np.float32(shares[number])
    return total
