"""The published methods with their own options. `method="chantas"` means `method=Chantas()`."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, get_args

import numpy as np

from ...base.arrays import Array
from ...base.steps import Steps, part
from ...model.motion import MotionKind
from ..protocol import Solution
from .chantas import HyperPrior, chantas
from .driver import PublishedMethod, Setup
from .sar import Stationary, sar, strengthened
from .tang import tang
from .tang_setup import chosen_penalties, dense_motion, starting_views

PerDirection = float | tuple[float, float, float, float]


@dataclass(frozen=True)
class Sar(PublishedMethod):
    """The stationary baseline of Woods, Galatsanos and Katsaggelos (2006), tuned by EM.

    Attributes
    ----------
    iterations : int
        The most iterations.
    tolerance : float
        Stop once an iteration changes the objective by less than this per measured pixel.
    periodic : bool
        Take the frames to wrap around, as printed, instead of solving on a margin.
    """

    name: ClassVar[str] = "sar"
    iterations: int = 60
    tolerance: float = 1e-4
    periodic: bool = False

    def fit(self, setup: Setup) -> Steps[Solution]:
        state, objective = yield from self._converge(setup)
        state = strengthened(state, setup.observations, setup.problem.strength)
        motion, variances = setup.translation(state.model), 1 / state.frame_precisions
        return setup.solution(state.images, state.shared_precision, motion, variances, objective)

    def _converge(self, setup: Setup) -> Steps[tuple[Stationary, Array]]:
        states = sar(setup.observations, setup.model(), register=setup.problem.refine_motion)
        return setup.converge(states, self, "Fitting the SAR model")


@dataclass(frozen=True)
class Chantas(PublishedMethod):
    """The non-stationary prior of Chantas, Galatsanos and Woods (2006), started from SAR.

    Attributes
    ----------
    l : float or four floats
        The hyper-prior's confidence, above 2: one number or one per direction. Large values even out a^k.
    m : float or four floats, optional
        The hyper-prior's scale, in squared input units: one number or one per direction. None: from SAR.
    iterations, tolerance, periodic
        As for `Sar`.
    """

    name: ClassVar[str] = "chantas"
    l: PerDirection = 2.1  # noqa: E741 (the paper's name)
    m: PerDirection | None = None
    iterations: int = 30
    tolerance: float = 1e-4
    periodic: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "l", _per_direction("l", self.l, above=2))
        if self.m is not None:
            object.__setattr__(self, "m", _per_direction("m", self.m, above=0))
        super().__post_init__()

    def fit(self, setup: Setup) -> Steps[Solution]:
        start, _ = yield from part(Sar()._converge(setup), 0, 0.4)
        hyper_prior = HyperPrior.of(self.l, self.m, start.shared_precision)
        strength, register = setup.problem.strength, setup.problem.refine_motion
        states = chantas(setup.observations, start, hyper_prior, strength=strength, register=register)
        steps = setup.converge(states, self, "Adapting the prior to the edges")
        state, objective = yield from part(steps, 0.4, 1)
        motion, variances = setup.translation(state.model), 1 / start.frame_precisions
        return setup.solution(state.images, state.edge_weights, motion, variances, objective)


@dataclass(frozen=True)
class Tang(PublishedMethod):
    """Tang's joint registration and reconstruction, with a weight and a motion field per frame.

    Attributes
    ----------
    image_penalty : float, optional
        lambda_1, the weight of the image's energy. None: from the noise and the scene's contrast.
    motion_penalty : float, optional
        lambda_2, the weight of the fields' Laplacian, in squared input units. None: from the noise.
    weighted : bool
        Weigh each frame by its residual (c_k). Otherwise all frames count alike.
    iterations : int
        The most iterations.
    tolerance : float
        Stop once an iteration changes the objective by less than this share of it.
    """

    name: ClassVar[str] = "tang"
    motions: ClassVar[tuple[MotionKind, ...]] = get_args(MotionKind)
    shows_field: ClassVar[bool] = True
    image_penalty: float | None = None
    motion_penalty: float | None = None
    weighted: bool = True
    iterations: int = 15
    tolerance: float = 1e-3

    def __post_init__(self) -> None:
        for name in ("image_penalty", "motion_penalty"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"{name} must be a number above 0, or None to choose it, got {value!r}.")
        super().__post_init__()

    def fit(self, setup: Setup) -> Steps[Solution]:
        problem, observations, motion = setup.problem, setup.observations, setup.problem.calibration.motion
        views = starting_views(observations, motion, setup.aliasing, setup.blurs)
        given = self.image_penalty, self.motion_penalty
        penalties = chosen_penalties(observations, views, *given, weighted=self.weighted)
        penalties = penalties._replace(image=problem.strength * penalties.image)
        states = tang(observations, views, penalties, weighted=self.weighted, register=problem.refine_motion)
        stage = "Fitting the image, motion and weights"
        state, objective = yield from setup.converge(states, self, stage, relative=True)
        if problem.refine_motion:
            motion = dense_motion(observations, motion, state.views)
        return setup.solution(state.images, 0.0, motion, state.variances, objective)  # it has no a^k


PUBLISHED_METHODS: dict[str, type[Sar | Chantas | Tang]] = {kind.name: kind for kind in (Sar, Chantas, Tang)}


def _per_direction(name: str, value: PerDirection, above: float) -> PerDirection:
    numbers = np.asarray(value)
    shaped = numbers.dtype.kind in "iuf" and numbers.shape in {(), (4,)}
    if not (shaped and np.all((numbers > above) & np.isfinite(numbers))):
        raise ValueError(
            f"{name} must be a number above {above}, or four of them for 0, 90, 45 and 135 degrees, "
            f"got {value!r}."
        )
    return tuple(numbers.astype(float).tolist()) if numbers.ndim else float(numbers)
