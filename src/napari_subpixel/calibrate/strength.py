"""The prior's strength and sparsity, chosen by how well frames that were left out are predicted."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..base.steps import Step, Steps
from ..data.frames import Frames
from ..model.calibration import Calibration
from ..model.camera import Camera
from ..model.prior import Prior
from ..model.psf import GaussianPSF
from .cross_validation import ValidationPatch
from .patches import Patches
from .psf.estimate import estimate_psf
from .psf.evidence import FACTOR, NO_BLUR, patch_evidence

SPARSITIES = (0.75, 0.35, 0.0)
RATIO = 2.5  # between the strengths that are tried; each is a number of such steps from the usual one
STRONGEST = 3
CAUTION = 0.3  # steps added to the best one: prediction barely feels amplified noise, but the image does
VALIDATION_PATCHES = 4
# Shares of the loss.
WORTH_SPARSITY, HOPELESS = 0.0008, 0.01


def usual_prior(slope: float, factor: int) -> Prior:
    """What suits most scenes."""
    return Prior(slope, 0.4 * factor, SPARSITIES[0])


def choose_prior(
    frames: Frames, calibration: Calibration, patches: Patches, *, find_psf: bool
) -> Steps[Calibration]:
    """For one channel. With `find_psf`, the PSF is estimated too, on the same patches."""
    usual, workers = usual_prior(calibration.priors[0].slope, patches.factor), patches.workers
    if len(calibration.frames) < 2:  # one frame cannot tell noise from texture, so it is only interpolated
        lone = replace(usual, strength=1e-6, sparsity=0, floor=0.001)
        return replace(calibration, priors=(lone,), psf=GaussianPSF() if find_psf else calibration.psf)
    camera = (
        Camera(replace(calibration, psf=NO_BLUR), FACTOR) if find_psf else Camera(calibration, patches.factor)
    )
    windows, studied = patches.windows[: None if find_psf else VALIDATION_PATCHES], []
    for patch in workers.map(partial(ValidationPatch, frames.only(calibration.frames), camera), windows):
        studied.append(patch)
        yield Step("Estimating the blur" if find_psf else "Choosing the strength", 0.03 * len(studied))
    if find_psf:
        evidence = list(workers.map(lambda patch: patch_evidence(patch.tile, patch.core), studied))
        psf, spread = estimate_psf(evidence, calibration, patches.factor)
        calibration = replace(calibration, psf=psf, psf_spread=spread)
    del studied[VALIDATION_PATCHES:]
    list(workers.map(partial(ValidationPatch.hold_out, camera=Camera(calibration, patches.factor)), studied))

    def prior_at(sparsity: float, step: float) -> Prior:
        return replace(usual, strength=usual.strength * RATIO**step, sparsity=sparsity)

    def loss_of(sparsity: float, step: float) -> float:
        return sum(workers.map(partial(ValidationPatch.loss, prior=prior_at(sparsity, step)), studied))

    # A weak prior lets shared errors grow, unless noise outweighs the scene and so keeps the prior in charge.
    descend = partial(_descend, -3 if _noisiness(calibration) > 2 else -1)
    sparsity = SPARSITIES[0]
    step, loss = yield from descend(partial(loss_of, sparsity), 0, 0.5)
    # Sparsity turns what the frames leave open into flat patches, so it has to predict clearly better.
    for lower in SPARSITIES[1:]:
        other_step, other_loss = yield from descend(
            partial(loss_of, lower), step + 0.4, 0.8, (1 + HOPELESS) * loss
        )
        if other_loss > (1 + WORTH_SPARSITY) * loss:
            break
        sparsity, step, loss = lower, other_step, other_loss
    single = sum(workers.map(ValidationPatch.single_frame_loss, studied))
    prior = replace(prior_at(sparsity, step + CAUTION), floor=_floor(calibration))
    return replace(calibration, priors=(prior,), held_out_error=math.sqrt(loss / single) if single else None)


def _noisiness(calibration: Calibration) -> float:
    """The noise's variance over the mean square of the scene's slope."""
    return float(np.median(calibration.sensors[0].light_variances) / calibration.priors[0].slope ** 2)


def _floor(calibration: Calibration) -> float:
    """Against the errors that frames share, which leaving some out cannot reveal."""
    [sensor], (down, across, *_) = calibration.sensors, calibration.aliasing
    of_model = 0.05 * min(sensor.misfit, 0.15) ** 2
    of_psf = 5e-4 * calibration.psf_spread**2
    of_sensor = 5e-4 * (down * across) ** 8  # its own pattern, in frames that lie at one place
    # Changes that the noise hides in each frame stand out in the mean of hundreds.
    hidden = 0.003 * _noisiness(calibration) / (1 + (200 / len(sensor.noise)) ** 2)
    return float(of_model + of_psf + of_sensor + hidden)


def _descend(
    weakest: float, loss_at: Callable[[float], float], start: float, fraction: float, hopeless: float = np.inf
) -> Steps[tuple[float, float]]:
    """Walk downhill in whole steps, unless the start is `hopeless`. Returns the best step and its loss."""
    losses: dict[int, float] = {}
    best = 0
    while wanted := [
        near
        for near in (best, best - 1, best + 1)
        if near not in losses and (not near or weakest <= start + near <= STRONGEST)
    ]:
        losses[wanted[0]] = loss_at(start + wanted[0])
        best = min(losses, key=losses.__getitem__)
        yield Step("Choosing the strength", fraction)
        if losses[best] > hopeless:
            break
    if best - 1 not in losses or best + 1 not in losses:
        return start + best, losses[best]
    # The lowest point of the parabola through the best step and its neighbours.
    slope = (losses[best + 1] - losses[best - 1]) / 2
    bend = losses[best + 1] - 2 * losses[best] + losses[best - 1]
    offset = -slope / bend if bend > 0 else 0.0
    return start + best + offset, losses[best] + slope * offset / 2
