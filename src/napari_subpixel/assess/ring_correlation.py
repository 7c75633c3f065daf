"""Resolution, by Fourier ring correlation between pictures that share no frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..base.arrays import Array, Window, evenly_spaced
from ..base.steps import Step, Steps, drain, part
from ..base.workers import Workers
from ..data.frames import Frames
from ..methods.adaptive import Adaptive
from ..methods.protocol import Problem
from ..methods.tiled import TileProblem, frames_for
from ..model.calibration import Calibration
from ..model.psf import DiffractionPSF
from ..solve.tile import Tile
from .aligned import on_grid
from .estimate import Estimate
from .rings import THRESHOLD, Rings, correlation
from .separation import separation, spectrum_less_aliases

FEWEST_FRAMES = 4
MOST_PAIRS = 8
LARGEST_SIDE = 2048  # fine pixels
FULL_SEPARATION = 0.3  # the share of a wave that must stand apart from its aliases to count in full
PARAMETERS = {"translation": 2, "affine": 6, "projective": 8, "dense": 8}
FITTED_PEAK = 4  # how much more than its share the ring that a fit leans on most may get
FAINT_PRIOR = 0.1  # of the calibrated strength: the firmer a prior, the more aliases it leaves
TABLE_CELLS = 16  # per cycle per input pixel: separability changes slowly, so a coarse table serves any size


@dataclass(frozen=True, eq=False)
class Resolution:
    """The finest period on which independent frames agree, in the unit of the pixel size.

    Attributes
    ----------
    before : float
        Of one frame: never below two input pixels. inf if nothing is resolved.
    after : float
        Of the reconstruction: never below two of its pixels. inf if nothing is resolved.
    frequencies : ndarray, (rings,)
        Cycles per unit.
    before_curve : ndarray, (rings,)
        The correlation between single frames. NaN beyond what one frame can hold.
    after_curve : ndarray, (rings,)
        The correlation between the reconstructions of two halves of the stack.
    limited : (bool, bool)
        Whether `before` and `after` are set by the size of their pixels, and not by the correlation.
    threshold : float
        The correlation at which the periods are read.
    """

    before: float
    after: float
    frequencies: Array
    before_curve: Array
    after_curve: Array
    limited: tuple[bool, bool]
    threshold: float = THRESHOLD

    def summary(self, unit: str = "pixels") -> str:
        """One sentence for the user."""
        before, after = (
            "nothing"
            if math.isinf(period)
            else f"a period of {period:.3g} {unit}" + (" (the limit of its pixels)" if limited else "")
            for period, limited in zip((self.before, self.after), self.limited, strict=True)
        )
        return f"One frame resolves {before}, and the result {after}."


def resolution(
    stack: Any,
    result: Estimate,
    pixel_size: float | tuple[float, float] = 1.0,
    progress: Callable[[Step], object] | None = None,
) -> Resolution:
    """The resolution of one frame and of the result. It takes about as long as the reconstruction.

    Parameters
    ----------
    stack, result
        As for `enlarged_reference`, with at least four usable frames.
    pixel_size : float or (row, column)
        Of the input, in any unit.
    progress : callable, optional
        Called with each `Step`. It may raise to cancel.

    Returns
    -------
    Resolution
    """
    return drain(resolution_steps(stack, result, pixel_size), progress)


def resolution_steps(
    stack: Any, result: Estimate, pixel_size: float | tuple[float, float] = 1.0
) -> Steps[Resolution]:
    """`resolution`, as a generator of steps."""
    calibration, motion, factor = result.calibration, result.calibration.motion, result.factor
    used = np.flatnonzero(calibration.used)
    if len(used) < FEWEST_FRAMES:
        raise ValueError(
            f"Measuring the resolution takes at least {FEWEST_FRAMES} usable frames, two for each half of "
            f"the stack, but the result has {len(used)}. Choose more frames."
        )
    window = _middle(result.window, LARGEST_SIDE // factor)
    rings = Rings(window.shape, factor, pixel_size)
    halves = [calibration.select([calibration.frames[p] for p in half]) for half in _halves(result, used)]

    frames, pictures = result.source.in_array(stack), []
    with result.workers() as workers:
        for number, half in enumerate(halves):
            steps = _linear_image(frames, half, window, factor, workers)
            pictures.append((yield from part(steps, 0.45 * number, 0.45 * (number + 1))))
    separability = np.minimum(*(_separability(half, window, rings) for half in halves))
    cleaned = [spectrum_less_aliases(picture, rings) for picture in pictures]
    after = rings.sums(separability * cleaned[0], cleaned[1])
    # Aliases count as noise. Where they make up much of a ring, so does what their fit has left of them.
    whole = rings.sums(*(rings.spectrum(picture) for picture in pictures))[1:]
    kept = np.divide(rings.sums(*cleaned)[1:], whole, out=np.zeros_like(whole), where=whole > 0)
    after = np.vstack([after[0] * kept.mean(axis=0), whole])

    # Neighbours in time, which differ least if the scene changes.
    starts = evenly_spaced(len(used) // 2, MOST_PAIRS) * 2
    before = np.zeros_like(after)
    for number, start in enumerate(starts):
        yield Step("Comparing single frames", 0.9 + 0.1 * number / len(starts))
        pair = (
            on_grid(
                partial(result.camera.correct, frames, one[0]), frames, motion.select(one), window, factor
            )
            for one in used[start : start + 2, None]
        )
        before += rings.sums(*(rings.spectrum(light.mean(axis=0)) for light in pair))

    before_curve, after_curve = correlation(before), correlation(after)
    # Beyond a frame's own limit lie only the aliases that interpolation leaves, which every frame has.
    before_curve[rings.per_frame :] = np.nan
    if isinstance(calibration.psf, DiffractionPSF):
        after_curve[rings.frequencies * np.max(pixel_size) > calibration.psf.cutoff] = 0
    single, single_limited = rings.period(before_curve[: rings.per_frame], len(starts))
    joint, joint_limited = rings.period(
        after_curve, bias=_fitting_bias(calibration), area=rings.noisy_area(*pictures)
    )
    limited = single_limited, joint_limited
    return Resolution(single, joint, rings.frequencies, before_curve, after_curve, limited)


def _middle(window: Window, side: int) -> Window:
    rows, columns = (max(size - side, 0) // 2 for size in window.shape)
    return Window(window.top + rows, window.left + columns, window.bottom - rows, window.right - columns)


def _fitting_bias(calibration: Calibration) -> float:
    """The correlation that pure noise may reach, once a motion has been fitted to make its frames agree.

    Over all rings it is about the motion's number of parameters over a frame's number of pixels.
    """
    motion = calibration.motion
    per_frame = PARAMETERS[motion.kind] + (0 if motion.field is None else motion.field[0].size)
    share = FITTED_PEAK * calibration.used.sum() * per_frame / calibration.window.area
    return share / (1 + share)


def _halves(result: Estimate, used: Array) -> tuple[Array, Array]:
    """Split the frames so that each half gets its share of every sub-pixel position.

    One gets the earlier frames there, and one the later: neighbours in a compressed video share their errors.
    """
    cells = np.rint(result.shifts[used] * result.factor) % result.factor
    halves: list[list[int]] = [[], []]
    for cell in np.unique(cells, axis=0):
        there = used[(cells == cell).all(axis=1)]
        early = (len(there) + (len(halves[0]) <= len(halves[1]))) // 2
        halves[0].extend(there[:early])
        halves[1].extend(there[early:])
    return np.sort(halves[0]), np.sort(halves[1])


class _Linear(Adaptive):
    """Weights that follow the light would distort bright spots alike in both halves, at every frequency."""

    def solve_tile(self, tile: Tile, problem: TileProblem) -> Array:
        tile.solve(problem.priors)
        tile.reweight()
        tile.unsupported = None
        for channel in tile.channels:
            channel.even_out()
        tile.solve(problem.priors)
        return tile.solve(problem.priors)[0]


def _linear_image(
    frames: Frames, half: Calibration, window: Window, factor: int, workers: Workers
) -> Steps[Array]:
    """The grey reconstruction of half the frames, which takes nothing from the pixels of the others.

    An edge prior would sharpen the same edges in both halves, and so would clipping at zero. A prior that
    is the same everywhere is a mere filter, which the correlation does not see.
    """
    # Outliers are judged against the reference, so each half needs one of its own.
    nearest = min(half.frames, key=lambda index: abs(index - half.reference))
    half = half.with_reference(nearest, keep_grid=True)
    half = replace(half, priors=tuple(replace(prior, sparsity=0.0, emission=False) for prior in half.priors))
    frames = yield from part(frames_for(frames, half, window), 0, 0.1)
    steps = _Linear().solve(Problem(frames, half, window, factor, FAINT_PRIOR), workers)
    return (yield from part(steps, 0.1, 1)).light.mean(axis=0)


def _separability(half: Calibration, window: Window, rings: Rings) -> Array:
    """How far each frequency's agreement may be believed, 0 to 1, given the half's sub-pixel positions."""
    factor = rings.factor
    count = TABLE_CELLS * factor
    centres = (np.arange(count) + 0.5) / TABLE_CELLS - factor / 2
    table = np.reshape(np.meshgrid(centres, centres, indexing="ij"), (2, -1)).T
    shares = separation(half.motion, half.frame_weights, window, table).reshape(count, count)
    rows, columns = (
        np.minimum((axis + factor / 2) * TABLE_CELLS, count - 1).astype(int) for axis in rings.axes
    )
    return np.minimum(shares / FULL_SEPARATION, 1)[np.ix_(rows, columns)]
