"""How light becomes numbers: frame i records `gains[i] * light + offsets[i] + pattern + noise`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Array

DARKEST = 0.1  # the least variance, as a share of that at the mean level


@dataclass(frozen=True, eq=False)
class Sensor:
    """One channel's response and noise. Light is in the reference frame's units.

    Attributes
    ----------
    gains, offsets : ndarray, (frames,)
        Frame i records `gains[i] * light + offsets[i]`, in input units.
    noise : ndarray, (frames,)
        The standard deviation where the light is at `level`, in input units. Model error counts.
    level : float
        The scene's mean light.
    shot : float
        Shot noise: the share by which the variance grows per unit of light above `level`.
    ceiling : float
        The value at which the sensor clips.
    pattern : ndarray, (rows, columns), or None
        Fixed offsets over the calibration's window, in input units.
    misfit : float
        Model error that grows with the scene's gradient: its deviation over the gradient, in input pixels.
    stuck : ndarray, (n, 2), or None
        The rows and columns of hot and dead pixels.
    shared : float
        The standard deviation of a pattern that could not be removed, since the frames do not move.
    offset : float or None
        The camera's value for no light, in input units, if it was given.
    """

    gains: Array
    offsets: Array
    noise: Array
    level: float = 0.0
    shot: float = 0.0
    ceiling: float = math.inf
    pattern: Array | None = None
    misfit: float = 0.0
    stuck: Array | None = None
    shared: float = 0.0
    offset: float | None = None

    @classmethod
    def plain(cls, noise: Array) -> "Sensor":
        """A sensor that only adds white noise."""
        return cls(np.ones(len(noise)), np.zeros(len(noise)), np.asarray(noise, dtype=float))

    def to_light(self, values: Array, positions: Array | slice = slice(None)) -> Array:
        """Turn float32 values, (frames, ...), of the frames at `positions` into light less `level`, in place.

        Without the mean level, sums of many samples keep their precision in float32.
        """
        gains, by_frame = self.gains[positions], (-1, *[1] * (values.ndim - 1))
        values -= (self.offsets[positions] + gains * self.level).astype(np.float32).reshape(by_frame)
        values *= (1 / gains).astype(np.float32).reshape(by_frame)
        return values

    @property
    def light_variances(self) -> Array:
        """(frames,) the noise's variance at `level`, in the reference frame's units."""
        return (self.noise / self.gains) ** 2

    @property
    def photon_gain(self) -> float:
        """Input units per photoelectron: the slope of the variance against the light. 0 if none shows."""
        return self.shot * float(np.nanmedian(self.light_variances))

    @property
    def black_level(self) -> float | None:
        """`offset`, or else where the variance would vanish, which read noise puts a little below it."""
        return self.level - 1 / self.shot if self.offset is None and self.shot else self.offset

    @property
    def effective_variances(self) -> Array:
        """(frames,) as `light_variances`, raised so that their weighted mean keeps the `shared` pattern."""
        return self.light_variances * (1 + self.shared**2 * np.nansum(self.noise**-2.0))

    def select(self, positions: Array) -> "Sensor":
        return replace(
            self, gains=self.gains[positions], offsets=self.offsets[positions], noise=self.noise[positions]
        )

    def relative_to(self, position: int) -> "Sensor":
        """The same sensor, with light measured in the units of the frame at `position`."""
        gain, offset = self.gains[position], self.offsets[position]
        gains = self.gains / gain
        return replace(
            self,
            gains=gains,
            offsets=self.offsets - gains * offset,
            level=float(gain * self.level + offset),
            shot=float(self.shot / gain),
        )


def relative_variance(shot: float, light: Array) -> Array:
    """The shot-noise law: the variance at `light` above a sensor's `level`, over the variance at it."""
    return np.maximum(1 + shot * light, DARKEST)
