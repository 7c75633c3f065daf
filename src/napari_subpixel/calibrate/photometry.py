"""Each frame's gain, offset, noise and extra blur, and the sensor's fixed pattern, from the residuals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, Window
from ..model.blur import blur_groups
from ..model.sensor import Sensor
from .residuals import COUNT, LIGHT, NOISE_LIGHT, NOISE_ONE, ONE, RESIDUAL, SQUARE, Findings

MOST_EXTRA_VARIANCE = 1.5  # of a frame's blur, in square pixels
SAME_BLUR = 0.02  # difference in that variance that does not matter
FAINTEST_PATTERN = 0.08  # of the noise's variance


def fit_frames(
    sensor: Sensor, frame_blur: Array, findings: Sequence[Findings], floor: float
) -> tuple[Sensor, Array]:
    """Regress each frame's residuals on the image and its second differences. `floor` is the least noise."""
    products = np.sum([found.products for found in findings], axis=0)
    counts = products[:, COUNT, COUNT] + 1e-9
    variances = (sensor.noise / sensor.gains) ** 2
    # Wide priors on the gain and the blur keep the fit finite where there is no texture.
    priors = np.outer(variances, [0, 4, 4, 4]) + [1e-6, 0, 0, 0]
    inverses = np.linalg.inv(products[:, :RESIDUAL, :RESIDUAL] + priors[:, None] * np.eye(4))
    fits = (inverses @ products[:, :RESIDUAL, RESIDUAL, None])[..., 0]
    left = products[:, RESIDUAL, RESIDUAL] - np.sum(fits * products[:, :RESIDUAL, RESIDUAL], axis=1)
    fitted = np.maximum(left, 0) / counts / (1 - _leverage(findings, counts, variances))
    variances = np.where(counts > 16, fitted, variances)
    errors = variances[:, None] * inverses.diagonal(axis1=1, axis2=2)

    gains = _shrunk(sensor.gains * np.maximum(1 + fits[:, LIGHT], 0.05), errors[:, LIGHT] * sensor.gains**2)
    levels = sensor.offsets + sensor.gains * (sensor.level + fits[:, ONE])
    levels = _shrunk(levels, errors[:, ONE] * sensor.gains**2)
    noise = np.sqrt(variances) * sensor.gains
    noise = np.maximum(noise, max(floor, 0.3 * np.median(noise)))  # the image can fit a lone frame perfectly
    fresh = replace(sensor, gains=gains, offsets=levels - gains * sensor.level, noise=noise)
    fresh = replace(fresh, shot=_shot(products, variances))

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


def _shot(products: Array, variances: Array) -> float:
    """The slope of the squared residuals against the light, as a share of their value at the mean level."""
    products = products[:, NOISE_ONE:COUNT, NOISE_ONE:COUNT]
    light, square = NOISE_LIGHT - NOISE_ONE, SQUARE - NOISE_ONE
    normal = products[:, :square, :square].sum(axis=0)
    determinant = normal[0, 0] * normal[light, light] - normal[0, light] ** 2
    if not determinant > 1e-6 * normal[0, 0] * normal[light, light]:
        return 0.0
    base, slope = np.linalg.solve(normal, (products[:, :square, square] / variances[:, None]).sum(axis=0))
    spread = np.sqrt(determinant) / normal[0, 0]  # of the light
    matters = slope * spread > max(0.1, 8 / np.sqrt(normal[0, 0])) and base > 0
    return float(slope / base) if matters else 0.0


def _extra_blur(variances: Array, errors: Array) -> Array:
    """Sigmas, (frames, 2), above the sharpest frames'. Those that cannot be told from them get none."""
    sharpest = np.sort(variances + errors, axis=0)[len(variances) // 8]
    same = variances < sharpest + SAME_BLUR + 3 * errors
    base = np.average(variances, axis=0, weights=same / (errors**2 + 1e-12))
    return np.sqrt(np.where(same, 0, np.clip(variances - base, 0, MOST_EXTRA_VARIANCE)))


def shows_pattern(findings: Sequence[Findings]) -> bool:
    """Whether the residuals of different frames agree at the same sensor pixel."""
    covariance, variance, pairs = _agreement(
        np.concatenate([found.sensor_sums.reshape(3, -1) for found in findings], axis=1)
    )
    return covariance > max(FAINTEST_PATTERN, 6 / np.sqrt(pairs)) * variance


def fit_pattern(pattern: Array | None, window: Window, findings: Sequence[Findings]) -> Array:
    """Offsets by column, by row and by pixel, each shrunk by how well the frames pin it down."""
    sums = np.zeros((3, *window.shape), np.float32)
    for found in findings:
        known = found.sensor_window.clipped(window)
        sums[:, *known.within(window)] += found.sensor_sums[:, *known.within(found.sensor_window)]
    covariance, variance, _ = _agreement(sums)
    noise = max(variance - covariance, 1e-30)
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


def _agreement(sums: Array) -> tuple[float, float, float]:
    """The covariance between two residuals of one sensor pixel, their variance, and the number of pairs."""
    counts, totals, squares = sums
    pairs = float(np.sum(counts * np.maximum(counts - 1, 0))) + 1e-9
    return float(np.sum(totals**2 - squares)) / pairs, float(squares.sum() / (counts.sum() + 1e-9)), pairs / 2
