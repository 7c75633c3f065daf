"""The prior's strength and sparsity, chosen by how well frames that were left out are predicted."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array, Window
from ..calibration import Calibration
from ..frames import Frames
from ..model.blur import blurred
from ..model.prior import Prior
from ..model.psf import PSF, GaussianPSF
from ..model.sampling import sample
from ..solve.tile import Tile, first_guess, samples_of
from ..steps import Step, Steps
from .optics import narrower, narrower_aperture
from .patches import HALO
from .refine import Survey

SPARSITIES = (0.75, 0.35, 0.0)
RATIO = 2.5  # between the strengths that are tried
WEAKEST, STRONGEST = -4, 5  # steps of that ratio from the usual strength
TRIAL_PATCHES = 4
SAME_PLACE = 0.1  # input pixels
CAUTION = 0.3  # steps added to the best one: prediction barely feels amplified noise, but the image does
WORTH_SPARSITY = 0.0008  # share of the loss
LOG = []


def usual_prior(slope: float, factor: int) -> Prior:
    """What suits most scenes."""
    return Prior(slope, 0.4 * factor, SPARSITIES[0])


class Trial:
    """One patch, solved without a quarter of the frames."""

    def __init__(
        self, frames: Frames, calibration: Calibration, factor: int, held: Array, core: Window
    ) -> None:
        window = core.grown(HALO)
        tile = self.tile = Tile(samples_of(frames, calibration, window), calibration, window, factor)
        tile.solve(calibration.priors, adaptive=False)
        tile.reweigh()
        [channel] = tile.channels
        self.values, self.weights = channel.values[held], channel.weights[held]
        self.places, self.groups = tile.placement.places[held], tile.groups[held]
        channel.equations.add(self.values, -self.weights, self.places, self.groups)
        self.values = np.nan_to_num(self.values)
        inside = np.zeros(window.shape, bool)
        inside[core.within(window)] = True
        self.weights *= inside.ravel()[tile.placement.cells[held]]
        self.start = first_guess(channel.equations)

    def loss(self, prior: Prior) -> float:
        # Edge weights remember their past, so every prior starts afresh, as the real run will.
        self.tile.images[0] = self.start
        self.tile.solve((prior,), adaptive=False)
        for _ in range(2 if prior.sparsity else 0):
            self.tile.solve((prior,))
        errors = (
            sample(blurred(self.tile.images[0], self.tile.filters), self.groups, self.places) - self.values
        )
        return float(np.sum(self.weights * errors**2))


def _held_out(calibration: Calibration) -> Array:
    """The positions of about a quarter of the frames, never the reference.

    Frames taken at one place share the sensor's faults, and would predict each other's. They go out together.
    """
    shifts = calibration.motion.shifts(calibration.frame_shape)
    others = np.delete(np.arange(len(shifts)), calibration.reference_position)
    picks = others[min(1, len(others) - 1) :: 4]
    held = np.zeros(len(shifts), bool)
    for pick in picks:
        twins = np.abs(shifts - shifts[pick]).max(axis=1) < SAME_PLACE
        if np.count_nonzero(held | twins) <= 0.4 * len(shifts) and np.count_nonzero(held) < len(picks):
            held |= twins
    held[calibration.reference_position] = False
    return np.flatnonzero(held) if held.any() else picks


def choose_prior(
    frames: Frames, calibration: Calibration, survey: Survey, *, check_psf: bool
) -> Steps[tuple[Prior, PSF]]:
    """For one channel. With `check_psf`, the PSF is narrowed for as long as that predicts better."""
    psf, usual = calibration.psf, usual_prior(calibration.priors[0].slope, survey.factor)
    if len(frames) < 2:
        return replace(usual, floor=_floor(calibration, psf, 0, check_psf)), psf
    trials = list(
        survey.workers.map(
            partial(Trial, frames, calibration, survey.factor, _held_out(calibration)),
            survey.patches[:TRIAL_PATCHES],
        )
    )

    def prior_at(step: float, sparsity: float) -> Prior:
        return replace(usual, strength=usual.strength * RATIO**step, sparsity=sparsity)

    def loss_at(step: float, sparsity: float) -> float:
        return sum(survey.workers.map(partial(Trial.loss, prior=prior_at(step, sparsity)), trials))

    def refocus(psf: PSF) -> None:
        for trial in trials:
            trial.tile.refocus(replace(calibration, psf=psf))

    sparsity = SPARSITIES[0]
    step, loss = yield from _descend(partial(loss_at, sparsity=sparsity), 0, 0.1)
    if check_psf:
        # A PSF that is too wide needs a weak prior to fit the frames, so a narrower one gets a stronger.
        for rival_of, gain in ((partial(narrower_aperture, factor=survey.factor), 0.05), (narrower, 0.004)):
            while rival := rival_of(psf):
                refocus(rival)
                rival_loss = loss_at(step + 0.7, sparsity)
                yield Step("Choosing the strength", 0.5)
                if rival_loss >= (1 - gain) * loss:
                    break
                psf = rival
                step, loss = yield from _descend(partial(loss_at, sparsity=sparsity), round(step + 0.7), 0.5)
        refocus(psf)
    for gentler in SPARSITIES[1:]:
        other_step, other_loss = yield from _descend(
            partial(loss_at, sparsity=gentler), round(step + 0.4), 0.8
        )
        LOG.append((other_loss / (loss + 1e-30) - 1,))
        # Sparsity turns what the frames leave open into flat patches, so it has to earn its place.
        if other_loss > loss * (1 + WORTH_SPARSITY):
            break
        sparsity, step, loss = gentler, other_step, other_loss
    return replace(prior_at(step + CAUTION, sparsity), floor=_floor(calibration, psf, step, check_psf)), psf


def _floor(calibration: Calibration, psf: PSF, step: float, estimated: bool) -> float:
    """The frames share the PSF's error and part of the model's, which leaving some out cannot reveal.

    A wide PSF is less certain, and still less so if it takes a weak prior to fit the frames.
    """
    width = np.mean(psf.sigma) if isinstance(psf, GaussianPSF) else np.inf
    doubt = np.clip(width**2 - 0.03, 0, 0.06) * min(0.7 * RATIO**-step, 8) if estimated else 0
    return float(0.11 * calibration.sensors[0].misfit ** 2 + 0.001 * doubt)


def _descend(loss_at: Callable[[int], float], step: int, fraction: float) -> Steps[tuple[float, float]]:
    """Walk downhill from `step`, and return the best step and its loss."""
    losses: dict[int, float] = {}
    step = min(max(step, WEAKEST), STRONGEST)
    while wanted := [
        near for near in (step, step - 1, step + 1) if near not in losses and WEAKEST <= near <= STRONGEST
    ]:
        losses[wanted[0]] = loss_at(wanted[0])
        step = min(losses, key=losses.__getitem__)
        yield Step("Choosing the strength", fraction)
    return _vertex(losses, step)


def _vertex(losses: dict[int, float], step: int) -> tuple[float, float]:
    """The lowest point of the parabola through the best step and its neighbours."""
    if step - 1 not in losses or step + 1 not in losses:
        return step, losses[step]
    slope, bend = (
        (losses[step + 1] - losses[step - 1]) / 2,
        losses[step + 1] - 2 * losses[step] + losses[step - 1],
    )
    offset = -slope / bend if bend > 0 else 0.0
    return step + offset, losses[step] + slope * offset / 2
