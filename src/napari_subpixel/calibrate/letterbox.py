"""Plain bars round the picture, as in a letterboxed video. They would bias the shifts towards zero."""

import numpy as np

from ..base.arrays import Array, Window
from ..data.frames import Frames

BAR_RANGE = 0.005  # the range within a bar, as a share of the frames' whole range
SOFT_EDGE = 2  # pixels beside a bar that compression may have touched


def inside_letterbox(frames: Frames) -> Window:
    """The frames' bounds without such bars. A bar is less than a quarter of its side."""
    pixels = np.stack([frames.read(position) for position in (0, len(frames) // 2, len(frames) - 1)], axis=1)
    subsampled = pixels[:, :, ::4, ::4]
    ranges = np.fmax.reduce(subsampled, axis=(1, 2, 3)) - np.fmin.reduce(subsampled, axis=(1, 2, 3))
    transposed = pixels.swapaxes(2, 3)
    sides = pixels, transposed, pixels[:, :, ::-1], transposed[:, :, ::-1]
    top, left, bottom, right = (_bar_width(side, BAR_RANGE * ranges[:, None, None]) for side in sides)
    return Window(*(np.array(frames.bounds) + np.array([top, left, -bottom, -right])).tolist())


def _bar_width(pixels: Array, tolerance: Array) -> int:
    """How many of the first lines of (channels, frames, lines, length) to drop."""

    def differing(line: int) -> float:
        return float(np.mean(np.any(np.abs(pixels[:, :, line] - pixels[:, :1, 0, :1]) > tolerance, axis=0)))

    width = next((line for line in range(pixels.shape[2] // 4) if differing(line)), 0)
    # A black sky is plain too, but it does not end in a straight edge.
    return width + SOFT_EDGE if width and pixels.shape[2] >= 32 and differing(width + SOFT_EDGE) > 0.5 else 0
