"""Between gamma-encoded values and linear light."""

import numpy as np

from ..base.arrays import Array


def decoded(values: Array, gamma: float) -> Array:
    """Linear light from gamma-encoded values. 255 stays 255, and signs are kept."""
    if gamma == 1:
        return values
    magnitude = 255 * np.abs(np.asarray(values, np.float32) / 255) ** np.float32(gamma)
    return np.copysign(magnitude, values, dtype=np.float32)


def encoded(light: Array, gamma: float) -> Array:
    return decoded(light, 1 / gamma)
