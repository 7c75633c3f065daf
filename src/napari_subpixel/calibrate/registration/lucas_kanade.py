"""Normalised cross-correlation and affine Lucas-Kanade. Matrices map the template's pixels into the frame."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...base.arrays import Array
from ...base.compiled import kernel
from ...model.spline import value_at

MOST_POINTS = 5000  # of a template that are compared
SMALLEST_OVERLAP = 0.1  # share of the template; a fit to less is not trusted
PERIODIC = 0.6  # share of the power in a hundredth of the frequencies, from which a scene is a lattice
MOST_ITERATIONS = 12
TOLERANCE = 0.1  # thumbnail pixels that a last step may move a corner


class AffineFit(NamedTuple):
    matrix: Array
    correlation: float
    overlap: float
    """The share of the template that the frame sees."""


def spectra(images: Array) -> Array:
    """Of images padded with zeros, so that a correlation does not wrap round, and scaled to unit energy."""
    images = np.nan_to_num(images)
    images /= np.sqrt(np.sum(images**2, axis=(-2, -1), keepdims=True)) + np.float32(1e-30)
    return fft.rfft2(
        images, [2 * fft.next_fast_len(math.ceil(0.75 * size), real=True) for size in images.shape[-2:]]
    )


def correlate(template: Array, frame: Array) -> tuple[Array, float]:
    """From two spectra: the whole-pixel shift that matches best, as a matrix, and its correlation."""
    surface = fft.irfft2(template.conj() * frame)
    peak = divmod(int(surface.argmax()), surface.shape[1])
    matrix = np.eye(3)
    matrix[:2, 2] = [
        (place + size // 2) % size - size // 2 for place, size in zip(peak, surface.shape, strict=True)
    ]
    return matrix, float(surface[peak])


class Template:
    """An image to which frames are fitted, by inverse compositional Lucas-Kanade with Cauchy IRLS."""

    def __init__(self, image: Array) -> None:
        self.shape, self.spectrum = image.shape, spectra(image)
        power = np.abs(self.spectrum) ** 2
        strongest, limit = np.quantile(power[::3], [0.99, 0.9]) + np.float32(1e-30)
        periodic = power.sum(where=power > strongest) > PERIODIC * power.sum()
        self.whitened = self.spectrum / np.maximum(power / limit, 1) if periodic else None
        """Without the few strong waves of a lattice, if it is one. They match at every period."""
        self.stride = math.ceil(math.sqrt(image.size / MOST_POINTS))
        values = warp(image, np.eye(3), 1)
        every = (slice(None, None, self.stride),) * 2
        down, across = (gradient[every].ravel() for gradient in np.gradient(values))
        self.centre = (np.array(image.shape) - 1) / 2
        y, x = (np.indices(image.shape)[:, *every].reshape(2, -1) - self.centre[:, None]).astype(np.float32)
        columns = np.stack([values[every].ravel(), down, across, down * y, down * x, across * y, across * x])
        self.valid = np.isfinite(columns).all(axis=0)
        self.columns = np.where(self.valid, columns, 0)
        self.count = int(np.count_nonzero(self.valid)) or 1

    def fit(self, frame: Array, matrix: Array) -> AffineFit:
        """Refine an affine matrix that is right to a pixel or two."""
        values, correlation, overlap = self.columns[0], 0.0, 0.0
        for _ in range(MOST_ITERATIONS):
            warped = warp(frame, matrix, self.stride).ravel()
            shared = np.isfinite(warped) & self.valid
            warped, own = np.where(shared, warped, 0), values * shared
            overlap = int(np.count_nonzero(shared)) / self.count
            energies = float(own @ own), float(warped @ warped)
            if overlap < SMALLEST_OVERLAP or min(energies) == 0:
                return AffineFit(matrix, 0.0, overlap)
            correlation = float(own @ warped) / math.sqrt(energies[0] * energies[1])
            residuals = warped * math.sqrt(energies[0] / energies[1]) - own
            scale = 3 * np.abs(residuals).sum() / (overlap * self.count) + np.float32(1e-6)
            weighted = self.columns * (shared / (1 + (residuals / scale) ** 2))
            normal = (weighted @ self.columns.T).astype(float)
            # Damping keeps a direction without texture where it is.
            normal += np.diag(1e-4 * normal.diagonal() + 1e-6 * normal[1, 1] + 1e-6 * normal[2, 2] + 1e-20)
            step = np.linalg.solve(normal, weighted @ residuals)
            update = np.eye(3)
            update[:2, :2] -= step[3:].reshape(2, 2)
            update[:2, 2] = step[3:].reshape(2, 2) @ self.centre - step[1:3]
            matrix = matrix @ update
            if not 0.1 < matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0] < 10:  # diverged
                return AffineFit(np.eye(3), 0.0, 0.0)
            if np.abs(step[1:3]).max() + np.abs(step[3:]).max() * self.centre.max() < TOLERANCE:
                break
        return AffineFit(matrix, correlation, overlap)


@kernel
def warp(image: Array, matrix: Array, stride: int) -> Array:
    """The image read as a spline at every `stride`-th pixel, moved by an affine matrix; NaN outside."""
    rows, columns = image.shape
    warped = np.full((-(-rows // stride), -(-columns // stride)), np.nan, np.float32)
    for row in range(warped.shape[0]):
        for column in range(warped.shape[1]):
            y = np.float32((matrix[0, 0] * row + matrix[0, 1] * column) * stride + matrix[0, 2])
            x = np.float32((matrix[1, 0] * row + matrix[1, 1] * column) * stride + matrix[1, 2])
            if 0.5 <= y < rows - 1.501 and 0.5 <= x < columns - 1.501:
                warped[row, column] = value_at(image, y, x)
    return warped
