"""Channels that show the same detail, turned into principal components.

In a colour picture one component holds nearly all the detail, with the photons of every channel,
and the others are smooth. A prior that knows only one channel does much better on those.
"""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array
from ..model.normal_equations import NormalEquations
from .guided import gradient
from .tile import Tile

LEAST_SHARE = 0.3  # of the common weight, that each channel's samples must have had


@dataclass(frozen=True, eq=False)
class Components:
    mixing: Array
    """(channels, components) turns the components' images into the channels'."""
    images: Array
    equations: list[NormalEquations]
    variances: list[Array]
    """For each component, the frames' own."""
    minor: int = 0
    """How many of the components, from the first on, hold little of the detail."""


def components(tile: Tile, *, mixed: bool) -> Components:
    """Of a tile that has been solved once. Channels stay as they are unless they may be `mixed`."""
    channels, count = tile.channels, len(tile.channels)
    unmixed = Components(
        np.eye(count, dtype=np.float32),
        tile.images.copy(),
        [channel.equations for channel in channels],
        [channel.variances for channel in channels],
    )
    if count == 1 or not mixed:
        return unmixed
    units = np.sqrt([np.median(channel.variances) for channel in channels])[:, None, None]
    images, weights = tile.images / units, np.stack([channel.weights for channel in channels]) * units**2
    common = weights.max(axis=0)
    steps = np.stack([gradient(image).ravel() for image in tile.grid.crop(images)])
    products = np.einsum("in,jn->ij", steps, steps, dtype=float) + np.eye(count)
    if weights.sum(axis=(1, 2)).min() <= LEAST_SHARE * common.sum():
        return unmixed

    rotation = np.linalg.eigh(products).eigenvectors.astype(np.float32)
    rotation *= np.where(rotation.sum(axis=0) < 0, np.float32(-1), np.float32(1))  # bright stays bright
    # Mixed samples need one weight. What a channel lacks of it is made up by its own prediction.
    predicted = np.stack([tile.predict(image) for image in images])
    values = np.stack([channel.values for channel in channels]) / units
    values = predicted + np.where(
        weights > 0, weights / np.where(common > 0, common, 1) * (values - predicted), 0
    )
    equations = [tile.camera.normal_equations(tile.sampling) for _ in channels]
    for one, mixed in zip(equations, mix(rotation.T, values), strict=True):
        one.add(mixed, common)
    variances = np.min([channel.variances for channel in channels] / units[..., 0] ** 2, axis=0)
    return Components(
        units[..., 0] * rotation, mix(rotation.T, images), equations, [variances] * count, count - 1
    )


def mix(matrix: Array, planes: Array) -> Array:
    return np.einsum("ij,j...->i...", matrix, planes)
