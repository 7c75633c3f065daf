"""The sensor's fixed pattern: offsets that stay with the pixels while the scene moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...base.arrays import Array, Window, binned
from ...model.calibration import Calibration
from ..residuals import ResidualSums

FAINTEST_PATTERN = 0.08  # of the noise's variance


def shows_pattern(calibration: Calibration, findings: Sequence[ResidualSums]) -> bool:
    """Whether different frames' residuals agree at the same sensor pixel, nearly all over the sensor.

    A part of the scene that happens to keep still on the sensor must not be taken for a pattern.
    """
    shifts = replace(calibration.motion, field=None).shifts(calibration.frame_shape)
    if len(shifts) < 5 or np.median(np.hypot(*(shifts - np.median(shifts, axis=0)).T)) < 0.8:
        return False  # too little movement to tell the sensor from the scene
    squares = [binned(_agreement(found.sensor_sums), 16).reshape(4, -1) for found in findings]
    products, pairs, variances, counts = np.concatenate(squares, axis=1)
    well_seen = (pairs > 6) & (variances > 0)
    shares = products[well_seen] / pairs[well_seen] / (variances[well_seen] / counts[well_seen])
    return bool(np.count_nonzero(well_seen) >= 4 and np.quantile(shares, 0.15) > FAINTEST_PATTERN)


def fit_pattern(pattern: Array | None, window: Window, findings: Sequence[ResidualSums]) -> Array:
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
