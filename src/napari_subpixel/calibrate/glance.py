"""One pass over the frames, which keeps a thumbnail and a few numbers of each."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Array, Window
from ..compiled import kernel
from ..frames import Frames
from ..steps import Step, Steps
from ..workers import Workers

THUMBNAIL_SIDE = 128
CROP_SIDE = 64
BATCH_PIXELS = 1_000_000


@dataclass(frozen=True, eq=False)
class Glance:
    thumbnails: Array
    """(frames, rows, columns) the mean of the channels, without spikes, binned; NaN where missing."""
    binning: int
    bounds: Window
    indices: tuple[int, ...]
    crops: Array
    """(frames, channels, rows, columns) the middle of each frame, at full resolution."""
    varied: Array
    """(frames,) whether each frame holds more than one value."""
    ceilings: Array
    """(channels,) the value at which each channel clips, or infinity."""

    @property
    def enlargement(self) -> Array:
        """The matrix from a thumbnail's pixels to its frame's."""
        matrix = np.diag([self.binning, self.binning, 1.0])
        matrix[:2, 2] = self.bounds.corner + (self.binning - 1) / 2
        return matrix


def glance(frames: Frames, workers: Workers) -> Steps[Glance]:
    shape = frames.bounds.shape
    binning = max(min(math.ceil(math.sqrt(frames.bounds.area) / THUMBNAIL_SIDE), min(shape) // 32), 1)
    binning = max(binning, 2 if min(shape) >= 96 else 1)
    batches = np.array_split(
        np.arange(len(frames)), min(len(frames), len(frames) * frames.bounds.area // BATCH_PIXELS + 1)
    )
    looks = []
    for batch in workers.map(partial(_look_at, frames, binning), batches):
        looks += batch
        yield Step("Reading the frames", len(looks) / len(frames))
    thumbnails, crops, peaks, counts, varied = (np.array(column) for column in zip(*looks, strict=True))
    highest = peaks.max(axis=0)
    # A sensor that clips piles values up at its highest.
    piled = (counts * (peaks == highest)).sum(axis=0) >= 4 * len(frames)
    return Glance(
        thumbnails, binning, frames.bounds, frames.indices, crops, varied, np.where(piled, highest, np.inf)
    )


def _look_at(frames: Frames, binning: int, positions: Array) -> list[tuple[Array, ...]]:
    looks: list[tuple[Array, ...]] = []
    pixels = np.empty((frames.channels, *frames.bounds.shape), np.float32)
    middle = [slice(max(size - CROP_SIDE, 0) // 2, (size + CROP_SIDE) // 2) for size in frames.bounds.shape]
    for position in positions:
        frames.read_into(pixels, position, frames.bounds)
        grey = pixels[0] if frames.channels == 1 else pixels.mean(axis=0)
        peaks = np.fmax.reduce(pixels.reshape(len(pixels), -1), axis=1, initial=-np.inf)
        counts = np.array(
            [np.count_nonzero(channel == peak) for channel, peak in zip(pixels, peaks, strict=True)]
        )
        looks.append(
            (
                _thumbnail(grey, binning),
                pixels[:, *middle].copy(),
                peaks,
                counts,
                (pixels < peaks[:, None, None]).any(),
            )
        )
    return looks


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
    """A value may pass its four neighbours by twice their own range, which leaves most of a star."""
    high, low = (a, b) if a > b else (b, a)
    higher, lower = (c, d) if c > d else (d, c)
    high, low = (high if high > higher else higher), (low if low < lower else lower)
    room = np.float32(2) * (high - low)
    value = high + room if value > high + room else value
    return low - room if value < low - room else value
