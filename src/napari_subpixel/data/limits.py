"""The stacks that are refused."""

SMALLEST_FRAME = 8
MOST_FRAMES = 20_000
MOST_CHANNELS = 64
FAINTEST, BRIGHTEST = 1e-13, 1e17  # values whose squares, and their inverses, float32 can sum


class Unusable(ValueError):
    """The settings are sound, but the frames show too little to work with."""
