"""Symmetric matrices that link each fine pixel to a few neighbours."""

from typing import NamedTuple

import numpy as np

from ..base.arrays import Array
from ..base.compiled import kernel
from .blur import CHUNK

# Half of a 5 x 5 neighbourhood, as (row, column); the other half follows by symmetry.
NEIGHBOURS = np.array([(row, column) for row in range(3) for column in range(-2, 3)][2:])


class Stencil(NamedTuple):
    planes: Array
    """(planes, pixels): the diagonal, then the entries that link flat pixel i with `i + offsets[plane]`."""
    offsets: Array
    """0, then an even number of positive offsets."""


def flat_offsets(neighbours: Array, width: int) -> Array:
    return neighbours[:, 0] * width + neighbours[:, 1]


@kernel
def apply_stencil(stencil: Array, offsets: Array, source: Array, out: Array) -> None:
    """`out = stencil @ source`, on all but the few pixels at each end whose neighbours do not exist."""
    reach = 0
    for offset in offsets:
        reach = max(reach, offset)
    for start in range(reach, len(source) - reach, CHUNK):
        first, count = np.uint64(start), np.uint64(min(CHUNK, len(source) - reach - start))
        for i in range(count):
            out[first + i] = stencil[0, first + i] * source[first + i]
        for plane in range(1, len(offsets), 2):
            one, other = np.uint64(plane), np.uint64(plane + 1)
            ahead, behind = np.uint64(start + offsets[one]), np.uint64(start - offsets[one])
            beyond, before = np.uint64(start + offsets[other]), np.uint64(start - offsets[other])
            for i in range(count):
                out[first + i] += (
                    stencil[one, first + i] * source[ahead + i]
                    + stencil[one, behind + i] * source[behind + i]
                    + stencil[other, first + i] * source[beyond + i]
                    + stencil[other, before + i] * source[before + i]
                )
