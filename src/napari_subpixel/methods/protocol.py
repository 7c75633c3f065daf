"""What a method is given, what it returns, and what a job may ask of it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from ..base.arrays import Array, Window
from ..base.steps import Steps
from ..base.workers import Workers
from ..data.frames import Frames
from ..model.calibration import Calibration
from ..model.motion import MotionKind
from ..model.psf import PSF


@dataclass(frozen=True, eq=False)
class Problem:
    """A window of the reference frame, to be found `factor` times as fine from calibrated frames."""

    frames: Frames
    calibration: Calibration
    window: Window
    factor: int
    strength: float = 1.0
    """Multiplies the prior's."""
    nonnegative: bool = False
    refine_motion: bool = False
    """Whether the calibration's motion is only an estimate, which a method may improve."""


class Size(NamedTuple):
    """What is known of a problem before anything is read."""

    frames: int
    channels: int
    window: Window
    factor: int
    psf: PSF | None


class Solution(NamedTuple):
    light: Array
    """(channels, rows, columns) float32 linear light on the window's fine pixels."""
    edge_weights: Array
    """(4, rows, columns) float32"""
    objective: Array
    """(iterations,) see `Method.objective`."""
    calibration: Calibration | None = None
    """The problem's calibration with the method's own estimates in it, if it makes any."""
    unsupported: float | None = None
    """The share of the window in which most frames disagree with the reference, if the method measures it."""


class Method(Protocol):
    """A way to solve a `Problem`. Nothing outside this package asks which method it has."""

    name: ClassVar[str]
    objective: ClassVar[str]
    """What `Solution.objective` measures, in words for a plot's axis."""
    motions: ClassVar[tuple[MotionKind, ...]]
    """The models of motion that it can follow, simplest first."""
    shows_field: ClassVar[bool]
    """Whether a dense motion is part of what it is chosen for, and so is shown unasked."""
    unsupported: ClassVar[tuple[str, ...]]
    """The settings of `reconstruct` that it cannot honour."""
    separable: ClassVar[bool]
    """Whether parts of a picture can be solved apart, as problems of their own."""

    def memory(self, size: Size, threads: int) -> int:
        """About the most bytes that solving needs. Raises a ValueError beyond the method's own limit."""

    def solve(self, problem: Problem, workers: Workers) -> Steps[Solution]:
        """The steps' previews are like `Solution.light`, with NaN where nothing is known yet."""

    def deviations(self, problem: Problem, light: Array, workers: Workers) -> Array:
        """The standard deviation of each pixel of `light`, which `solve` has found."""
