"""The sample of the scene on which the global numbers are estimated."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..base.arrays import Array, Window
from ..base.workers import Workers
from ..model.blur import smoothed
from ..solve.tiling import tile_side, tiles
from .thumbnails import Thumbnails

PATCH_SIDE = 56
SECTORS = 3  # along each axis
MOST_PATCHES = 8  # an even number keeps threads equally busy
HALO = 3  # input pixels solved round a patch, so that its residuals have no border effects
FINEST_FACTOR = 4  # a finer grid would tell no more about the camera
MOST_NODES = 2_000_000  # of a dense field, over all frames


@dataclass(frozen=True)
class Patches:
    """Where and how finely the frames are studied."""

    thumbnails: Thumbnails
    reference: int
    """The position of its thumbnail."""
    windows: list[Window]
    block: int
    """The side of the blocks over which residuals are summed."""
    spacing: int
    """Of a dense field's nodes. It divides `block`."""
    factor: int
    workers: Workers

    @classmethod
    def of(cls, thumbnails: Thumbnails, reference: int, factor: int, workers: Workers) -> "Patches":
        spacing = 2
        while len(thumbnails.indices) * thumbnails.bounds.area / spacing**2 > MOST_NODES and spacing < 32:
            spacing *= 2
        block = max(spacing, 8)
        windows = textured_windows(thumbnails, reference, block)
        return cls(thumbnails, reference, windows, block, spacing, min(factor, FINEST_FACTOR), workers)

    def cover(self) -> list[Window]:
        """Tiles over all of the frames' bounds."""
        side = tile_side(len(self.thumbnails.indices), self.factor, HALO)
        return tiles(self.thumbnails.bounds, side, self.block)


def textured_windows(thumbnails: Thumbnails, reference: int, step: int) -> list[Window]:
    """The most textured patch of each sector, best first. Each starts whole `step`s from the corner."""
    side = max(min(PATCH_SIDE, tile_side(len(thumbnails.images), 1, HALO)) // step, 1) * step
    texture = _texture(thumbnails.images[reference], max(side // thumbnails.binning, 1))
    bounds, starts = thumbnails.bounds, []
    for size in bounds.shape:
        count = min(SECTORS, max(round(size / side), 1))
        if size <= (count + 0.35) * side:  # small enough to be studied whole
            cuts = [round(size * part / count / step) * step for part in range(count)] + [size]
            starts.append([(np.array([cuts[part]]), cuts[part + 1] - cuts[part]) for part in range(count)])
        else:
            places = np.array_split(np.arange(0, size - step + 1, step), count)
            starts.append([(sector[: max(len(sector) - side // step + 1, 1)], side) for sector in places])
    scored = []
    for (tops, height), (lefts, width) in product(*starts):
        rows = np.minimum((tops + height // 2) // thumbnails.binning, texture.shape[0] - 1)
        columns = np.minimum((lefts + width // 2) // thumbnails.binning, texture.shape[1] - 1)
        scores = texture[np.ix_(rows, columns)]
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        top, left = bounds.top + int(tops[row]), bounds.left + int(lefts[column])
        scored.append((scores.max(), Window(top, left, top + height, left + width).clipped(bounds)))
    return [window for _, window in sorted(scored, reverse=True)[:MOST_PATCHES]]


def _texture(thumbnail: Array, side: int) -> Array:
    """How well a patch round each pixel would fix a shift in its weaker direction."""
    gradients = smoothed(np.nan_to_num(np.abs(np.gradient(thumbnail))), round(side / 3.5, 1))
    return gradients.min(axis=0)
