"""The fine pixels on which part of the image is solved."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.arrays import Array, Window


@dataclass(frozen=True)
class Grid:
    """The fine pixels of a window of the reference frame, with a margin round them.

    Light from the margin reaches the window through the blur, so it is solved for too, and nothing
    has to be assumed about the scene beyond a border. Above and below lie dead rows that stay zero:
    they let kernels run over the flattened array without a test at either end.
    """

    window: Window
    """In input pixels."""
    factor: int
    margin: int
    """In fine pixels: the blur's radius, plus the spline's."""

    @cached_property
    def extent(self) -> Window:
        """All of the array, in fine pixels of the reference frame."""
        top, left, bottom, right = self.window.scaled(self.factor).grown(self.margin)
        return Window(top - self.margin, left, bottom + self.margin, right)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.extent.shape

    @property
    def live_rows(self) -> slice:
        return slice(self.margin, -self.margin)

    def zeros(self, *leading: int) -> Array:
        return np.zeros((*leading, *self.shape), np.float32)

    def crop(self, image: Array, window: Window | None = None) -> Array:
        """The fine pixels of `window`, by default the grid's own, from an array that fits the grid."""
        return image[..., *(window or self.window).scaled(self.factor).within(self.extent)]

    def enlarge(self, cells: Array) -> Array:
        """From one value per input pixel of the window to one per fine pixel, along the last two axes."""
        return cells.repeat(self.factor, axis=-2).repeat(self.factor, axis=-1)

    def embed(self, image: Array) -> Array:
        """The reverse of `crop`: the picture's border is repeated into the margin."""
        embedded = self.zeros()
        embedded[self.live_rows] = np.pad(image, self.margin, mode="edge")
        return embedded
