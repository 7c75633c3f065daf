"""The sample of the scene on which the global numbers are estimated."""

from itertools import product

import numpy as np
from scipy import ndimage

from ..arrays import Array, Window
from ..solve.tiling import tile_side, tiles
from .glance import Glance

PATCH_SIDE = 56
SECTORS = 3
HALO = 3


def cover(bounds: Window, frame_count: int, factor: int, step: int) -> list[Window]:
    return tiles(bounds, tile_side(frame_count, factor, HALO), step)


def patches(bounds: Window, glance: Glance, reference: int, step: int) -> list[Window]:
    """The most textured patch of each sector, best first. Each starts a multiple of `step` from the corner."""
    side = max(min(PATCH_SIDE, tile_side(len(glance.thumbnails), 1, HALO)) // step, 1) * step
    texture = _texture(glance.thumbnails[reference], max(side // glance.binning, 1))
    starts = []
    for size in bounds.shape:
        count = min(SECTORS, max(round(size / side), 1))
        if size <= (count + 0.35) * side:  # small enough to be studied whole
            cuts = [round(size * part / count / step) * step for part in range(count)] + [size]
            starts.append([(np.array([cuts[part]]), cuts[part + 1] - cuts[part]) for part in range(count)])
        else:
            places = np.array_split(np.arange(0, size - step + 1, step), count)
            starts.append([(sector[: max(len(sector) - side // step + 1, 1)], side) for sector in places])
    found = []
    for (tops, height), (lefts, width) in product(*starts):
        rows = np.minimum((tops + height // 2) // glance.binning, texture.shape[0] - 1)
        columns = np.minimum((lefts + width // 2) // glance.binning, texture.shape[1] - 1)
        scores = texture[np.ix_(rows, columns)]
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        top, left = bounds.top + int(tops[row]), bounds.left + int(lefts[column])
        found.append((scores.max(), Window(top, left, top + height, left + width).clipped(bounds)))
    return [window for _, window in sorted(found, reverse=True)]


def _texture(thumbnail: Array, side: int) -> Array:
    """How well a patch round each pixel would fix a shift in its weaker direction."""
    slopes = (np.nan_to_num(np.abs(slope)) for slope in np.gradient(thumbnail))
    return np.minimum(*(ndimage.uniform_filter(slope, side, mode="constant") for slope in slopes))
