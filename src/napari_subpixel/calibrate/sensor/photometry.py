"""Each frame's gain, offset, noise and extra blur, from the residuals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...base.arrays import Array
from ...model.blur import blur_groups
from ...model.sensor import Sensor
from ..residuals import LIGHT, ONE, RESIDUAL, SECOND_DOWN, ResidualSums, sample_counts
from .noise import fit_noise
from .photon_transfer import MISFITS

MOST_EXTRA_VARIANCE = 1.5  # of a frame's blur, in square pixels
ALIASED_GAIN = 0.005  # by which a frame's contrast seems to change with its sub-pixel position
NOISE_LIKE = 1.3  # times a frame's variance, above which its residuals hold model error
# How readily that error passes for a gain, as vignetting does, or for a blur along either axis.
MIMICRY = np.array([10, 0.1, 0.1])
USUAL_INFLATION = 2.0  # of a gain's variance, by fitting the other terms beside it
SHARED_BLUR = 0.3  # share of the blur that the image lacks, by which a frame's own may be wrong
SAME_BLUR = 0.02  # difference in that variance that does not matter


def fit_photometry(
    sensor: Sensor, frame_blur: Array, patch_sums: Sequence[ResidualSums], reference: int, floor: float
) -> tuple[Sensor, Array, float]:
    """Regress each frame's residuals on the image and its second differences. `floor` is the least noise.

    Returns the sensor, the frames' blur, and `NoiseFit.outlier_share`.
    """
    products = np.sum([patch.products for patch in patch_sums], axis=0)
    counts = sample_counts(patch_sums)
    variances = sensor.light_variances
    # Wide priors on the gain and the blur keep the fit finite where there is no texture.
    priors = np.outer(variances, [0, 4, 4, 4]) + np.array([1e-6, 0, 0, 0])
    inverses = np.linalg.inv(products[:, :RESIDUAL, :RESIDUAL] + priors[:, None] * np.eye(4))
    fits = (inverses @ products[:, :RESIDUAL, RESIDUAL, None])[..., 0]
    # What the fit explains will be gone in the next round.
    explained = np.sum(fits * products[:, :RESIDUAL, RESIDUAL], axis=1) / (
        products[:, RESIDUAL, RESIDUAL] + 1e-300
    )
    remaining = np.clip(1 - explained, 0.02, 1)
    noise_fit = fit_noise(patch_sums, variances, remaining, reference)
    fitted = noise_fit.variances / (1 - _leverage(patch_sums, counts, variances))
    variances = np.where(fitted > 0, fitted, variances)
    errors = variances[:, None] * inverses.diagonal(axis1=1, axis2=2)
    # Model error does not average out, and a term whose own variance is not far above it can be mimicked.
    model_error = np.maximum(remaining * products[:, RESIDUAL, RESIDUAL] / NOISE_LIKE - counts * variances, 0)
    shares = model_error[:, None] * inverses.diagonal(axis1=1, axis2=2)
    errors[:, LIGHT:] += MIMICRY * np.quantile(shares, 0.75, axis=0)[LIGHT:] ** 2

    # On a lattice a gain and a blur look alike, which inflates every error of either.
    inflation = np.maximum(inverses[:, LIGHT, LIGHT] * products[:, LIGHT, LIGHT] / USUAL_INFLATION, 1)
    # A sharp point that is drawn a little out of place seems dimmer.
    points = sensor.shot and sensor.misfit <= MISFITS[1] and any(s.transfer is not None for s in patch_sums)
    misplaced = 2 * max(sensor.misfit - MISFITS[0], 0) if points else 0
    gains = _shrunk(
        sensor.gains * np.maximum(1 + fits[:, LIGHT], 0.05),
        (errors[:, LIGHT] + inflation * ALIASED_GAIN**2 + misplaced**2) * sensor.gains**2,
        6,
    )
    # The other terms must suit the gain that was taken, not the one that was fitted.
    refused = fits[:, LIGHT] - (gains / sensor.gains - 1)
    fits -= inverses[:, LIGHT] * (refused / inverses[:, LIGHT, LIGHT])[:, None]
    levels = sensor.offsets + sensor.gains * (sensor.level + fits[:, ONE])
    levels = _shrunk(levels, errors[:, ONE] * sensor.gains**2, 1.3)
    noise = np.sqrt(variances) * sensor.gains
    noise = np.maximum(noise, max(floor, 0.3 * np.median(noise)))  # the image can fit a lone frame perfectly
    updated = replace(sensor, gains=gains, offsets=levels - gains * sensor.level, noise=noise)
    updated = replace(updated, shot=noise_fit.shot, misfit=noise_fit.misfit)

    # If all frames are sharper than the image, the prior has smoothed it, and their contrasts pass for blur.
    errors[:, SECOND_DOWN:] += (SHARED_BLUR * np.minimum(np.median(fits[:, SECOND_DOWN:], axis=0), 0)) ** 2
    groups, extras = blur_groups(frame_blur)
    return (
        updated,
        _extra_blur(extras[groups] ** 2 + 2 * fits[:, 2:], 2 * np.sqrt(errors[:, 2:])),
        noise_fit.outlier_share,
    )


def _leverage(patch_sums: Sequence[ResidualSums], counts: Array, variances: Array) -> Array:
    """The share of each frame's noise that the image absorbs."""
    mean = min(sum(sums.degrees_of_freedom for sums in patch_sums) / counts.sum(), 0.7)
    odds = mean / (1 - mean) / variances / np.average(1 / variances, weights=counts)
    return np.minimum(odds / (1 + odds), 0.9)


def _shrunk(values: Array, errors: Array, inflation: float) -> Array:
    """Empirical Bayes: shrink values to their median, as far as the variances `errors` explain their scatter.

    Errors that may be too small are multiplied by `inflation`.
    """
    deviations = values - np.median(values)
    signal = max(np.mean(deviations**2 - inflation * errors), 0)
    return values - deviations * errors / (errors + signal + 1e-300)


def _extra_blur(variances: Array, errors: Array) -> Array:
    """Sigmas, (frames, 2), above the sharpest frames'. Those that cannot be told from them get none."""
    sharpest = np.sort(variances + errors, axis=0)[len(variances) // 5]
    same = variances < sharpest + SAME_BLUR + 3 * errors
    base = np.average(variances, axis=0, weights=same / (errors**2 + 1e-12))
    return np.sqrt(np.where(same, 0, np.clip(variances - base, 0, MOST_EXTRA_VARIANCE)))
