"""The default method: edge weights, outlier weights and the image, improved by turns."""

import numpy as np

from ..arrays import Array
from ..model.prior import Prior
from ..solve.tile import Tile


def adaptive(tile: Tile, priors: tuple[Prior, ...]) -> Array:
    """Solve a tile, and return the (4, rows, columns) edge weights of its last solution."""
    tile.solve(priors, adaptive=False)
    tile.solve(priors)
    for _ in range(3):
        tile.reweigh()
        tile.solve(priors)
        if not tile.doubted:
            break
    weights = tile.solve(priors)
    tile.restore_flux()
    # The channels' weights differ in their units, and a little in their sparsity.
    return weights[0] if len(weights) == 1 else np.prod(np.power(weights, 1 / len(weights)), axis=0)
