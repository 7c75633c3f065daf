"""The normal equations of one channel, in a form whose cost does not depend on the number of frames.

A frame is `S h x`: the image `x`, blurred into spline coefficients by `h`, sampled by `S`. Summed over
the frames of one blur, `S'WS` is a 5 x 5 stencil `N`, so the data's matrix is `h' N h`. That one form
holds masks, outlier weights, borders and any motion.
"""

import numpy as np

from ..arrays import Array
from ..compiled import kernel
from ..model.blur import blur, gaussian_filters, mirrored
from ..model.grid import Grid
from .accumulate import VALUE, WEIGHT, accumulate
from .stencil import NEIGHBOURS, Stencil, apply_stencil, flat_offsets

FEWEST_ITERATIONS, MOST_ITERATIONS = 4, 30
TOLERANCE = 0.04  # the error that may remain, as a share of the image's own uncertainty


class Equations:
    """`(sum of h' N h + prior) x = sum of h' S'W y`, to which samples are added."""

    def __init__(self, grid: Grid, filters: Array) -> None:
        self.grid, self.filters, self.adjoints = grid, filters, mirrored(filters)
        self.offsets = flat_offsets(NEIGHBOURS, grid.shape[1])
        planes = grid.zeros(len(filters), WEIGHT + 1)
        self.planes = planes.reshape(len(filters), WEIGHT + 1, -1)
        """Per group of blur: the stencil `N`, then the weighted sum and the weight of the samples."""
        self.sums, self.totals = planes[:, VALUE], planes[:, WEIGHT]
        self.right_side, self.density = grid.zeros(2)

    def add(self, values: Array, weights: Array, places: Array, groups: Array) -> None:
        """Add samples, (frames, samples). Negative weights take back what was added before."""
        for group, planes in enumerate(self.planes):
            accumulate(planes, self.grid.shape[1], values, weights, places, np.flatnonzero(groups == group))
        self.use(self.filters)

    def use(self, filters: Array) -> None:
        """Take these filters as the blur. They must fit the grid's margin."""
        self.filters, self.adjoints = filters, mirrored(filters)
        self.right_side, self.density = self._spread(self.sums), np.abs(self._spread(self.totals))

    def _spread(self, planes: Array) -> Array:
        """The adjoint blur of each group's plane, summed."""
        spread, scratch = self.grid.zeros(2)
        for plane, adjoint in zip(planes, self.adjoints, strict=True):
            blur(plane.ravel(), adjoint, self.grid.shape[1], scratch.ravel(), spread.ravel(), True)
        return spread

    def solve(
        self,
        image: Array,
        prior: Stencil,
        *,
        right_side: Array | None = None,
        tolerance: float = TOLERANCE,
        fewest: int = FEWEST_ITERATIONS,
        most: int = MOST_ITERATIONS,
    ) -> int:
        """Improve `image` in place by conjugate gradients, and return the number of iterations."""
        grid, live = self.grid, self.grid.live_rows
        smoothing, density = prior.planes[0].reshape(grid.shape)[live], self.density[live]
        low, high = grid.zeros(2)
        np.reciprocal(density + smoothing * (3.2 / grid.factor**2), out=low[live])
        np.reciprocal(density * 0.008 + smoothing, out=high[live])
        return _conjugate_gradients(
            (self.planes, self.offsets, self.filters, self.adjoints, grid.shape[1]),
            tuple(prior),
            (low.ravel(), high.ravel(), gaussian_filters(grid.factor / 3)),
            (self.right_side if right_side is None else right_side).ravel(),
            image.ravel(),
            (tolerance**2 * density.size, fewest, most),
        )


@kernel
def _multiply(data: tuple, prior: tuple, source: Array, work: Array, out: Array) -> None:
    stencils, offsets, filters, adjoints, width = data
    apply_stencil(prior[0], prior[1], source, out)
    for group in range(len(stencils)):
        blur(source, filters[group], width, work[0], work[1], np.bool_(False))
        apply_stencil(stencils[group], offsets, work[1], work[2])
        blur(work[2], adjoints[group], width, work[0], out, np.bool_(True))


@kernel
def _precondition(bands: tuple, width: int, residual: Array, work: Array, out: Array) -> np.float32:
    """`out = (L low L + (1 - L) high (1 - L)) residual` for a low-pass `L`; returns `out @ residual`.

    The data rule at low frequencies and the prior at high ones, and both vary from place to place.
    """
    low, high, low_pass = bands
    coarse = work[1]
    blur(residual, low_pass, width, work[0], coarse, np.bool_(False))
    for i in range(len(out)):
        out[i] = high[i] * (residual[i] - coarse[i])
        coarse[i] = low[i] * coarse[i] - out[i]
    blur(coarse, low_pass, width, work[0], out, np.bool_(True))
    product = np.float32(0)
    for i in range(len(out)):
        out[i] = out[i] if high[i] > 0 else np.float32(0)
        product += out[i] * residual[i]
    return product


@kernel
def _conjugate_gradients(
    data: tuple, prior: tuple, bands: tuple, right_side: Array, image: Array, stop: tuple
) -> int:
    goal, fewest, most = stop
    size = len(image)
    vectors = np.zeros((7, size), np.float32)
    work, residual, scaled, direction, product = vectors[:3], vectors[3], vectors[4], vectors[5], vectors[6]
    _multiply(data, prior, image, work, product)
    for i in range(size):
        residual[i] = right_side[i] - product[i]
    previous = np.float32(1)
    for iteration in range(most):
        error = _precondition(bands, data[4], residual, work, scaled)
        if not error > (goal if iteration >= fewest else 0):
            return iteration
        keep = error / previous if iteration else np.float32(0)
        for i in range(size):
            direction[i] = scaled[i] + keep * direction[i]
        _multiply(data, prior, direction, work, product)
        curvature = np.float32(0)
        for i in range(size):
            curvature += direction[i] * product[i]
        if not curvature > 0:
            return iteration
        step = error / curvature
        for i in range(size):
            image[i] += step * direction[i]
            residual[i] -= step * product[i]
        previous = error
    return most
