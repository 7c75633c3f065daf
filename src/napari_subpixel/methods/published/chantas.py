"""Chantas, Galatsanos and Woods (2006): a precision of its own for every difference.

The differences `e^k = Q^k x` have precisions `a^k` under a Gamma hyper-prior. Starting from SAR, which
also gives the `beta_i`, each iteration lowers

    J = sum beta_i / 2 |B_i x - y_i|^2 + sum (a e^2 / 2 - (1/8 + (l - 2) / 2) log a + m (l - 2) a)

over the `a^k`, then the image, then the shifts.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...base.arrays import Array
from ...solve.differences import differences, differences_adjoint, differences_power
from .circulant import CirculantModel, Covariance
from .newton import registered
from .observations import Observations, ObservedChannel
from .sar import Stationary, best_image


@dataclass(frozen=True, eq=False)
class NonStationary:
    """The state after an iteration."""

    images: Array
    """(channels, fine rows, fine columns) `x`."""
    model: CirculantModel
    edge_weights: Array
    """(4, fine rows, fine columns) the `a^k` that gave `images`."""
    objective: float


@dataclass(frozen=True, eq=False)
class HyperPrior:
    """The Gamma density of the `a^k`. Both fields are (4, 1, 1)."""

    shape: Array
    """1/8 + (l - 2) / 2"""
    rate: Array
    """m (l - 2)"""

    @classmethod
    def of(cls, l: ArrayLike, m: ArrayLike | None, stationary_precision: float) -> "HyperPrior":  # noqa: E741
        scale = 1 / (2 * stationary_precision) if m is None else m
        confidence, scale = (np.broadcast_to(value, 4)[:, None, None] for value in (l, scale))
        return cls(1 / 8 + (confidence - 2) / 2, scale * (confidence - 2))

    def best_weights(self, squares: Array) -> Array:
        return self.shape / (squares / 2 + self.rate)

    def energy(self, weights: Array, squares: Array) -> float:
        return float(np.sum(weights * (squares / 2 + self.rate) - self.shape * np.log(weights)))


def chantas(
    observations: Observations, start: Stationary, hyper_prior: HyperPrior, *, strength: float, register: bool
) -> Iterator[NonStationary]:
    """Iterate for as long as the caller asks. `strength` divides the `beta_i`."""
    channels, images, model = observations.channels, start.images, start.model
    beta = start.frame_precisions / strength
    # Channels share the a^k. Each one's differences count in proportion to its own stationary precision.
    scales = start.prior_precisions / start.shared_precision

    squares = _squared_differences(images, scales)
    while True:
        a = hyper_prior.best_weights(squares)
        unknowns = zip(channels, beta, scales, images, strict=True)
        images = np.stack([restored(channel, model, b, scale * a, x) for channel, b, scale, x in unknowns])
        if register:
            model = registered(model, observations, images, beta)

        squares = _squared_differences(images, scales)
        misfits = [channel.misfits(model.project(x)) for channel, x in zip(channels, images, strict=True)]
        objective = np.sum(beta * misfits) / 2 + len(channels) * hyper_prior.energy(a, squares)
        yield NonStationary(images, model, a, float(objective))


def restored(channel: ObservedChannel, model: CirculantModel, beta: Array, a: Array, start: Array) -> Array:
    """Solve `(sum beta_i B_i'B_i + sum Q^k' A^k Q^k) x = sum beta_i B_i'y_i`."""
    typical = np.exp(np.log(a).mean(axis=(1, 2)))
    stationary = np.tensordot(typical, differences_power(*model.aliasing.frequencies), 1)
    inverse = Covariance(model, beta * channel.counts / channel.counts.max(), stationary)
    return best_image(channel, model, beta, lambda x: differences_adjoint(a * differences(x)), inverse, start)


def _squared_differences(images: Array, scales: Array) -> Array:
    """(4, fine rows, fine columns) `e^2`, as a mean over the channels."""
    return np.mean(scales[:, None, None] * differences(images) ** 2, axis=1)
