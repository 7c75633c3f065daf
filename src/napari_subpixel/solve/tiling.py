"""How a window is cut into tiles. The cut depends on the job alone, never on the number of threads."""

import math
from itertools import pairwise

import numpy as np

from ..base.arrays import Window

FINE_SIDE = 272  # fine pixels across a tile whose equations stay in cache
MOST_SAMPLES = 2_000_000  # in one tile, over all frames and channels
SMALLEST_SIDE = 24
SHARED_SIDE = 64  # a window up to this size is not worth sharing between threads


def working_factor(factor: int) -> int:
    """A spline on the input's grid cannot follow aliased detail, so factor 1 is solved at 2 and binned."""
    return max(factor, 2)


def tile_side(samples_per_pixel: int, factor: int, halo: int) -> int:
    """The largest side, in input pixels, that a tile should have without its halo."""
    roomy = min(FINE_SIDE // factor, math.isqrt(MOST_SAMPLES // samples_per_pixel))
    return max(roomy, SMALLEST_SIDE, 4 * halo)


def tiles(window: Window, side: int, step: int = 1) -> list[Window]:
    """Nearly equal tiles that cover the window, each starting a multiple of `step` from its corner."""
    side = min(side, max(math.ceil(max(window.shape) / 2), SHARED_SIDE))
    edges = []
    for start, size in zip(window[:2], window.shape, strict=True):
        cuts = np.linspace(0, size / step, math.ceil(size / max(side, step)) + 1)[:-1]
        edges.append([*(start + step * np.unique(cuts.astype(int))).tolist(), start + size])
    return [
        Window(top, left, bottom, right)
        for top, bottom in pairwise(edges[0])
        for left, right in pairwise(edges[1])
    ]
