"""frames -> calibrate (once) -> solve (tile by tile) -> assess -> result"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from .arrays import Array, Window
from .assess.notes import notes
from .assess.shifts import shift_errors
from .assess.uncertainty import pixel_errors
from .calibrate.calibrate import calibrate
from .calibrate.known import Known
from .calibration import Calibration
from .canvas import Canvas, check_room
from .compiled import is_compiled
from .frames import Frames
from .method_options import PaperMethod
from .methods.papers import check_paper, run_paper
from .methods.tiled import RECIPES, halo_for, solve_tiles, working_factor
from .model.blur import convolve
from .model.motion import Motion, MotionKind
from .model.prior import Prior
from .model.psf import PSF
from .model.sampling import outline
from .model.sensor import encoded
from .result import Result
from .settings import Settings
from .source import frame_count, hold_frames, open_frames, region_window
from .steps import Step, Steps, drain, part
from .workers import threads

SURROUNDINGS = 48  # input pixels round a region, at least, in which its motion is sought


def reconstruct(
    stack: Any,
    factor: int = Settings.factor,
    *,
    frame_axis: int = Settings.frame_axis,
    channel_axis: int | None = None,
    frames: slice | Sequence[int] | None = None,
    exclude: Sequence[int] = (),
    reference: int | None = None,
    region: tuple[slice, slice] | None = None,
    mask: Any = None,
    psf: float | Sequence[float] | Array | PSF | None = None,
    motion: Literal["auto"] | MotionKind | Motion = Settings.motion,
    shifts: Array | None = None,
    method: str | PaperMethod = Settings.method,
    strength: float = Settings.strength,
    priors: Sequence[Prior] | None = None,
    nonnegative: bool = Settings.nonnegative,
    dark: Any = None,
    flat: Any = None,
    gamma: float = Settings.gamma,
    calibration: Calibration | None = None,
    out: Any = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Callable[[Step], object] | None = None,
) -> Result:
    """Estimate one sharper image, and the motion, from a stack of shifted, blurred and noisy frames.

    Parameters
    ----------
    stack : array-like, (frames, rows, columns)
        NumPy, dask, Zarr, or anything that yields a frame when indexed. NaN, infinite and masked
        values count as missing. It is never changed.
    factor : int
        Result pixels per input pixel along each axis, 1 to 8. 1 registers, denoises and deblurs only.
    frame_axis, channel_axis : int
        Channels share one motion, and the result has them last.
    frames, exclude : slice or indices
        The frames to use, and those among them to leave out.
    reference : int
        The frame whose grid, units and content the result has. By default, the first usable one.
    region : (row slice, column slice)
        The part of the reference frame to reconstruct. Only it and its surroundings are read.
    mask : array-like of bool
        True where valid; a frame's shape or the stack's.
    psf : float, one float per frame, GaussianPSF, DiffractionPSF or MeasuredPSF
        A number is the Gaussian sigma of the optics in input pixels, on top of a full square pixel.
        By default the PSF is estimated.
    motion : "auto", "translation", "affine", "projective", "dense", or a known Motion
        "auto" takes the simplest model that fits.
    shifts : (frames, 2)
        Known shifts, as in `Result.shifts`, which are then not estimated.
    method : "adaptive", "thorough", "sar", "chantas", "tang", or Sar, Chantas or Tang
    strength : float
        Multiplies the prior's estimated strength. Above 1 is smoother.
    priors : one Prior per channel
        Known priors, which are then not estimated.
    nonnegative : bool
        Keep the image at or above zero. This biases a dark, noisy background upwards.
    dark, flat : array-like, (rows, columns[, channels])
        Pictures of no light and of even light, as recorded. The result is corrected for them.
    gamma : float
        The exponent that turns the values into light: about 2.2 for ordinary video.
    calibration : Calibration
        An earlier result's, to skip the estimating. Only frames that it knows are used; other
        arguments that are given take the place of what it holds.
    out : array-like
        Receives the image tile by tile, and becomes `Result.image`.
    threads : int
        By default, one per core. The result does not depend on it.
    scheduler : str or distributed.Client
        A dask cluster on which to solve the tiles.
    progress : callable
        Called with each `Step`. It may raise to cancel.

    Raises
    ------
    ValueError
        For bad input, with its cause and remedy.
    """
    arguments = {name: value for name, value in locals().items() if name not in ("stack", "progress")}
    return drain(reconstruction(stack, Settings(**arguments)), progress)


def reconstruction(stack: Any, settings: Settings) -> Steps[Result]:
    """`reconstruct`, step by step."""
    steps = _reconstruction(stack, settings)
    return steps if is_compiled(convolve) else part(steps, 0, 1, "Compiling, once per install")


def _reconstruction(stack: Any, settings: Settings) -> Steps[Result]:
    frames = open_frames(stack, settings)
    window = region_window(settings.region, frames.shape)
    tiled = settings.method in RECIPES
    if not tiled:
        check_paper(frames, settings, window)
    check_room(frames, settings, window)
    canvas = Canvas(frames, settings, window)
    yield Step("Starting", 0.0, canvas.preview)

    calibrated = 0.05 if settings.calibration else 0.5
    frames, calibration = yield from part(_prepare(stack, settings), 0, calibrated)
    if tiled:
        changes = np.zeros(0)
        with threads(settings.threads) as workers:
            for core, (image, weights, moved) in solve_tiles(frames, calibration, settings, window, workers):
                canvas.paint(core, image, weights)
                changes = np.pad(changes, (0, max(len(moved) - len(changes), 0)))
                changes[: len(moved)] += moved * core.area / window.area
                yield Step("Solving", calibrated + (1 - calibrated) * canvas.painted, canvas.preview)
        result = Result(
            canvas.image, canvas.edge_weights, calibration, settings, window, objective=np.sqrt(changes)
        )
    else:
        result = yield from part(run_paper(frames, calibration, settings, window), calibrated, 1)
        canvas.paint(window, np.atleast_3d(encoded(result.image, settings.gamma)), result.edge_weights)
        result = replace(result, image=canvas.image)
    chose_motion = tiled and settings.motion == "auto" and settings.shifts is None
    return replace(
        result,
        notes=(*notes(result.calibration, settings.factor, chose_motion=chose_motion), *result.notes),
        find_uncertainty=partial(_uncertainty, stack),
        find_shift_errors=partial(_shift_errors, stack),
    )


def calibrating(stack: Any, settings: Settings) -> Steps[Calibration]:
    """Only the first half of `reconstruction`."""
    _, calibration = yield from _prepare(stack, settings)
    return calibration


def _uncertainty(stack: Any, result: Result) -> Any:
    frames, _ = drain(_prepare(stack, replace(result.settings, calibration=result.calibration)))
    return pixel_errors(frames, result)


def _shift_errors(stack: Any, result: Result) -> Array:
    settings = replace(result.settings, calibration=result.calibration)
    return shift_errors(drain(hold_frames(stack, settings, result.calibration.window)), result)


def _prepare(stack: Any, settings: Settings) -> Steps[tuple[Frames, Calibration]]:
    frames = open_frames(stack, settings)
    window = region_window(settings.region, frames.shape)
    known = Known.from_settings(settings, frames, frame_count(stack, settings))
    if settings.calibration is not None:
        calibration = known.applied_to(settings.calibration, frames)
        bounds = _seen_in_frames(window.grown(halo_for(calibration)), calibration, frames.bounds)
        return (yield from hold_frames(stack, settings, bounds)), calibration
    bounds = window.grown(max(SURROUNDINGS, max(window.shape) // 4)).clipped(frames.bounds)
    frames = yield from part(hold_frames(stack, settings, bounds), 0, 0.1)
    with threads(settings.threads) as workers:
        return frames, (
            yield from part(calibrate(frames, known, working_factor(settings.factor), workers), 0.1, 1)
        )


def _seen_in_frames(window: Window, calibration: Calibration, bounds: Window) -> Window:
    """The part of the frames in which any of them shows `window`; never empty."""
    first, last = outline(window, calibration.motion.select(np.flatnonzero(calibration.used)))
    top, left = np.clip(first.min(axis=0) - 1, 0, np.array(bounds.shape) - 1).tolist()
    bottom, right = np.clip(last.max(axis=0) + 1, (top + 1, left + 1), bounds.shape).tolist()
    return Window(top, left, bottom, right)
