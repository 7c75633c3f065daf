"""Robust weights: how much each sample counts in iteratively reweighted least squares (IRLS).

An outlier disagrees with the other frames at its place, not merely with the estimate: that would erase
whatever the estimate still lacks. Where the reference frame disagrees with the rest over an area,
something has moved, and the reference wins.
"""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, around, contrast
from ..base.compiled import kernel
from ..model.blur import smoothed

CONSENSUS_FRAMES = 24  # frames that form the consensus; more would cost time and add nothing
POINT_LIMIT = np.float32(16)  # squared deviations beyond which one sample is an outlier,
AREA_LIMIT = np.float32(3.5)  # and beyond which the mean of 3 x 3 samples is
# Frames sample different points of a pixel, so they may differ by a share of the local contrast.
RAW_ALIASING, ALIASING = 0.3, 0.12


@dataclass(frozen=True)
class ExpectedVariance:
    """The variance that a good sample may show: `frames[frame] * growth[cell] + extra[cell]`."""

    frames: Array
    growth: Array
    extra: Array


def consensus(values: Array, cells: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The median over the frames at each cell, and their spread as a sigma. NaN where none sees it."""
    chosen = np.linspace(0, len(values) - 1, min(len(values), CONSENSUS_FRAMES)).round().astype(np.intp)
    median, spread = _quartiles(_by_cell(values, cells, chosen, shape[0] * shape[1]), shape[1])
    return median.reshape(shape), spread.reshape(shape)


def lowest(values: Array, cells: Array, shape: tuple[int, int]) -> Array:
    """The least of the frames' values at each cell; infinity where none sees it."""
    return _by_cell(values, cells, np.arange(len(values)), shape[0] * shape[1]).min(axis=0).reshape(shape)


def follow_reference(
    median: Array, values: Array, cells: Array, expected: ExpectedVariance, reference: int
) -> Array:
    """The consensus, replaced by the reference frame's own values where a whole area of them departs."""
    own = _by_cell(values, cells, np.array([reference]), median.size).reshape(median.shape)
    own[own == np.inf] = np.nan
    allowed = (
        expected.frames[reference] * expected.growth + expected.extra + aliasing_variance(median, ALIASING)
    )
    scores = np.fmin(np.nan_to_num((own - median) ** 2 / allowed), 9)
    # Fewer than four outliers in 3 x 3 cells are a spike or a line of spikes, not an area.
    moved = (around((scores == 9).astype(np.int8), np.add) >= 4) | (
        smoothed(np.minimum(scores, 6), 1.8) > 2.5
    )
    moved = around(moved, np.logical_or)
    return np.where(moved & np.isfinite(own), own, median)


def robust_weights(
    values: Array, cells: Array, width: int, centre: Array, expected: ExpectedVariance, *, areas: bool
) -> Array:
    """(frames, samples) 1 for samples near `centre`, falling quickly to 0 beyond the limits.

    With `areas`, samples are also judged with their neighbours in the frame, which is `width` wide.
    """
    extra = (expected.extra + aliasing_variance(centre, ALIASING if areas else RAW_ALIASING)).ravel()
    return _robust_weights(
        values, cells, width, centre.ravel(), expected.frames, expected.growth.ravel(), extra, areas
    )


def aliasing_variance(centre: Array, share: float) -> Array:
    return (np.float32(share) * contrast(centre)) ** 2


@kernel
def _by_cell(values: Array, cells: Array, frames: Array, size: int) -> Array:
    """(len(frames), cells) each frame's sample in each cell; infinity, which sorts last, if it has none."""
    aligned = np.full((len(frames), size), np.inf, np.float32)
    for row in range(len(frames)):
        out, frame_values, frame_cells = aligned[row], values[frames[row]], cells[frames[row]]
        for i in range(len(frame_values)):
            if frame_cells[i] >= 0 and frame_values[i] == frame_values[i]:
                out[np.uint32(frame_cells[i])] = frame_values[i]
    return aligned


@kernel
def _quartiles(aligned: Array, width: int) -> tuple[Array, Array]:
    count, size = aligned.shape
    median, spread = np.full(size, np.nan, np.float32), np.zeros(size, np.float32)
    # An insertion sort without branches sorts many cells at once.
    for start in range(0, size, 512):
        for newest in range(1, count):
            for row in range(newest, 0, -1):
                lower, upper = aligned[row - 1, start : start + 512], aligned[row, start : start + 512]
                for i in range(len(lower)):
                    a, b = lower[i], upper[i]
                    lower[i], upper[i] = (a if a < b else b), (a if a > b else b)
    for cell in range(size):
        seen = count
        while seen and aligned[seen - 1, cell] == np.inf:
            seen -= 1
        if seen:
            median[cell] = (aligned[(seen - 1) // 2, cell] + aligned[seen // 2, cell]) / 2
        if seen > 2:
            quarter = (seen + 1) // 4
            spread[cell] = (aligned[seen - 1 - quarter, cell] - aligned[quarter, cell]) / 1.35
    # The median of one or two frames is not robust, so there it is held within its neighbours' range.
    for cell in range(size):
        if aligned[0, cell] < np.inf and (count < 3 or aligned[2, cell] == np.inf):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for other in (cell - width, cell - 1, cell + 1, cell + width):
                if 0 <= other < size and median[other] == median[other]:
                    low, high = min(low, median[other]), max(high, median[other])
            if low <= high:
                median[cell] = min(max(median[cell], low), high)
                if count > 1 and aligned[1, cell] < np.inf:
                    median[cell] = min(max(median[cell], aligned[0, cell]), aligned[1, cell])
    return median, spread


@kernel
def _robust_weights(
    values: Array,
    cells: Array,
    width: int,
    centre: Array,
    frames: Array,
    growth: Array,
    extra: Array,
    areas: bool,
) -> Array:
    size, one, zero = values.shape[1], np.float32(1), np.float32(0)
    weights = np.empty(values.shape, np.float32)
    # The margins let the 3 x 3 sum run over the flattened frame.
    capped, rows = np.zeros(size + 2 * width + 2, np.float32), np.zeros(size + 2, np.float32)
    step, start = np.uint64(width), np.uint64(width + 1)
    for frame in range(len(values)):
        out, frame_values, frame_cells, variance = weights[frame], values[frame], cells[frame], frames[frame]
        for i in range(np.uint64(size)):
            cell = np.uint32(max(frame_cells[i], np.int32(0)))
            deviation = frame_values[i] - centre[cell]
            out[i] = deviation * deviation / (variance * growth[cell] + extra[cell])
        for i in range(np.uint64(size)):
            present = (frame_cells[i] >= 0) & (frame_values[i] == frame_values[i])
            score = out[i] if present & (out[i] > zero) else zero  # NaN where there is no consensus
            share = POINT_LIMIT / score if score > POINT_LIMIT else one
            capped[start + i] = POINT_LIMIT if score > POINT_LIMIT else score
            out[i] = share * share if present else zero
        if areas:
            for i in range(np.uint64(size + 2)):
                rows[i] = capped[i] + capped[step + i] + capped[step + step + i]
            for i in range(size):
                mean = (rows[i] + rows[i + 1] + rows[i + 2]) / np.float32(9)
                share = AREA_LIMIT / mean if mean > AREA_LIMIT else one
                out[i] *= (share * share) * (share * share)
    return weights
