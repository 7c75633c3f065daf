"""Each pixel's standard deviation under the edge prior.

Under its last edge weights the image has a Gaussian posterior. Solving the same equations for a right-hand
side of pure noise draws from it (Papandreou and Yuille, 2010), so a few more solves give its variance.
"""

from dataclasses import replace

import numpy as np

from ..base.arrays import Array, binned
from ..model.blur import smoothed
from ..model.prior import Prior
from .channel import Channel
from .edge_prior import FORWARDS, edge_weights, roughness
from .emission_prior import emission_weights
from .ground import Ground
from .guided import difference_penalty
from .image_solver import solve_image
from .tile import Tile

DRAWS = 16
ITERATIONS = 12  # of each draw's solve
STIFFENING = np.float32(1.6)  # first differences stand in for the prior's second ones too
HIDDEN = np.float32(0.08)  # squared differences that go unseen, as a share of a fine pixel's noise variance
# For emission: what first differences get of the second ones' weight, and the factor on the noise.
CURVATURE, HIDDEN_GLOW = np.float32(1.2), np.float32(5)
POOLING = 0.8  # sigma, in fine pixels, over which the draws' squares are averaged
WIDENING = 1.15  # errors have longer tails than a Gaussian; this gives the 95 % intervals of simulations


def posterior_deviations(tile: Tile, priors: tuple[Prior, ...], binning: int) -> Array:
    """(channels, rows, columns) over the window of a solved tile, after binning.

    The prior's floor is left out: it restrains the solver, but says nothing about the scene.
    """
    rough, grid, deviations = roughness(tile.images, priors, tile.grid), tile.grid, []
    for channel, image, prior in zip(tile.channels, tile.images, priors, strict=True):
        # An image is smooth where samples are few, whatever the scene. So what the noise could hide
        # counts as roughness, up to the scene's mean.
        signal_to_noise = channel.equations.density * np.float32(prior.slope**2 / grid.factor**2)
        if prior.emission:
            ground = Ground.of(image, channel)
            first, second = emission_weights(
                image, replace(ground, noise=HIDDEN_GLOW * ground.noise), prior, None
            )
            weights = first + CURVATURE * second
        else:
            weights = STIFFENING * edge_weights(rough + HIDDEN / (HIDDEN + signal_to_noise), prior, grid)
        deviations.append(_deviation(tile, channel, weights, binning))
    return WIDENING * np.stack(deviations)


def _deviation(tile: Tile, channel: Channel, weights: Array, binning: int) -> Array:
    grid = tile.grid
    penalty, roots = difference_penalty(weights, grid), np.sqrt(weights)
    noise = np.divide(1, np.sqrt(channel.weights), where=channel.weights > 0, out=0 * channel.weights)
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(DRAWS):
        noisy = tile.camera.normal_equations(tile.sampling)
        noisy.add(noise * rng.standard_normal(noise.shape, np.float32), channel.weights)
        differences = roots * rng.standard_normal(roots.shape, np.float32)
        perturbed = noisy.right_hand_side + sum(
            plane - np.roll(plane, step, (0, 1)) for plane, step in zip(differences, FORWARDS, strict=True)
        )
        draw = grid.zeros()
        solve_image(
            channel.equations, draw, penalty, right_hand_side=perturbed, fewest=ITERATIONS, most=ITERATIONS
        )
        draws.append(binned(grid.crop(draw), binning))
    return np.sqrt(smoothed(np.mean(np.square(draws), axis=0), POOLING))
