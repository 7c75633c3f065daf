"""The sensor's fixed pattern: offsets that stay with the pixels while the scene moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...base.arrays import Array, Window, binned
from ...model.calibration import Calibration
from ..residuals import ResidualSums

FAINTEST_PATTERN = 0.08  # of the noise's variance
FEWEST_FRAMES = 5
LEAST_MOVEMENT = 0.8  # input pixels: the frames' median distance from their middle


def shows_pattern(calibration: Calibration, patch_sums: Sequence[ResidualSums]) -> bool:
    """Whether different frames' residuals agree at the same sensor pixel, nearly all over the sensor.

    A part of the scene that happens to keep still on the sensor must not be taken for a pattern. Nor must
    a change of the scene, which neighbouring pixels share along both axes.
    """
    shifts = replace(calibration.motion, field=None).shifts(calibration.frame_shape)
    if (
        len(shifts) < FEWEST_FRAMES
        or np.median(np.hypot(*(shifts - np.median(shifts, axis=0)).T)) < LEAST_MOVEMENT
    ):
        return False  # too little movement to tell the sensor from the scene
    squares = []
    for patch in patch_sums:
        totals, sums = patch.sensor_sums[1], _pair_sums(patch.sensor_sums)
        neighbours = [totals * np.roll(totals, 1, axis) for axis in (0, 1)]
        squares.append(binned(np.concatenate([sums, neighbours]), 16).reshape(6, -1))
    products, pairs, variances, counts, *neighbours = np.concatenate(squares, axis=1)
    products -= np.maximum(np.min(neighbours, axis=0), 0)
    well_sampled = (pairs > 6) & (variances > 0)
    shares = products[well_sampled] / pairs[well_sampled] / (variances[well_sampled] / counts[well_sampled])
    return bool(np.count_nonzero(well_sampled) >= 4 and np.quantile(shares, 0.15) > FAINTEST_PATTERN)


def fit_pattern(pattern: Array | None, window: Window, patch_sums: Sequence[ResidualSums]) -> Array:
    """Offsets by column, by row and by pixel, each shrunk towards zero by its Wiener gain."""
    sums = np.zeros((3, *window.shape), np.float32)
    for patch in patch_sums:
        known = patch.sensor_window.clipped(window)
        sums[:, *known.within(window)] += patch.sensor_sums[:, *known.within(patch.sensor_window)]
    products, pairs, squares, samples = _pair_sums(sums).sum(axis=(1, 2), dtype=float) + 1e-30
    noise = max(squares / samples - products / pairs, 1e-30)
    counts = sums[0]
    remaining = sums[1] / (counts + 1e-6) + (0 if pattern is None else pattern)
    fitted = np.zeros_like(remaining)
    for axes in (0, 1, ()):
        totals = counts.sum(axis=axes, keepdims=True) + 1e-6
        means = (remaining * counts).sum(axis=axes, keepdims=True) / totals
        means -= np.average(means, weights=totals)
        signal = max(np.average(means**2 - noise / totals, weights=totals * (totals > 0.5) + 1e-20), 0)
        part = means * (signal / (signal + noise / totals))
        fitted, remaining = fitted + part, remaining - part
    return fitted.astype(np.float32)


def _pair_sums(sums: Array) -> Array:
    """For each sensor pixel: the sum of the products of its residuals in pairs, and the number of pairs;
    the sum of their squares, and their number."""
    counts, totals, squares = sums
    return np.stack([totals**2 - squares, counts * np.maximum(counts - 1, 0), squares, counts])
