"""Each pixel's standard deviation.

Under its last edge weights the image has a Gaussian posterior. Solving the same equations for a right
side of pure noise draws from it (Papandreou and Yuille, 2010), so a few more solves give its variance.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array, Window, binned
from ..canvas import room_for_weights
from ..frames import Frames
from ..methods.thorough import Thorough
from ..methods.tiled import RECIPES, TileSolver, solve_tiles
from ..model.blur import smoothed
from ..model.prior import Prior
from ..model.sampling import Cutouts
from ..model.sensor import encoded
from ..result import Result
from ..solve.channel import Channel
from ..solve.edge_prior import FORWARDS, edge_weights, roughness
from ..solve.equations import Equations
from ..solve.guided import difference_penalty
from ..solve.tile import Tile
from ..workers import threads

DRAWS = 16
ITERATIONS = 12  # of each draw's solve
STIFFENING = np.float32(1.6)  # first differences stand in for the prior's second ones too
HIDDEN = np.float32(0.08)  # squared differences that go unseen, as a share of a fine pixel's noise variance
POOLING = 0.8  # sigma, in fine pixels, over which the draws' squares are averaged
# Errors have longer tails than a Gaussian. These widen them to the 95 % intervals of simulations.
WIDENING = 1.15
NETWORK_WIDENING = 1.35  # from a mean absolute error; a Gaussian would need 1.25


def pixel_errors(frames: Frames, result: Result) -> Any:
    """Shaped as `result.image`, and in its units. `frames` are those of the result's calibration."""
    settings, window = result.settings, result.window
    tiled = settings.method in RECIPES
    errors = room_for_weights((frames.channels, *result.image.shape[:2]), in_memory=settings.out is None)
    with threads(settings.threads) as workers:
        chosen = settings if tiled else replace(settings, method="adaptive")
        for core, (image, error) in solve_tiles(frames, result.calibration, chosen, window, workers, Doubter):
            place = core.scaled(settings.factor).within(window.scaled(settings.factor))
            if not tiled:  # the expected error of any other estimate, under the default's posterior
                error = np.hypot(error, np.atleast_3d(result.image[place]) - image)
            errors[:, *place] = error.transpose(2, 0, 1)
    if not isinstance(errors, np.ndarray):
        import dask.array  # slow to import, and only a result on disk needs it

        errors = dask.array.asarray(errors)
    return errors[0] if settings.channel_axis is None else errors.transpose(1, 2, 0)


class Doubter(TileSolver):
    def __call__(self, job: tuple[Window, Cutouts]) -> tuple[Array, Array]:
        """The image of a window and its standard deviation, both (rows, columns, channels)."""
        core, tile, priors = job[0], self.tile(job), self.calibration.priors
        binning = tile.grid.factor // self.factor
        if isinstance(self.recipe, Thorough) and binning == 1:
            errors = NETWORK_WIDENING * self.recipe.solve(tile, priors).errors
        else:
            self.recipe(tile, priors)
            errors = WIDENING * np.stack(
                [
                    posterior_deviation(tile, channel, weights, binning)
                    for channel, weights in zip(tile.channels, beliefs(tile, priors), strict=True)
                ]
            )
        inside = core.scaled(self.factor).within(tile.grid.window.scaled(self.factor))
        light, error = binned(tile.grid.crop(tile.light(), core), binning), errors[:, *inside]
        if self.gamma != 1:
            error = (encoded(light + error, self.gamma) - encoded(light - error, self.gamma)) / 2
        return encoded(light, self.gamma).transpose(1, 2, 0), error.transpose(1, 2, 0)


def beliefs(tile: Tile, priors: tuple[Prior, ...]) -> list[Array]:
    """Each channel's edge weights, without the floor, which restrains the solver but is no belief.

    An image is smooth where samples are few, whatever the scene. So what the noise could hide counts as
    roughness, up to the scene's mean.
    """
    rough, factor = roughness(tile.images, priors, tile.grid), tile.grid.factor
    return [
        edge_weights(
            rough + HIDDEN / (HIDDEN + channel.equations.density * np.float32(prior.slope**2 / factor**2)),
            prior,
            tile.grid,
        )
        for channel, prior in zip(tile.channels, priors, strict=True)
    ]


def posterior_deviation(tile: Tile, channel: Channel, weights: Array, binning: int) -> Array:
    """Of the tile's window after binning, under these (4, rows, columns) edge weights."""
    grid, weights = tile.grid, STIFFENING * weights
    penalty, roots = difference_penalty(weights, grid), np.sqrt(weights)
    deviations = np.divide(1, np.sqrt(channel.weights), where=channel.weights > 0, out=0 * channel.weights)
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(DRAWS):
        noisy, noise = Equations(grid, tile.filters), rng.standard_normal(deviations.shape, np.float32)
        noisy.add(deviations * noise, channel.weights, tile.placement.places, tile.groups)
        tugs = roots * rng.standard_normal(roots.shape, np.float32)
        right_side = noisy.right_side + sum(
            tug - np.roll(tug, step, (0, 1)) for tug, step in zip(tugs, FORWARDS, strict=True)
        )
        draw = grid.zeros()
        channel.equations.solve(draw, penalty, right_side=right_side, fewest=ITERATIONS, most=ITERATIONS)
        draws.append(binned(grid.crop(draw), binning))
    return np.sqrt(smoothed(np.mean(np.square(draws), axis=0), POOLING))
