"""Each frame's noise, and how it grows with the light and with the scene's slope, from the blocks' residuals.

Blocks where something has moved must not count, or nothing would stand out from the noise any more.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...model.sensor import relative_variance
from ..residuals import BLOCK_COUNT, BLOCK_LIGHT, BLOCK_SLOPE, BLOCK_SQUARE, ResidualSums, all_blocks

FITTING = 3.0  # times the expected variance, up to which a block counts
FEWEST_SAMPLES = 8
LARGEST_MISFIT = 0.25  # input pixels; more is movement


class Noise(NamedTuple):
    variances: Array
    """(frames,) in light; NaN where too little was seen."""
    shot: float
    misfit: float
    astray: float
    """The share of the blocks that did not fit."""


def fit_noise(findings: Sequence[ResidualSums], variances: Array, reference: int) -> Noise:
    """`variances` are those that the findings were made with."""
    blocks = all_blocks(findings)
    counts = blocks[..., BLOCK_COUNT] * (blocks[..., BLOCK_COUNT] >= FEWEST_SAMPLES)
    squares, light, slopes = (
        blocks[..., sums] / (counts + 1e-9) * (counts > 0)
        for sums in (BLOCK_SQUARE, BLOCK_LIGHT, BLOCK_SLOPE)
    )
    seen, tiny = counts > 0, 1e-6 * variances[:, None]
    # A block's own variance is what its better frames show; a frame's, how it compares in most blocks.
    usual = _quantile(squares, seen, 0.5, axis=0)
    lively = seen & (usual > 0.01 * usual.mean())  # a black background has no noise to compare
    relative = _quantile(squares / (usual + tiny), lively, 0.5, axis=1) + 1e-3
    typical = _quantile(squares / relative, seen, 0.3, axis=0)[0]
    totals = counts.sum(axis=0)
    means = np.array(
        [np.sum(counts * term, axis=0) / (totals + 1e-9) for term in (np.ones_like(light), light, slopes)]
    )
    shot, steep = _growth(means, typical / (np.mean(typical) + tiny.min()), totals)

    # A block that is bad in every frame shows the model's error. One that is bad in a few has moved.
    fitting = counts * (squares <= FITTING * relative * typical + tiny)
    growth = relative_variance(shot, light) + steep * slopes
    ratios, weights = squares / growth, fitting * np.sqrt(growth)
    ratios = np.minimum(ratios, 10 * _quantile(ratios, lively, 0.5, axis=1))
    scales = np.sum(weights * ratios, axis=1) / (weights.sum(axis=1) + 1e-9)
    # Nothing has moved in the reference, so only what is bad all over it is its noise.
    scales[reference] = min(scales[reference], 2 * _quantile(ratios, lively, 0.25, axis=1)[reference, 0])
    misfit = min(np.sqrt(steep * np.median(scales)), LARGEST_MISFIT)
    astray = 1 - fitting.sum() / (counts.sum() + 1e-9)
    return Noise(np.where(seen.any(axis=1), scales, np.nan), shot, float(misfit), float(astray))


def _quantile(values: Array, seen: Array, share: float, axis: int) -> Array:
    """Of the values that are seen, or 0. Far faster than `np.nanquantile`."""
    places = (share * np.count_nonzero(seen, axis, keepdims=True)).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(np.sort(np.where(seen, values, np.nan), axis), places, axis))


def _growth(terms: Array, variances: Array, counts: Array) -> tuple[float, float]:
    """Fit the blocks' variances with the terms 1, light and squared slope. Only clear growth is kept."""
    scales = np.sqrt(terms**2 @ counts / (counts.sum() + 1e-30)) + 1e-30
    terms = terms / scales[:, None]
    # The two terms can stand in for each other, so each is also tried alone.
    fits = [
        _fit(terms, np.array(kept, bool), variances, counts) for kept in ([1, 1, 1], [1, 1, 0], [1, 0, 1])
    ]
    cost, fit = min(fits, key=lambda pair: pair[0])
    shot, steep = fit[1:] / scales[1:] / fit[0] if cost < np.inf else (0, 0)
    return float(shot), float(steep)


def _fit(terms: Array, kept: Array, variances: Array, counts: Array) -> tuple[float, Array]:
    """The negative log-likelihood, or infinity unless every kept term matters; and the coefficients."""
    model, fit = np.ones_like(variances), np.zeros(3)
    for _ in range(6):
        # A variance is uncertain in proportion to itself, and a few wild blocks must not lead.
        weighted = terms[kept] * (counts / model**2)
        inverse = np.linalg.inv(weighted @ terms[kept].T + 1e-6 * np.eye(kept.sum()))
        fit[kept] = inverse @ weighted @ np.minimum(variances, FITTING * model)
        fit = np.maximum(fit, [0.1, 0, 0])
        model = fit[0] * relative_variance(fit[1] / fit[0], terms[1]) + fit[2] * terms[2]
    if np.any(fit[kept][1:] < 0.15 * fit[0] + 6 * np.sqrt(np.abs(inverse.diagonal()[1:]))):
        return np.inf, fit
    return float(counts @ (np.log(model) + np.minimum(variances / model, 3 * FITTING))), fit
