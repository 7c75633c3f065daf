"""Where the iterations start."""

import numpy as np

from ..base.arrays import Array, binned
from ..model.blur import smoothed
from ..model.normal_equations import NormalEquations


def initial_estimate(equations: NormalEquations) -> Array:
    """A local mean of the samples. Holes, and the margin, take the mean of what lies nearest."""
    grid = equations.grid
    planes = np.stack([equations.sums.sum(axis=0), equations.totals.sum(axis=0)])
    image = grid.zeros()
    image[grid.live_rows] = _filled(smoothed(planes[:, grid.live_rows], grid.factor / 2))
    return image


def _filled(planes: Array) -> Array:
    """The ratio of sums to totals, (2, rows, columns), from ever wider blocks where the totals vanish."""
    sums, totals = planes
    least = np.float32(max(1e-4 * totals.max(), 1e-35))
    if totals.min() >= least or totals.size == 1:
        return sums / (totals + least * 1e-3)
    rows, columns = totals.shape
    padded = np.zeros((2, rows + -rows % 4, columns + -columns % 4), np.float32)
    padded[:, :rows, :columns] = planes
    wider = _filled(binned(padded, 4)).repeat(4, axis=1).repeat(4, axis=0)[:rows, :columns]
    return (sums + least * wider) / (totals + least)
