"""The correlation between two pictures on the fine grid, ring by ring in their spectra."""

import math

import numpy as np
from scipy import fft, ndimage

from ..base.arrays import Array

THRESHOLD = 1 / 7
MOST_RINGS = 40  # up to the frequency that one frame can hold
RING_WIDTH = 2  # Fourier samples, since the taper blends neighbours
SIGNIFICANCE = 4.5  # standard deviations of the correlation between unrelated pictures


class Rings:
    """Rings of equal width in physical frequency, up to the highest that fine pixels hold on both axes."""

    def __init__(self, shape: tuple[int, int], factor: int, pixel_size: float | tuple[float, float]) -> None:
        """`shape` is in input pixels, and `pixel_size` is theirs."""
        sizes = np.asarray(pixel_size, float)
        if sizes.shape not in {(), (2,)} or not np.all((sizes > 0) & (sizes < math.inf)):
            raise ValueError(f"pixel_size must be one number above 0, or (row, column), got {pixel_size}.")
        sizes = np.broadcast_to(sizes, 2)
        self.factor = factor
        self.per_frame = int(np.clip((sizes * shape).min() / sizes.max() / 2 / RING_WIDTH, 2, MOST_RINGS))
        """How many of the rings one frame can hold."""
        self.width = 0.5 / float(sizes.max()) / self.per_frame
        self.frequencies = (np.arange(self.per_frame * factor) + 0.5) * self.width
        self.axes = fft.fftfreq(shape[0] * factor, 1 / factor), fft.rfftfreq(shape[1] * factor, 1 / factor)
        """The spectrum's frequencies, in cycles per input pixel."""
        radii = np.hypot(self.axes[0][:, None] / sizes[0], self.axes[1] / sizes[1])
        self.labels = (radii / self.width).astype(np.intp).ravel()
        self.taper = np.outer(*(_taper(size * factor) for size in shape))

    def spectrum(self, picture: Array) -> Array:
        """The spectrum of a picture, which may have NaN in it, with nothing of its borders or gaps."""
        # Two pictures share their borders, across which strong coarse waves would leak into every ring.
        # The Laplacian takes the strength out of those waves, and the correlation does not see a filter.
        detail = ndimage.laplace(picture.astype(float))
        return fft.rfft2(np.nan_to_num(detail) * self.taper)

    def sums(self, first: Array, second: Array) -> Array:
        """(3, rings) the product of two spectra, and the power of each."""
        products = (first * second.conj()).real, np.abs(first) ** 2, np.abs(second) ** 2
        return np.stack([self._totals(product) for product in products])

    def period(
        self, curve: Array, pairs: int = 1, bias: float = 0.0, area: float = 1.0
    ) -> tuple[float, bool]:
        """The period at which a correlation falls below the threshold, and whether the rings ended first.

        The search starts at the first ring that stands clear of chance on top of `bias`, the correlation
        that noise alone may reach. With no such ring, the period is inf. Where the noise lies in a small
        share of the `area`, chance passes the threshold, and one standard deviation of it is used instead.
        """
        samples = 2 * self._totals(np.ones(len(self.labels)))[: len(curve)]
        independent = pairs * samples * np.mean(self.taper**2) ** 2 / np.mean(self.taper**4)
        chance = np.tanh(np.arctanh(bias) + SIGNIFICANCE / np.sqrt(np.maximum(independent - 3, 1)))
        certain = np.flatnonzero(curve > np.maximum(chance, THRESHOLD))
        if not len(certain):
            return math.inf, False
        excess = curve - np.maximum(THRESHOLD, np.tanh((area * independent + 1) ** -0.5) * (area < 0.5))
        below = certain[0] + np.flatnonzero(excess[certain[0] :] <= 0)
        if not len(below):
            return 1 / (len(curve) * self.width), True
        if below[0] == certain[0]:
            return 1 / float(self.frequencies[below[0]]), False
        around = [below[0], below[0] - 1]
        return 1 / float(np.interp(0, excess[around], self.frequencies[around])), False

    def noisy_area(self, first: Array, second: Array) -> float:
        """The share of the area that holds the difference of two pictures. Bright spots make it small."""
        squares = (np.nan_to_num(ndimage.laplace(first.astype(float) - second)) * self.taper) ** 2
        evenly = np.mean(self.taper**2) ** 2 / np.mean(self.taper**4) / 3  # what Gaussian noise gives
        return float(np.mean(squares) ** 2 / (np.mean(squares**2) + 1e-300) / evenly)

    def _totals(self, values: Array) -> Array:
        count = len(self.frequencies)
        return np.bincount(self.labels, values.ravel(), count)[:count]


def correlation(sums: Array) -> Array:
    """(rings,) from `Rings.sums`. 0 where a picture holds nothing."""
    scale = np.sqrt(sums[1] * sums[2])
    return np.divide(sums[0], scale, out=np.zeros_like(scale), where=scale > 0)


def _taper(size: int) -> Array:
    return np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
