"""Resolution, by Fourier ring correlation between pictures that share no frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, Window
from ..calibration import Calibration
from ..levelling import levelled
from ..pipeline import reconstruction
from ..result import Result
from ..settings import Settings
from ..source import open_frames
from ..steps import Step, Steps, drain, part
from .aligned import on_grid
from .rings import THRESHOLD, Rings, correlation
from .separation import separation, spectrum_less_echoes

FEWEST_FRAMES = 4
MOST_PAIRS = 8
LARGEST_SIDE = 2048  # fine pixels
FULL_SEPARATION = 0.3  # the share of a wave that must stand apart from its aliases for full trust
READING = ("factor", "frame_axis", "channel_axis", "mask", "dark", "flat", "gamma", "threads", "scheduler")
PARAMETERS = {"translation": 2, "affine": 6, "projective": 8, "dense": 8}
FITTED_PEAK = 4  # how much more than its share the ring that a fit leans on most may get
FAINT_PRIOR = 0.1  # of the calibrated strength: the firmer a prior, the more echoes it leaves
TRUST_CELLS = 16  # per cycle per input pixel: trust changes slowly, so a coarse table serves any size


@dataclass(frozen=True, eq=False)
class Resolution:
    """The finest period on which independent frames agree, in the unit of the pixel size."""

    before: float
    """Of one frame: never below two input pixels. inf if nothing is resolved."""
    after: float
    """Of the reconstruction: never below two of its pixels. inf if nothing is resolved."""
    frequencies: Array
    """(rings,) cycles per unit."""
    before_curve: Array
    """(rings,) the correlation between single frames. NaN beyond what one frame can hold."""
    after_curve: Array
    """(rings,) the correlation between the reconstructions of two halves of the stack."""
    limited: tuple[bool, bool]
    """Whether `before` and `after` are set by the size of their pixels, and not by the correlation."""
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
    result: Result,
    pixel_size: float | tuple[float, float] = 1.0,
    progress: Callable[[Step], object] | None = None,
) -> Resolution:
    """The resolution of one frame and of the result. It takes about as long as the reconstruction.

    `pixel_size` is that of the input: one number, or (row, column).
    """
    return drain(resolution_steps(stack, result, pixel_size), progress)


def resolution_steps(
    stack: Any, result: Result, pixel_size: float | tuple[float, float] = 1.0
) -> Steps[Resolution]:
    """`resolution`, as a generator of steps."""
    calibration, factor = result.calibration, result.settings.factor
    used = np.flatnonzero(calibration.used)
    if len(used) < FEWEST_FRAMES:
        raise ValueError(
            f"Measuring the resolution takes at least {FEWEST_FRAMES} usable frames, two for each half of "
            f"the stack, but the result has {len(used)}. Choose more frames."
        )
    window = _middle(result.window, LARGEST_SIDE // factor)
    rings = Rings(window.shape, factor, pixel_size)
    halves = [calibration.select([calibration.frames[p] for p in half]) for half in _halves(result, used)]

    pictures = []
    for number, half in enumerate(halves):
        steps = part(_linear_image(stack, result, half, window), 0.45 * number, 0.45 * (number + 1))
        pictures.append((yield from steps))
    trust = np.minimum(*(_trust(half, window, rings) for half in halves))
    cleaned = [spectrum_less_echoes(picture, rings) for picture in pictures]
    after = rings.sums(trust * cleaned[0], cleaned[1])
    # Echoes count as noise. Where they make up much of a ring, so does what their fit has left of them.
    whole = rings.sums(*(rings.spectrum(picture) for picture in pictures))[1:]
    kept = np.divide(rings.sums(*cleaned)[1:], whole, out=np.zeros_like(whole), where=whole > 0)
    after = np.vstack([after[0] * kept.mean(axis=0), whole])

    frames = levelled(open_frames(stack, result.settings), calibration).grey()
    # Neighbours in time, which differ least if the scene changes.
    starts = np.unique(np.linspace(0, len(used) // 2 - 1, MOST_PAIRS).astype(int)) * 2
    before = np.zeros_like(after)
    for number, start in enumerate(starts):
        yield Step("Comparing single frames", 0.9 + 0.1 * number / len(starts))
        first, second = (
            rings.spectrum(on_grid(frames, pair[0], calibration.motion.select(pair), window, factor)[0])
            for pair in used[start : start + 2, None]
        )
        before += rings.sums(first, second)

    before_curve, after_curve = correlation(before), correlation(after)
    # Beyond a frame's own limit lie only the echoes that interpolation leaves, which every frame has.
    before_curve[rings.per_frame :] = np.nan
    single, single_limited = rings.period(before_curve[: rings.per_frame], len(starts))
    joint, joint_limited = rings.period(after_curve, bias=_fitting_bias(calibration))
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


def _halves(result: Result, used: Array) -> tuple[Array, Array]:
    """Deal the frames out so that each half gets its share of every sub-pixel position."""
    factor = result.settings.factor
    cells = np.rint(result.shifts[used] * factor) % factor
    dealt = used[np.lexsort(cells.T)]
    return np.sort(dealt[::2]), np.sort(dealt[1::2])


def _linear_image(stack: Any, result: Result, half: Calibration, window: Window) -> Steps[Array]:
    """The grey reconstruction of half the frames, which takes nothing from the pixels of the others.

    An edge prior would sharpen the same edges in both halves, and so would clipping at zero. A prior that
    is the same everywhere is a mere filter, which the correlation does not see.
    """
    # Outliers are judged against the reference, so each half needs one of its own.
    nearest = min(half.frames, key=lambda index: abs(index - half.reference))
    half = half.with_reference(nearest, keep_grid=True)
    half = replace(half, priors=tuple(replace(prior, sparsity=0.0) for prior in half.priors))
    asked = result.settings
    settings = Settings(
        **{name: getattr(asked, name) for name in READING},
        calibration=half,
        region=window.slices,
        strength=FAINT_PRIOR,
    )
    found = yield from reconstruction(stack, settings)
    return np.atleast_3d(found.image).mean(axis=2)


def _trust(half: Calibration, window: Window, rings: Rings) -> Array:
    """How far each frequency's agreement may be believed, 0 to 1, given the half's sub-pixel positions."""
    factor = rings.factor
    count = TRUST_CELLS * factor
    centres = (np.arange(count) + 0.5) / TRUST_CELLS - factor / 2
    table = np.reshape(np.meshgrid(centres, centres, indexing="ij"), (2, -1)).T
    shares = separation(half.motion, half.frame_weights, window, table).reshape(count, count)
    rows, columns = (
        np.minimum((axis + factor / 2) * TRUST_CELLS, count - 1).astype(int) for axis in rings.axes
    )
    return np.minimum(shares / FULL_SEPARATION, 1)[np.ix_(rows, columns)]
