"""The normal equations of one channel, in a form whose cost does not depend on the number of frames.

A frame is `S h x`: the image `x`, blurred into spline coefficients by `h`, sampled by `S`. Summed over
the frames of one blur, `S'WS` is a 5 x 5 stencil `N`, so the data's matrix is `h' N h`. That one form
holds masks, outlier weights, borders and any motion.
"""

from collections.abc import Sequence

import numpy as np

from ..base.arrays import Array
from ..base.compiled import kernel
from .accumulate import VALUE, WEIGHT, accumulate
from .blur import blur, blurred, mirrored
from .sampling import Sampling
from .stencil import NEIGHBOURS, apply_stencil, flat_offsets


class NormalEquations:
    """`(sum of h' N h) x = sum of h' S'W y`, to which samples are added."""

    right_hand_side: Array
    density: Array
    """The samples' weight per fine pixel, `h' S'W 1`. Both are on the grid."""

    def __init__(self, sampling: Sampling, filters: Array) -> None:
        self.sampling, self.grid = sampling, sampling.grid
        self.filters, self.adjoints = filters, mirrored(filters)
        self.offsets = flat_offsets(NEIGHBOURS, self.grid.shape[1])
        planes = self.grid.zeros(len(filters), WEIGHT + 1)
        self.planes = planes.reshape(len(filters), WEIGHT + 1, -1)
        """Per group of blur: the stencil `N`, then the weighted sum and the weight of the samples."""
        self.sums, self.totals = planes[:, VALUE], planes[:, WEIGHT]

    @classmethod
    def of_mixture(cls, parts: Sequence["NormalEquations"], shares: Array, rest: Array) -> "NormalEquations":
        """For an image of which each part sees its share, beside its image in `rest`."""
        mixture = cls(parts[0].sampling, parts[0].filters)
        explained = mixture.grid.zeros().ravel()
        for part, share, image in zip(parts, shares, rest, strict=True):
            for planes, own, seen in zip(
                mixture.planes, part.planes, blurred(image, part.filters), strict=True
            ):
                apply_stencil(own, part.offsets, seen.ravel(), explained)
                _add_share(planes, own, explained, share)
        mixture.set_blur(mixture.filters)
        return mixture

    def add(self, values: Array, weights: Array, frames: Array | slice = slice(None)) -> None:
        """Add the samples of some frames, (frames, samples). Negative weights take back earlier ones."""
        places, groups = self.sampling.places[frames], self.sampling.groups[frames]
        for group, planes in enumerate(self.planes):
            accumulate(planes, self.grid.shape[1], values, weights, places, np.flatnonzero(groups == group))
        self.set_blur(self.filters)

    def set_blur(self, filters: Array) -> None:
        """The sums do not depend on the blur, so it may change, if the filters fit the grid's margin."""
        self.filters, self.adjoints = filters, mirrored(filters)
        self.right_hand_side = self._adjoint_blur(self.sums)
        self.density = np.abs(self._adjoint_blur(self.totals))

    def _adjoint_blur(self, planes: Array) -> Array:
        """Of each group's plane, summed."""
        total, scratch = self.grid.zeros(2)
        for plane, adjoint in zip(planes, self.adjoints, strict=True):
            blur(plane.ravel(), adjoint, self.grid.shape[1], scratch.ravel(), total.ravel(), True)
        return total


@kernel
def _add_share(planes: Array, own: Array, explained: Array, share: np.float32) -> None:
    for lane in range(len(planes)):
        out, source = planes[lane], own[lane]
        for i in range(len(out)):
            out[i] += share * (source[i] - explained[i] if lane == VALUE else share * source[i])
