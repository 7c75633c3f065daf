"""The prior's strength and sparsity, chosen by how well frames that were left out are predicted."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Window
from ..calibration import Calibration
from ..frames import Frames
from ..model.blur import blurred
from ..model.prior import Prior
from ..model.psf import PSF
from ..model.sampling import sample
from ..solve.tile import Tile, first_guess, samples_of
from ..steps import Step, Steps
from .patches import HALO
from .refine import Survey

SPARSITIES = (0.75, 0.35, 0.0)
RATIO = 2.5  # between the strengths that are tried
WEAKEST, STRONGEST = -4, 5  # steps of that ratio from the usual strength
TRIAL_PATCHES = 4
CLEARLY_BETTER = 0.95
LOG = []


def usual_prior(slope: float, factor: int) -> Prior:
    """What suits most scenes."""
    return Prior(slope, 0.4 * factor, SPARSITIES[0])


class Trial:
    """One patch, solved without a quarter of the frames."""

    def __init__(self, frames: Frames, calibration: Calibration, factor: int, core: Window) -> None:
        window = core.grown(HALO)
        tile = self.tile = Tile(samples_of(frames, calibration, window), calibration, window, factor)
        tile.solve(calibration.priors, adaptive=False)
        tile.reweigh()
        [channel] = tile.channels
        others = np.delete(np.arange(len(frames)), calibration.reference_position)
        held = others[min(1, len(others) - 1) :: 4]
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


def _trials(frames: Frames, calibration: Calibration, survey: Survey) -> list[Trial]:
    return list(
        survey.workers.map(partial(Trial, frames, calibration, survey.factor), survey.patches[:TRIAL_PATCHES])
    )


def choose_psf(frames: Frames, calibration: Calibration, survey: Survey, rival: PSF) -> PSF:
    """The calibration's PSF, unless `rival` predicts clearly better."""
    psfs = calibration.psf, rival
    if len(frames) < 2:
        return calibration.psf
    losses = []
    for psf in psfs:
        trials = _trials(frames, replace(calibration, psf=psf), survey)
        losses.append(sum(survey.workers.map(partial(Trial.loss, prior=calibration.priors[0]), trials)))
    LOG.append(losses)
    return psfs[int(losses[1] < CLEARLY_BETTER * losses[0])]


def choose_prior(frames: Frames, calibration: Calibration, survey: Survey) -> Steps[Prior]:
    usual = usual_prior(calibration.priors[0].slope, survey.factor)
    if len(frames) < 2:
        return usual
    trials = _trials(frames, calibration, survey)
    found = []
    step = 0
    for sparsity in SPARSITIES:
        losses: dict[int, float] = {}
        while wanted := [
            near for near in (step, step + 1, step - 1) if near not in losses and WEAKEST <= near <= STRONGEST
        ]:
            prior = replace(usual, strength=usual.strength * RATIO ** wanted[0], sparsity=sparsity)
            losses[wanted[0]] = sum(survey.workers.map(partial(Trial.loss, prior=prior), trials))
            step = min(losses, key=losses.__getitem__)
            yield Step("Choosing the strength", 1 - 0.75 ** (3 * len(found) + len(losses)))
        best, loss = _vertex(losses, step)
        found.append((loss, replace(usual, strength=usual.strength * RATIO**best, sparsity=sparsity)))
        if loss > found[0][0]:
            break
        step = min(step + 1, STRONGEST)
    LOG.append(found)
    return min(found, key=lambda pair: pair[0])[1]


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
