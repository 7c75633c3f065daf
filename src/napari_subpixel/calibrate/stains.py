"""Whether channels are the colours of one picture, or separate stains."""

import numpy as np

from ..base.arrays import binned
from ..data.frames import Frames
from .patches import Patches

ALIKE = 0.6  # the mean correlation of the channels' detail, from which they are colours


def are_colours(frames: Frames, patches: Patches) -> bool:
    """Colours have their edges in the same places."""
    products = np.zeros((frames.channels, frames.channels))
    for window in patches.windows:
        picture = binned(frames.read(patches.reference, window), 2).astype(float)
        for lines in (picture, picture.swapaxes(1, 2)):
            # Noise does not repeat from one line to the next, and a real gradient does.
            steps = np.nan_to_num(np.diff(lines, axis=2))
            products += np.einsum("iyx,jyx->ij", steps[:, 1:], steps[:, :-1])
    detailed = products.diagonal() > 0  # an alpha channel has no say
    products = (products + products.T)[np.ix_(detailed, detailed)]
    correlations = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    return len(products) > 1 and bool(correlations[np.triu_indices(len(products), 1)].mean() > ALIKE)
