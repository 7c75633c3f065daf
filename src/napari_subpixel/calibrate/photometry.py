"""Each frame's gain, offset, noise and extra blur, and the sensor's fixed pattern, from the residuals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, Window, binned
from ..model.blur import blur_groups
from ..model.sensor import Sensor
from .noise import Noise
from .residuals import LIGHT, ONE, RESIDUAL, Findings, sample_counts

MOST_EXTRA_VARIANCE = 1.5  # of a frame's blur, in square pixels
SAME_BLUR = 0.02  # difference in that variance that does not matter
FAINTEST_PATTERN = 0.08  # of the noise's variance


def fit_frames(
    sensor: Sensor, frame_blur: Array, findings: Sequence[Findings], found: Noise, floor: float
) -> tuple[Sensor, Array]:
    """Regress each frame's residuals on the image and its second differences. `floor` is the least noise."""
    products = np.sum([patch.products for patch in findings], axis=0)
    counts = sample_counts(findings)
    variances = (sensor.noise / sensor.gains) ** 2
    # Wide priors on the gain and the blur keep the fit finite where there is no texture.
    priors = np.outer(variances, [0, 4, 4, 4]) + [1e-6, 0, 0, 0]
    inverses = np.linalg.inv(products[:, :RESIDUAL, :RESIDUAL] + priors[:, None] * np.eye(4))
    fits = (inverses @ products[:, :RESIDUAL, RESIDUAL, None])[..., 0]
    # What the fit explains will be gone in the next round.
    explained = np.sum(fits * products[:, :RESIDUAL, RESIDUAL], axis=1) / (
        products[:, RESIDUAL, RESIDUAL] + 1e-300
    )
    fitted = found.variances * np.clip(1 - explained, 0.02, 1) / (1 - _leverage(findings, counts, variances))
    variances = np.where(fitted > 0, fitted, variances)
    errors = variances[:, None] * inverses.diagonal(axis1=1, axis2=2)

    gains = _shrunk(sensor.gains * np.maximum(1 + fits[:, LIGHT], 0.05), errors[:, LIGHT] * sensor.gains**2)
    levels = sensor.offsets + sensor.gains * (sensor.level + fits[:, ONE])
    levels = _shrunk(levels, errors[:, ONE] * sensor.gains**2)
    noise = np.sqrt(variances) * sensor.gains
    noise = np.maximum(noise, max(floor, 0.3 * np.median(noise)))  # the image can fit a lone frame perfectly
    fresh = replace(sensor, gains=gains, offsets=levels - gains * sensor.level, noise=noise)
    fresh = replace(fresh, shot=found.shot, misfit=found.misfit)

    groups, extras = blur_groups(frame_blur)
    return fresh, _extra_blur(extras[groups] ** 2 + 2 * fits[:, 2:], 2 * np.sqrt(errors[:, 2:]))


def _leverage(findings: Sequence[Findings], counts: Array, variances: Array) -> Array:
    """The share of each frame's noise that the image absorbs."""
    mean = min(sum(found.freedom for found in findings) / counts.sum(), 0.7)
    odds = mean / (1 - mean) / variances / np.average(1 / variances, weights=counts)
    return np.minimum(odds / (1 + odds), 0.9)


def _shrunk(values: Array, errors: Array) -> Array:
    """Pull values towards their median, as far as their scatter is explained by the variances `errors`."""
    deviations = values - np.median(values)
    real = max(np.mean(deviations**2 - 2 * errors), 0)
    return values - deviations * errors / (errors + real + 1e-300)


def _extra_blur(variances: Array, errors: Array) -> Array:
    """Sigmas, (frames, 2), above the sharpest frames'. Those that cannot be told from them get none."""
    sharpest = np.sort(variances + errors, axis=0)[len(variances) // 5]
    same = variances < sharpest + SAME_BLUR + 3 * errors
    base = np.average(variances, axis=0, weights=same / (errors**2 + 1e-12))
    return np.sqrt(np.where(same, 0, np.clip(variances - base, 0, MOST_EXTRA_VARIANCE)))


def shows_pattern(findings: Sequence[Findings]) -> bool:
    """Whether different frames' residuals agree at the same sensor pixel, nearly all over the sensor.

    A part of the scene that happens to keep still on the sensor must not be taken for a pattern.
    """
    squares = [binned(_agreement(found.sensor_sums), 16).reshape(4, -1) for found in findings]
    products, pairs, variances, counts = np.concatenate(squares, axis=1)
    well_seen = (pairs > 6) & (variances > 0)
    shares = products[well_seen] / pairs[well_seen] / (variances[well_seen] / counts[well_seen])
    return bool(well_seen.any() and np.quantile(shares, 0.15) > FAINTEST_PATTERN)


def fit_pattern(pattern: Array | None, window: Window, findings: Sequence[Findings]) -> Array:
    """Offsets by column, by row and by pixel, each shrunk by how well the frames pin it down."""
    sums = np.zeros((3, *window.shape), np.float32)
    for found in findings:
        known = found.sensor_window.clipped(window)
        sums[:, *known.within(window)] += found.sensor_sums[:, *known.within(found.sensor_window)]
    products, pairs, squares, samples = _agreement(sums).sum(axis=(1, 2), dtype=float) + 1e-30
    noise = max(squares / samples - products / pairs, 1e-30)
    counts = sums[0]
    left = sums[1] / (counts + 1e-6) + (0 if pattern is None else pattern)
    fitted = np.zeros_like(left)
    for axes in (0, 1, ()):
        totals = counts.sum(axis=axes, keepdims=True) + 1e-6
        means = (left * counts).sum(axis=axes, keepdims=True) / totals
        means -= np.average(means, weights=totals)
        real = max(np.average(means**2 - noise / totals, weights=totals * (totals > 0.5) + 1e-20), 0)
        part = means * (real / (real + noise / totals))
        fitted, left = fitted + part, left - part
    return fitted.astype(np.float32)


def _agreement(sums: Array) -> Array:
    """For each sensor pixel: the sum of the products of its residuals in pairs, and the number of pairs;
    the sum of their squares, and their number."""
    counts, totals, squares = sums
    return np.stack([totals**2 - squares, counts * np.maximum(counts - 1, 0), squares, counts])
