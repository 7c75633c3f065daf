"""What was asked. The defaults here serve the function, the widget and the command."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from ..base.arrays import Array
from ..data.gamma import CURVES
from ..data.mosaic import ORDERS
from ..data.stack import Stack, guess_axes
from ..methods import METHODS
from ..methods.published.driver import PublishedMethod
from ..model.calibration import Calibration
from ..model.motion import Motion, MotionKind
from ..model.prior import Prior
from ..model.psf import PSF

LARGEST_FACTOR = 8
MOTIONS = ("auto", *get_args(MotionKind))


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `reconstruct`, with their defaults. Each is explained there.

    Raises
    ------
    ValueError
        For a value that no stack could be run with.
    """

    factor: int = 2
    frame_axis: int = 0
    channel_axis: int | None = None
    frames: slice | Sequence[int] | None = None
    exclude: Sequence[int] = ()
    reference: int | None = None
    region: tuple[slice, slice] | None = None
    mask: Any = None
    psf: float | Sequence[float] | Array | PSF | None = None
    motion: Literal["auto"] | MotionKind | Motion = "auto"
    shifts: Array | None = None
    method: str | PublishedMethod = "adaptive"
    strength: float = 1.0
    priors: Sequence[Prior] | None = None
    nonnegative: bool = False
    dark: Any = None
    flat: Any = None
    gamma: float | str | None = None
    calibration: Calibration | None = None
    out: Any = None
    threads: int | None = None
    scheduler: Any = None
    emission: bool | None = None
    stains: bool | None = None
    offset: float | None = None
    gain: float | None = None
    cfa: str | Literal[False] | None = None

    def __post_init__(self) -> None:
        factor = self.factor
        if not (isinstance(factor, Real) and 1 <= factor <= LARGEST_FACTOR and factor == int(factor)):
            raise ValueError(
                f"factor must be a whole number from 1 to {LARGEST_FACTOR}, got {factor!r}. "
                "2 or 3 suits most stacks."
            )
        object.__setattr__(self, "factor", int(factor))
        if not isinstance(self.motion, Motion) and self.motion not in MOTIONS:
            raise ValueError(f"motion must be one of {', '.join(MOTIONS)}, got {self.motion!r}.")
        if not isinstance(self.method, PublishedMethod) and self.method not in tuple(METHODS):
            raise ValueError(f"method must be one of {', '.join(METHODS)}, got {self.method!r}.")
        if not _above(self.strength, 0):
            raise ValueError(f"strength must be a number above 0, got {self.strength!r}. 1 changes nothing.")
        if not (_above(self.gamma, 0) or self.gamma in (None, *CURVES)):
            raise ValueError(
                f"gamma must be a number above 0, or one of {', '.join(CURVES)}, got {self.gamma!r}. "
                "1 changes nothing."
            )
        if self.threads is not None and not (isinstance(self.threads, Integral) and self.threads >= 1):
            raise ValueError(f"threads must be at least 1, or None for every core, got {self.threads!r}.")
        if isinstance(self.cfa, str):
            object.__setattr__(self, "cfa", self.cfa.upper())
        if self.cfa not in (None, False, *ORDERS):
            raise ValueError(
                f"cfa must be one of {', '.join(ORDERS)}, or False for no mosaic, got {self.cfa!r}."
            )
        if self.shifts is not None and self.motion not in ("auto", "translation"):
            raise ValueError("shifts fix the motion as a translation. Give either shifts or motion.")
        for name in ("emission", "stains"):
            if not isinstance(value := getattr(self, name), bool | np.bool_ | None):
                raise ValueError(f"{name} must be True, False, or None to find out, got {value!r}.")
            object.__setattr__(self, name, None if value is None else bool(value))
        if self.offset is not None and not _above(self.offset, -math.inf):
            raise ValueError(f"offset must be in counts, or None to estimate it, got {self.offset!r}.")
        if self.gain is not None and not _above(self.gain, 0):
            raise ValueError(
                f"gain must be in counts per photoelectron and above 0, or None, got {self.gain!r}."
            )
        if self.offset is not None and self.dark is not None:
            raise ValueError("A dark frame holds the camera's offset already. Give either dark or offset.")


def _above(value: Any, least: float) -> bool:
    """Whether it is a finite number above `least`."""
    return isinstance(value, Real) and least < float(value) < math.inf


def settings_for(stack: Stack, factor: int, **settings: Any) -> Settings:
    """Settings whose frame axis and channel axis, unless they are given, follow from the axes' names."""
    frame_axis, channel_axis = guess_axes(stack.axes, settings.get("frame_axis"))
    if frame_axis is None and len(stack.axes) - stack.rgb > 2:
        raise ValueError(
            f"The axes of {stack.name}, {stack.axes}, do not say which holds the frames. Give frame_axis."
        )
    return Settings(factor, **{"frame_axis": frame_axis or 0, "channel_axis": channel_axis, **settings})
