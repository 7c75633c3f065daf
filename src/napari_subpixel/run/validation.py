"""The settings that name frames and pixels, checked against a stack and put in the core's terms."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ..base.arrays import Array, Window
from ..calibrate.known import Known
from ..data.frames import Frames
from ..data.limits import MOST_FRAMES
from ..data.stack import COLOURS, Stack, axis_name
from ..data.units import NANOMETRES
from ..methods.protocol import Method
from ..model.calibration import Calibration
from ..model.motion import Motion
from ..model.psf import PSF, DiffractionPSF, GaussianPSF
from .settings import Settings

LOWEST_CUTOFF = 0.02  # cycles per pixel; below it, a file's pixel size is wrong


def chosen_frames(settings: Settings, count: int) -> tuple[int, ...]:
    """The indices of the frames to use, of a stack of `count`."""
    chosen = settings.frames
    if chosen is None or isinstance(chosen, slice):
        chosen = range(count)[chosen or slice(None)]
    if settings.calibration is not None:
        wanted = {_frame_index(index, count, "frames") for index in chosen}
        chosen = [index for index in settings.calibration.frames if index in wanted or index >= count]
    if len(chosen) > MOST_FRAMES:
        raise ValueError(
            f"{len(chosen)} frames are more than the limit of {MOST_FRAMES}. Choose a range with frames."
        )
    indices = tuple(_frame_index(index, count, "frames") for index in chosen)
    if len(set(indices)) < len(indices):
        raise ValueError("frames names a frame twice. List each once.")
    if len(indices) < (2 if settings.calibration is None else 1):
        raise ValueError(
            f"At least two frames are needed, got {len(indices)}. Check frame_axis and the chosen frames."
        )
    return indices


def chosen_window(region: Any, shape: tuple[int, int]) -> tuple[Window, tuple[str, ...]]:
    """The region within frames of `shape`, and a note if it had to be cut to fit them."""
    if region is None:
        return Window(0, 0, *shape), ()
    if not (isinstance(region, Sequence) and [type(part) for part in region] == [slice, slice]):
        raise ValueError(
            f"region must be (row slice, column slice), such as np.s_[10:50, 20:80], got {region!r}."
        )
    rows, columns = (range(size)[part] for size, part in zip(shape, region, strict=True))
    if not (rows and columns and rows.step == columns.step == 1):
        raise ValueError(
            f"region {region} holds no pixel of the {shape[0]} x {shape[1]} frames, or has "
            "a step. Choose a plain rectangle inside them."
        )
    note = (
        f"The region reaches past the {shape[0]} x {shape[1]} frames, so it was cut to rows "
        f"{rows.start}:{rows.stop} and columns {columns.start}:{columns.stop}."
    )
    sides = zip(shape, region, strict=True)
    cut = any(abs(end or 0) > size for size, part in sides for end in (part.start, part.stop))
    return Window(rows.start, columns.start, rows.stop, columns.stop), (note,) if cut else ()


def what_is_known(settings: Settings, frames: Frames, method: Method) -> Known:
    count = frames.stack.shape[frames.stack.frame_axis]
    reference = None if settings.reference is None else _frame_index(settings.reference, count, "reference")
    if reference is not None and reference not in frames.indices:
        raise ValueError(
            f"The reference, frame {reference}, is not among the chosen frames. Choose one that is."
        )
    excluded = frozenset(_frame_index(index, count, "exclude") for index in settings.exclude)
    excluded = excluded.intersection(frames.indices)
    if reference is None and settings.region is not None and settings.calibration is None:
        # A region shows something else in each frame of a moving scene, so its frame must be predictable.
        reference = next((frame for frame in frames.indices if frame not in excluded), None)
    if settings.priors is not None and len(settings.priors) != frames.channels:
        raise ValueError(f"priors must hold one Prior for each of the {frames.channels} channels.")
    kinds = tuple(kind for kind in method.motions if settings.motion in ("auto", kind))
    motion, (psf, frame_blur) = _given_motion(settings, len(frames)), _given_blur(settings.psf, len(frames))
    return Known(
        *(frames.indices, kinds, reference, excluded, motion, psf, frame_blur, settings.priors),
        lines=method.separable,
        grey=settings.cfa is False,
        emission=settings.emission if "emission" not in method.unsupported else False,
        stains=separate_stains(settings, frames.stack) if "stains" not in method.unsupported else False,
        offset=None if settings.offset is None else float(settings.offset),
        gain=None if settings.gain is None else float(settings.gain),
    )


def lenses_of(plane: Stack) -> tuple[DiffractionPSF | None, ...] | None:
    """The PSF of each channel's lens, or None if no channel has one."""
    lenses = plane.lenses * plane.channels if len(plane.lenses) == 1 else plane.lenses
    # Of oblong pixels, the longer side gives the least blur.
    size = max(abs(plane.scale[a]) * NANOMETRES.get(plane.units[a], 0) for a in plane.picture_axes)
    cutoffs = [lens.cutoff(size) if lens else 0 for lens in lenses]
    psfs = tuple(DiffractionPSF(cutoff) if LOWEST_CUTOFF <= cutoff < np.inf else None for cutoff in cutoffs)
    return psfs if any(psfs) and len(psfs) == plane.channels else None


def check_method(method: Method, settings: Settings) -> None:
    for setting in method.unsupported:
        if getattr(settings, setting):
            raise ValueError(
                f"The {method.name} method has no {setting} setting. Leave it out, or use the default method."
            )
    motion = settings.motion if settings.calibration is None else settings.calibration.motion
    kind = motion.kind if isinstance(motion, Motion) else motion
    if kind not in ("auto", *method.motions):
        raise ValueError(
            f"The {method.name} method models {' or '.join(method.motions)} only, and the motion is {kind}. "
            f"Choose {method.motions[0]}, or the tang or adaptive method."
        )


def given_calibration(settings: Settings, frames: Frames, known: Known, *, movie: bool) -> Calibration | None:
    """The user's calibration, for the chosen frames. Each picture of a movie has its own reference."""
    if (calibration := settings.calibration) is None:
        return None
    if (calibration.frame_shape, len(calibration.sensors)) != (frames.shape, frames.channels):
        raise ValueError(
            f"The calibration is for frames of {calibration.frame_shape} in {len(calibration.sensors)} "
            f"channel(s), but these are {frames.shape} in {frames.channels}. Run without it."
        )
    calibration = known.override(calibration)
    if not movie and calibration.reference not in frames.indices:
        raise ValueError(
            f"The calibration's reference, frame {calibration.reference}, is not chosen. Choose another."
        )
    return calibration


def separate_stains(settings: Settings, stack: Stack) -> bool | None:
    """None if neither the user nor the stack says, so that only the pixels can tell."""
    if settings.stains is not None or settings.cfa:
        return bool(settings.stains)
    named = stack.channel_axis is not None and axis_name(stack.axes[stack.channel_axis]) == "channel"
    colours = tuple(name.lower() for name in stack.channel_names[:3]) == COLOURS[:3]
    return True if (named and not colours) or stack.channels not in (3, 4) else None


def _frame_index(index: Any, count: int, name: str) -> int:
    """A frame's index, counted from the end if negative."""
    if not (isinstance(index, Integral) and -count <= int(index) < count):
        raise ValueError(f"{name} names frame {index!r}, but the stack has frames 0 to {count - 1}.")
    return int(index) % count


def _given_motion(settings: Settings, count: int) -> Motion | None:
    if settings.shifts is not None:
        if np.shape(settings.shifts) != (count, 2):
            raise ValueError(
                f"shifts must hold (row, column) for each of the {count} frames, "
                f"got shape {np.shape(settings.shifts)}."
            )
        return Motion.from_shifts(np.asarray(settings.shifts, float))
    if not isinstance(motion := settings.motion, Motion):
        return None
    if len(motion.matrices) != count:
        raise ValueError(f"motion describes {len(motion.matrices)} frames, but {count} are chosen.")
    return motion


def _given_blur(psf: Any, count: int) -> tuple[PSF | None, Array | None]:
    """The PSF that all frames share, and each frame's sigma on top of it."""
    if psf is None or isinstance(psf, PSF):
        return psf, None
    sigmas = np.asarray(psf)
    if sigmas.dtype.kind not in "uif" or sigmas.shape not in ((), (count,)):
        raise ValueError(
            f"psf must be a sigma in input pixels, or one for each of the {count} frames. "
            "For a width per axis use GaussianPSF, for a lens DiffractionPSF, for a kernel MeasuredPSF."
        )
    GaussianPSF(float(sigmas.max()))  # checks the range
    shared = GaussianPSF(float(sigmas.min()))
    if sigmas.ndim == 0:
        return shared, None
    return shared, np.sqrt(sigmas.astype(float) ** 2 - float(sigmas.min()) ** 2)[:, None].repeat(2, axis=1)
