"""How alike the channels are: the colours of one picture have their edges in the same places."""

import numpy as np
from scipy import ndimage

from ..base.arrays import Array, binned
from ..data.frames import Frames
from ..model.blur import without_gaps
from .patches import Patches

ALIKE = 0.6  # the mean correlation from which channels are colours, and not separate stains
INDEPENDENT = 0.02  # share of a channel's detail that is always taken to be its own


def correlation_of(frames: Frames, patches: Patches) -> Array:
    """(channels, channels) of their gradients, without noise. A flat channel, such as alpha, has none."""
    products = np.zeros((frames.channels, frames.channels))
    for window in patches.windows:
        picture = frames.read(patches.reference, window)
        if frames.cfa:  # each colour has aliases of its own
            picture = ndimage.gaussian_filter(without_gaps(picture), 1.2, axes=(1, 2))
        picture = binned(picture, 2).astype(float)
        for lines in (picture, picture.swapaxes(1, 2)):
            # Noise does not repeat from one line to the next, and a real gradient does.
            steps = np.nan_to_num(np.diff(lines, axis=2))
            products += np.einsum("iyx,jyx->ij", steps[:, 1:], steps[:, :-1])
    scales = np.divide(
        1, np.sqrt(2 * np.abs(products.diagonal())), where=products.diagonal() > 0, out=0 * products[0]
    )
    sizes, axes = np.linalg.eigh((products + products.T) * np.outer(scales, scales))
    covariance = axes * np.maximum(sizes, 0) @ axes.T + INDEPENDENT * np.eye(len(sizes))
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


def are_colours(correlation: Array) -> bool:
    pairs = correlation[np.triu_indices(len(correlation), 1)]
    pairs = pairs[np.abs(pairs) > 1e-9]
    return bool(len(pairs) and pairs.mean() > ALIKE)
