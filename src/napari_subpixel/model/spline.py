"""Quadratic B-splines: how a grid of coefficients is read between its points.

Each value depends on 3 x 3 coefficients. A cubic spline would need 4 x 4, and three times the work
in the normal equations.
"""

import numpy as np

from ..base.arrays import Array
from ..base.compiled import inlined

HALF = np.float32(0.5)
Taps = tuple[np.float32, np.float32, np.float32]


def spline_transfer(frequencies: Array) -> Array:
    """What reading the spline does to its coefficients, on average over places; in cycles per point."""
    return np.sinc(frequencies) ** 3


@inlined
def split(place: np.float32) -> tuple[np.uint64, np.float32]:
    """The first of the three points that `place` (at least 0.5) reads, and its offset from the second."""
    first = np.int32(place - HALF)
    return np.uint64(first), place - np.float32(first + 1)


@inlined
def taps(offset: np.float32) -> Taps:
    below, above = HALF - offset, HALF + offset
    return HALF * below * below, np.float32(0.75) - offset * offset, HALF * above * above


@inlined
def derivative_taps(offset: np.float32) -> Taps:
    return offset - HALF, -offset - offset, offset + HALF


@inlined
def dot(first: Taps, second: Taps) -> np.float32:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inlined
def along_rows(coefficients: Array, row: np.uint64, column: np.uint64, weights: Taps) -> Taps:
    """The 3 x 3 coefficients from (row, column) on, each row reduced with `weights`."""
    # Unsigned indices spare numba's test for negative ones.
    one, two = np.uint64(1), np.uint64(2)
    first, second, third = column, column + one, column + two
    middle, last = row + one, row + two
    return (
        dot((coefficients[row, first], coefficients[row, second], coefficients[row, third]), weights),
        dot(
            (coefficients[middle, first], coefficients[middle, second], coefficients[middle, third]), weights
        ),
        dot((coefficients[last, first], coefficients[last, second], coefficients[last, third]), weights),
    )


@inlined
def value_at(coefficients: Array, row: np.float32, column: np.float32) -> np.float32:
    """The spline's value. The place must lie from 0.5 to less than 1.5 short of the grid's size."""
    first_row, row_offset = split(row)
    first_column, column_offset = split(column)
    return dot(along_rows(coefficients, first_row, first_column, taps(column_offset)), taps(row_offset))


@inlined
def value_and_gradient_at(coefficients: Array, row: np.float32, column: np.float32) -> Taps:
    """As `value_at`, followed by the spline's gradient down and across."""
    first_row, row_offset = split(row)
    first_column, column_offset = split(column)
    values = along_rows(coefficients, first_row, first_column, taps(column_offset))
    changes = along_rows(coefficients, first_row, first_column, derivative_taps(column_offset))
    return (
        dot(values, taps(row_offset)),
        dot(values, derivative_taps(row_offset)),
        dot(changes, taps(row_offset)),
    )
