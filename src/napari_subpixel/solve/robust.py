"""Robust weights: how much each sample counts in iteratively reweighted least squares (IRLS).

An outlier disagrees with the other frames at its place, not merely with the estimate: that would erase
whatever the estimate still lacks.
"""

from typing import NamedTuple

import numpy as np

from ..base.arrays import Array, contrast
from ..base.compiled import kernel

CONSENSUS_FRAMES = 24  # frames that form the consensus; more would cost time and add nothing
POINT_LIMIT = np.float32(16)  # squared deviations beyond which one sample is an outlier,
AREA_LIMIT = np.float32(3.5)  # and beyond which the mean of 3 x 3 samples is
# Frames sample different points of a pixel, so they may differ by a share of the local contrast.
RAW_ALIASING, ALIASING = 0.3, 0.12


class ExpectedVariance(NamedTuple):
    """The variance that a good sample may show: `frames[frame] * growth[cell] + extra[cell]`."""

    frames: Array
    growth: Array
    extra: Array

    def plus(self, extra: Array) -> "ExpectedVariance":
        return self._replace(extra=self.extra + extra)


def consensus(values: Array, cells: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The median over the frames at each cell, and their spread as a sigma. NaN where none sees it."""
    chosen = np.linspace(0, len(values) - 1, min(len(values), CONSENSUS_FRAMES)).round().astype(np.intp)
    median, spread = _quartiles(_by_cell(values, cells, chosen, shape[0] * shape[1]), shape[1])
    return median.reshape(shape), spread.reshape(shape)


def lowest(values: Array, cells: Array, shape: tuple[int, int]) -> Array:
    """The least of the frames' values at each cell; infinity where none sees it."""
    return _by_cell(values, cells, np.arange(len(values)), shape[0] * shape[1]).min(axis=0).reshape(shape)


def own_values(values: Array, cells: Array, shape: tuple[int, int], frame: int) -> Array:
    """One frame's value at each cell; infinity where it has none."""
    return _by_cell(values, cells, np.array([frame]), shape[0] * shape[1]).reshape(shape)


def scores(values: Array, cells: Array, centre: Array, expected: ExpectedVariance) -> Array:
    """(frames, samples) each sample's distance from `centre`, in standard deviations, or NaN."""
    return _scores(
        values, cells, centre.ravel(), expected.frames, expected.growth.ravel(), expected.extra.ravel()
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
def _scores(values: Array, cells: Array, centre: Array, frames: Array, growth: Array, extra: Array) -> Array:
    scores = np.empty(values.shape, np.float32)
    for frame in range(len(values)):
        out, frame_values, frame_cells, variance = scores[frame], values[frame], cells[frame], frames[frame]
        for i in range(np.uint64(len(out))):
            cell = np.uint32(max(frame_cells[i], np.int32(0)))
            score = (frame_values[i] - centre[cell]) / np.sqrt(variance * growth[cell] + extra[cell])
            present = (frame_cells[i] >= 0) & (frame_values[i] == frame_values[i])
            out[i] = (score if score == score else np.float32(0)) if present else np.float32(np.nan)
    return scores


@kernel
def robust_weights(scores: Array, width: int, areas: bool) -> Array:
    """Turn scores into weights, in place: 1 near 0, falling quickly beyond the limits, and 0 where missing.

    With `areas`, samples are also judged with their neighbours in the frame, which is `width` wide.
    """
    size, one, zero = scores.shape[1], np.float32(1), np.float32(0)
    # The margins let the 3 x 3 sum run over the flattened frame.
    capped, rows = np.zeros(size + 2 * width + 2, np.float32), np.zeros(size + 2, np.float32)
    step, start = np.uint64(width), np.uint64(width + 1)
    for frame in range(len(scores)):
        out = scores[frame]
        for i in range(np.uint64(size)):
            present = out[i] == out[i]
            square = out[i] * out[i] if present else zero
            share = POINT_LIMIT / square if square > POINT_LIMIT else one
            capped[start + i] = POINT_LIMIT if square > POINT_LIMIT else square
            out[i] = share * share if present else zero
        if areas:
            for i in range(np.uint64(size + 2)):
                rows[i] = capped[i] + capped[step + i] + capped[step + step + i]
            for i in range(size):
                mean = (rows[i] + rows[i + 1] + rows[i + 2]) / np.float32(9)
                share = AREA_LIMIT / mean if mean > AREA_LIMIT else one
                out[i] *= (share * share) * (share * share)
    return scores


@kernel
def lost_shares(weights: Array, cells: Array, size: int) -> Array:
    """(cells,) the share of each cell's samples that the robust weights take away."""
    lost, counts = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for frame in range(len(weights)):
        for i in range(weights.shape[1]):
            if weights[frame, i] > 0:
                lost[np.uint32(cells[frame, i])] += np.float32(1) - weights[frame, i]
                counts[np.uint32(cells[frame, i])] += np.float32(1)
    return lost / np.maximum(counts, np.float32(1))
