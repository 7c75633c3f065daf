"""Run a paper's method on a calibrated stack. Their objectives are global, so nothing is tiled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from ..arrays import Array, Window
from ..calibration import Calibration
from ..frames import Frames
from ..limits import require_memory
from ..method_options import PAPER_METHODS, Chantas, PaperMethod, Sar, Tang
from ..model.motion import Motion
from ..model.prior import DIRECTIONS
from ..result import Result
from ..settings import Settings
from ..steps import Step, Steps, part
from .chantas import NonStationary, chantas
from .circulant import Aliasing, Camera
from .recording import Recording, read_recording
from .sar import Stationary, sar, strengthened
from .tang import Joint, tang
from .tang_setup import chosen_penalties, dense_motion, starting_views

LARGEST_JOB = 100_000_000
"""The result's pixels times the larger of the number of frames and the factor squared."""
_BYTES_PER_UNIT = 100  # of that size, for Tang, which needs the most

State = TypeVar("State", Stationary, NonStationary, Joint)


def check_paper(frames: Frames, settings: Settings, window: Window) -> None:
    """Refuse what the papers' methods cannot do, before anything is read."""
    options = _options(settings)
    name = type(options).__name__.lower()
    size = window.area * settings.factor**2 * max(len(frames), settings.factor**2)
    if size > LARGEST_JOB:
        raise ValueError(
            f"The {name} method holds everything in memory, and this job is {size / LARGEST_JOB:.1f} times "
            f"its limit ({LARGEST_JOB:,} result pixels times frames). Choose a region, fewer frames or a "
            "lower factor, or use the adaptive method."
        )
    require_memory(_BYTES_PER_UNIT * size, f"The {name} method")
    for setting in ("nonnegative", "scheduler"):
        if getattr(settings, setting):
            raise ValueError(
                f"The {name} method has no {setting} setting. Leave it out, or use the adaptive method."
            )
    motion = settings.motion if settings.calibration is None else settings.calibration.motion
    kind = motion.kind if isinstance(motion, Motion) else motion
    if not isinstance(options, Tang) and kind not in ("auto", "translation"):
        raise ValueError(
            f"The {name} method models translation only, and the motion is {kind}. "
            "Choose translation, or the tang or adaptive method."
        )


def run_paper(frames: Frames, calibration: Calibration, settings: Settings, window: Window) -> Steps[Result]:
    """The result within `window`. `calibration` gives the blur and the gains, and starts the rest."""
    options = _options(settings)
    yield Step("Reading the frames", 0.0)
    periodic = not isinstance(options, Tang) and options.periodic
    job = _Job(read_recording(frames, calibration, window, periodic=periodic), calibration, settings, window)
    if isinstance(options, Tang):
        return (yield from _run_tang(job, options))
    if isinstance(options, Chantas):
        return (yield from _run_chantas(job, options))
    return (yield from _run_sar(job, options))


def _options(settings: Settings) -> PaperMethod:
    return PAPER_METHODS[settings.method]() if isinstance(settings.method, str) else settings.method


@dataclass(frozen=True, eq=False)
class _Job:
    """What lies between the package's values and the recipes' arrays."""

    recording: Recording
    calibration: Calibration
    settings: Settings
    window: Window

    @property
    def register(self) -> bool:
        """Whether the motion is to be estimated, rather than given."""
        settings = self.settings
        return settings.shifts is None and settings.calibration is None and isinstance(settings.motion, str)

    def optics(self) -> tuple[Aliasing, Array]:
        aliasing = Aliasing(self.recording.grid.shape, self.settings.factor)
        frame_blur = self.calibration.frame_blur[self.recording.positions]
        return aliasing, aliasing.blurs(self.calibration.psf, frame_blur)

    def starting_shifts(self) -> Array:
        """(the calibration's frames, 2) at the window's centre."""
        centre = (self.window.corner + (np.array(self.window.shape) - 1) / 2)[:, None]
        return (self.calibration.motion.to_frames(centre) - centre)[..., 0]

    def camera(self) -> Camera:
        return Camera(
            *self.optics(), self.starting_shifts()[self.recording.positions] - self.recording.offsets
        )

    def translation(self, camera: Camera) -> Motion:
        shifts = self.starting_shifts()
        shifts[self.recording.positions] = camera.shifts + self.recording.offsets
        return Motion.from_shifts(shifts)

    def picture(self, images: Array) -> Array:
        picture = self.recording.picture(images, self.window, self.settings.factor)
        return picture[..., 0] if self.settings.channel_axis is None else picture

    def settle(self, states: Iterator[State], options: PaperMethod, stage: str) -> Steps[tuple[State, Array]]:
        """Iterate until the objective settles. Returns the last state, and the objective after each."""
        objective: list[float] = []
        for state in islice(states, options.iterations):
            objective.append(state.objective)
            yield Step(stage, len(objective) / options.iterations, partial(self.picture, state.images))
            # A log density has no natural zero, so its changes are measured per pixel instead.
            scale = state.objective if isinstance(options, Tang) else self.recording.size
            if len(objective) > 1 and abs(objective[-2] - objective[-1]) < options.tolerance * scale:
                break
        return state, np.array(objective)

    def result(
        self, images: Array, edge_weights: Array | float, motion: Motion, variances: Array, objective: Array
    ) -> Result:
        """`edge_weights` may be one number. `variances` is (channels, frames), in the reference's units."""
        calibration, positions, factor = self.calibration, self.recording.positions, self.settings.factor
        sensors = []
        for sensor, variance in zip(calibration.sensors, variances, strict=True):
            noise = sensor.noise.astype(float)
            noise[positions] = np.sqrt(variance) * sensor.gains[positions]
            sensors.append(replace(sensor, noise=noise))
        absent = np.setdiff1d(np.flatnonzero(calibration.used), positions)
        left_out = {calibration.frames[position]: "it shows none of the region" for position in absent}

        grid = self.recording.grid.scaled(factor)
        weights = np.broadcast_to(edge_weights, (len(DIRECTIONS), *grid.shape))
        notes = []
        if motion.kind == "translation" != calibration.motion.kind:
            notes.append(
                f"The frames' motion is {calibration.motion.kind}, but this method models translation only. "
                "The tang and adaptive methods follow it."
            )
        return Result(
            self.picture(images),
            weights[:, *self.window.scaled(factor).within(grid)].astype(np.float32),
            replace(
                calibration, motion=motion, sensors=tuple(sensors), left_out=calibration.left_out | left_out
            ),
            self.settings,
            self.window,
            tuple(notes),
            objective,
        )


def _stationary(job: _Job, options: Sar) -> Steps[tuple[Stationary, Array]]:
    return job.settle(
        sar(job.recording, job.camera(), register=job.register), options, "Fitting the SAR model"
    )


def _run_sar(job: _Job, options: Sar) -> Steps[Result]:
    state, objective = yield from _stationary(job, options)
    state = strengthened(state, job.recording, job.settings.strength)
    motion = job.translation(state.camera)
    return job.result(state.images, state.shared_precision, motion, 1 / state.frame_precisions, objective)


def _run_chantas(job: _Job, options: Chantas) -> Steps[Result]:
    start, _ = yield from part(_stationary(job, Sar()), 0, 0.4)
    states = chantas(job.recording, start, options, strength=job.settings.strength, register=job.register)
    state, objective = yield from part(job.settle(states, options, "Adapting the prior to the edges"), 0.4, 1)
    motion = job.translation(state.camera)
    return job.result(state.images, state.edge_weights, motion, 1 / start.frame_precisions, objective)


def _run_tang(job: _Job, options: Tang) -> Steps[Result]:
    recording, motion = job.recording, job.calibration.motion
    views = starting_views(recording, motion, *job.optics())
    penalties = chosen_penalties(recording, views, options, job.settings.strength)
    states = tang(recording, views, penalties, weighted=options.weighted, register=job.register)
    state, objective = yield from job.settle(states, options, "Fitting the image, motion and weights")
    if job.register:
        motion = dense_motion(recording, motion, state.views)
    # The method puts no precision on the differences.
    return job.result(state.images, 0.0, motion, state.variances, objective)
