"""The frames as the papers' methods hold them: all in memory, on one grid, roughly aligned."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ...base.arrays import Array, Window
from ...model.camera import Camera
from ...model.motion import Motion
from ..protocol import Problem

# Unmeasured input pixels on each side, over which the periodic image joins its opposite border.
_GAP = 3
# Without a least variance, a frame that is fitted exactly would get an infinite weight.
_LEAST_RELATIVE_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class ObservedChannel:
    """One channel of the frames that are used, in the reference frame's units."""

    pixels: Array
    """(frames, rows, columns) float64, less `level`, and 0 where missing."""
    valid: Array
    """(frames, rows, columns) whether a pixel was measured."""
    level: float
    noise: Array
    """(frames,) the calibration's standard deviations."""

    @property
    def counts(self) -> Array:
        """(frames,) measured pixels, and at least 1."""
        return np.maximum(self.valid.sum(axis=(1, 2)), 1)

    @property
    def least_variance(self) -> float:
        variance = np.einsum("khw,khw", self.pixels, self.pixels) / self.counts.sum()
        return _LEAST_RELATIVE_VARIANCE * float(variance or np.finfo(np.float32).tiny)

    def misfits(self, predicted: Array) -> Array:
        """(frames,) the sum of squared residuals over the measured pixels."""
        return np.sum(((self.pixels - predicted) * self.valid) ** 2, axis=(1, 2))

    def enlarged(self, position: int | None, factor: int) -> Array:
        """One frame, enlarged bilinearly. The frames' mean fills its gaps, or stands in for None."""
        seen = self.valid.sum(axis=0)
        picture = self.pixels.sum(axis=0) / np.maximum(seen, 1)
        if position is not None:
            picture = np.where(self.valid[position], self.pixels[position], picture)
        nearest = ndimage.distance_transform_edt(seen == 0, return_distances=False, return_indices=True)
        picture = np.where(seen, picture, ndimage.gaussian_filter(picture[*nearest], _GAP / 2, mode="wrap"))
        return ndimage.zoom(picture, factor, order=1, mode="grid-wrap", grid_mode=True)


@dataclass(frozen=True, eq=False)
class Observations:
    """Frame i is cut from `grid` moved by `offsets[i]`, so that long drifts need no wide margin."""

    channels: tuple[ObservedChannel, ...]
    grid: Window
    """The part of the reference frame that is solved for, in input pixels."""
    offsets: Array
    """(frames, 2) whole input pixels."""
    positions: Array
    """(frames,) the frames' rows in the calibration."""
    reference: int | None
    """The reference's place among these frames, or None if it only sets the grid."""

    @property
    def size(self) -> int:
        """The number of measured values."""
        return int(sum(channel.counts.sum() for channel in self.channels))

    @property
    def moving(self) -> list[int]:
        """The places of all frames but the reference."""
        return [frame for frame in range(len(self.positions)) if frame != self.reference]


def read_observations(problem: Problem, *, periodic: bool) -> Observations:
    """Read the problem's window: alone if `periodic`, and else with a margin."""
    frames, calibration, window = problem.frames, problem.calibration, problem.window
    positions = np.flatnonzero(calibration.used)
    motion = calibration.motion.select(positions)
    if periodic:
        grid, offsets = window, np.zeros((len(positions), 2), int)
        wanted = np.ones((len(positions), *grid.shape), bool)
    else:
        reach = math.ceil(calibration.psf.reach + 3 * calibration.frame_blur[positions].max())
        grid, offsets, wanted = _lay_out(motion, window, reach)

    camera = Camera(calibration, 1)
    boxes = zip(positions.tolist(), (np.tile(offsets, 2) + grid).tolist(), strict=True)
    light = np.stack([camera.correct(frames, position, Window(*box)) for position, box in boxes], axis=1)
    valid = np.isfinite(light) & wanted
    if not valid.any(axis=(1, 2, 3)).all():
        raise ValueError("No frame has valid pixels in this region. Choose another, or widen the mask.")
    showing = valid.any(axis=(0, 2, 3))
    positions, offsets = positions[showing], offsets[showing]

    channels = []
    for values, known, sensor in zip(light[:, showing], valid[:, showing], calibration.sensors, strict=True):
        level = values[known].mean(dtype=float)
        noise = np.sqrt(sensor.light_variances[positions])
        channels.append(ObservedChannel(np.where(known, values - level, 0), known, float(level), noise))
    places = np.flatnonzero(positions == calibration.reference_position)
    return Observations(tuple(channels), grid, offsets, positions, int(places[0]) if len(places) else None)


def _lay_out(motion: Motion, window: Window, reach: int) -> tuple[Window, Array, Array]:
    """The grid, each frame's offset, and which of its pixels, (frames, rows, columns), to use."""
    low, high = window.corner, window.corner + window.shape - 1
    probes = np.mgrid[low[0] : high[0] : 9j, low[1] : high[1] : 9j].reshape(2, -1)
    places = motion.to_frames(probes)
    offsets = np.round((places - probes).mean(axis=2)).astype(int)
    places = places - offsets[..., None]
    overhang = max((low[:, None] - places).max(), (places - high[:, None]).max(), 0)
    seen = window.grown(reach + math.ceil(overhang))

    least = seen.grown(reach + _GAP)
    rows, columns = (fft.next_fast_len(size) for size in least.shape)
    grid = Window(least.top, least.left, least.top + rows, least.left + columns)

    def is_seen(points: Array) -> Array:
        inside = points - seen.corner[:, None]
        return np.all((inside > -1) & (inside < np.array(seen.shape)[:, None]), axis=0)

    pixels = np.indices(grid.shape).reshape(2, -1) + grid.corner[:, None]
    wanted = [
        is_seen(motion.select(np.array([frame])).to_reference(pixels + offset[:, None])[0])
        for frame, offset in enumerate(offsets)
    ]
    return grid, offsets, (np.array(wanted) & is_seen(pixels)).reshape(-1, *grid.shape)
