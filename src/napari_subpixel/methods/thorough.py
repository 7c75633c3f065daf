"""The thorough method: from the default's image, a network and the frames take turns."""

from typing import ClassVar

import numpy as np

from ..base.arrays import Array
from ..calibrate.strength import usual_prior
from ..model.blur import smoothed
from ..solve.channel import Channel
from ..solve.components import mix
from ..solve.ground import Ground
from ..solve.guided import Guided
from ..solve.network import STAGES, Network
from ..solve.tile import Tile
from .adaptive import solve_by_turns
from .tiled import TiledMethod, TileProblem, geometric_mean

TURNS = (0, 1, 2, 3)  # quarter turns of each tile, over which the network's answers are averaged
# The result goes only part of the way from the default's image to the network's, and less far under
# model error. That costs little where the network is right, and saves much on unusual scenes.
STEP, STEP_LOST_TO_MODEL_ERROR = 0.8, 0.4
TOLERATED = 2.0  # times the usual strength; a calibration that asks for more has met model error
TOLERATED_MISFIT = np.float32(1.3)  # times the default's
WIDENING = 1.35  # from a mean absolute error to the deviation that covers simulations; a Gaussian needs 1.25


class Thorough(TiledMethod):
    name: ClassVar[str] = "thorough"
    bytes_per_fine_pixel: ClassVar[int] = 500

    def solve_tile(self, tile: Tile, problem: TileProblem) -> Array:
        return _weights_and_errors(tile, problem)[0]

    def tile_deviations(self, tile: Tile, problem: TileProblem) -> Array:
        if problem.binning > 1:  # the network does not say how its errors are correlated
            return super().tile_deviations(tile, problem)
        return WIDENING * _weights_and_errors(tile, problem)[1]


def _weights_and_errors(tile: Tile, problem: TileProblem) -> tuple[Array, Array]:
    """Solve a tile. Returns the precisions of the differences about the guides', (4, *grid.shape),
    and the mean absolute error that the network expects, (channels, rows, columns) in the tile's window."""
    solve_by_turns(tile, problem.priors)
    asked = [
        0 if prior.emission else prior.strength / usual_prior(prior.slope, tile.grid.factor).strength
        for prior in problem.priors
    ]
    inflation = max(problem.strength, float(np.median(asked)) / TOLERATED)
    floor = float(np.median([prior.floor for prior in problem.priors]))
    parts, weights, errors = tile.components(problem.priors), [], []
    for number, (image, prior) in enumerate(zip(parts.images, parts.priors, strict=True)):
        ground = Ground.of(image, tile.channels[number]) if prior.emission else None
        guided = Guided(parts.equations(number), image, parts.variances(number), floor, ground, inflation)
        correction, spreads, error = _mean_solution(guided, TURNS[:1] if number and parts.mixed else TURNS)
        step = STEP - STEP_LOST_TO_MODEL_ERROR * guided.model_error
        weights.append(guided.weights(spreads))
        errors.append(guided.unit * error)
        found = guided.image(step * correction)
        image[:] = (
            found if ground is None else _under_bound(tile, tile.channels[number], ground, image, found)
        )
    tile.images = parts.as_channels()
    if any(prior.emission for prior in problem.priors):
        tile.restore_flux(problem.priors)
    return geometric_mean(weights), np.sqrt(mix(parts.mixing**2, np.square(errors)))


def _under_bound(tile: Tile, channel: Channel, ground: Ground, start: Array, found: Array) -> Array:
    """The image that was found, raised to the bound. Where that spoils its fit to the frames, as beside
    points far brighter than the network has met, it returns to `start`."""
    ground.bound(found)
    before, after = (smoothed(channel.squared_scores(tile.predict(one)), 2.0) for one in (start, found))
    trust = np.minimum(TOLERATED_MISFIT * (before + 1) / (after + 1), 1) ** 4
    return start + tile.grid.embed(tile.grid.enlarge(trust)) * (found - start)


def _mean_solution(guided: Guided, sides: tuple[int, ...]) -> list[Array]:
    """The correction, the spreads and the expected error, as means over the network's views.

    It is the solutions that are averaged. A guide may be far off wherever its own spreads are wide.
    """
    first, runs = guided.first_correction(), []
    for turns in sides:
        network, correction, guide = Network(guided, turns), first, np.zeros_like(first)
        for _ in range(STAGES):
            guide, spreads, error = network.propose(correction, guide)
            correction = guided.solve(guide, guided.weights(spreads))
        runs.append((correction, spreads, error))
    return [np.mean(parts, axis=0) for parts in zip(*runs, strict=True)]
