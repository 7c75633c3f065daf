"""What was found for one picture."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..assess.estimate import Estimate
from ..assess.shifts import shift_errors
from ..assess.uncertainty import edge_weights, pixel_errors, support
from ..base.arrays import Array
from ..base.workers import Workers, open_workers
from ..methods.protocol import Problem
from .job import blocks_of, method_of
from .settings import Settings


@dataclass(frozen=True, eq=False, repr=False)
class Result(Estimate):
    """One sharper image, and the evidence behind it.

    Attributes
    ----------
    image : ndarray of float32, (factor * rows, factor * columns[, channels])
        In the reference frame's units; or `out`, or a lazy view of a store. Pixel `j` is centred on the
        input coordinate `(j + 0.5) / factor - 0.5`, counted from `window`'s corner.
    edge_weights : ndarray of float32, (4, *image.shape[:2])
        The precisions a^k of the differences at 0, 90, 45 and 135 degrees, in inverse squared input units.
        Channels share them; separate `stains` have their own, and these are their geometric mean.
        None for a store that does not keep them.
    calibration : Calibration
        All that was estimated.
    window : Window
        The part of the reference frame that the image covers, in input pixels.
    factor : int
        Pixels of the image per input pixel.
    objective : ndarray, (iterations,)
        After each iteration: what a paper's method minimises, or else the image's root-mean-square change.
    settings : Settings
        What was asked. For a picture of a series, what repeats it from `Series.stacks`.
    notes : tuple of str
        Sentences for the user: `check`, what was left out and why, and what limits the gain.
    """

    settings: Settings
    notes: tuple[str, ...]

    @property
    def check(self) -> str:
        """One sentence on what the run gained, and where it did not."""
        return self.notes[0]

    @cached_property
    def stains(self) -> tuple["Result", ...]:
        """If the channels are separate stains, a result for each, with its own PSF, prior and edge weights.

        The weights are worked out when this is first read, as `uncertainty` is.
        """
        own, method = map(self.channel, range(len(self.calibration.stain_psfs))), method_of(self.settings)
        return tuple(replace(one, edge_weights=edge_weights(one, method, one._problem)) for one in own)

    def channel(self, number: int) -> "Result":
        """One channel as a result of its own, without edge weights. Give `assess` the whole stack."""
        source, calibration = self.source.channel(number), self.calibration.channel(number)
        image = self.image if self.image.ndim == 2 else self.image[..., number]
        return replace(self, image=image, edge_weights=None, calibration=calibration, source=source)

    @cached_property
    def support(self) -> Array:
        """(rows, columns) float32, 0 to 1: the share of the frames that agree with each pixel of `image`.

        Where it is near 0, the result rests on the reference frame alone. As lazy as `uncertainty`.
        """
        return support(self, self._problem)

    @cached_property
    def uncertainty(self) -> Any:
        """Each pixel's standard deviation, shaped as `image` and in its units.

        It is worked out when first read, from the stack, which must not have changed since.
        """
        settings, method = self.settings, method_of(self.settings)
        blocks = blocks_of(self.window, self.factor, method)
        in_memory = settings.out is None and isinstance(self.image, np.ndarray)
        return pixel_errors(self, method, self._problem, blocks, in_memory=in_memory)

    @cached_property
    def shift_errors(self) -> Array:
        """(frames, 2) the standard errors of `shifts`, NaN for frames left out. As lazy as `uncertainty`."""
        return shift_errors(self)

    @property
    def _problem(self) -> Problem:
        asked = self.factor, self.settings.strength, self.settings.nonnegative
        return Problem(self.source, self.calibration, self.window, *asked)

    def workers(self) -> AbstractContextManager[Workers]:
        return open_workers(self.settings.threads, self.settings.scheduler)
