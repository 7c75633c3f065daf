"""An image together with the frames and the calibration that it came from: what the diagnostics work on."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.arrays import Array, Window
from ..base.workers import Workers, open_workers
from ..data.frames import Frames
from ..data.gamma import Gamma, encoded
from ..model.calibration import Calibration
from ..model.camera import Camera


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The part of a `Result` that does not depend on how it was asked for. Its fields are explained there."""

    image: Any
    edge_weights: Any
    calibration: Calibration
    window: Window
    factor: int
    source: Frames
    objective: Array

    @property
    def frames(self) -> tuple[int, ...]:
        """The chosen frames' indices in the stack. Every per-frame array follows them."""
        return self.calibration.frames

    @property
    def reference(self) -> int:
        """The reference frame's index in the stack."""
        return self.calibration.reference

    @property
    def shifts(self) -> Array:
        """(frames, 2), (row, column), in input pixels, and NaN where unknown.

        Frame i is `scipy.ndimage.shift(reference frame, shifts[i])`. Under richer motion, this is the
        displacement of the reference frame's centre.
        """
        return self.calibration.motion.shifts(self.calibration.frame_shape)

    @property
    def frame_weights(self) -> Array:
        """(frames,) how much each frame counts: 1 on average, and 0 if it was left out."""
        return self.calibration.frame_weights

    @property
    def noise(self) -> Array:
        """(frames[, channels]) standard deviation in input units, and NaN where unknown."""
        noise = np.stack([sensor.noise for sensor in self.calibration.sensors], axis=-1)
        levels = np.array([sensor.level for sensor in self.calibration.sensors])
        noise = encoded_deviation(levels, noise, self.source.gamma)
        return self.source.channels_last(noise.T)

    @property
    def camera(self) -> Camera:
        return Camera(self.calibration, self.factor)

    def workers(self) -> AbstractContextManager[Workers]:
        return open_workers()

    def __repr__(self) -> str:
        size, used = " x ".join(map(str, self.image.shape)), np.count_nonzero(self.frame_weights)
        motion = self.calibration.motion.kind
        return f"<{type(self).__name__}: {size} from {used} of {len(self.frames)} frames, {motion}>"


def encoded_deviation(light: Array, deviation: Array, gamma: Gamma) -> Array:
    """How a standard deviation of linear light looks once it is gamma-encoded."""
    if gamma == 1:
        return deviation
    return (encoded(light + deviation, gamma) - encoded(light - deviation, gamma)) / 2
