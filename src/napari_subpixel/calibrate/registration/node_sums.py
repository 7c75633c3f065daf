"""Lucas and Kanade's sums for each node of a dense field, over the samples of one patch."""

import numpy as np

from ...base.arrays import Array, Window
from ...base.compiled import kernel
from ...model.blur import smoothed
from ...model.sampling import Cutouts, projected, sample_with_gradient
from ...solve.tile import Tile


def node_sums(tile: Tile, cutouts: Cutouts, core: Window) -> tuple[Window, Array]:
    """A box of nodes, and for each frame the first five of `ResidualSums.blocks`: (frames, 5, *box.shape).

    A sample belongs to the node where its frame's matrix puts it, and counts if it shows the `core`.
    """
    [channel], [image], sampling, motion = (
        tile.channels,
        tile.images,
        tile.sampling,
        tile.camera.calibration.motion,
    )
    assert motion.field is not None
    light, down, across = sample_with_gradient(tile.camera.blur(image), sampling.groups, sampling.places)
    inside = np.zeros(channel.shape, bool)
    inside[core.within(tile.grid.window)] = True
    seen = (channel.cells >= 0) & (channel.values < channel.ceilings[:, None])
    residuals = np.where(seen, channel.values - light, np.float32(0))
    # What a frame misses locally counts as its noise, so that a thing which it hides has little say.
    missed = smoothed(residuals.reshape(len(seen), -1, sampling.width) ** 2, 1.0).reshape(seen.shape)
    noise = channel.variances[:, None] / channel.precisions[channel.cells]
    weights = (seen & inside.ravel()[channel.cells]) / np.maximum(missed, noise)

    places = projected(cutouts, motion, tile.camera.calibration.line_offsets)
    nodes = (
        np.rint((places - np.array(motion.origin, np.float32)[:, None]) / np.float32(motion.spacing)).astype(
            np.int32
        )
        - 1
    )
    nodes = np.clip(nodes, 0, np.array(motion.field.shape[2:], np.int32)[:, None] - 3)
    box = Window(*nodes.min(axis=(0, 2)).tolist(), *(nodes.max(axis=(0, 2)) + 1).tolist())
    sums = np.zeros((len(seen), *box.shape, 5), np.float32)
    _add_samples(sums, nodes - box.corner[:, None].astype(np.int32), weights, down, across, residuals)
    factor = np.float32(tile.grid.factor)  # the gradient was per fine pixel
    return box, np.moveaxis(sums * factor ** np.array([2, 2, 2, 1, 1], np.float32), -1, 1)


@kernel
def _add_samples(
    sums: Array, nodes: Array, weights: Array, down: Array, across: Array, residuals: Array
) -> None:
    for frame in range(len(sums)):
        for i in range(weights.shape[1]):
            if weights[frame, i] > 0:
                node = sums[frame, nodes[frame, 0, i], nodes[frame, 1, i]]
                y, x = weights[frame, i] * down[frame, i], weights[frame, i] * across[frame, i]
                node[0] += y * down[frame, i]
                node[1] += y * across[frame, i]
                node[2] += x * across[frame, i]
                node[3] += y * residuals[frame, i]
                node[4] += x * residuals[frame, i]
