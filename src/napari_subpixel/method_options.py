"""The papers' methods with their own settings. `method="chantas"` means `method=Chantas()`."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

PerDirection = float | tuple[float, float, float, float]


@dataclass(frozen=True)
class Sar:
    """The stationary baseline of Woods, Galatsanos and Katsaggelos (2006), tuned by EM."""

    iterations: int = 60
    """The most iterations."""
    tolerance: float = 1e-4
    """Stop once an iteration changes the objective by less than this per measured pixel."""
    periodic: bool = False
    """Take the frames to wrap around, as printed, instead of solving on a margin."""

    def __post_init__(self) -> None:
        _check_stopping(self.iterations, self.tolerance)


@dataclass(frozen=True)
class Chantas:
    """The non-stationary prior of Chantas, Galatsanos and Woods (2006), started from SAR."""

    l: PerDirection = 2.1  # noqa: E741 (the paper's name)
    """The hyper-prior's confidence, above 2: one number or one per direction. Large values even out a^k."""
    m: PerDirection | None = None
    """The hyper-prior's scale, in squared input units: one number or one per direction. None: from SAR."""
    iterations: int = 30
    """The most iterations."""
    tolerance: float = 1e-4
    """Stop once an iteration changes the objective by less than this per measured pixel."""
    periodic: bool = False
    """Take the frames to wrap around, as printed, instead of solving on a margin."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "l", _per_direction("l", self.l, above=2))
        if self.m is not None:
            object.__setattr__(self, "m", _per_direction("m", self.m, above=0))
        _check_stopping(self.iterations, self.tolerance)


@dataclass(frozen=True)
class Tang:
    """Tang's joint registration and reconstruction, with a weight and a motion field per frame."""

    image_penalty: float | None = None
    """lambda_1, the weight of the image's energy. None: from the noise and the scene's contrast."""
    motion_penalty: float | None = None
    """lambda_2, the weight of the fields' Laplacian, in squared input units. None: from the noise."""
    weighted: bool = True
    """Weigh each frame by its residual (c_k). Otherwise all frames count alike."""
    iterations: int = 15
    """The most iterations."""
    tolerance: float = 1e-3
    """Stop once an iteration changes the objective by less than this share of it."""

    def __post_init__(self) -> None:
        for name in ("image_penalty", "motion_penalty"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"{name} must be a number above 0, or None to choose it, got {value!r}.")
        _check_stopping(self.iterations, self.tolerance)


PaperMethod = Sar | Chantas | Tang
PAPER_METHODS: dict[str, type[PaperMethod]] = {"sar": Sar, "chantas": Chantas, "tang": Tang}


def _per_direction(name: str, value: PerDirection, above: float) -> PerDirection:
    numbers = np.asarray(value)
    if not (
        numbers.dtype.kind in "iuf"
        and numbers.shape in {(), (4,)}
        and np.all((numbers > above) & np.isfinite(numbers))
    ):
        raise ValueError(
            f"{name} must be a number above {above}, or four of them for 0, 90, 45 and 135 degrees, "
            f"got {value!r}."
        )
    return tuple(numbers.astype(float).tolist()) if numbers.ndim else float(numbers)


def _check_stopping(iterations: int, tolerance: float) -> None:
    if not (isinstance(iterations, Integral) and iterations >= 1):
        raise ValueError(f"iterations must be a whole number of at least 1, got {iterations!r}.")
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise ValueError(f"tolerance must be at least 0 and below 1, got {tolerance!r}. 0 never stops early.")
