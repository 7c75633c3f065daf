"""The public functions. Each makes a `Job` of its arguments, and executes it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from .base.arrays import Array
from .base.steps import Step, drain
from .data.stack import Stack
from .methods.published.driver import PublishedMethod
from .model.calibration import Calibration
from .model.motion import Motion, MotionKind
from .model.prior import Prior
from .model.psf import PSF
from .run.execute import execute
from .run.job import Job
from .run.movie.sliding import Sliding
from .run.result import Result
from .run.series import Series
from .run.settings import Settings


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
    method: str | PublishedMethod = Settings.method,
    strength: float = Settings.strength,
    priors: Sequence[Prior] | None = None,
    nonnegative: bool = Settings.nonnegative,
    dark: Any = None,
    flat: Any = None,
    gamma: float | str | None = Settings.gamma,
    offset: float | None = None,
    gain: float | None = None,
    emission: bool | None = None,
    stains: bool | None = None,
    cfa: str | Literal[False] | None = None,
    calibration: Calibration | None = None,
    out: Any = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: Callable[[Step], object] | None = None,
) -> Result:
    """Estimate one sharper image, and the motion, from a stack of shifted, blurred and noisy frames.

    Parameters
    ----------
    stack : array-like or Stack, (frames, rows, columns)
        NumPy, dask, Zarr, or anything that yields a frame when indexed. NaN, infinite and masked
        values count as missing. It is never changed. A `Stack` from `io.read_stack` also brings what
        its file says of the lens and the transfer curve.
    factor : int
        Result pixels per input pixel along each axis, 1 to 8. 1 registers, denoises and deblurs only.
    frame_axis, channel_axis : int
        Channels share one motion, and the result has them last.
    frames, exclude : slice or indices
        The frames to use, and those among them to leave out.
    reference : int
        The frame whose grid, units and content the result has. By default the first that agrees with
        the majority or, with a `region`, the first chosen one that is usable.
    region : (row slice, column slice)
        The part of the reference frame to reconstruct. Only it and its surroundings are read. One that
        reaches past the frame is cut to it, and a note says so.
    mask : array-like of bool
        True where valid; a frame's shape or the stack's.
    psf : float, one float per frame, GaussianPSF, DiffractionPSF or MeasuredPSF
        A number is the Gaussian sigma of the optics in input pixels, on top of a full square pixel.
        By default the PSF is estimated, and is no sharper than a `Stack`'s lenses allow.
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
    gamma : float, "srgb" or "bt709"
        The exponent or the curve that turns the values into light. By default a `Stack`'s own, and else 1.
    offset, gain : float
        The camera's, in counts and in counts per photoelectron. By default they are estimated.
    emission : bool
        Whether the scene is light on a background, as in fluorescence. By default the frames decide.
    stains : bool
        Whether the channels are separate stains, and not the colours of one picture. By default they are if
        a `Stack` names their axis "channel", or if there are neither 3 nor 4. Otherwise the frames decide.
    cfa : "RGGB", "BGGR", "GRBG", "GBRG" or False
        The frames are raw Bayer mosaics with these colours in their first 2 x 2 pixels, and the result has
        red, green and blue, in the sensor's units. By default a `Stack`'s own; other frames that look like
        mosaics are refused. False takes them as grey.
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

    Returns
    -------
    Result
        The image, (factor * rows, factor * columns[, channels]) in the reference frame's units, and the
        evidence behind it.

    Raises
    ------
    ValueError
        For bad input, with its cause and remedy.

    Examples
    --------
    >>> from napari_subpixel.samples import simulate
    >>> shot = simulate(shape=(48, 64), frames=12)
    >>> result = reconstruct(shot.stack, factor=2)
    >>> result
    <Result: 96 x 128 from 12 of 12 frames, translation>
    >>> bool(abs(result.shifts - shot.shifts).max() < 0.05)
    True
    """
    arguments = {name: value for name, value in locals().items() if name not in ("stack", "progress")}
    job = Job(Stack.of(stack), Settings(**arguments))
    if job.layout.kept:
        raise ValueError(
            f"The stack's shape {job.stack.shape} has more axes than frames, rows and columns. "
            "Name a colour axis with channel_axis, or loop over planes with reconstruct_series."
        )
    return drain(execute(job), progress).results[()]


def reconstruct_series(
    stack: Any,
    factor: int = Settings.factor,
    *,
    siblings: Sequence[Any] = (),
    shared_motion: bool = False,
    sliding: Sliding | None = None,
    earlier: Series | None = None,
    progress: Callable[[Step], object] | None = None,
    **settings: Any,
) -> Series:
    """Reconstruct every plane of a hyperstack, as one picture each or as a movie.

    Parameters
    ----------
    stack : array-like or Stack
        Of any number of axes, and possibly lazy. Besides `frame_axis` and `channel_axis`, the last two are
        rows and columns. The others are looped over and kept.
    siblings : sequence of array-like
        More arrays of the same shape, such as other channels. Each gets a series in `Series.siblings`.
    shared_motion : bool
        Measure the motion in the clearest plane, siblings included, and use it for all. Each plane still
        gets its own noise, PSF and prior.
    sliding : Sliding, optional
        Make a movie with this window, and not one picture from all frames.
    earlier : Series, optional
        A series of the same data. Its calibrations are reused if they still hold: when only `strength`,
        `psf`, `factor` or `nonnegative` differ, more frames are excluded, or the region has shrunk.
    factor, progress, **settings
        As for `reconstruct`, with any of its other arguments. A `mask` has a frame's shape or the whole
        stack's, and `out` that of the series' image.

    Returns
    -------
    Series
        Its image is (*kept axes, factor * rows, factor * columns[, channels]), in the input's units.

    Examples
    --------
    >>> from napari_subpixel.samples import simulate
    >>> stack = simulate(shape=(32, 40), frames=12).stack
    >>> reconstruct_series(stack, sliding=Sliding(length=7, step=4)).image.shape
    (3, 64, 80)
    """
    source, *others = map(Stack.of, (stack, *siblings))
    asked = Settings(factor, **settings)
    job = Job(source, asked, siblings=others, shared_motion=shared_motion, sliding=sliding)
    return drain(execute(job, earlier=earlier), progress)
