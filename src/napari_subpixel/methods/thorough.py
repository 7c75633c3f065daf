"""The thorough method: from the default's image, a network and the frames take turns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..calibrate.strength import usual_prior
from ..model.prior import Prior
from ..solve.components import components, mix
from ..solve.guided import Guided
from ..solve.network import STAGES, Network, Proposal
from ..solve.tile import Tile
from .adaptive import adaptive

TURNS = (0, 1, 2, 3)  # the network looks at each tile from these sides, and its answers are averaged
LAST_ITERATIONS = 24
# The last guide goes only part of the way from the default's image to the network's. That costs little
# where the network is right, and saves much on unusual scenes or under a wrong PSF.
TRUST, WARINESS = 0.9, 0.5
TOLERATED = 2.0  # times the usual strength; a calibration that asks for more has met model error


class Outcome(NamedTuple):
    weights: Array
    """(4, rows, columns) the precisions of the differences about the last guide's, on the tile's grid."""
    errors: Array
    """(channels, rows, columns) the mean absolute error that the network expects, in the tile's window."""


@dataclass(frozen=True)
class Thorough:
    strength: float
    """The user's, which the priors already include."""

    def __call__(self, tile: Tile, priors: tuple[Prior, ...]) -> Array:
        """Solve a tile, and return the (4, rows, columns) edge weights of its last solution."""
        return self.solve(tile, priors).weights

    def solve(self, tile: Tile, priors: tuple[Prior, ...]) -> Outcome:
        adaptive(tile, priors)
        asked = [prior.strength / usual_prior(prior.slope, tile.grid.factor).strength for prior in priors]
        doubt = max(self.strength, float(np.median(asked)) / TOLERATED)
        floor = float(np.median([prior.floor for prior in priors]))
        parts, weights, errors = components(tile), [], []
        for number, image in enumerate(parts.images):
            guided = Guided(parts.equations[number], image, parts.variances[number], floor, doubt)
            guide, spreads, error = _proposal(guided, TURNS[:1] if number < parts.minor else TURNS)
            trust = TRUST - WARINESS * guided.distrust
            weights.append(guided.weights(spreads))
            errors.append(guided.unit * error)
            image[:] = guided.image(guided.solve(trust * guide, weights[-1], LAST_ITERATIONS))
        tile.images[:] = mix(parts.mixing, parts.images)
        # The geometric mean over the components, in the channels' units.
        units = np.sum(parts.mixing**2, axis=1)[:, None, None, None]
        return Outcome(
            np.prod(np.power(weights / units, 1 / len(weights)), axis=0),
            np.sqrt(mix(parts.mixing**2, np.square(errors))),
        )


def _proposal(guided: Guided, sides: tuple[int, ...]) -> Proposal:
    """The mean of the network's last proposals from each side."""
    first = guided.first_correction()
    runs = [_last_proposal(guided, Network(guided, turns), first) for turns in sides]
    return Proposal(*(np.mean(parts, axis=0) for parts in zip(*runs, strict=True)))


def _last_proposal(guided: Guided, network: Network, first: Array) -> Proposal:
    proposal = network.propose(first, np.zeros_like(first))
    for _ in range(STAGES - 1):
        proposal = network.propose(
            guided.solve(proposal.guide, guided.weights(proposal.spreads)), proposal.guide
        )
    return proposal
