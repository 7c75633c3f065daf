"""Summing samples into `S'WS`, `S'Wy` and `S'W1`.

A sample touches 3 x 3 fine pixels. At each it adds to fifteen sums: the pixel's links to its NEIGHBOURS, the
weighted value and the weight. Each is a product of a factor for the rows and one for the columns, so one
vector operation per pixel adds them all.
"""

import numpy as np

from ..base.arrays import Array
from ..base.compiled import inlined, kernel
from ..base.simd import LANES, broadcast, load, multiply_add, store
from .spline import split, taps
from .stencil import NEIGHBOURS

VALUE, WEIGHT = len(NEIGHBOURS), len(NEIGHBOURS) + 1
BAND = 512  # samples that all frames add before the next ones, so that the sums stay in the cache

# The three taps as polynomials in a sample's offset, constant term first.
_TAPS = np.array([[0.125, -0.5, 0.5], [0.75, 0, -1], [0.125, 0.5, 0.5]])


def _partners() -> Array:
    """(axis, tap, power) flattened, by lane: the polynomial of the tap with which each lane pairs a tap."""
    table = np.zeros((2, 3, 3, LANES), np.float32)
    for lane, steps in enumerate(NEIGHBOURS):
        for axis, tap in np.ndindex(2, 3):
            if 0 <= tap + steps[axis] < 3:
                table[axis, tap, :, lane] = _TAPS[tap + steps[axis]]
    table[:, :, 0, [VALUE, WEIGHT]] = 1
    return table.reshape(-1, LANES)


_PARTNERS = _partners()
_ONLY_VALUE = np.eye(LANES, dtype=np.float32)[[VALUE]]
_BUT_VALUE = 1 - _ONLY_VALUE


def accumulate(
    planes: Array, width: int, values: Array, weights: Array, places: Array, frames: Array
) -> None:
    """Add the samples of some frames, (frames, samples), to planes (WEIGHT + 1, fine pixels) `width` wide."""
    room = np.zeros((planes.shape[1] + 1) * LANES, np.float32)
    start = -room.ctypes.data // 4 % LANES  # each pixel's sums in one cache line
    sums = room[start : start - LANES].reshape(-1, LANES)
    _add_samples(sums, width, values, weights, places, frames)
    _add_transposed(planes, sums)


@kernel
def _add_samples(
    sums: Array, width: int, values: Array, weights: Array, places: Array, frames: Array
) -> None:
    size, zero = values.shape[1], broadcast(0)
    for start in range(0, size, BAND):
        for frame in frames.view(np.uint64):
            for i in range(np.uint64(start), np.uint64(min(start + BAND, size))):
                weight = weights[frame, i]
                if weight == 0:
                    continue
                row, row_offset = split(places[frame, 0, i])
                column, column_offset = split(places[frame, 1, i])
                down, across = taps(row_offset), taps(column_offset)
                scale = multiply_add(broadcast(values[frame, i]), load(_ONLY_VALUE, 0), load(_BUT_VALUE, 0))
                left = multiply_add(_factor(1, 0, column_offset, across[0]), scale, zero)
                middle = multiply_add(_factor(1, 1, column_offset, across[1]), scale, zero)
                right = multiply_add(_factor(1, 2, column_offset, across[2]), scale, zero)
                for tap in range(3):
                    rows = _factor(0, tap, row_offset, weight * down[tap])
                    at = (row + np.uint64(tap)) * np.uint64(width) + column
                    for factor in (left, middle, right):
                        store(sums, at, multiply_add(rows, factor, load(sums, at)))
                        at += np.uint64(1)


@inlined
def _factor(axis: int, tap: int, offset: np.float32, scale: np.float32) -> object:
    """`scale` times each lane's partner of a tap."""
    row = 9 * axis + 3 * tap
    partner = multiply_add(load(_PARTNERS, row + 2), broadcast(offset), load(_PARTNERS, row + 1))
    return multiply_add(
        multiply_add(partner, broadcast(offset), load(_PARTNERS, row)), broadcast(scale), broadcast(0)
    )


@kernel
def _add_transposed(planes: Array, sums: Array) -> None:
    for pixel in range(len(sums)):
        if sums[pixel, WEIGHT] != 0:  # reweighting changes few pixels
            for lane in range(WEIGHT + 1):
                planes[lane, pixel] += sums[pixel, lane]
