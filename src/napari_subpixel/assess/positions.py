"""Where the frames sampled the scene."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..model.grid import Grid
from ..model.sampling import cut_out, place
from ..result import Result
from ..source import open_frames


def subpixel_positions(result: Result) -> Array:
    """(frames, 2) each shift less its whole pixels, from -0.5 to 0.5. NaN for a frame that was left out."""
    return np.where(result.calibration.used[:, None], (result.shifts + 0.5) % 1 - 0.5, np.nan)


def coverage(stack: Any, result: Result) -> Array:
    """(rows, columns) float32: how many pixels of the used frames have their centre in each result pixel.

    Missing and masked pixels do not count. With channels, it is the mean over them.
    """
    frames, grid = open_frames(stack, result.settings), Grid(result.window, result.settings.factor, 1)
    counts = grid.zeros()
    for chosen in np.flatnonzero(result.calibration.used)[:, None]:
        motion = result.calibration.motion.select(chosen)
        cutouts = cut_out(frames.select(chosen), motion, result.window)
        placement = place(cutouts, motion, grid)
        present = np.isfinite(cutouts.pixels).mean(axis=0, dtype=np.float32).ravel()
        nearest = (placement.places[0] + np.float32(0.5)).astype(np.intp)
        np.add.at(
            counts.ravel(),
            np.ravel_multi_index(tuple(nearest), grid.shape),
            present * (placement.cells[0] >= 0),
        )
    return grid.crop(counts)
