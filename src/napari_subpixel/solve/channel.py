"""One channel's samples in a tile, with their weights and their normal equations."""

from typing import NamedTuple

import numpy as np

from ..base.arrays import Array, around, contrast
from ..base.compiled import kernel
from ..model.blur import smoothed
from ..model.normal_equations import NormalEquations
from ..model.sensor import Sensor, relative_variance
from .robust import ExpectedVariance, lowest, own_values

MODEL_ERROR = np.float32(0.05)  # share of the image's local contrast by which good samples may miss it
CLIPPED_WEIGHT = np.float32(0.003)
OVERSHOOT = np.float32(0.1)  # share of a frame's local range that the scene may lie beyond it
NEGLIGIBLE = np.float32(0.05)  # change of a weight that is not worth adding to the equations


class RobustWeights(NamedTuple):
    """One round of IRLS. Arrays are (frames, samples)."""

    factors: Array
    """From 1 down towards 0, and exactly 0 where there is no sample. They multiply the noise's precision."""
    expected: ExpectedVariance
    residuals: Array | None
    """None before there is an image."""
    agreement: Array | None = None
    """Under model error, the factors if only what is worse than one frame's aliases counted."""


class Channel:
    """Values and images are light less the sensor's `level`."""

    def __init__(self, pixels: Array, sensor: Sensor, equations: NormalEquations) -> None:
        self.sensor, self.equations = sensor, equations
        self.cells, self.shape = equations.sampling.cells, equations.grid.window.shape
        self.recorded = self.values = pixels.reshape(len(pixels), -1)
        """(frames, samples). `values` may lack each frame's local offsets."""
        self.sparse = bool(np.isnan(pixels[0, ::3, ::3]).mean() > 0.45)
        """Whether it is one colour of a mosaic, or has as many gaps."""
        self.ceilings = sensor.to_light(np.full(len(pixels), sensor.ceiling, np.float32))
        self.variances = sensor.effective_variances.astype(np.float32)
        self.weights = np.zeros_like(self.values)
        self.precisions: Array = np.ones(self.shape[0] * self.shape[1], np.float32)
        """(cells,) the weight of a good sample, over that at the sensor's level."""

    def expected_variance(self, light: Array, spread: Array | None = None) -> ExpectedVariance:
        """Of good samples in cells that hold about `light`, (rows, columns), give or take `spread`."""
        shot, variances = self.sensor.shot, self.sensor.light_variances.astype(np.float32)
        variance = np.sort(variances)[len(variances) // 2]
        ranges = np.fmax(contrast(light), 0)
        # The range over 3 x 3 pixels is about two and a half times the gradient.
        growth = ranges**2 * np.float32((self.sensor.misfit / 2.5) ** 2 / variance)
        extra = (MODEL_ERROR * ranges if spread is None else spread) ** 2
        if not shot:
            return ExpectedVariance(variances, 1 + growth, extra)
        error = float(np.sqrt(variance / len(self.variances)))
        growth += relative_variance(shot, _denoised(np.nan_to_num(light), shot, error))
        extra += np.float32(shot * variance) ** 2  # counts of few photons have a long tail
        return ExpectedVariance(variances, growth, extra)

    def deviation_of_mean(self, light: Array) -> Array:
        """The noise of the frames' weighted mean, where the scene holds `light`."""
        return np.sqrt(relative_variance(self.sensor.shot, light) / np.sum(1 / self.variances))

    def reweight(self, robust: RobustWeights) -> None:
        """Bring the weights and the equations up to date. This overwrites `robust.factors`."""
        changes, expected, residuals, _ = robust
        self.precisions = 1 / expected.growth.ravel()
        noise = self.variances, self.precisions
        clipping = self.values, self.ceilings, self.values if residuals is None else residuals
        _update_weights(self.weights, changes, self.cells, noise, clipping, residuals is None)
        self.equations.add(self.values, changes)

    def set_offsets(self, offsets: Array) -> None:
        """Take these off the recorded samples, but for clipped ones. They have no weight until reweighted."""
        self.values = self.recorded - offsets * (self.recorded < self.ceilings[:, None])
        self.weights[:] = self.equations.planes[:] = 0

    def even_out(self) -> None:
        """Take the samples as recorded, and weigh all but gross outliers by their frame's noise alone."""
        shares = self.weights * self.variances[:, None]
        best = np.zeros(self.shape[0] * self.shape[1] + 1, np.float32)  # the last is for missing samples
        np.maximum.at(best, self.cells.ravel(), shares.ravel())
        self.weights = (shares > NEGLIGIBLE * best[self.cells]) / self.variances[:, None]
        self.values = self.recorded
        self.equations.planes[:] = 0
        self.equations.add(self.values, self.weights)

    def mean_residuals(self, predicted: Array) -> Array:
        """(rows, columns) the weighted mean in each cell; 0 where it has only outliers or clipped samples."""
        size = self.shape[0] * self.shape[1]
        sums = _sum_cells(self.values, self.ceilings, predicted, self.weights, self.cells, size)
        return (sums[0] / (sums[1] + np.float32(0.01) * self.precisions / self.variances.max())).reshape(
            self.shape
        )

    def squared_scores(self, predicted: Array) -> Array:
        """(rows, columns) each cell's weighted squared residuals, per frame: about 1 for a good fit."""
        used = self.weights > 0
        squares = (self.weights * (self.values - predicted) ** 2)[used]
        return np.bincount(self.cells[used], squares, self.precisions.size).reshape(self.shape) / len(used)

    def range_of(self, frame: int) -> tuple[Array, Array]:
        """Bounds on the image at each cell, from one frame's values round it. NaN where it has none."""
        own = own_values(self.values, self.cells, self.shape, frame)
        own = np.where(np.isfinite(own), own, np.nan)
        low, high = around(own, np.fmin), around(own, np.fmax)
        return low - OVERSHOOT * (high - low), high + OVERSHOOT * (high - low)

    def limits(self) -> tuple[Array, Array]:
        """Bounds on the image at each cell. Round clipped areas the data are too weak to keep it in range."""
        cells, shape = self.cells, self.shape
        clipped = cells[(self.values >= self.ceilings[:, None]) & (cells >= 0)]
        counts = np.bincount(clipped, minlength=shape[0] * shape[1]).reshape(shape)
        beside = around(counts > len(self.values) / 4, np.logical_or)
        near = around(around(beside, np.logical_or), np.logical_or)
        low = around(lowest(self.values, cells, shape), np.minimum) if near.any() else -np.inf
        near &= low < np.inf
        return np.where(near, low, -np.inf), np.where(beside, self.sensor.ceiling - self.sensor.level, np.inf)


def _denoised(light: Array, shot: float, error: float) -> Array:
    """The light that sets the shot noise, from a measure of it with the standard error `error`."""
    local = smoothed(light, 0.6)
    if shot * error <= 0.08:
        return local
    # Weights that followed the measure's own noise would favour dark specks.
    pooled = smoothed(light, round(min(8 * shot * error, 3.0), 1))
    return np.maximum(pooled, local - np.float32(1.5 * error) * np.sqrt(np.abs(1 + shot * pooled)))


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
    weights: Array, factors: Array, cells: Array, noise: tuple, clipping: tuple, raw: bool
) -> None:
    """Set `weights` from the robust factors and the noise, and leave their change in `factors`."""
    variances, precisions = noise
    values, ceilings, residuals = clipping
    for frame in range(len(weights)):
        precision, ceiling = np.float32(1) / variances[frame], ceilings[frame]
        for i in range(weights.shape[1]):
            new = factors[frame, i] * precision * precisions[np.uint32(max(cells[frame, i], np.int32(0)))]
            # A clipped sample only says that the light was at least so bright.
            if (values[frame, i] >= ceiling) & (raw | (residuals[frame, i] < 0)):
                new *= CLIPPED_WEIGHT
            change = new - weights[frame, i]
            factors[frame, i] = change if abs(change) > NEGLIGIBLE * new else np.float32(0)
            weights[frame, i] += factors[frame, i]
