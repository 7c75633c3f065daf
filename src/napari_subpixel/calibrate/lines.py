"""The offset of a frame's odd rows against its even ones.

A scanner that records on both sweeps has the same offset in every frame. In interlaced video it is the
motion between the two fields, and so differs from frame to frame.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..base.arrays import Array, Window, evenly_spaced
from ..data.frames import Frames
from ..model.sampling import sample_with_gradient
from ..solve.tile import Tile

TESTED_FRAMES, TESTED_PATCHES = 8, 4
FARTHEST = 8  # pixels
SMALLEST, SIGNIFICANT = 0.1, 6.0  # pixels; standard errors
SMOOTHING = 0.8  # sigma along the rows, against aliases


def line_offsets(frames: Frames, windows: Sequence[Window]) -> Array | None:
    """(frames, 2) a first estimate from the frames of one channel alone, or None if they are not combed."""
    tested = evenly_spaced(len(frames), TESTED_FRAMES)
    offsets, variances = np.transpose([_sideways(frames, position, windows) for position in tested])
    common = np.average(offsets, weights=1 / variances)
    steady = abs(common) > max(SMALLEST, SIGNIFICANT * np.sum(1 / variances) ** -0.5)
    steady &= np.median(np.abs(offsets - common)) < 0.5 * abs(common)
    varying = np.quantile(np.abs(offsets) - SIGNIFICANT * np.sqrt(variances), 0.75) > 2 * SMALLEST
    if not (steady or varying):
        return None
    offsets, variances = np.transpose(
        [_sideways(frames, position, windows) for position in range(len(frames))]
    )
    return np.column_stack([0 * offsets, _pooled(offsets, 4 * variances)])


def line_sums(tile: Tile) -> Array:
    """(frames, 2, 5) for the even rows and the odd ones, the first five of `ResidualSums.blocks`."""
    [channel], [image], sampling = tile.channels, tile.images, tile.sampling
    light, down, across = sample_with_gradient(tile.camera.blur(image), sampling.groups, sampling.places)
    down, across, rest = (
        down * tile.grid.factor,
        across * tile.grid.factor,
        np.nan_to_num(channel.values - light),
    )
    terms = (
        np.array([down * down, down * across, across * across, down * rest, across * rest]) * channel.weights
    )
    rows = terms.reshape(5, len(light), -1, sampling.width).sum(axis=3, dtype=float)
    odd = (sampling.first_rows[:, None] + np.arange(rows.shape[2])) % 2
    return np.einsum("tfr,pfr->fpt", rows, np.array([1 - odd, odd]))


def fit_line_offsets(offsets: Array, sums: Array) -> Array:
    """One Gauss-Newton step, from the patches' `line_sums`."""
    inverses = np.linalg.inv(sums[..., [0, 1, 1, 2]].reshape(-1, 2, 2, 2) + np.eye(2))
    even, odd = np.einsum("fpij,fpj->pfi", inverses, sums[..., 3:])
    variances = 4 * inverses.diagonal(axis1=2, axis2=3).sum(axis=1)
    fitted = offsets + np.clip(even - odd, -0.5, 0.5)
    return np.column_stack([_pooled(*pair) for pair in zip(fitted.T, variances.T, strict=True)])


def _pooled(offsets: Array, variances: Array) -> Array:
    """Empirical Bayes: shrunk to their mean, as far as their errors explain their scatter."""
    common = np.average(offsets, weights=1 / variances)
    spread = max(np.average((offsets - common) ** 2 - variances, weights=1 / variances), 0)
    return common + (offsets - common) * spread / (spread + variances)


def _sideways(frames: Frames, position: int, windows: Sequence[Window]) -> tuple[float, float]:
    """One frame's offset along its rows, and that estimate's variance.

    Each row is matched with the mean of the rows above and below, so a slanted edge does not count.
    """
    pairs = []
    for window in windows[:TESTED_PATCHES]:
        rows = ndimage.gaussian_filter1d(frames.read(position, window)[0].astype(float), SMOOTHING, axis=1)
        own, between, first_odd = rows[1:-1], (rows[:-2] + rows[2:]) / 2, window.top % 2
        odd = (np.arange(len(own)) % 2 == first_odd)[:, None]
        pairs.append(np.nan_to_num(np.diff([np.where(odd, between, own), np.where(odd, own, between)])))
    even, odd = np.concatenate(
        [np.pad(pair, ((0, 0), (0, 0), (0, FARTHEST))).reshape(2, -1) for pair in pairs], axis=1
    )
    lags = np.arange(-FARTHEST, FARTHEST + 1)
    likeness = np.array([np.einsum("i,i", np.roll(even, lag), odd) for lag in lags])
    best = int(np.clip(likeness.argmax(), 1, len(lags) - 2))
    before, peak, after = likeness[best - 1 : best + 2]
    bend, power = 2 * peak - before - after, np.sqrt(np.sum(even**2) * np.sum(odd**2))
    # On a lattice many lags match, and none tells anything.
    peaks = (likeness == ndimage.maximum_filter1d(likeness, 3)) & (likeness > 0.7 * peak)
    if not (bend > 0 and peak > 0.2 * power and peaks.sum() == 1):
        return 0.0, 1e6
    variance = 8 * (power - peak) * power / bend**2 / np.count_nonzero(even) * 0.25 + 1e-4
    return lags[best] + float(np.clip((after - before) / (2 * bend), -1, 1)), float(variance)
