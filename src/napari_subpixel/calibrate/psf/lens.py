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
from .cutoff import find_lens

TRIED = (1, 0.85, 0.72, 0.52)  # shares of the cut-off of a lens as wide as the Gaussian; the last is too wide
TRIED_PATCHES = 2
ALLOWED, TELLING = 0.01, 0.0015  # losses per sample, beyond the least
PHOTON_LIMITED = 0.5  # the share of shot noise in the variance
CLEAR, SPARSE = 1.35, 3.5  # the skewness of plain emission, and of a field of isolated points
NOISY = 0.8  # the noise's variance over the scene's squared slope, from which it hides a false halo


def behind_lens(psf: PSF, spread: float, lens: DiffractionPSF) -> tuple[PSF, float]:
    """The lens is the least blur that there can be. What the estimate surely has beyond it is aberration."""
    excess = width_of(psf) ** 2 - width_of(lens) ** 2
    sigma = round(math.sqrt(max(excess - spread, 0)), 3)
    return replace(lens, sigma=sigma), min(spread, max(excess + spread, 0))


def lens_of_emission(
    frames: Frames, calibration: Calibration, patches: Patches, prior: Prior, lopsided: float
) -> PSF | None:
    """A lens in place of the estimated PSF, if the scene speaks for one. `lopsided` is its skewness.

    The estimate errs narrow, and a lens has a halo that no Gaussian has. Under the bound too wide a PSF
    cannot fit points and filaments, so the widest lens is taken that predicts about as well as any PSF. A
    false halo would add to the flux of isolated points, so there the frames must refute a still wider lens,
    unless the spectrum shows the cut-off.
    """
    psf, [sensor] = calibration.psf, calibration.sensors
    if lopsided < CLEAR:  # a soft texture has a cliff of its own, and no ground that could refute a lens
        return None
    telling = (
        sensor.shot * sensor.level > PHOTON_LIMITED
        and np.median(sensor.light_variances) < NOISY * prior.slope**2
    )
    if found := find_lens(frames, calibration, patches.windows):
        lenses = [found]
    elif isinstance(psf, GaussianPSF) and not psf.sharpening and telling:
        lenses = _lenses_like(psf)
    else:
        lenses = []
    if not lenses:
        return None
    tried: list[PSF] = [psf, *lenses]
    camera = Camera(replace(calibration, psf=max(tried, key=lambda one: one.reach)), 2)
    validation = Validation.of(frames, camera, patches.windows[:TRIED_PATCHES], patches.workers)
    own, *losses = (validation.loss_behind(one, prior) for one in tried)
    least = min(own, *losses)
    if found:
        return found if losses[0] < least + ALLOWED else None
    sparse = lopsided > SPARSE
    if sparse and losses[-1] < least + TELLING:
        return None
    limit = least + (2 * TELLING if sparse else ALLOWED)
    fitting = [lens for lens, loss in zip(lenses[:-1], losses, strict=False) if loss < limit]
    return fitting[-1] if fitting else None


def _lenses_like(psf: GaussianPSF) -> list[DiffractionPSF]:
    """From as wide as the Gaussian to far wider. None for a Gaussian too sharp to show any shape."""
    cutoffs = np.geomspace(3, 0.1, 40)
    alike = cutoffs[np.argmax([width_of(DiffractionPSF(cutoff)) >= width_of(psf) for cutoff in cutoffs])]
    return [DiffractionPSF(round(float(alike * share), 3)) for share in TRIED if alike < cutoffs[0]]
