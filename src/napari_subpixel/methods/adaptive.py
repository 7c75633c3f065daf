"""The default method: edge weights, robust weights and the image, improved by turns."""

from typing import ClassVar

import numpy as np

from ..base.arrays import Array
from ..solve.tile import Tile
from .tiled import TiledMethod, TileProblem


class Adaptive(TiledMethod):
    name: ClassVar[str] = "adaptive"

    def solve_tile(self, tile: Tile, problem: TileProblem) -> Array:
        priors = problem.priors
        tile.solve(priors, adaptive=False)
        tile.solve(priors)
        for _ in range(3):
            tile.reweight()
            tile.solve(priors)
            if not tile.has_outliers:
                break
        weights = tile.solve(priors)
        tile.restore_flux()
        return geometric_mean(weights)  # the channels' weights differ in their units


def geometric_mean(weights: list[Array] | Array) -> Array:
    return weights[0] if len(weights) == 1 else np.prod(np.power(weights, 1 / len(weights)), axis=0)
