"""Ways to look at the edge weights a^k."""

from typing import Any

import numpy as np

from ..base.arrays import Array
from ..data.lazy import lazy_pictures

LEAST_CONTRAST = np.log(4)  # between black and full brightness, so that a featureless map stays dark
FULL_SATURATION = 0.8  # the logarithm of a ratio between opposite directions


def edge_variance(edge_weights: Any) -> Any:
    """`1 / a^k`: the variance that the prior allows each difference.

    Parameters
    ----------
    edge_weights : array-like, (4, ..., rows, columns)
        Of a result or a series. A dask array stays lazy.

    Returns
    -------
    array of the same shape
        In squared input units. NaN where a method puts no prior on the differences.
    """
    weights = edge_weights if hasattr(edge_weights, "dask") else np.asarray(edge_weights, np.float32)
    return 1 / np.where(weights > 0, weights, np.float32(np.nan))


def edge_orientation(edge_weights: Any) -> Any:
    """Edges coloured by orientation.

    Vertical edges are red, horizontal ones cyan, those that rise to the right yellow-green and those that
    fall violet. What is rough in every direction is white, and flat areas black.

    Parameters
    ----------
    edge_weights : array-like, (4, ..., rows, columns)
        Of a result or a series. A series' maps stay lazy.

    Returns
    -------
    array of float32, (..., rows, columns, 3)
        RGB, from 0 to 1.
    """
    _, *leading, rows, columns = edge_weights.shape
    if not leading:
        return _coloured(edge_weights)
    return lazy_pictures(
        lambda *index: _coloured(edge_weights[:, *index]), tuple(leading), (rows, columns, 3)
    )


def _coloured(edge_weights: Any) -> Array:
    freedom = np.nan_to_num(np.log(np.asarray(edge_variance(edge_weights))))
    # An orientation repeats after half a turn, so it is the doubled angle that points one way.
    pointer = freedom[0] - freedom[1] + 1j * (freedom[2] - freedom[3])
    hues = np.angle(pointer)[..., None] - np.array([0, 2, 4], np.float32) * np.float32(np.pi / 3)
    colours = np.clip(0.5 + np.cos(hues), 0, 1)
    saturation = np.minimum(np.abs(pointer) / FULL_SATURATION, 1)[..., None]
    strongest = freedom.max(axis=0)
    dark, bright = np.percentile(strongest, (25, 99.5))
    brightness = np.clip((strongest - dark) / max(bright - dark, LEAST_CONTRAST), 0, 1)[..., None]
    return (brightness * (1 - saturation * (1 - colours))).astype(np.float32)
