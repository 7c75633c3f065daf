"""Each pixel minus its neighbour in four directions. The last two axes wrap around."""

import numpy as np

from ..base.arrays import Array
from ..model.prior import DIRECTIONS


def differences(image: Array) -> Array:
    """From (..., rows, columns) to (4, ..., rows, columns), in the order of `DIRECTIONS`."""
    return np.stack([image - np.roll(image, (-down, -across), (-2, -1)) for down, across in DIRECTIONS])


def differences_adjoint(values: Array) -> Array:
    """The transpose of `differences`: from (4, ..., rows, columns) to (..., rows, columns)."""
    image = values.sum(axis=0)
    for plane, direction in zip(values, DIRECTIONS, strict=True):
        image -= np.roll(plane, direction, (-2, -1))
    return image


def differences_power(rows: Array, columns: Array) -> Array:
    """Each difference's squared response, (4, len(rows), len(columns)), at cycles per pixel."""
    return np.stack(
        [4 * np.sin(np.pi * (down * rows[:, None] + across * columns)) ** 2 for down, across in DIRECTIONS]
    )
