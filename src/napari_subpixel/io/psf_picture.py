"""The PSF of a picture that the dock or the command is given."""

from typing import Any

from ..calibrate.beads import psf_from_beads, shows_beads
from ..model.psf import MeasuredPSF


def psf_in(picture: Any, expression: str, oversampling: int) -> tuple[MeasuredPSF, str]:
    """The PSF, and Python for its kernel, from Python for a picture with this many pixels per input pixel."""
    if not shows_beads(picture):
        return MeasuredPSF(picture, oversampling), expression
    psf = psf_from_beads(picture)
    return MeasuredPSF(psf.kernel, psf.oversampling * oversampling), f"sp.psf_from_beads({expression}).kernel"
