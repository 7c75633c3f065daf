"""What the user has said about the frames, so that it need not be estimated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base.arrays import Array
from ..data.limits import Unusable
from ..model.calibration import Calibration
from ..model.motion import Motion, MotionKind
from ..model.prior import Prior
from ..model.psf import PSF, DiffractionPSF


@dataclass(frozen=True, eq=False)
class Known:
    """None stands for what must be estimated. Frames go by their index in the stack."""

    frames: tuple[int, ...]
    """`motion` and `frame_blur` have one row for each."""
    kinds: tuple[MotionKind, ...]
    """The models from which an estimated motion is chosen, simplest first."""
    reference: int | None = None
    excluded: frozenset[int] = frozenset()
    motion: Motion | None = None
    psf: PSF | None = None
    frame_blur: Array | None = None
    priors: Sequence[Prior] | None = None
    psf_spread: float = 0.0
    emission: bool | None = None
    """Whether the scene is light on a background."""
    stains: bool | None = None
    """Whether the channels are separate stains, and not the colours of one picture."""
    offset: float | None = None
    """The camera's, in counts."""
    gain: float | None = None
    """The camera's, in counts per photoelectron."""
    lenses: tuple[DiffractionPSF | None, ...] | None = None
    """For each channel, the least blur that there can be, from the file. None if the user gave a `psf`."""
    lines: bool = True
    """Whether the odd rows may be offset. The published methods cannot model that."""
    grey: bool = False
    """Whether the frames are to be taken as they are, even if they look like mosaics."""
    stain_psfs: tuple[PSF, ...] = ()
    """As in a calibration, once an earlier one has found them."""

    @cached_property
    def position_of(self) -> dict[int, int]:
        return {frame: position for position, frame in enumerate(self.frames)}

    @property
    def reference_position(self) -> int | None:
        return None if self.reference is None else self.position_of[self.reference]

    def select(self, frames: Sequence[int], reference: int | None) -> "Known":
        """What is known of some of the frames."""
        positions = np.array([self.position_of[frame] for frame in frames])
        return replace(
            self,
            frames=tuple(frames),
            reference=reference,
            excluded=self.excluded.intersection(frames),
            motion=self.motion and self.motion.select(positions),
            frame_blur=None if self.frame_blur is None else self.frame_blur[positions],
        )

    @property
    def lens(self) -> DiffractionPSF | None:
        """Of the first channel."""
        return self.lenses[0] if self.lenses else None

    def channel(self, number: int) -> "Known":
        """What is known of one channel alone."""
        own = slice(number, number + 1)
        psf = self.stain_psfs[number] if self.stain_psfs else self.psf
        return replace(
            self,
            psf=psf,
            priors=self.priors and self.priors[own],
            lenses=self.lenses and self.lenses[own],
            stain_psfs=(),
        )

    def with_psf_of(self, calibration: Calibration) -> "Known":
        """Unless the PSF is known already."""
        if self.psf:
            return self
        psfs = calibration.stain_psfs
        return replace(
            self, psf=calibration.psf, psf_spread=calibration.psf_spread, stains=bool(psfs), stain_psfs=psfs
        )

    def amend(self, calibration: Calibration) -> Calibration:
        """A calibration of some of the frames, with the known blur, and without the excluded frames."""
        own = self.select(calibration.frames, None)
        calibration = replace(
            calibration,
            psf=own.psf or calibration.psf,
            stain_psfs=tuple(own.psf or psf for psf in calibration.stain_psfs),
            psf_spread=0.0 if own.psf else calibration.psf_spread,
            frame_blur=calibration.frame_blur if own.frame_blur is None else own.frame_blur,
            left_out=calibration.left_out | dict.fromkeys(sorted(own.excluded), "excluded"),
        )
        if not calibration.used.any():
            raise Unusable("Every frame is excluded or left out. Exclude fewer.")
        return calibration

    def override(self, calibration: Calibration) -> Calibration:
        """The user's calibration, with the known reference, motion and priors in place of its own."""
        if self.reference not in (None, calibration.reference):
            assert self.reference is not None
            if not calibration.motion_of(self.reference).known[0]:
                raise Unusable(
                    f"The calibration could not place frame {self.reference}. Choose another reference."
                )
            calibration = calibration.with_reference(self.reference)
        calibration = calibration.select(self.frames)
        if self.motion is not None:
            position = self.position_of.get(calibration.reference, 0)
            calibration = replace(calibration, motion=self.motion.relative_to(position))
        return replace(calibration, priors=tuple(self.priors or calibration.priors))
