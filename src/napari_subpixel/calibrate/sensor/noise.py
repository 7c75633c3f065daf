"""Each frame's noise, and how it grows with the light and the scene's gradient, from the blocks' residuals.

Blocks where something has moved are left out: they would inflate the noise, and hide the outliers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...model.sensor import relative_variance
from ..residuals import (
    BLOCK_COUNT,
    BLOCK_GRADIENT,
    BLOCK_LIGHT,
    BLOCK_SQUARE,
    BLOCK_WHITE,
    FEWEST_SAMPLES,
    ResidualSums,
    all_blocks,
)

INLIER_LIMIT = 3.0  # times the expected variance, up to which a block counts
SMOOTH_LIMIT = 2.0  # times the variance that a block's white part suggests, above which it holds model error
FEWEST_FRAMES = 6  # for that test: of fewer, the image absorbs the finest noise
SMOOTH_FRAME = 1.3  # times the usual smoothness, above which a frame's residuals are not all noise
LARGEST_MISFIT = 0.25  # input pixels; more is movement


class NoiseFit(NamedTuple):
    variances: Array
    """(frames,) in light; NaN where a frame has too few samples."""
    shot: float
    misfit: float
    outlier_share: float
    """The share of the blocks that are outliers, or hold model error."""


def fit_noise(
    patch_sums: Sequence[ResidualSums], variances: Array, remaining: Array, reference: int
) -> NoiseFit:
    """`variances` are those that the sums were made with, and `remaining` is the share of each frame's
    squared residuals that its gain, offset and blur do not explain."""
    blocks = all_blocks(patch_sums)
    counts = blocks[..., BLOCK_COUNT] * (blocks[..., BLOCK_COUNT] >= FEWEST_SAMPLES)
    squares, white, light, gradients = (
        blocks[..., sums] / (counts + 1e-9) * (counts > 0)
        for sums in (BLOCK_SQUARE, BLOCK_WHITE, BLOCK_LIGHT, BLOCK_GRADIENT)
    )
    valid, tiny = counts > 0, 1e-6 * variances[:, None]
    squares *= remaining[:, None]
    # Compression and demosaicing make noise smooth too, but alike in every frame and block. What is smoother
    # than the whitest frames' typical block is model error, which the solver measures where it is.
    smoothness = _quantile((squares + tiny) / (white + tiny), valid, 0.4, axis=1)
    usual = max(np.quantile(smoothness, 0.15), 1)
    white *= usual
    smooth = (squares > SMOOTH_LIMIT * white + tiny) & (len(squares) >= FEWEST_FRAMES)
    squares = np.where(smooth, white, squares)
    # Factor the mean squares into a term per frame and a term per block, by quantiles to resist outliers.
    medians = _quantile(squares, valid, 0.5, axis=0)
    noisy = valid & (medians > 0.01 * medians.mean())  # a black background has no noise to compare
    relative = _quantile(squares / (medians + tiny), noisy, 0.5, axis=1) + 1e-3
    typical = _quantile(squares / relative, valid, 0.3, axis=0)[0]
    totals = counts.sum(axis=0)
    means = np.array(
        [np.sum(counts * term, axis=0) / (totals + 1e-9) for term in (np.ones_like(light), light, gradients)]
    )
    shot, gradient_growth = _fit_growth(means, typical / (np.mean(typical) + tiny.min()), totals)

    # A block that is bad in every frame shows the model's error. One that is bad in a few has moved.
    inliers = counts * (squares <= INLIER_LIMIT * relative * typical + tiny)
    growth = relative_variance(shot, light) + gradient_growth * gradients
    ratios = squares / growth
    ratios = np.minimum(ratios, 10 * _quantile(ratios, noisy, 0.5, axis=1))
    scales = np.sum(inliers * ratios, axis=1) / (inliers.sum(axis=1) + 1e-9)
    # The reference defines the scene, so its local mismatches are not noise: a low quantile bounds it.
    scales[reference] = min(scales[reference], 2 * _quantile(ratios, noisy, 0.25, axis=1)[reference, 0])
    plain = smoothness[:, 0] <= SMOOTH_FRAME * usual
    if not plain[reference]:
        scales[reference] = min(scales[reference], 1.5 * np.median(scales[plain]))
    misfit = min(np.sqrt(gradient_growth * np.median(scales)), LARGEST_MISFIT)
    outlier_share = 1 - np.sum(inliers * ~smooth) / (counts.sum() + 1e-9)
    return NoiseFit(np.where(valid.any(axis=1), scales, np.nan), shot, float(misfit), float(outlier_share))


def _quantile(values: Array, valid: Array, share: float, axis: int) -> Array:
    """Of the valid values, or 0. Far faster than `np.nanquantile`."""
    places = (share * np.count_nonzero(valid, axis, keepdims=True)).astype(np.intp)
    return np.nan_to_num(np.take_along_axis(np.sort(np.where(valid, values, np.nan), axis), places, axis))


def _fit_growth(terms: Array, variances: Array, counts: Array) -> tuple[float, float]:
    """Regress the blocks' variances on 1, the light and the squared gradient; keep significant terms."""
    scales = np.sqrt(terms**2 @ counts / (counts.sum() + 1e-30)) + 1e-30
    terms = terms / scales[:, None]
    # The two terms can stand in for each other, so each is also tried alone.
    fits = [
        _fit_terms(terms, np.array(kept, bool), variances, counts)
        for kept in ([1, 1, 1], [1, 1, 0], [1, 0, 1])
    ]
    cost, fit = min(fits, key=lambda pair: pair[0])
    shot, gradient_growth = fit[1:] / scales[1:] / fit[0] if cost < np.inf else (0, 0)
    return float(shot), float(gradient_growth)


def _fit_terms(terms: Array, kept: Array, variances: Array, counts: Array) -> tuple[float, Array]:
    """The negative log-likelihood, or infinity unless every kept term matters; and the coefficients."""
    model, fit = np.ones_like(variances), np.zeros(3)
    for _ in range(6):
        # IRLS: a variance's error is proportional to itself, and outliers are clipped.
        weighted = terms[kept] * (counts / model**2)
        inverse = np.linalg.inv(weighted @ terms[kept].T + 1e-6 * np.eye(kept.sum()))
        fit[kept] = inverse @ weighted @ np.minimum(variances, INLIER_LIMIT * model)
        fit = np.maximum(fit, [0.1, 0, 0])
        model = fit[0] * relative_variance(fit[1] / fit[0], terms[1]) + fit[2] * terms[2]
    if np.any(fit[kept][1:] < 0.15 * fit[0] + 6 * np.sqrt(np.abs(inverse.diagonal()[1:]))):
        return np.inf, fit
    return float(counts @ (np.log(model) + np.minimum(variances / model, 3 * INLIER_LIMIT))), fit
