"""Frames behind a Bayer filter, as colour frames in which each pixel has only one of its colours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..base.arrays import Array
from .indexing import shape_of, take
from .lazy import ArrayProtocol
from .stack import PIXEL, Stack

ORDERS = ("RGGB", "BGGR", "GRBG", "GBRG")
"""The colours of the first two pixels of the first row, and then of the second."""


def in_colour(stack: Stack) -> Stack:
    """The stack with a last axis of three colours, along which it repeats. Nothing is read or copied."""
    if stack.channel_axis is not None:
        if stack.channels != 3:
            raise ValueError(
                f"A mosaic has no channels, or red, green and blue, got {stack.channels}. Leave out cfa."
            )
        return stack
    return replace(
        stack,
        data=repeated(stack.data),
        axes=(*stack.axes, "colour"),
        scale=(*stack.scale, 1.0),
        units=(*stack.units, PIXEL),
        translate=(*stack.translate, 0.0),
        channel_axis=len(stack.shape),
        channel_names=(),
        coarser=(),
    )


def repeated(data: Any) -> Any:
    """An array three times over, along a new last axis."""
    return np.broadcast_to(data[..., None], (*data.shape, 3)) if type(data) is np.ndarray else _Repeated(data)


def filters(cfa: str, frame_shape: tuple[int, int]) -> Array:
    """(3, rows, columns) whether each pixel records red, green and blue."""
    colours = np.reshape(["RGB".index(letter) for letter in cfa], (2, 2))
    rows, columns = (np.arange(size) % 2 for size in frame_shape)
    return colours[np.ix_(rows, columns)] == np.arange(3)[:, None, None]


@dataclass(frozen=True, eq=False)
class _Repeated(ArrayProtocol):
    source: Any

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (*shape_of(self.source), 3)

    @property
    def dtype(self) -> np.dtype:
        return getattr(self.source, "dtype", np.dtype(np.float32))

    def __getitem__(self, key: Any) -> Array:
        *parts, colours = self._per_axis(key)
        return repeated(take(self.source, tuple(parts)))[..., colours]
