"""Tang's `M(m_k)`: an image read at places of its own for every pixel, by quadratic spline interpolation.

Places are (2, rows, columns), in the image's pixels. Those beyond its border read the border.
"""

import numpy as np
from scipy import ndimage

from ...base.arrays import Array
from ...base.compiled import kernel
from ...model.spline import split, taps, value_and_gradient_at, value_at


def spline_coefficients(image: Array) -> Array:
    """Of the periodic spline that passes through `image`. This map is its own transpose."""
    return ndimage.spline_filter(image, order=2, mode="grid-wrap")


class Warp:
    """Reads spline coefficients on a grid as large as that of its places."""

    def __init__(self, places: Array) -> None:
        last = np.array(places.shape[1:])[:, None, None] - 2
        self._places = np.clip(places, 1, last)
        self._free = self._places == places

    def __call__(self, coefficients: Array) -> Array:
        return _read(coefficients, self._places)

    def adjoint(self, image: Array) -> Array:
        return _spread(np.ascontiguousarray(image), self._places)

    def gradient(self, coefficients: Array) -> Array:
        """(2, rows, columns) each warped pixel's derivatives by its place."""
        return _read_gradient(coefficients, self._places) * self._free


@kernel
def _read(coefficients: Array, places: Array) -> Array:
    image = np.empty_like(coefficients)
    for i, j in np.ndindex(image.shape):
        image[i, j] = value_at(coefficients, places[0, i, j], places[1, i, j])
    return image


@kernel
def _spread(image: Array, places: Array) -> Array:
    coefficients = np.zeros_like(image)
    for i, j in np.ndindex(image.shape):
        row, row_offset = split(places[0, i, j])
        column, column_offset = split(places[1, i, j])
        row_taps, column_taps = taps(row_offset), taps(column_offset)
        for down in range(3):
            share = image[i, j] * row_taps[down]
            for across in range(3):
                coefficients[row + np.uint64(down), column + np.uint64(across)] += share * column_taps[across]
    return coefficients


@kernel
def _read_gradient(coefficients: Array, places: Array) -> Array:
    gradient = np.empty_like(places)
    for i, j in np.ndindex(coefficients.shape):
        row, column = places[0, i, j], places[1, i, j]
        _, gradient[0, i, j], gradient[1, i, j] = value_and_gradient_at(coefficients, row, column)
    return gradient
