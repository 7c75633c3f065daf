"""Small cases of the papers' methods as dense matrices, written without their operators."""

import numpy as np
from scipy import linalg

from napari_subpixel import GaussianPSF
from napari_subpixel.base.arrays import Window
from napari_subpixel.methods.published.circulant import Aliasing, CirculantModel
from napari_subpixel.methods.published.observations import Observations, ObservedChannel


def matrix_of(operator, shape):
    return np.stack([np.ravel(operator(unit.reshape(shape))) for unit in np.eye(np.prod(shape))], axis=1)


def frame_matrix(shape, factor, sigma, shift):
    """D S H, as a sum of cosines. `sigma` and `shift` are in input pixels."""
    axes = []
    for size, distance in zip(shape, shift, strict=True):
        frequencies = np.fft.fftfreq(factor * size)
        centres = factor * (np.arange(size) - distance) + (factor - 1) / 2
        gaps = centres[:, None, None] - np.arange(factor * size)[:, None]
        blur = np.exp(-2 * (np.pi * factor * sigma * frequencies) ** 2)
        axes.append(np.mean(blur * np.cos(2 * np.pi * frequencies * gaps), axis=2))
    return np.kron(*axes)


def difference_matrices(shape):
    rows, columns = (np.eye(size) for size in shape)
    down, right = (np.roll(identity, 1, axis=1) for identity in (rows, columns))
    neighbours = [(rows, right), (down, columns), (down, right), (down.T, right)]
    return [np.eye(np.prod(shape)) - np.kron(*pair) for pair in neighbours]


def laplacian_matrix(shape):
    rows, columns = (linalg.circulant([-2, 1] + [0] * (size - 3) + [1]) for size in shape)
    return np.kron(rows, np.eye(shape[1])) + np.kron(np.eye(shape[0]), columns)


def small_case(shape=(5, 6), factor=2, missing=0.0):
    """Observations of 5 frames with a blur each, their model, and the frames' matrices."""
    rng = np.random.default_rng(1)
    sigmas, shifts = rng.uniform(0.15, 0.35, 5), rng.uniform(-1, 1, (5, 2))
    matrices = [frame_matrix(shape, factor, *pair) for pair in zip(sigmas, shifts, strict=True)]
    scene = rng.normal(size=np.multiply(shape, factor)).cumsum(axis=0).cumsum(axis=1).ravel() / 4
    noise = rng.uniform(0.1, 0.3, 5)
    pixels = np.reshape([matrix @ scene for matrix in matrices], (5, *shape))
    pixels += noise[:, None, None] * rng.normal(size=pixels.shape)
    valid = rng.random(pixels.shape) >= missing

    aliasing = Aliasing(shape, factor)
    blurs = aliasing.blurs(GaussianPSF(0, aperture=0), np.column_stack([sigmas, sigmas]))
    channel = ObservedChannel(pixels * valid, valid, 0.0, noise)
    observations = Observations((channel,), Window(0, 0, *shape), np.zeros((5, 2), int), np.arange(5), 0)
    return observations, CirculantModel(aliasing, blurs, shifts), matrices


def normal_equations(matrices, channel, weights):
    """The sums of `w B'B` and `w B'y` over the measured pixels."""
    stacked, weights = np.vstack(matrices), (weights[:, None, None] * channel.valid).ravel()
    return stacked.T @ (weights[:, None] * stacked), stacked.T @ (weights * channel.pixels.ravel())


def repeated(step, start, times=30):
    """The methods solve each system only roughly, and go on from there in their next iteration."""
    for _ in range(times):
        start = step(start)
    return start
