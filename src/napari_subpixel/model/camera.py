"""The forward model, in one place: how an image becomes the numbers in the frames, and the way back.

frame i = gain[i] * sample(blur[i] * image, motion[i]) + offset[i] + pattern + noise
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base.arrays import Array, Window
from ..data.frames import Frames
from .blur import blur_filters, blur_groups, blurred, margin_for
from .calibration import Calibration
from .grid import Grid
from .normal_equations import NormalEquations
from .psf import PSF
from .sampling import Cutouts, Sampling, outline, sample
from .sensor import Sensor

ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Camera:
    """A calibration, applied to images that are `factor` times as fine as the frames.

    The `Frames` that it is given must be the calibration's, in the same order.
    """

    calibration: Calibration
    factor: int

    @cached_property
    def _blur_groups(self) -> tuple[Array, Array]:
        return blur_groups(np.nan_to_num(self.calibration.frame_blur))

    @property
    def extra_blur(self) -> Array:
        """(groups, 2) the sigma that each group of frames has on top of the PSF."""
        return self._blur_groups[1]

    @cached_property
    def filters(self) -> Array:
        """The blur of each group of frames, as `blur_filters` gives it."""
        return blur_filters(self.calibration.psf, self.extra_blur, self.factor)

    def with_psf(self, psf: PSF) -> "Camera":
        return Camera(replace(self.calibration, psf=psf), self.factor)

    def channel(self, number: int) -> "Camera":
        """For one channel alone. Its blur fits this camera's grids."""
        return Camera(self.calibration.channel(number), self.factor)

    def after_correction(self) -> "Camera":
        """The camera without the sensors' maps, which cutouts no longer need. It is small enough to send."""
        sensors = tuple(replace(sensor, pattern=None, stuck=None) for sensor in self.calibration.sensors)
        return Camera(replace(self.calibration, sensors=sensors), self.factor)

    def correct(self, frames: Frames, position: int, window: Window) -> Array:
        """(channels, rows, columns) a window of one frame, as light in the reference frame's units."""
        cutouts = self.cut_out_at(frames, window.corner[None], window.shape, np.array([position]))
        return cutouts.pixels[:, 0] + self.levels

    def cut_out(self, frames: Frames, window: Window, positions: Array | slice = ALL) -> Cutouts:
        """What each frame shows of a window of the reference frame. Their motion must be known."""
        edges = outline(window, self.calibration.motion.select(positions))
        first, last = (np.clip(edge, frames.bounds[:2], frames.bounds[2:]) for edge in edges)
        size = np.maximum((last - first).max(axis=0), 1)
        return self.cut_out_at(frames, np.minimum(first, frames.bounds[2:] - size), tuple(size), positions)

    def cut_out_at(
        self, frames: Frames, corners: Array, shape: tuple[int, ...], positions: Array | slice
    ) -> Cutouts:
        """Read rectangles, and undo the sensor: its stuck pixels, fixed pattern, offsets and gains."""
        pixels = np.empty((frames.channels, len(corners), *shape), np.float32)
        windows = [Window(top, left, top + shape[0], left + shape[1]) for top, left in corners.tolist()]
        for number, position in enumerate(np.arange(len(frames))[positions].tolist()):
            frames.read_into(pixels[:, number], position, windows[number])
        for channel, sensor in zip(pixels, self.calibration.sensors, strict=True):
            if sensor.stuck is not None:
                _mark_missing(channel, corners, sensor.stuck)
            self._subtract_pattern(channel, windows, sensor)
            sensor.to_light(channel, positions)
        return Cutouts(pixels, corners, positions)

    def _subtract_pattern(self, pixels: Array, windows: list[Window], sensor: Sensor) -> None:
        if sensor.pattern is None:
            return
        for frame, window in zip(pixels, windows, strict=True):
            if (known := window.clipped(self.calibration.window)).area:
                part, offsets = (
                    frame[known.within(window)],
                    sensor.pattern[known.within(self.calibration.window)],
                )
                np.subtract(part, offsets, out=part, where=part < sensor.ceiling)  # clipped stays clipped

    @property
    def levels(self) -> Array:
        """(channels, 1, 1) what cutouts lack of the light."""
        return np.array([sensor.level for sensor in self.calibration.sensors], np.float32)[:, None, None]

    def grid(self, window: Window) -> Grid:
        """The fine pixels whose light reaches a window."""
        return Grid(window, self.factor, margin_for(self.filters))

    def sampling(self, cutouts: Cutouts, grid: Grid) -> Sampling:
        positions, lines = cutouts.positions, self.calibration.line_offsets
        motion, groups = self.calibration.motion.select(positions), self._blur_groups[0][positions]
        return Sampling.of(cutouts, motion, None if lines is None else lines[positions], groups, grid)

    def blur(self, image: Array) -> Array:
        """(groups, *grid.shape) an image as each group of frames sees it, as spline coefficients."""
        return blurred(image, self.filters)

    def predict(self, image: Array, sampling: Sampling, frames: Array | slice = ALL) -> Array:
        """(frames, samples) what the cutouts would hold, without noise, if the scene were `image`."""
        return sample(self.blur(image), sampling.groups[frames], sampling.places[frames])

    def normal_equations(self, sampling: Sampling) -> NormalEquations:
        """The least-squares equations that invert `predict`, with no samples added yet."""
        return NormalEquations(sampling, self.filters)


def _mark_missing(pixels: Array, corners: Array, points: Array) -> None:
    """Set sensor pixels, (n, 2), to NaN in cutouts, (frames, rows, columns)."""
    size = pixels.shape[1:]
    near = ((points >= corners.min(axis=0)) & (points < corners.max(axis=0) + size)).all(axis=1)
    local = points[near] - corners[:, None]
    inside = ((local >= 0) & (local < size)).all(axis=2)
    pixels[np.nonzero(inside)[0], *local[inside].T] = np.nan
