"""What the user has said about the frames, checked against them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..arrays import Array
from ..calibration import Calibration
from ..frames import Frames
from ..limits import Unusable
from ..method_options import Chantas, Sar
from ..model.motion import Motion, MotionKind
from ..model.prior import Prior
from ..model.psf import PSF, GaussianPSF
from ..settings import Settings
from ..source import frame_index


@dataclass(frozen=True, eq=False)
class Known:
    """Frames go by their position here. None stands for what must be estimated."""

    reference: int | None
    excluded: tuple[int, ...]
    motion: Literal["auto"] | MotionKind | Motion
    psf: PSF | None
    frame_blur: Array | None
    priors: Sequence[Prior] | None

    @classmethod
    def from_settings(cls, settings: Settings, frames: Frames, stack_length: int) -> "Known":
        excluded = {frame_index(index, stack_length, "exclude") for index in settings.exclude}
        reference = None
        if settings.reference is not None:
            index = frame_index(settings.reference, stack_length, "reference")
            if index not in frames.indices:
                raise ValueError(
                    f"The reference, frame {index}, is not among the chosen frames. Choose one that is."
                )
            reference = frames.indices.index(index)
        motion = settings.motion
        if motion == "auto" and (
            settings.method in ("sar", "chantas") or isinstance(settings.method, Sar | Chantas)
        ):
            motion = "translation"  # all that their model has
        if settings.shifts is not None:
            if np.shape(settings.shifts) != (len(frames), 2):
                raise ValueError(
                    f"shifts must hold (row, column) for each of the {len(frames)} frames, "
                    f"got shape {np.shape(settings.shifts)}."
                )
            motion = Motion.from_shifts(np.asarray(settings.shifts, float))
        if isinstance(motion, Motion) and len(motion.matrices) != len(frames):
            raise ValueError(f"motion describes {len(motion.matrices)} frames, but {len(frames)} are chosen.")
        if settings.priors is not None and len(settings.priors) != frames.channels:
            raise ValueError(f"priors must hold one Prior for each of the {frames.channels} channels.")
        positions = tuple(position for position, index in enumerate(frames.indices) if index in excluded)
        return cls(reference, positions, motion, *_optics(settings.psf, len(frames)), settings.priors)

    def applied_to(self, calibration: Calibration, frames: Frames) -> Calibration:
        """An earlier calibration, with whatever is now given in place of what it found."""
        if (calibration.frame_shape, len(calibration.sensors)) != (frames.shape, frames.channels):
            raise ValueError(
                f"The calibration is for frames of {calibration.frame_shape} in {len(calibration.sensors)} "
                f"channel(s), but these are {frames.shape} in {frames.channels}. Run without it."
            )
        if self.reference is not None and (index := frames.indices[self.reference]) != calibration.reference:
            if not calibration.motion.known[calibration.frames.index(index)]:
                raise Unusable(f"The calibration could not place frame {index}. Choose another reference.")
            calibration = calibration.with_reference(index)
        if calibration.reference not in frames.indices:
            raise ValueError(
                f"The calibration's reference, frame {calibration.reference}, is not chosen. Choose another."
            )
        calibration = calibration.select(frames.indices)
        calibration = replace(
            calibration,
            motion=self.motion.relative_to(calibration.reference_position)
            if isinstance(self.motion, Motion)
            else calibration.motion,
            psf=self.psf or calibration.psf,
            frame_blur=calibration.frame_blur if self.frame_blur is None else self.frame_blur,
            priors=tuple(self.priors or calibration.priors),
            left_out=calibration.left_out
            | {frames.indices[position]: "excluded" for position in self.excluded},
        )
        if not calibration.used.any():
            raise Unusable("Every frame is excluded or left out. Exclude fewer.")
        return calibration


def _optics(psf: Any, frame_count: int) -> tuple[PSF | None, Array | None]:
    """The PSF that all frames share, and each frame's sigma on top of it."""
    if psf is None or isinstance(psf, PSF):
        return psf, None
    sigmas = np.asarray(psf)
    if sigmas.dtype.kind not in "uif" or sigmas.shape not in ((), (frame_count,)):
        raise ValueError(
            f"psf must be a sigma in input pixels, or one for each of the {frame_count} frames. "
            "For a width per axis use GaussianPSF, for a lens DiffractionPSF, for a kernel MeasuredPSF."
        )
    GaussianPSF(float(sigmas.max()))  # checks the range
    shared = GaussianPSF(float(sigmas.min()))
    if sigmas.ndim == 0:
        return shared, None
    return shared, np.sqrt(sigmas.astype(float) ** 2 - float(sigmas.min()) ** 2)[:, None].repeat(2, axis=1)
