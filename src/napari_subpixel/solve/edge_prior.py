"""The four directional edge weights a^k, and the penalty that they put on an image.

The penalty is the sum of `a^k (e^2 + c^2 / 4) / 2` over pixels and directions, for the first difference
`e` and the second difference `c`. Each a^k falls as a power of the local mean of its own `e^2`.
"""

from collections.abc import Sequence

import numpy as np

from ..base.arrays import Array
from ..base.compiled import kernel
from ..model.blur import blur, gaussian_filters
from ..model.grid import Grid
from ..model.prior import DIRECTIONS, Prior
from ..model.stencil import Stencil, flat_offsets

LOCALITY = 0.65  # sigma of the local mean, in fine pixels
FLATTEST = 0.002  # roughness, as a share of the scene's mean, below which the weights stop growing
TYPICAL_ROUGHNESS = 0.3
SECOND_DIFFERENCE_SHARE = np.float32(0.25)  # second differences keep ramps from turning into stairs
DIAGONAL = np.float32(0.7)  # diagonal neighbours lie further apart

# Each direction, turned to point forwards in the flattened grid.
FORWARDS = np.array([step if step > (0, 0) else (-step[0], -step[1]) for step in DIRECTIONS])


def roughness(images: Array, priors: Sequence[Prior], grid: Grid) -> Array:
    """(4, rows, columns) the local mean of each squared difference, over all channels; about 1 on average."""
    width = grid.shape[1]
    squares = grid.zeros(4).reshape(4, -1)
    for image, prior in zip(images, priors, strict=True):
        scale = np.float32(grid.factor / prior.slope / np.sqrt(len(images)))
        _add_squares(image.ravel(), flat_offsets(FORWARDS, width), scale, squares)
    scratch = np.zeros_like(squares[0])
    for plane in squares:
        blur(plane, gaussian_filters(LOCALITY), width, scratch, plane, False)
    return squares.reshape(4, *grid.shape)


def edge_weights(rough: Array | None, prior: Prior, grid: Grid) -> Array:
    """(4, rows, columns) the precision of each forward difference. Without `rough`, the same everywhere."""
    scale = prior.strength / prior.slope**2
    if rough is None or prior.sparsity == 0:
        weights = np.full((4, *grid.shape), scale * TYPICAL_ROUGHNESS**-prior.sparsity, np.float32)
    else:
        weights = rough + np.float32(FLATTEST)
        np.log(weights, out=weights)  # with `exp`, several times faster than a power
        weights *= np.float32(-prior.sparsity)
        np.exp(weights, out=weights)
        weights *= np.float32(scale)
    weights[2:] *= DIAGONAL
    return weights


def as_published(weights: Array) -> Array:
    """Move the last map by a pixel, so that each difference starts where DIRECTIONS says."""
    weights[3] = np.roll(weights[3], FORWARDS[3], axis=(0, 1))
    return weights


def cut_at_borders(weights: Array, grid: Grid) -> None:
    """Set to zero the weights that would link to a dead row, or round a row's end."""
    for plane, (down, across) in zip(weights, FORWARDS.tolist(), strict=True):
        plane[: grid.margin] = plane[grid.shape[0] - grid.margin - down :] = 0
        if across:
            plane[:, -1 if across > 0 else 0] = 0


def penalty(weights: Array, grid: Grid, second: Array | None = None) -> Stencil:
    """The penalty's matrix. The weights are cut at the borders, in place.

    `second` holds the weights of the second differences, at their centres, if they are not the usual share.
    """
    cut_at_borders(weights, grid)
    steps = flat_offsets(FORWARDS, grid.shape[1])
    planes = _penalty(weights.reshape(4, -1), None if second is None else second.reshape(4, -1), steps)
    return Stencil(planes, np.concatenate([[0], steps, 2 * steps]))


@kernel
def _add_squares(image: Array, offsets: Array, scale: np.float32, squares: Array) -> None:
    for direction in range(4):
        step, plane = np.uint64(offsets[direction]), squares[direction]
        for i in range(np.uint64(len(image)) - step):
            difference = (image[i] - image[i + step]) * scale
            plane[i] += difference * difference


@kernel
def _penalty(weights: Array, second: Array | None, offsets: Array) -> Array:
    """A squared second difference, `(e - f)^2`, is written with first ones: `2 e^2 + 2 f^2 - (e + f)^2`."""
    size = np.uint64(weights.shape[1])
    planes = np.zeros((9, weights.shape[1]), np.float32)
    diagonal = planes[0]
    for direction in range(4):
        step, own = np.uint64(offsets[direction]), weights[direction]
        near, far = planes[1 + direction], planes[5 + direction]
        for i in range(size - step):
            least = own[i] if own[i] < own[i + step] else own[i + step]
            far[i] = (
                SECOND_DIFFERENCE_SHARE * least
                if second is None
                else second[direction, i + step] * (least > 0)
            )
        for i in range(step, size):
            near[i] = -own[i] - np.float32(2) * (far[i] + far[i - step])
        for i in range(step + step, size):
            diagonal[i] -= near[i] + near[i - step] + far[i] + far[i - step - step]
    return planes
