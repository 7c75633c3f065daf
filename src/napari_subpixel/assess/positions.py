"""Where the frames sampled the scene."""

from typing import Any

import numpy as np

from ..base.arrays import Array
from .estimate import Estimate


def subpixel_positions(result: Estimate) -> Array:
    """Each shift less its whole pixels. Finer detail needs these to spread over the square.

    Parameters
    ----------
    result : Result

    Returns
    -------
    ndarray, (frames, 2)
        (row, column), from -0.5 to 0.5 input pixels. NaN for a frame that was left out.
    """
    return np.where(result.calibration.used[:, None], (result.shifts + 0.5) % 1 - 0.5, np.nan)


def coverage(stack: Any, result: Estimate) -> Array:
    """How many pixels of the used frames have their centre in each pixel of the result.

    Parameters
    ----------
    stack, result
        As for `enlarged_reference`.

    Returns
    -------
    ndarray of float32, result.image.shape[:2]
        Missing, masked and stuck pixels do not count. With channels, it is the mean over them.
    """
    frames, camera = result.source.in_array(stack), result.camera
    grid = camera.grid(result.window)
    counts = grid.zeros()
    for position in np.flatnonzero(result.calibration.used)[:, None]:
        cutouts = camera.cut_out(frames, result.window, position)
        sampling = camera.sampling(cutouts, grid)
        present = np.isfinite(cutouts.pixels).mean(axis=0, dtype=np.float32).ravel()
        nearest = (sampling.places[0] + np.float32(0.5)).astype(np.intp)
        np.add.at(
            counts.ravel(),
            np.ravel_multi_index(tuple(nearest), grid.shape),
            present * (sampling.cells[0] >= 0),
        )
    return grid.crop(counts)
