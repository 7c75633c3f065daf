"""The prior's strength and sparsity, chosen by how well frames that were left out are predicted."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..base.steps import Step, Steps
from ..data.frames import Frames
from ..model.calibration import Calibration
from ..model.prior import Prior
from ..model.psf import PSF, GaussianPSF
from .cross_validation import NO_BLUR, ValidationPatch
from .patches import Patches
from .psf.estimate import estimate_psf, narrower, narrower_aperture

SPARSITIES = (0.75, 0.35, 0.0)
RATIO = 2.5  # between the strengths that are tried; each is a number of such steps from the usual one
WEAKEST, STRONGEST = -4, 3
CAUTION = 0.3  # steps added to the best one: prediction barely feels amplified noise, but the image does
TRIAL_PATCHES = 4
# Shares of the loss.
WORTH_SPARSITY, HOPELESS = 0.0008, 0.01
WORTH_APERTURE, WORTH_WIDTH = 0.03, 0.004

Loss = Callable[[PSF, float, float], float]
"""Of a PSF, a sparsity and a step."""


def usual_prior(slope: float, factor: int) -> Prior:
    """What suits most scenes."""
    return Prior(slope, 0.4 * factor, SPARSITIES[0])


def choose_prior(
    frames: Frames, calibration: Calibration, patches: Patches, *, find_psf: bool
) -> Steps[Calibration]:
    """For one channel. With `find_psf`, the PSF is estimated too."""
    usual = usual_prior(calibration.priors[0].slope, patches.factor)
    if len(calibration.frames) < 2:  # one frame cannot tell noise from texture, so it is only interpolated
        lone = replace(usual, strength=1e-6, sparsity=0, floor=0.001)
        return replace(calibration, priors=(lone,), psf=GaussianPSF() if find_psf else calibration.psf)
    working = replace(calibration, psf=NO_BLUR) if find_psf else calibration
    trial_of = partial(ValidationPatch, frames.only(calibration.frames), working, patches.factor)
    trials = []
    for trial in patches.workers.map(
        trial_of, patches.windows if find_psf else patches.windows[:TRIAL_PATCHES]
    ):
        trials.append(trial)
        yield Step("Estimating the blur" if find_psf else "Choosing the strength", 0.03 * len(trials))
    psf = calibration.psf
    if find_psf:
        psf = estimate_psf(list(patches.workers.map(ValidationPatch.recording, trials)), patches.factor)
    del trials[TRIAL_PATCHES:]
    list(patches.workers.map(partial(ValidationPatch.hold_out, psf=psf), trials))

    def prior_at(sparsity: float, step: float) -> Prior:
        return replace(usual, strength=usual.strength * RATIO**step, sparsity=sparsity)

    def loss_of(psf: PSF, sparsity: float, step: float) -> float:
        return sum(
            patches.workers.map(
                partial(ValidationPatch.loss, psf=psf, prior=prior_at(sparsity, step)), trials
            )
        )

    misfit = min(calibration.sensors[0].misfit, 0.15)
    step, loss = yield from _descend(partial(loss_of, psf, SPARSITIES[0]), 0, 0.4)
    if find_psf:
        psf, step, loss = yield from _narrow(loss_of, psf, step, loss, patches.factor)
    sparsity, step = yield from _soften(loss_of, psf, step, loss)
    doubt = _psf_doubt(psf, step) if find_psf else 0
    # The frames share the PSF's error and part of the model's, which leaving some out cannot reveal.
    floor = 0.05 * misfit**2 + 0.001 * doubt
    return replace(calibration, priors=(replace(prior_at(sparsity, step + CAUTION), floor=floor),), psf=psf)


def _narrow(
    loss_of: Loss, psf: PSF, step: float, loss: float, factor: int
) -> Steps[tuple[PSF, float, float]]:
    """Narrow the PSF for as long as that predicts better. Returns it with its best step and loss."""
    for rival_of, worth in (
        (partial(narrower_aperture, factor=factor), WORTH_APERTURE),
        (narrower, WORTH_WIDTH),
    ):
        # A PSF that is too wide needs a weak prior to fit the frames, so a narrower one gets a stronger.
        while (rival := rival_of(psf)) and loss_of(rival, SPARSITIES[0], step + 0.7) < (1 - worth) * loss:
            psf = rival
            step, loss = yield from _descend(partial(loss_of, psf, SPARSITIES[0]), step + 0.7, 0.6)
    return psf, step, loss


def _soften(loss_of: Loss, psf: PSF, step: float, loss: float) -> Steps[tuple[float, float]]:
    """Sparsity turns what the frames leave open into flat patches, so it has to earn its place."""
    sparsity = SPARSITIES[0]
    for gentler in SPARSITIES[1:]:
        other_step, other_loss = yield from _descend(
            partial(loss_of, psf, gentler), step + 0.4, 0.8, (1 + HOPELESS) * loss
        )
        if other_loss > (1 + WORTH_SPARSITY) * loss:
            break
        sparsity, step, loss = gentler, other_step, other_loss
    return sparsity, step


def _psf_doubt(psf: PSF, step: float) -> float:
    """A wide PSF is less certain, and still less so if it takes a weak prior to fit the frames."""
    width = np.mean(psf.sigma) if isinstance(psf, GaussianPSF) else np.inf
    return float(np.clip(width**2 - 0.03, 0, 0.06) * min(0.7 * RATIO**-step, 14))


def _descend(
    loss_at: Callable[[float], float], start: float, fraction: float, hopeless: float = np.inf
) -> Steps[tuple[float, float]]:
    """Walk downhill in whole steps, unless the start is `hopeless`. Returns the best step and its loss."""
    losses: dict[int, float] = {}
    best = 0
    while wanted := [
        near
        for near in (best, best - 1, best + 1)
        if near not in losses and (not near or WEAKEST <= start + near <= STRONGEST)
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
