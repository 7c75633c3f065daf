"""One pass over the frames, which keeps a thumbnail and a few numbers of each."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..base.arrays import Array, Window
from ..base.compiled import kernel
from ..base.steps import Step, Steps
from ..base.workers import Workers
from ..data.frames import Frames, mixture
from .mixing import channel_shares

THUMBNAIL_SIDE = 128
CROP_SIDE = 64
BATCH_PIXELS = 1_000_000
FEWEST_CLIPPED = 4  # pixels per frame at the highest value; fewer may be chance or hot pixels


@dataclass(frozen=True, eq=False)
class Thumbnails:
    images: Array
    """(frames, rows, columns) the channels mixed, without spikes, binned; NaN where missing."""
    binning: int
    bounds: Window
    indices: tuple[int, ...]
    crops: Array
    """(frames, channels, rows, columns) the middle of each frame, at full resolution."""
    shares: Array
    """(channels,) the weights that mix the channels into the one picture that is registered."""
    has_contrast: Array
    """(frames,) whether each frame holds more than one value."""
    ceilings: Array
    """(channels,) the value at which each channel clips, or infinity."""
    clipped: Array
    """(frames,) the share of each frame that is clipped."""

    @property
    def grey_crops(self) -> Array:
        return mixture(self.crops.swapaxes(0, 1), self.shares)

    @property
    def enlargement(self) -> Array:
        """The matrix from a thumbnail's pixels to its frame's."""
        matrix = np.diag([self.binning, self.binning, 1.0])
        matrix[:2, 2] = self.bounds.corner + (self.binning - 1) / 2
        return matrix

    def in_frames(self, marks: Array, frame_shape: tuple[int, int]) -> Array:
        """From a value for each of a thumbnail's pixels to one for each of a frame's, by the nearest."""
        rows, columns = (
            np.clip((np.arange(size) - start) // self.binning, 0, count - 1)
            for size, start, count in zip(frame_shape, self.bounds.corner, marks.shape, strict=True)
        )
        return marks[np.ix_(rows, columns)]


def read_thumbnails(frames: Frames, workers: Workers) -> Steps[Thumbnails]:
    shape = frames.bounds.shape
    binning = max(min(math.ceil(math.sqrt(frames.bounds.area) / THUMBNAIL_SIDE), min(shape) // 32), 1)
    binning = max(binning, 2 if min(shape) >= 96 or frames.cfa else 1)
    binning += binning % 2 * bool(frames.cfa)
    batches = np.array_split(
        np.arange(len(frames)), min(len(frames), len(frames) * frames.bounds.area // BATCH_PIXELS + 1)
    )
    shares, summaries = channel_shares(frames), []
    for batch in workers.map(partial(_summarise, frames, binning, shares), batches):
        summaries += batch
        yield Step("Reading the frames", len(summaries) / len(frames))
    thumbnails, crops, has_contrast, highest_values = (
        np.array(column) for column in zip(*summaries, strict=True)
    )
    peaks, counts, next_counts = highest_values.transpose(2, 0, 1)
    highest = peaks.max(axis=0)
    counts, next_counts = counts * (peaks == highest), next_counts * (peaks == highest)
    # Clipping shows as a spike in the last bin of the histogram.
    clips = counts.sum(axis=0) >= FEWEST_CLIPPED * len(frames) + 2 * next_counts.sum(axis=0)
    clipped = (counts * clips).max(axis=1) / frames.bounds.area
    ceilings = np.where(clips, highest, np.inf)
    return Thumbnails(
        thumbnails, binning, frames.bounds, frames.indices, crops, shares, has_contrast, ceilings, clipped
    )


def _summarise(frames: Frames, binning: int, shares: Array, positions: Array) -> list[tuple]:
    summaries: list[tuple] = []
    pixels = np.empty((frames.channels, *frames.bounds.shape), np.float32)
    middle = [slice(max(size - CROP_SIDE, 0) // 2, (size + CROP_SIDE) // 2) for size in frames.bounds.shape]
    for position in positions:
        frames.read_into(pixels, position, frames.bounds)
        grey = pixels[0] if frames.channels == 1 else mixture(pixels, shares)
        highest_values = [_highest_values(channel.ravel()) for channel in pixels]
        has_contrast = any(
            (channel < peak).any() for channel, (peak, _, _) in zip(pixels, highest_values, strict=True)
        )
        summaries.append((_thumbnail(grey, binning), pixels[:, *middle].copy(), has_contrast, highest_values))
    return summaries


def _highest_values(values: Array) -> tuple[float, int, int]:
    """The highest value, how often it occurs, and how often the next highest does.

    In a binary image the last is the number of pixels, so that it is never taken for a clipped one.
    """
    peak = np.fmax.reduce(values, initial=-np.inf)
    count = int(np.count_nonzero(values == peak))
    if count < FEWEST_CLIPPED:
        return float(peak), count, 0
    lower = values[values < peak]
    next_counts = int(np.count_nonzero(lower == lower.max(initial=-np.inf)))
    return float(peak), count, values.size if next_counts == lower.size else next_counts


@kernel
def _thumbnail(frame: Array, binning: int) -> Array:
    rows, columns = frame.shape[0] // binning, frame.shape[1] // binning
    thumbnail = np.empty((rows, columns), np.float32)
    width, last = frame.shape[1], frame.shape[0] - 1
    line, sums, counts = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(rows):
        sums[:] = 0
        counts[:] = 0
        for y in range(row * binning, (row + 1) * binning):
            above, own, below = frame[abs(y - 1)], frame[y], frame[last - abs(last - y - 1)]
            for x in range(width - 2):
                line[x + 1] = _despiked(own[x + 1], own[x], own[x + 2], above[x + 1], below[x + 1])
            line[0], line[width - 1] = line[1], line[width - 2]
            for x in range(width):
                sums[x] += line[x] if line[x] == line[x] else np.float32(0)
                counts[x] += np.float32(line[x] == line[x])
        for column in range(columns):
            total = count = np.float32(0)
            for x in range(np.uint64(column * binning), np.uint64((column + 1) * binning)):
                total += sums[x]
                count += counts[x]
            thumbnail[row, column] = total / count
    return thumbnail


@kernel
def _despiked(value: np.float32, a: np.float32, b: np.float32, c: np.float32, d: np.float32) -> np.float32:
    """Clip a value to within twice its four neighbours' range of them, which leaves most of a star."""
    high, low = (a, b) if a > b else (b, a)
    higher, lower = (c, d) if c > d else (d, c)
    high, low = (high if high > higher else higher), (low if low < lower else lower)
    room = np.float32(2) * (high - low)
    value = high + room if value > high + room else value
    return low - room if value < low - room else value
