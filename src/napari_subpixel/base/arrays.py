"""The arrays and rectangles that every module passes around, and a few small operations on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Index = tuple[int, ...]


class Window(NamedTuple):
    """A rectangle of pixels, which may reach beyond its picture.

    Attributes
    ----------
    top, left : int
        The first row and column.
    bottom, right : int
        One past the last row and column.
    """

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def corner(self) -> Array:
        return np.array([self.top, self.left])

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The slices that cut this window from an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def grown(self, margin: int) -> "Window":
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def scaled(self, factor: int) -> "Window":
        return Window(self.top * factor, self.left * factor, self.bottom * factor, self.right * factor)

    def clipped(self, bounds: "Window") -> "Window":
        return Window(
            max(self.top, bounds.top),
            max(self.left, bounds.left),
            min(self.bottom, bounds.bottom),
            min(self.right, bounds.right),
        )

    def blocks(self, rows: int, columns: int) -> list["Window"]:
        """Windows of this size that cover it, row by row. The last ones are cut short."""
        return [
            Window(top, left, top + rows, left + columns).clipped(self)
            for top in range(self.top, self.bottom, rows)
            for left in range(self.left, self.right, columns)
        ]


def binned(image: Array, by: int) -> Array:
    """The mean of each whole `by` x `by` block of the last two axes."""
    if by == 1:
        return image
    rows, columns = (size // by * by for size in image.shape[-2:])
    # Strided sums are several times faster than a mean over short axes.
    bands: Any = sum(image[..., start:rows:by, :columns] for start in range(by))
    blocks: Any = sum(bands[..., start::by] for start in range(by))
    return blocks / np.float32(by * by)


def contrast(image: Array) -> Array:
    """The range within each 3 x 3 neighbourhood, ignoring NaN."""
    return around(image, np.fmax) - around(image, np.fmin)


def around(image: Array, combine: Callable[..., Array]) -> Array:
    """Combine each pixel with its eight neighbours."""
    for _ in range(2):
        combined = image.copy(order="K")
        combine(combined[1:], image[:-1], out=combined[1:])
        combine(combined[:-1], image[1:], out=combined[:-1])
        image = combined.T
    return image


def evenly_spaced(count: int, most: int) -> Array:
    """Up to `most` different positions among `count`, from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).astype(int))
