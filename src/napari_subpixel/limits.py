"""What is refused at once."""

import psutil

from .solve.tiling import MOST_SAMPLES
from .stack import MOST_BYTES_HELD
from .workers import core_count

SMALLEST_FRAME = 8
MOST_FRAMES = 20_000
MOST_CHANNELS = 64
FAINTEST, BRIGHTEST = 1e-13, 1e17  # values whose squares, and their inverses, float32 can sum
BYTES_PER_SAMPLE = 40


class Unusable(ValueError):
    """The settings are sound, but the frames show too little to work with."""


def footprint(frame_count: int, window_shape: tuple[int, int], channels: int, factor: int) -> int:
    """About the most bytes of memory that a run needs, beside the stack itself."""
    pixels = window_shape[0] * window_shape[1]
    samples = frame_count * channels * pixels
    tiles = min(samples, core_count() * max(MOST_SAMPLES, frame_count * channels * 36**2)) * BYTES_PER_SAMPLE
    return pixels * factor**2 * (channels + 4) * 4 + min(4 * samples, MOST_BYTES_HELD) + tiles


def require_memory(byte_count: int, job: str) -> None:
    total = psutil.virtual_memory().total
    if byte_count > 0.8 * total:
        raise ValueError(
            f"{job} needs {byte_count / 1e9:.1f} GB of memory, and this computer has {total / 1e9:.1f} GB. "
            "Choose a region or a smaller factor, or write the result to OME-Zarr."
        )
