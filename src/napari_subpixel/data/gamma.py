"""Between gamma-encoded values and linear light."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base.arrays import Array

WHITES = {"uint8": 255, "uint16": 65535}


@dataclass(frozen=True)
class Curve:
    """A power law with a straight foot, between values and light that both run from 0 to `white`."""

    title: str
    exponent: float
    lift: float
    slope: float
    knee: float
    """Where the foot ends, as a share of white's light."""
    white: float = 255

    def decoded(self, values: Array) -> Array:
        share = np.asarray(values, np.float32) / self.white
        foot = self.knee * self.slope
        power = ((np.maximum(share, foot) + self.lift) / (1 + self.lift)) ** self.exponent
        return self.white * np.where(share < foot, share / self.slope, power)

    def encoded(self, light: Array) -> Array:
        share = np.asarray(light, np.float32) / self.white
        power = (1 + self.lift) * np.maximum(share, self.knee) ** (1 / self.exponent) - self.lift
        return self.white * np.where(share < self.knee, share * self.slope, power)


CURVES = {
    "srgb": Curve("sRGB", 2.4, 0.055, 12.92, 0.0031308),
    "bt709": Curve("BT.709", 1 / 0.45, 0.0992968, 4.5, 0.018054),  # in BT.2020's digits, which leave no step
}
Gamma = float | Curve


def white_of(data: Any) -> int | None:
    """None for an array whose type does not say."""
    return WHITES.get(getattr(getattr(data, "dtype", None), "name", ""))


def curve_for(gamma: float | str, data: Any) -> Gamma:
    """An exponent as it is, and a named curve in the range of the array's type."""
    if not isinstance(gamma, str):
        return gamma
    if (white := white_of(data)) is None:
        raise ValueError(
            f"gamma={gamma!r} needs uint8 or uint16 frames. For others give 2.2, which is close."
        )
    return replace(CURVES[gamma], white=white)


def curve_title(gamma: float | str) -> str:
    return CURVES[gamma].title if isinstance(gamma, str) else "linear" if gamma == 1 else f"gamma {gamma:g}"


def decoded(values: Array, gamma: Gamma) -> Array:
    """Linear light from gamma-encoded values. Signs are kept, and under an exponent 255 stays 255."""
    if isinstance(gamma, Curve):
        return gamma.decoded(values)
    if gamma == 1:
        return values
    magnitude = 255 * np.abs(np.asarray(values, np.float32) / 255) ** np.float32(gamma)
    return np.copysign(magnitude, values, dtype=np.float32)


def encoded(light: Array, gamma: Gamma) -> Array:
    return gamma.encoded(light) if isinstance(gamma, Curve) else decoded(light, 1 / gamma)
