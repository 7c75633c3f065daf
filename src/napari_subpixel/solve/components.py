"""The colours of one picture, solved as brightness and tints.

One component holds nearly all the detail, and has the samples of every colour. The others are smooth. Neither
the prior nor, on average, the samples tie one component to another, so they can be solved in turn, even where
each colour was sampled at places of its own, as in a mosaic.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ..base.arrays import Array
from ..model.normal_equations import NormalEquations
from ..model.prior import Prior
from .channel import Channel


class Components:
    """Without a `correlation` of the channels' gradients, each channel is its own component."""

    def __init__(
        self, channels: list[Channel], images: Array, priors: tuple[Prior, ...], correlation: Array | None
    ) -> None:
        self.channels, self.mixed = channels, correlation is not None
        self.images, self.priors, self.mixing = images, priors, np.eye(len(channels), dtype=np.float32)
        """`mixing`, (channels, components), turns their images into the channels'. Brightness comes first."""
        if correlation is not None:
            scales = np.array([np.sqrt(prior.strength) / prior.slope for prior in priors])
            precision = np.linalg.inv(correlation) * np.outer(scales, scales)
            # A channel that has no samples here follows the others.
            densities = np.array([one.equations.density.mean(dtype=float) for one in channels])
            densities = densities + 1e-6 * scales**2
            mixing = linalg.eigh(precision, np.diag(densities))[1]
            mixing /= np.copysign(np.linalg.norm(mixing, axis=0), mixing.sum(axis=0))  # bright stays bright
            self.mixing, self.images = (
                mixing.astype(np.float32),
                mix(np.linalg.inv(mixing).astype(np.float32), images),
            )
            firmness = np.einsum("im,ij,jm->m", mixing, precision, mixing)
            self.priors = tuple(
                replace(priors[0], strength=float(one * priors[0].slope ** 2)) for one in firmness
            )

    def equations(self, number: int) -> NormalEquations:
        """Of one component, while the others stay as they are."""
        if not self.mixed:
            return self.channels[number].equations
        others = mix(self.mixing * (np.arange(len(self.mixing)) != number), self.images)
        return NormalEquations.of_mixture(
            [one.equations for one in self.channels], self.mixing[:, number], others
        )

    def variances(self, number: int) -> Array:
        """(frames,) of one component, as if each frame had a sample of it in every cell."""
        if not self.mixed:
            return self.channels[number].variances
        precisions = [np.isfinite(one.values).mean() / one.variances for one in self.channels]
        return 1 / (self.mixing[:, number] ** 2 @ precisions + np.float32(1e-30))

    def as_channels(self) -> Array:
        return mix(self.mixing, self.images) if self.mixed else self.images


def mix(matrix: Array, planes: Array) -> Array:
    return np.einsum("ij,j...->i...", matrix, planes)
