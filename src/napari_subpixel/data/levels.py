"""What a raw file says of its values, which is needed only to show them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base.arrays import Array
from .gamma import CURVES
from .indexing import take
from .lazy import ArrayProtocol


@dataclass(frozen=True)
class Levels:
    """The black level, the white level and the white balance of a colour sensor.

    Attributes
    ----------
    black : tuple of float
        What red, green and blue record without light, in counts.
    white : float or None
        Where the sensor clips, in counts. None if it is not known.
    balance : tuple of float
        The factors of red, green and blue that make grey things grey. Empty if they are not known.
    """

    black: tuple[float, ...] = (0.0, 0.0, 0.0)
    white: float | None = None
    balance: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for name in ("black", "balance"):
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))

    def natural(self, counts: Array) -> Array:
        """sRGB from 0 to 1, for linear counts with the colours last. All three fields must be known."""
        assert self.white is not None
        # No factor is below 1, so that what has clipped in every colour stays white.
        gains = np.divide(self.balance, min(self.balance)) / np.subtract(self.white, self.black)
        light = ((counts - np.array(self.black, np.float32)) * gains.astype(np.float32)).clip(0, 1)
        return CURVES["srgb"].encoded(255 * light) / 255


@dataclass(frozen=True, eq=False)
class Natural(ArrayProtocol):
    """A linear image with its colours last, which is turned into sRGB where it is indexed."""

    linear: Any
    levels: Levels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.linear.shape

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32)

    def __getitem__(self, key: Any) -> Array:
        *parts, colours = self._per_axis(key)
        return self.levels.natural(take(self.linear, tuple(parts)))[..., colours]
