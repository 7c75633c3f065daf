"""The noise of a sparse scene, from its photon transfer curve: the variance against the light.

A few bright points have thousands of times the variance of the ground round them. Sums over blocks take them
for outliers, and cannot tell their shot noise from what the image has missed. The difference between two
frames that sample nearly the same places is free of both faults.
"""

from dataclasses import replace

import numpy as np

from ...base.arrays import Array, binned
from ...model.sampling import Sampling
from ...model.sensor import Sensor
from ...solve.robust import own_values
from ...solve.tile import Tile

MOST_FRAMES, MOST_PAIRS = 64, 6
ROUNDS = 8
OUTLIER = 14.0  # times its expected variance, from which a square is left out
SIGNIFICANT = 5.0  # standard errors of the gain
LEAST_SCALE = 0.7  # of the noise in the blocks. If the curve shows less, model error outweighs the photons
MISFITS = (0.01, 0.03)  # input pixels. Sharp points always have some, but the blocks take shot noise for more


def transfer_samples(tile: Tile) -> Array:
    """(3, n) of 2 x 2 cells in pairs of frames of a solved channel: light, squared noise, squared change."""
    [channel], [image], sampling = tile.channels, tile.images, tile.sampling
    frames = _nearest_pairs(sampling)
    values = np.where(channel.values[frames] < channel.ceilings[frames, None], channel.values[frames], np.nan)
    values, residuals = (
        np.array(
            [own_values(part, sampling.cells[frames], channel.shape, n) for n in range(len(frames))], float
        )
        for part in (values, values - tile.predict(image, frames))
    )
    seen = np.isfinite(values)
    light = np.median(binned(values, 2), axis=0)  # missing cells are infinite, and sort last
    differences = np.subtract(*np.split(np.where(seen, residuals, np.nan), 2))
    # A change of the scene is smooth, and drops out of the mixed difference.
    squares = 2 * binned(differences * (-1.0) ** np.indices(channel.shape).sum(axis=0), 2) ** 2
    return np.array(np.broadcast_arrays(light, squares, 2 * binned(differences, 2) ** 2))[
        :, np.isfinite(squares + light)
    ]


def _nearest_pairs(sampling: Sampling) -> Array:
    """The first frame of each pair, and then the second of each."""
    rows, columns = sampling.grid.window.shape
    middle = np.argmax(sampling.cells[:MOST_FRAMES] == rows // 2 * columns + columns // 2, axis=1)
    places = sampling.places[np.arange(len(middle)), :, middle]
    first, second = np.triu_indices(len(places), 1)
    nearest = np.argsort(np.hypot(*(places[first] - places[second]).T))[: min(len(places) // 2, MOST_PAIRS)]
    return np.concatenate([first[nearest], second[nearest]])


def with_photon_noise(sensor: Sensor, samples: Array, gains: Array, gain: float | None) -> Sensor:
    """The sensor with the shot noise that the samples show, if any.

    `gains` are the frames', as the samples were taken with, and `gain` is the camera's, if it is known.
    """
    light, squares, changes = samples
    if not squares.any():
        return sensor
    # Light that differs from the median by noise alone would flatten the curve.
    middle, least = np.median(light), 0.01 * squares.mean()
    light = np.where((light - middle) ** 2 > np.median(squares), light, middle)
    ground = np.quantile(light, 0.05)
    height = np.maximum(light - ground, 0)
    # From above, so that no bright point starts as an outlier.
    dark, slope, error = squares.mean(), gain or squares.max() / (height.max() + 1e-300), 0.0
    for _ in range(ROUNDS):  # IRLS: a square's error is proportional to its mean
        model = np.maximum(dark + slope * height, least)
        weights = (np.maximum(squares, 2 * changes) < OUTLIER * model) / model**2
        centre = np.average(height, weights=weights)
        if gain is None:
            spread = np.sum(weights * (height - centre) ** 2) + 1e-300
            slope, error = max(np.sum(weights * (height - centre) * squares) / spread, 0), np.sqrt(2 / spread)
        dark = max(np.average(squares, weights=weights) - slope * centre, 0)
    if slope <= SIGNIFICANT * error:
        return sensor
    variance = max(dark - slope * ground, least)  # at the sensor's level, where the light is 0
    scale = np.sqrt(variance) / np.median(sensor.noise / gains)
    if scale < LEAST_SCALE:
        return sensor
    noise = scale * sensor.noise
    return replace(
        sensor, noise=noise, shot=float(slope / variance), misfit=float(np.clip(sensor.misfit, *MISFITS))
    )
