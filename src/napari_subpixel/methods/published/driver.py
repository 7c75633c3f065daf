"""What the published methods share. Their objectives are global, so nothing is tiled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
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
from .observations import Observations, read_observations
from .sar import Stationary
from .tang import Joint

LARGEST_JOB = 100_000_000
"""The result's pixels times the larger of the number of frames and the factor squared."""
_BYTES_PER_UNIT = 100  # of that size, for Tang, which needs the most

State = TypeVar("State", Stationary, NonStationary, Joint)


class PublishedMethod:
    """A `Method`, of which subclasses supply the name, the options and `solve`."""

    name: ClassVar[str]
    objective: ClassVar[str] = "objective"
    motions: ClassVar[tuple[MotionKind, ...]] = ("translation",)
    shows_field: ClassVar[bool] = False
    unsupported: ClassVar[tuple[str, ...]] = ("nonnegative", "scheduler")
    separable: ClassVar[bool] = False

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
        raise NotImplementedError

    def deviations(self, problem: Problem, light: Array, workers: Workers) -> Array:
        """The expected error of any estimate under the default method's posterior."""
        mean = drain(Adaptive().solve(problem, workers)).light
        return np.hypot(Adaptive().deviations(problem, mean, workers), light - mean)


@dataclass(frozen=True, eq=False)
class Setup:
    """Translates between a problem and the arrays in which the papers state their methods."""

    problem: Problem
    observations: Observations

    @classmethod
    def read(cls, problem: Problem, *, periodic: bool) -> Steps["Setup"]:
        yield Step("Reading the frames", 0.0)
        frames, calibration = problem.frames, problem.calibration
        return cls(problem, read_observations(frames, calibration, problem.window, periodic=periodic))

    def optics(self) -> tuple[Aliasing, Array]:
        aliasing, calibration = (
            Aliasing(self.observations.grid.shape, self.problem.factor),
            self.problem.calibration,
        )
        return aliasing, aliasing.blurs(calibration.psf, calibration.frame_blur[self.observations.positions])

    def model(self) -> CirculantModel:
        shifts = self._starting_shifts()[self.observations.positions] - self.observations.offsets
        return CirculantModel(*self.optics(), shifts)

    def translation(self, model: CirculantModel) -> Motion:
        shifts = self._starting_shifts()
        shifts[self.observations.positions] = model.shifts + self.observations.offsets
        return Motion.from_shifts(shifts)

    def converge(
        self,
        states: Iterator[State],
        iterations: int,
        tolerance: float,
        stage: str,
        *,
        relative: bool = False,
    ) -> Steps[tuple[State, Array]]:
        """Iterate until the objective settles. Returns the last state, and the objective after each.

        A log density has no natural zero, so unless `relative` its changes are measured per pixel.
        """
        objective: list[float] = []
        for state in islice(states, iterations):
            objective.append(state.objective)
            yield Step(stage, len(objective) / iterations, partial(self._light, state.images))
            scale = state.objective if relative else self.observations.size
            if len(objective) > 1 and abs(objective[-2] - objective[-1]) < tolerance * scale:
                break
        return state, np.array(objective)

    def solution(
        self, images: Array, edge_weights: Array | float, motion: Motion, variances: Array, objective: Array
    ) -> Solution:
        """`edge_weights` may be one number. `variances` is (channels, frames), in the reference's units."""
        calibration, positions, factor = (
            self.problem.calibration,
            self.observations.positions,
            self.problem.factor,
        )
        sensors = []
        for sensor, variance in zip(calibration.sensors, variances, strict=True):
            noise = sensor.noise.astype(float)
            noise[positions] = np.sqrt(variance) * sensor.gains[positions]
            sensors.append(replace(sensor, noise=noise))
        absent = np.setdiff1d(np.flatnonzero(calibration.used), positions)
        left_out = {calibration.frames[position]: "it shows none of the region" for position in absent}
        grid = self.observations.grid.scaled(factor)
        weights = np.broadcast_to(edge_weights, (len(DIRECTIONS), *grid.shape))
        return Solution(
            self._light(images),
            weights[:, *self.problem.window.scaled(factor).within(grid)].astype(np.float32),
            objective,
            replace(
                calibration, motion=motion, sensors=tuple(sensors), left_out=calibration.left_out | left_out
            ),
        )

    def _starting_shifts(self) -> Array:
        """(the calibration's frames, 2) at the window's centre."""
        window = self.problem.window
        centre = (window.corner + (np.array(window.shape) - 1) / 2)[:, None]
        return (self.problem.calibration.motion.to_frames(centre) - centre)[..., 0]

    def _light(self, images: Array) -> Array:
        return self.observations.light(images, self.problem.window, self.problem.factor)
