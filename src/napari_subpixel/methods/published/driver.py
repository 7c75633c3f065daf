"""What the published methods share. Their objectives are global, so nothing is tiled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral, Real
from typing import ClassVar, TypeVar

import numpy as np

from ...base.arrays import Array
from ...base.steps import Step, Steps, drain
from ...base.workers import Workers
from ...model.motion import Motion, MotionKind
from ...model.prior import DIRECTIONS
from ..adaptive import Adaptive
from ..protocol import Problem, Size, Solution
from .chantas import NonStationary
from .circulant import Aliasing, CirculantModel
from .observations import read_observations
from .sar import Stationary
from .tang import Joint

LARGEST_JOB = 100_000_000
"""The result's pixels times the larger of the number of frames and the factor squared."""
_BYTES_PER_UNIT = 100  # of that size, for Tang, which needs the most

State = TypeVar("State", Stationary, NonStationary, Joint)


class PublishedMethod:
    """A `Method`, of which subclasses supply the name, the options and `fit`."""

    name: ClassVar[str]
    objective: ClassVar[str] = "objective"
    motions: ClassVar[tuple[MotionKind, ...]] = ("translation",)
    shows_field: ClassVar[bool] = False
    unsupported: ClassVar[tuple[str, ...]] = ("nonnegative", "scheduler", "emission", "stains", "cfa")
    separable: ClassVar[bool] = False
    iterations: int
    tolerance: float
    periodic: bool = False

    def __post_init__(self) -> None:
        iterations, tolerance = self.iterations, self.tolerance
        if not (isinstance(iterations, Integral) and iterations >= 1):
            raise ValueError(f"iterations must be a whole number of at least 1, got {iterations!r}.")
        if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
            raise ValueError(
                f"tolerance must be at least 0 and below 1, got {tolerance!r}. 0 never stops early."
            )

    def memory(self, size: Size, threads: int) -> int:
        units = size.window.area * size.factor**2 * max(size.frames, size.factor**2)
        if units > LARGEST_JOB:
            raise ValueError(
                f"The {self.name} method holds everything in memory, and this job is "
                f"{units / LARGEST_JOB:.1f} times its limit ({LARGEST_JOB:,} result pixels times frames). "
                "Choose a region, fewer frames or a lower factor, or use the adaptive method."
            )
        return _BYTES_PER_UNIT * units

    def solve(self, problem: Problem, workers: Workers) -> Steps[Solution]:
        yield Step("Reading the frames", 0.0)
        return (yield from self.fit(Setup(problem, self.periodic)))

    def fit(self, setup: "Setup") -> Steps[Solution]:
        raise NotImplementedError

    def deviations(self, problem: Problem, light: Array, workers: Workers) -> Array:
        """The expected error of any estimate under the default method's posterior."""
        mean = drain(Adaptive().solve(problem, workers)).light
        return np.hypot(Adaptive().deviations(problem, mean, workers), light - mean)


class Setup:
    """Translates between a problem and the arrays in which the papers state their methods."""

    def __init__(self, problem: Problem, periodic: bool = False) -> None:
        self.problem, calibration, window = problem, problem.calibration, problem.window
        self.observations = read_observations(problem, periodic=periodic)
        self.positions = self.observations.positions
        self.aliasing = Aliasing(self.observations.grid.shape, problem.factor)
        self.blurs = self.aliasing.blurs(calibration.psf, calibration.frame_blur[self.positions])
        centre = (window.corner + (np.array(window.shape) - 1) / 2)[:, None]
        self._shifts = (calibration.motion.to_frames(centre) - centre)[..., 0]
        """(the calibration's frames, 2) at the window's centre."""

    def model(self) -> CirculantModel:
        shifts = self._shifts[self.positions] - self.observations.offsets
        return CirculantModel(self.aliasing, self.blurs, shifts)

    def translation(self, model: CirculantModel) -> Motion:
        shifts = self._shifts.copy()
        shifts[self.positions] = model.shifts + self.observations.offsets
        return Motion.from_shifts(shifts)

    def converge(
        self, states: Iterator[State], method: PublishedMethod, stage: str, *, relative: bool = False
    ) -> Steps[tuple[State, Array]]:
        """Iterate until the objective settles. Returns the last state, and the objective after each.

        A log density has no natural zero, so unless `relative` its changes are measured per pixel.
        """
        objective: list[float] = []
        for state in islice(states, method.iterations):
            objective.append(state.objective)
            yield Step(stage, len(objective) / method.iterations, partial(self._light, state.images))
            scale = state.objective if relative else self.observations.size
            if len(objective) > 1 and abs(objective[-2] - objective[-1]) < method.tolerance * scale:
                break
        return state, np.array(objective)

    def solution(
        self, images: Array, edge_weights: Array | float, motion: Motion, variances: Array, objective: Array
    ) -> Solution:
        """`edge_weights` may be one number. `variances` is (channels, frames), in the reference's units."""
        calibration, positions = self.problem.calibration, self.positions
        sensors = []
        for sensor, variance in zip(calibration.sensors, variances, strict=True):
            noise = sensor.noise.astype(float)
            noise[positions] = np.sqrt(variance) * sensor.gains[positions]
            sensors.append(replace(sensor, noise=noise))
        absent = np.setdiff1d(np.flatnonzero(calibration.used), positions)
        left_out = {calibration.frames[position]: "it shows none of the region" for position in absent}
        left_out = calibration.left_out | left_out
        found = replace(calibration, motion=motion, sensors=tuple(sensors), left_out=left_out)
        weights = np.broadcast_to(edge_weights, (len(DIRECTIONS), *self.aliasing.fine_shape))
        return Solution(self._light(images), self._cropped(weights).astype(np.float32), objective, found)

    def _cropped(self, images: Array) -> Array:
        """The window's part of (n, *fine grid)."""
        factor = self.problem.factor
        return images[:, *self.problem.window.scaled(factor).within(self.observations.grid.scaled(factor))]

    def _light(self, images: Array) -> Array:
        """(channels, rows, columns) of the window, in input units."""
        levels = np.reshape([channel.level for channel in self.observations.channels], (-1, 1, 1))
        return (self._cropped(images) + levels).astype(np.float32)
