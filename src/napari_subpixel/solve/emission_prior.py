"""The prior for light on a background: points, filaments and whatever else glows.

Such a scene can vary only where it stands above its background. So the variance of a second difference is
taken to be the local gradient times the local height above the background. That holds the background flat,
leaves no room for dark rings, and treats a faint spot as it does a bright one.
"""

import numpy as np

from ..base.arrays import Array
from ..model.blur import smoothed
from ..model.prior import Prior
from .edge_prior import FORWARDS, LOCALITY, roughness
from .ground import Ground

# The least height and gradient, in standard deviations of the frames' mean. Below them nothing is seen.
FAINTEST, FLATTEST = np.float32(0.3), np.float32(0.1)
FIRST_DIFFERENCE_SHARE = np.float32(0.1)  # more would turn spots into plateaus
DIAGONAL = np.float32(0.3)
FALLBACK_NOISE = np.float32(3)  # in slopes: so much noise makes the weights the same everywhere


def emission_weights(
    image: Array, ground: Ground, prior: Prior, fallback: Array | None
) -> tuple[Array, Array]:
    """The precisions of the forward differences, and of the second difference centred on each pixel.

    Both are (4, *grid.shape). `fallback` runs from 0 to 1 where the frames disagree.
    """
    grid, slope = ground.grid, np.float32(prior.slope)  # working in this unit keeps squares within float32
    noise = ground.noise / slope + (
        np.float32(1e-3) if fallback is None else 1e-3 + FALLBACK_NOISE * fallback
    )
    height = smoothed(ground.height(image) / slope, LOCALITY) + FAINTEST * noise
    first, second = grid.zeros(4), roughness(image[None], [prior], grid)
    for links, plane, step in zip(first, second, FORWARDS.tolist(), strict=True):
        squares = (plane + np.roll(plane, step, (0, 1))) / (2 * grid.factor**2) + (FLATTEST * noise) ** 2
        scale = np.float32(prior.strength / prior.slope**2 * (DIAGONAL if all(step) else 1))
        plane[:] = scale / (squares ** np.float32(prior.sparsity) * height)
        links[:] = FIRST_DIFFERENCE_SHARE * np.minimum(plane, np.roll(plane, np.negative(step), (0, 1)))
    return first, second
