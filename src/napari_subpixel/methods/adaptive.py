"""The default method: edge weights, robust weights and the image, improved by turns."""

from typing import ClassVar

from ..base.arrays import Array
from ..model.prior import Prior
from ..solve.tile import Tile
from .tiled import TiledMethod, TileProblem, geometric_mean

EMISSION_TURNS = 2  # more, since spots take longer to draw together than edges do


class Adaptive(TiledMethod):
    name: ClassVar[str] = "adaptive"

    def solve_tile(self, tile: Tile, problem: TileProblem) -> Array:
        return geometric_mean(solve_by_turns(tile, problem.priors))


def solve_by_turns(tile: Tile, priors: tuple[Prior, ...]) -> list[Array]:
    """Leave the images in the tile, and return each channel's last edge weights."""
    tile.solve(priors, adaptive=False)
    if tile.flowing or (tile.sparse and tile.has_outliers):  # or the image would fit errors not yet weighed
        tile.reweight()
    tile.solve(priors)
    for _ in range(3):
        tile.reweight()
        tile.solve(priors)
        if not (tile.has_outliers or tile.flowing):
            break
    for _ in range(1 + EMISSION_TURNS * any(prior.emission for prior in priors)):
        weights = tile.solve(priors)
    tile.restore_flux(priors)
    return weights
