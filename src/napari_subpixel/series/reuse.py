"""When an earlier series' calibrations still hold."""

import numpy as np

from ..settings import Settings
from .values import Layout, Series, Sliding

# What the estimating depends on, and cannot be applied on top of a calibration.
_DECISIVE = (
    *("frame_axis", "channel_axis", "frames", "reference", "mask", "dark", "flat", "gamma"),
    *("motion", "shifts", "method", "priors", "calibration"),
)


def still_holds(
    earlier: Series,
    settings: Settings,
    layout: Layout,
    siblings: int,
    shared_motion: bool,
    sliding: Sliding | None,
) -> bool:
    old = earlier.settings
    pairs = ((getattr(old, name), getattr(settings, name)) for name in _DECISIVE)
    return (
        (earlier.sliding, earlier.shared_motion, len(earlier.siblings)) == (sliding, shared_motion, siblings)
        and earlier.layout.shape[: earlier.layout.kept] == layout.shape[: layout.kept]
        and layout.window.clipped(earlier.layout.window) == layout.window
        and (settings.psf is not None or old.psf is None)  # a PSF that was given was never estimated
        and set(old.exclude) <= set(settings.exclude)  # nor was an excluded frame ever placed
        and (
            sliding is not None
            or not any(result.reference in settings.exclude for result in earlier.results.values())
        )
        and all(first is second or np.array_equal(first, second) for first, second in pairs)
    )
