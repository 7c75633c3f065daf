"""One channel's samples in a tile, and their weights."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, around, contrast
from ..compiled import kernel
from ..model.blur import smoothed
from ..model.sampling import Placement
from ..model.sensor import DARKEST, Sensor
from .equations import Equations
from .outliers import Expectation, lowest

MODEL_ERROR = np.float32(0.05)  # share of the image's local contrast by which good samples may miss it
CLIPPED_WEIGHT = np.float32(0.003)
NEGLIGIBLE = np.float32(0.05)  # change of a weight that is not worth adding to the equations


class Verdict(NamedTuple):
    """Arrays are (frames, samples)."""

    trusted: Array
    """From 1 down towards 0, and exactly 0 where there is no sample."""
    expected: Expectation
    residuals: Array | None


class Channel:
    """Values and images are in light, less the sensor's `level`, which keeps float32 precise."""

    def __init__(self, pixels: Array, sensor: Sensor, equations: Equations) -> None:
        self.sensor, self.equations = sensor, equations
        scales = (1 / sensor.gains).astype(np.float32)[:, None]
        zeros = (sensor.offsets + sensor.gains * sensor.level).astype(np.float32)[:, None]
        self.values = pixels.reshape(len(pixels), -1) - zeros
        self.values *= scales
        self.ceilings = ((np.float32(sensor.ceiling) - zeros) * scales).ravel()
        self.variances = ((sensor.noise / sensor.gains) ** 2).astype(np.float32)
        self.weights = np.zeros_like(self.values)

    def expectation(self, light: Array, spread: Array | None = None) -> Expectation:
        """What noise to expect at cells that hold about `light`, (rows, columns), give or take `spread`."""
        shot, variance = self.sensor.shot, np.sort(self.variances)[len(self.variances) // 2]
        ranges = np.fmax(contrast(light), 0)
        # The range over three pixels is about two and a half slopes.
        brightness = 1 + ranges**2 * np.float32((self.sensor.misfit / 2.5) ** 2 / variance)
        extra = (MODEL_ERROR * ranges if spread is None else spread) ** 2
        if shot:
            excess = np.nan_to_num(light) * np.float32(shot)
            brightness += _shot_growth(excess, float(shot * np.sqrt(variance / len(self.variances))))
            extra += np.float32(shot * variance) ** 2  # counts of few photons have a long tail
        return Expectation(self.variances, brightness, extra)

    def weigh(self, verdict: Verdict, placement: Placement, groups: Array) -> None:
        """Bring the weights and the equations up to date. This uses up `verdict.trusted`."""
        changes, expected, residuals = verdict
        noise = expected.frames, 1 / expected.brightness.ravel()
        clipping = self.values, self.ceilings, self.values if residuals is None else residuals
        _update_weights(self.weights, changes, placement.cells, noise, clipping, residuals is None)
        self.equations.add(self.values, changes, placement.places, groups)

    def mean_residuals(self, predicted: Array, cells: Array, shape: tuple[int, int]) -> Array:
        """The weighted mean in each cell; 0 where it holds only outliers, clipped samples or none."""
        sums = _sum_cells(self.values, self.ceilings, predicted, self.weights, cells, shape[0] * shape[1])
        return (sums[0] / (sums[1] + np.float32(0.01) / self.variances.max())).reshape(shape)

    def limits(self, cells: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
        """Bounds on the image at each cell. Round clipped areas the data are too weak to keep it in range."""
        clipped = cells[(self.values >= self.ceilings[:, None]) & (cells >= 0)]
        counts = np.bincount(clipped, minlength=shape[0] * shape[1]).reshape(shape)
        beside = around(counts > len(self.values) / 4, np.logical_or)
        near = around(around(beside, np.logical_or), np.logical_or)
        low = around(lowest(self.values, cells, shape), np.minimum) if near.any() else -np.inf
        return np.where(near, low, -np.inf), np.where(beside, self.sensor.ceiling - self.sensor.level, np.inf)


def _shot_growth(excess: Array, error: float) -> Array:
    """The share by which shot noise raises the variance, from a measure with this standard error."""
    growth = smoothed(excess, 0.6)
    if error > 0.08:  # weights that followed the light's own noise would favour dark specks
        pooled = smoothed(excess, round(min(8 * error, 3.0), 1))
        growth = np.maximum(pooled, growth - np.float32(1.5 * error) * np.sqrt(np.abs(1 + pooled)))
    return np.maximum(growth, np.float32(DARKEST - 1))


@kernel
def _sum_cells(
    values: Array, ceilings: Array, predicted: Array, weights: Array, cells: Array, size: int
) -> Array:
    sums = np.zeros((2, size), np.float32)
    for frame in range(len(values)):
        for i in range(values.shape[1]):
            if weights[frame, i] > 0 and values[frame, i] < ceilings[frame]:
                cell = np.uint32(cells[frame, i])
                sums[0, cell] += weights[frame, i] * (values[frame, i] - predicted[frame, i])
                sums[1, cell] += weights[frame, i]
    return sums


@kernel
def _update_weights(
    weights: Array, trusted: Array, cells: Array, noise: tuple, clipping: tuple, raw: bool
) -> None:
    """Set `weights` from the trust and the noise, and leave their change in `trusted`."""
    variances, precisions = noise
    values, ceilings, residuals = clipping
    for frame in range(len(weights)):
        precision, ceiling = np.float32(1) / variances[frame], ceilings[frame]
        for i in range(weights.shape[1]):
            new = trusted[frame, i] * precision * precisions[np.uint32(max(cells[frame, i], np.int32(0)))]
            # A clipped sample only says that the light was at least so bright.
            if (values[frame, i] >= ceiling) & (raw | (residuals[frame, i] < 0)):
                new *= CLIPPED_WEIGHT
            change = new - weights[frame, i]
            trusted[frame, i] = change if abs(change) > NEGLIGIBLE * new else np.float32(0)
            weights[frame, i] += trusted[frame, i]
