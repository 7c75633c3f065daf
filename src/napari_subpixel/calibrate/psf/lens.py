"""The lens: as the file names it, or as an emission scene shows it."""

import math
from dataclasses import replace

import numpy as np

from ...data.frames import Frames
from ...model.calibration import Calibration
from ...model.camera import Camera
from ...model.prior import Prior
from ...model.psf import PSF, DiffractionPSF, GaussianPSF, width_of
from ..cross_validation import Validation
from ..patches import Patches
from ..skewness import skewness
from .cutoff import find_lens

TRIED, TOO_WIDE = (1, 0.85, 0.72), 0.52  # shares of the cut-off of a lens as wide as the Gaussian
TRIED_PATCHES = 2
ALLOWED, TELLING = 0.01, 0.0015  # losses per sample, beyond the least
PHOTON_LIMITED = 0.5  # the share of shot noise in the variance
SPARSE = 3.5  # the skewness of a field of isolated points


def behind_lens(psf: PSF, spread: float, lens: DiffractionPSF) -> tuple[PSF, float]:
    """The lens is the least blur that there can be. What the estimate surely has beyond it is aberration."""
    excess = width_of(psf) ** 2 - width_of(lens) ** 2
    sigma = round(math.sqrt(max(excess - spread, 0)), 3)
    return replace(lens, sigma=sigma), min(spread, max(excess + spread, 0))


def lens_of_emission(frames: Frames, calibration: Calibration, patches: Patches, prior: Prior) -> PSF | None:
    """A lens in place of the estimated PSF, if the spectrum or the bound speaks for one.

    The estimate errs narrow, and a lens has a halo that no Gaussian has. Under the bound too wide a PSF
    cannot fit points and filaments, so the widest lens is taken that predicts about as well as any PSF. A
    false halo would add to the flux of isolated points, so there the frames must refute a still wider lens.
    """
    if lens := find_lens(frames, calibration, patches.windows):
        return lens
    psf, [sensor] = calibration.psf, calibration.sensors
    if not (isinstance(psf, GaussianPSF) and sensor.shot * sensor.level > PHOTON_LIMITED) or psf.sharpening:
        return None
    cutoffs = np.geomspace(3, 0.1, 40)
    alike = next(
        (cutoff for cutoff in cutoffs if width_of(DiffractionPSF(cutoff)) >= width_of(psf)), cutoffs[-1]
    )
    if alike == cutoffs[0]:  # so sharp a PSF shows no shape
        return None
    *lenses, widest = (DiffractionPSF(round(float(alike * share), 3)) for share in (*TRIED, TOO_WIDE))
    camera = Camera(replace(calibration, psf=widest), 2)
    validation = Validation.of(frames, camera, patches.windows[:TRIED_PATCHES], patches.workers)
    tried: list[PSF] = [psf, *lenses, widest]
    losses = {one: validation.loss_behind(one, prior) for one in tried}
    least, sparse = min(losses.values()), skewness(validation.pictures) > SPARSE
    if sparse and losses[widest] < least + TELLING:
        return None
    fitting = [lens for lens in lenses if losses[lens] < least + (2 * TELLING if sparse else ALLOWED)]
    return fitting[-1] if fitting else None
