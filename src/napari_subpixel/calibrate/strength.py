"""The prior's strength and sparsity, chosen by how well frames that were left out are predicted."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..base.steps import Step, Steps, part
from ..data.frames import Frames
from ..model.calibration import Calibration
from ..model.camera import Camera
from ..model.prior import Prior
from ..model.psf import GaussianPSF, width_of
from .cross_validation import Validation, ValidationPatch
from .known import Known
from .patches import Patches
from .psf.estimate import estimate_psf
from .psf.evidence import FACTOR, NO_BLUR, patch_evidence
from .psf.lens import behind_lens, lens_of_emission
from .skewness import is_lopsided, skewness

SPARSITIES = (0.75, 0.35, 0.0)
RATIO = 2.5  # between the strengths that are tried; each is a number of such steps from the usual one
STRONGEST = 3
CAUTION = 0.3  # steps added to the best one: prediction barely feels amplified noise, but the image does
TRUST = 0.5  # in the best step for emission, whose sharpness prediction hardly feels
EMISSION_FLOOR = 0.1  # share of the usual floor: the bound already keeps errors from ringing
VALIDATION_PATCHES = 4
# Shares of the loss.
WORTH_SPARSITY, HOPELESS, FAR_OFF = 0.0008, 0.01, 1.08


def usual_prior(slope: float, factor: int) -> Prior:
    """What suits most scenes."""
    return Prior(slope, 0.4 * factor, SPARSITIES[0])


def emission_prior(calibration: Calibration) -> Prior:
    """What suits most emission.

    It is weaker in faint light, which it would flatten, and firmer behind a wide PSF, where it would draw
    beads on a filament that are far finer than the frames can tell.
    """
    faintness, width = _noisiness(calibration) / len(calibration.frames), max(width_of(calibration.psf), 1)
    return Prior(calibration.priors[0].slope, 0.1 * faintness**-0.2 * width**3, 0.5, emission=True)


def choose_prior(
    frames: Frames, calibration: Calibration, patches: Patches, known: Known
) -> Steps[Calibration]:
    """For one channel, of which `known` speaks. Its PSF is estimated on the same patches, unless known."""
    frames, usual = frames.only(calibration.frames), usual_prior(calibration.priors[0].slope, patches.factor)
    if len(frames) < 2:  # one frame cannot tell noise from texture, so it is only interpolated
        lone = replace(usual, strength=1e-6, sparsity=0, floor=0.001)
        return replace(calibration, priors=(lone,), psf=known.psf or GaussianPSF())
    calibration, validation = yield from _with_psf(frames, calibration, patches, known)

    # A weak prior lets shared errors grow, unless noise outweighs the scene and so keeps the prior in charge.
    # Held-out frames would reward one that follows a pattern which they share.
    weakest = 0.5 if calibration.sensors[0].shared else -3 if _noisiness(calibration) > 2 else -1
    if not (glows := known.emission):
        prior, step, loss = yield from _with_edges(partial(_descend, validation, weakest), usual)
    if glows is None and is_lopsided(validation.pictures, patches.thumbnails.images[patches.reference]):
        glowing = emission_prior(calibration)
        best, _ = yield from _descend(validation, weakest, glowing, 0, 0.8, FAR_OFF * loss)
        # Dark rings barely change a prediction, so the bound only has to predict about as well. With few
        # frames, chance moves a prediction further.
        excess = validation.excess(_stronger(glowing, round(best)), _stronger(prior, step))
        glows = excess < HOPELESS * (1 + 6 / len(frames))
    if glows:
        if not (known.psf or known.lens):
            lopsided = skewness(validation.pictures)
            if lens := lens_of_emission(frames, calibration, patches, emission_prior(calibration), lopsided):
                again = _with_psf(frames, replace(calibration, psf=lens), patches, replace(known, psf=lens))
                calibration, validation = yield from part(again, 0.8, 0.9)
        prior = emission_prior(calibration)
        step, loss = yield from _descend(validation, weakest, prior, 0, 0.9)
        step *= TRUST
    prior = replace(_stronger(prior, step + CAUTION), floor=_floor(calibration, prior.emission))
    single = validation.single_frame_loss()
    return replace(calibration, priors=(prior,), held_out_error=math.sqrt(loss / single) if single else None)


def _with_psf(
    frames: Frames, calibration: Calibration, patches: Patches, known: Known
) -> Steps[tuple[Calibration, Validation]]:
    """The calibration with its PSF, and the patches from which that was read, ready for validation."""
    camera = (
        Camera(calibration, patches.factor)
        if known.psf
        else Camera(replace(calibration, psf=NO_BLUR), FACTOR)
    )
    workers, windows, studied = (
        patches.workers,
        patches.windows[: VALIDATION_PATCHES if known.psf else None],
        [],
    )
    for patch in workers.map(partial(ValidationPatch, frames, camera), windows):
        studied.append(patch)
        yield Step("Choosing the strength" if known.psf else "Estimating the blur", 0.03 * len(studied))
    if known.psf is None:
        evidence = list(workers.map(lambda patch: patch_evidence(patch.tile, patch.core), studied))
        psf, spread = estimate_psf(evidence, calibration, patches.factor)
        if known.lens:
            psf, spread = behind_lens(psf, spread, known.lens)
        calibration = replace(calibration, psf=psf, psf_spread=spread)
    return calibration, Validation(studied[:VALIDATION_PATCHES], Camera(calibration, patches.factor), workers)


def _with_edges(
    descend: Callable[..., Steps[tuple[float, float]]], usual: Prior
) -> Steps[tuple[Prior, float, float]]:
    """The edge prior with the best sparsity, its best step, and its loss."""
    prior = usual
    step, loss = yield from descend(prior, 0, 0.5)
    # Sparsity turns what the frames leave open into flat patches, so it has to predict clearly better.
    for lower in SPARSITIES[1:]:
        other = replace(usual, sparsity=lower)
        other_step, other_loss = yield from descend(other, step + 0.4, 0.8, (1 + HOPELESS) * loss)
        if other_loss > (1 + WORTH_SPARSITY) * loss:
            break
        prior, step, loss = other, other_step, other_loss
    return prior, step, loss


def _stronger(prior: Prior, step: float) -> Prior:
    return replace(prior, strength=prior.strength * RATIO**step)


def _noisiness(calibration: Calibration) -> float:
    """The noise's variance over the mean square of the scene's slope."""
    return float(np.median(calibration.sensors[0].effective_variances) / calibration.priors[0].slope ** 2)


def _floor(calibration: Calibration, emission: bool) -> float:
    """Against the errors that frames share, which leaving some out cannot reveal."""
    [sensor], (down, across, *_) = calibration.sensors, calibration.aliasing
    of_model = 0.005 * min(sensor.misfit, 0.15) ** 2
    of_psf = 5e-4 * calibration.psf_spread**2
    of_sensor = 5e-4 * (down * across) ** 8  # its own pattern, in frames that lie at one place
    # Changes that the noise hides in each frame stand out in the mean of hundreds.
    hidden = 0.003 * _noisiness(calibration) / (1 + (200 / len(sensor.noise)) ** 2)
    return float(of_sensor + (of_model + of_psf + hidden) * (EMISSION_FLOOR if emission else 1))


def _descend(
    validation: Validation,
    weakest: float,
    prior: Prior,
    start: float,
    fraction: float,
    hopeless: float = np.inf,
) -> Steps[tuple[float, float]]:
    """Walk downhill in whole steps, unless the start is `hopeless`. Returns the best step and its loss."""
    losses: dict[int, float] = {}
    best, start = 0, max(start, weakest)
    while wanted := [
        near
        for near in (best, best - 1, best + 1)
        if near not in losses and (not near or weakest <= start + near <= STRONGEST)
    ]:
        losses[wanted[0]] = validation.loss(_stronger(prior, start + wanted[0]))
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
