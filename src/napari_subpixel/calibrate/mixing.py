"""How channels are mixed into the one picture that is registered."""

import numpy as np

from ..base.arrays import Array, Window, binned
from ..data.frames import Frames

SAMPLE_SIDE = 512  # of the middle part of a frame, from which the mix is estimated
OPPOSITE = 0.3  # correlation with the clearest channel, below the negative of which a channel is inverted


def channel_shares(frames: Frames) -> Array:
    """(channels,) each channel counts by its structure, in units of its noise.

    A plain mean would let a channel with large numbers drown the others, and opposite stains cancel.
    """
    if frames.channels == 1:
        return np.ones(1)
    if frames.cfa:  # no pixel has two colours to mix, and green has half of them
        return np.array([0.0, 1.0, 0.0])
    top, left, bottom, right = frames.bounds
    rows, columns = np.maximum(np.array(frames.bounds.shape) - SAMPLE_SIDE, 0) // 2
    middle = Window(top + rows, left + columns, bottom - rows, right - columns)
    pixels = np.stack([frames.read(position, middle) for position in (0, len(frames) // 2)], axis=1)
    fine, coarse = (_differences(image) for image in (pixels, binned(pixels, 2)))
    noise = np.sqrt(np.mean(fine**2, axis=1))
    if not noise.any():
        return np.full(frames.channels, 1 / frames.channels)
    scales = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
    coarse *= scales[:, None]
    products = coarse @ coarse.T / coarse.shape[1]
    # Binning leaves noise a quarter of its power, and structure more.
    structure = np.sqrt(np.maximum(products.diagonal() - 0.25, 1e-4))
    strongest = products[structure.argmax()]
    opposite = strongest < -OPPOSITE * np.sqrt(strongest.max() * products.diagonal())
    shares = np.where(opposite, -1, 1) * structure * scales
    return shares / np.copysign(np.abs(shares).sum(), shares.sum())


def _differences(pixels: Array) -> Array:
    """(channels, n) the differences between neighbours, and 0 where one is missing."""
    differences = [np.diff(pixels, axis=axis).reshape(len(pixels), -1) for axis in (2, 3)]
    return np.nan_to_num(np.concatenate(differences, axis=1, dtype=float))
