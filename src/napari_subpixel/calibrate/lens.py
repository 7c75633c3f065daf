"""An estimated PSF, reconciled with the lens that the file names."""

import math
from dataclasses import replace

from ..model.psf import PSF, DiffractionPSF, width_of


def behind_lens(psf: PSF, spread: float, lens: DiffractionPSF) -> tuple[PSF, float]:
    """The lens is the least blur that there can be. What the estimate surely has beyond it is aberration."""
    excess = width_of(psf) ** 2 - width_of(lens) ** 2
    sigma = round(math.sqrt(max(excess - spread, 0)), 3)
    return replace(lens, sigma=sigma), min(spread, max(excess + spread, 0))
