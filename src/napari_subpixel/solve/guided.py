"""A channel solved under a guide: a picture whose differences the image is expected to share.

The penalty is the sum of `a^k (e^k of the image - e^k of the guide)^2 / 2` over pixels and directions.
It says nothing about the brightness of an area, and whatever the frames measure well overrules it.
"""

import numpy as np

from ..base.arrays import Array
from ..base.compiled import kernel
from ..model.blur import smoothed
from ..model.grid import Grid
from ..model.normal_equations import NormalEquations
from ..model.stencil import Stencil, apply_stencil, flat_offsets
from .edge_prior import FORWARDS, cut_at_borders
from .ground import Ground
from .image_solver import solve_image

ITERATIONS = 10  # always as many: the network has learned to work with what they leave
LEAST_DENSITY = 0.1  # share of the full weight of samples that is assumed even in a hole
CONTRAST = 0.03  # share of the local squared gradient that is taken to be error
USUAL_SPREAD = 3.0
LARGEST_FLOOR = 0.003  # that the network has met
PROBES = np.array([0.1, 0.22])  # cycles per fine pixel at which the blur is described


class Guided:
    """Corrections to `start`, an image on the equations' grid. All other arrays cover the grid's window.

    `variances` are the frames' own, and `inflation` says how many times larger to take them. `floor`
    is the prior's, which grows with the model's error. An emission scene has a `ground`.
    """

    def __init__(
        self,
        equations: NormalEquations,
        start: Array,
        variances: Array,
        floor: float,
        ground: Ground | None,
        inflation: float = 1.0,
    ) -> None:
        self.equations, self.grid, self.start = equations, equations.grid, start
        full = np.sum(1 / variances, dtype=float) / self.grid.factor**2
        # Working in this unit keeps squares within float32, whatever the units of the stack.
        self.unit = np.float32(np.sqrt(inflation / full))
        self.glows = ground is not None
        self._full = np.float32(full)
        self.picture = self.grid.crop(start) / self.unit
        noise = 1 / (equations.density / self._full + np.float32(LEAST_DENSITY))
        roughness = np.zeros_like(noise)
        self.grid.crop(roughness)[:] = np.sum(gradient(self.picture) ** 2, axis=0)
        self._scale = np.sqrt(noise + np.float32(CONTRAST) * smoothed(roughness, 2.5))
        self.scale = self.grid.crop(self._scale)
        """Roughly how wrong the picture may be: the noise of a fine pixel's samples, and more at edges."""
        camera = np.array([1, *_response(equations.filters), min(len(variances) / self.grid.factor**2, 1)])
        camera = camera.astype(np.float32)[:, None, None]
        noise_share = np.sqrt(self.grid.crop(noise)) / self.scale
        self.model_error = min(floor / LARGEST_FLOOR, 1) ** 0.4
        """0 where the model of the camera is exact, and 1 for compressed video."""
        ones, model_error = np.ones_like(noise_share), np.float32(2 * self.model_error)
        height = np.inf if ground is None else self.grid.crop(ground.height(start)) / self.unit
        bound = [ones * (ground is not None), 2 / (1 + height / self.scale)]
        self.conditions = np.concatenate(
            [camera * noise_share, camera * ones, [model_error * noise_share, model_error * ones], bound]
        )
        """(12, rows, columns) the blur, the samples per pixel, the floor and the noise's part in `scale`;
        whether there is a ground, and how near it is."""

    def weights(self, spreads: Array | float) -> Array:
        """(4, *grid.shape) the precisions of differences whose standard deviations are `spreads * scale`."""
        weights = np.tile(self._full / (np.float32(USUAL_SPREAD) * self._scale) ** 2, (4, 1, 1))
        self.grid.crop(weights)[:] = self._full / (spreads * self.scale) ** 2
        return weights

    def image(self, correction: Array) -> Array:
        """`start` with a correction, on the whole grid and in its own units."""
        image = self.start.copy()
        self.grid.crop(image)[:] += self.unit * correction
        return image

    def first_correction(self) -> Array:
        """What the frames add to `start` when it is only a loose guide."""
        return self.solve(np.zeros_like(self.picture), self.weights(USUAL_SPREAD))

    def solve(self, guide: Array, weights: Array) -> Array:
        """The correction that fits both the frames and the correction `guide`."""
        image, penalty = self.image(guide), difference_penalty(weights, self.grid)
        wanted = self.equations.right_hand_side + applied(penalty, image)
        solve_image(
            self.equations, image, penalty, right_hand_side=wanted, fewest=ITERATIONS, most=ITERATIONS
        )
        return self.grid.crop(image - self.start) / self.unit


def difference_penalty(weights: Array, grid: Grid) -> Stencil:
    """The matrix of first differences alone. Weights that would link to nothing are set to zero."""
    cut_at_borders(weights, grid)
    steps = flat_offsets(FORWARDS, grid.shape[1])
    return Stencil(_penalty(weights.reshape(4, -1), steps), np.concatenate([[0], steps]))


def gradient(image: Array) -> Array:
    """(2, rows, columns) the steps down and across; zero at the far ends."""
    return np.stack([np.diff(image, axis=0, append=image[-1:]), np.diff(image, append=image[:, -1:])])


def applied(stencil: Stencil, image: Array) -> Array:
    product = np.zeros_like(image)
    apply_stencil(stencil.planes, stencil.offsets, image.ravel(), product.ravel())
    return product


def _response(filters: Array) -> Array:
    """What the blur passes at PROBES, as a mean over the frames' groups and the two axes."""
    waves = np.exp(2j * np.pi * np.outer(np.arange(filters.shape[-1]), PROBES))
    along = (filters @ waves) * filters.sum(axis=3)[:, :, ::-1, None]
    return np.abs(along.sum(axis=1)).mean(axis=(0, 1))


@kernel
def _penalty(weights: Array, offsets: Array) -> Array:
    planes = np.zeros((5, weights.shape[1]), np.float32)
    for direction in range(4):
        step, own, links = np.uint64(offsets[direction]), weights[direction], planes[1 + direction]
        for i in range(step, np.uint64(len(own))):
            links[i] = -own[i]
            planes[0, i] += own[i] + own[i - step]
    return planes
