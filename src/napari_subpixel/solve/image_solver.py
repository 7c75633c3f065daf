"""The image that solves the normal equations under a penalty, by preconditioned conjugate gradients.

The iteration is one fused kernel, since it takes most of a run's time.
"""

from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.compiled import kernel
from ..model.blur import blur, gaussian_filters
from ..model.normal_equations import NormalEquations
from ..model.stencil import Stencil, apply_stencil

FEWEST_ITERATIONS, MOST_ITERATIONS = 4, 30
TOLERANCE = 0.04  # the error that may remain, as a share of the image's own uncertainty
BOUND_PENALTY = np.float32(3)  # on values below a bound, in times the samples' own weight


def solve_image(
    equations: NormalEquations,
    image: Array,
    penalty: Stencil,
    *,
    right_hand_side: Array | None = None,
    tolerance: float = TOLERANCE,
    fewest: int = FEWEST_ITERATIONS,
    most: int = MOST_ITERATIONS,
) -> int:
    """Improve `image`, on the equations' grid, in place. Returns the number of iterations."""
    grid, live = equations.grid, equations.grid.live_rows
    smoothing, density = penalty.planes[0].reshape(grid.shape)[live], equations.density[live]
    low, high = grid.zeros(2)
    np.reciprocal(density + smoothing * (3.2 / grid.factor**2), out=low[live])
    np.reciprocal(density * 0.008 + smoothing, out=high[live])
    return _conjugate_gradients(
        (equations.planes, equations.offsets, equations.filters, equations.adjoints, grid.shape[1]),
        tuple(penalty),
        (low.ravel(), high.ravel(), gaussian_filters(grid.factor / 3)),
        (equations.right_hand_side if right_hand_side is None else right_hand_side).ravel(),
        image.ravel(),
        (tolerance**2 * density.size, fewest, most),
    )


def solve_bounded(
    equations: NormalEquations, image: Array, penalty: Stencil, lowest: Array | None, **effort: Any
) -> None:
    """As `solve_image`, and the pixels that lie below `lowest` are drawn up to it. `penalty` is changed."""
    right_hand_side = equations.right_hand_side
    if lowest is not None:
        active = (image <= lowest) * (BOUND_PENALTY * equations.density)
        penalty.planes[0] += active.ravel()
        right_hand_side = right_hand_side + active * lowest
    solve_image(equations, image, penalty, right_hand_side=right_hand_side, **effort)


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
    data: tuple, prior: tuple, bands: tuple, right_hand_side: Array, image: Array, stop: tuple
) -> int:
    goal, fewest, most = stop
    size = len(image)
    vectors = np.zeros((7, size), np.float32)
    work, residual, scaled, direction, product = vectors[:3], vectors[3], vectors[4], vectors[5], vectors[6]
    _multiply(data, prior, image, work, product)
    for i in range(size):
        residual[i] = right_hand_side[i] - product[i]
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
