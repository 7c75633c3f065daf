"""The stationary baseline: a simultaneous autoregressive (SAR) prior, tuned by EM.

Frame i is `B_i x` plus white noise of precision `beta_i`, and the 5-point Laplacian `C x` is white with
one precision `a`. Given the posterior's mean `u` and covariance `V`, each iteration sets

    a = (n - 1) / (|C u|^2 + tr C V C')        beta_i = n_i / (|y_i - B_i u|^2 + tr B_i V B_i')

and registers the frames to `u`. The objective is the negative log of the evidence, up to a constant.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...base.arrays import Array
from ...solve.conjugate_gradients import Operator, conjugate_gradients
from ...solve.differences import differences_power
from .circulant import CirculantModel, Covariance
from .newton import registered
from .observations import Observations, ObservedChannel

_STARTING_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Stationary:
    """The state after an iteration."""

    images: Array
    """(channels, fine rows, fine columns) `u`."""
    model: CirculantModel
    frame_precisions: Array
    """(channels, frames) `beta_i`."""
    prior_precisions: Array
    """(channels,) `a`."""
    objective: float

    @property
    def shared_precision(self) -> float:
        """One `a` for all channels: that of their mean variance."""
        return 1 / float(np.mean(1 / self.prior_precisions))


def sar(observations: Observations, model: CirculantModel, *, register: bool) -> Iterator[Stationary]:
    """Iterate for as long as the caller asks."""
    posteriors = [_starting_posterior(channel, model) for channel in observations.channels]
    while True:
        images = np.stack([posterior.mean for posterior in posteriors])
        beta = np.stack([posterior.beta for posterior in posteriors])
        a = np.array([posterior.a for posterior in posteriors])
        yield Stationary(images, model, beta, a, sum(posterior.objective() for posterior in posteriors))

        if register:
            model = registered(model, observations, images, beta)
        posteriors = [Posterior(old.channel, model, *old.maximised(), old.mean) for old in posteriors]


class Posterior:
    """The E-step for one channel, exact when no pixel is missing.

    Otherwise the mean is still that of the measured pixels, but the traces are those of complete frames,
    scaled to the share of the grid that is measured.
    """

    def __init__(
        self, channel: ObservedChannel, model: CirculantModel, beta: Array, a: float, start: Array
    ) -> None:
        self.channel, self.beta, self.a = channel, beta, a
        counts = channel.counts
        self._share = counts.max() / channel.valid[0].size
        self._unknowns = self._share * start.size
        densities = counts / counts.max()

        power = differences_power(*model.aliasing.frequencies)[:2].sum(axis=0) ** 2
        covariance = Covariance(model, beta * densities, a * power)
        self.mean = best_image(channel, model, beta, lambda x: a * laplacian(laplacian(x)), covariance, start)
        self.misfits = channel.misfits(model.project(self.mean))
        self.roughness = np.sum(laplacian(self.mean) ** 2)
        self.frame_traces = self._share * densities * covariance.frame_traces()
        self._log_determinant = self._share * covariance.log_determinant()

    @property
    def determined(self) -> float:
        """How many of the unknowns the frames decide, rather than the prior."""
        return float(self.beta @ self.frame_traces)

    def maximised(self) -> tuple[Array, float]:
        """The M-step: the next `beta_i` and `a`."""
        prior_trace = (self._unknowns - self.determined) / self.a  # since V times its inverse has trace n
        noise_variances = (self.misfits + self.frame_traces) / self.channel.counts
        prior_variance = (self.roughness + prior_trace) / (self._unknowns - 1)
        least = self.channel.least_variance
        return 1 / np.maximum(noise_variances, least), 1 / max(prior_variance, least)

    def objective(self) -> float:
        energy = self.beta @ self.misfits + self.a * self.roughness
        normalisers = self.channel.counts @ np.log(self.beta) + (self._unknowns - 1) * np.log(self.a)
        return float(energy - self._log_determinant - normalisers) / 2


def laplacian(image: Array) -> Array:
    return ndimage.laplace(image, mode="wrap")


def best_image(
    channel: ObservedChannel,
    model: CirculantModel,
    beta: Array,
    prior: Operator,
    precondition: Operator,
    start: Array,
) -> Array:
    """Solve `(sum beta_i B_i'B_i + prior) x = sum beta_i B_i'y_i` over the measured pixels."""
    weights = beta[:, None, None] * channel.valid
    return conjugate_gradients(
        lambda image: model.back_project(weights * model.project(image)) + prior(image),
        model.back_project(weights * channel.pixels),
        start,
        precondition,
        iterations=20,  # the next iteration goes on from here
        tolerance=0.05,
    )


def strengthened(state: Stationary, observations: Observations, strength: float) -> Stationary:
    """The state with its prior multiplied by `strength`, and the images that follow."""
    a = state.prior_precisions * strength
    channels = zip(observations.channels, state.frame_precisions, a, state.images, strict=True)
    images = [Posterior(channel, state.model, *estimates).mean for channel, *estimates in channels]
    return replace(state, images=np.stack(images), prior_precisions=a)


def _starting_posterior(channel: ObservedChannel, model: CirculantModel) -> Posterior:
    """EM moves `a` slowly, so start it near its fixed point, where `a |C u|^2` is `determined - 1`."""
    least = channel.least_variance
    beta = 1 / np.maximum(channel.noise**2, least)
    a = 1 / max(np.mean(laplacian(channel.enlarged(0, 1)) ** 2), least)
    posterior = Posterior(channel, model, beta, a, channel.enlarged(None, model.aliasing.factor))
    for _ in range(_STARTING_ROUNDS):
        a = 1 / max(posterior.roughness / max(posterior.determined - 1, 1), least)
        posterior = Posterior(channel, model, beta, a, posterior.mean)
    return posterior
