"""What was found."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Window
from .calibration import Calibration
from .model.sensor import encoded
from .settings import Settings


def _without_stack(_: "Result") -> Any:
    raise ValueError("This result has no stack to find its errors from. Reconstruct with its calibration.")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One sharper image, and the evidence behind it. Per-frame arrays follow `frames`."""

    image: Any
    """(factor * rows, factor * columns[, channels]) float32, in the reference frame's units; or `out`.

    Pixel `j` is centred on input coordinate `(j + 0.5) / factor - 0.5`, counted from `window`'s corner.
    """
    edge_weights: Any
    """(4, *image.shape[:2]) the precisions a^k of the differences at 0, 90, 45 and 135 degrees."""
    calibration: Calibration
    settings: Settings
    window: Window
    """The part of the reference frame that the image covers."""
    notes: tuple[str, ...] = ()
    """Sentences for the user: what was left out and why, and what limits the gain."""
    objective: Array = field(default_factory=lambda: np.empty(0))
    """After each iteration: what a paper's method minimises, or else the image's root-mean-square change."""
    find_uncertainty: Callable[["Result"], Any] = _without_stack
    find_shift_errors: Callable[["Result"], Array] = _without_stack

    @property
    def frames(self) -> tuple[int, ...]:
        """The chosen frames' indices in the stack."""
        return self.calibration.frames

    @property
    def reference(self) -> int:
        """The reference frame's index in the stack."""
        return self.calibration.reference

    @property
    def shifts(self) -> Array:
        """(frames, 2), (row, column), in input pixels, and NaN where unknown.

        Frame i is `scipy.ndimage.shift(reference frame, shifts[i])`. Under richer motion, this is the
        displacement of the reference frame's centre.
        """
        return self.calibration.motion.shifts(self.calibration.frame_shape)

    @cached_property
    def uncertainty(self) -> Any:
        """Each pixel's standard deviation, shaped as `image` and in its units.

        It is worked out when first read, from the stack, which must not have changed since.
        """
        return self.find_uncertainty(self)

    @cached_property
    def shift_errors(self) -> Array:
        """(frames, 2) the standard errors of `shifts`, NaN for frames left out. As lazy as `uncertainty`."""
        return self.find_shift_errors(self)

    @property
    def frame_weights(self) -> Array:
        """(frames,) how much each frame counts: 1 on average, and 0 if it was left out."""
        return self.calibration.frame_weights

    @property
    def noise(self) -> Array:
        """(frames[, channels]) standard deviation in input units, and NaN where unknown."""
        noise = np.stack([sensor.noise for sensor in self.calibration.sensors], axis=-1)
        if (gamma := self.settings.gamma) != 1:  # as it looks at the scene's mean level
            levels = np.array([sensor.level for sensor in self.calibration.sensors])
            noise = encoded(levels + noise / 2, gamma) - encoded(levels - noise / 2, gamma)
        return noise[:, 0] if self.settings.channel_axis is None else noise

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.image.shape))
        used = np.count_nonzero(self.frame_weights)
        return f"<Result: {size} from {used} of {len(self.frames)} frames, {self.calibration.motion.kind}>"
