"""When an earlier series' calibrations still hold."""

import numpy as np

from .job import Job, Plane
from .series import Series
from .task import Calibrations
from .validation import lenses_of

# What the estimating depends on, and cannot be applied on top of a calibration.
_DECISIVE = (
    *("frame_axis", "channel_axis", "frames", "reference", "mask", "dark", "flat", "gamma"),
    *("motion", "shifts", "method", "priors", "calibration", "emission", "stains", "offset", "gain", "cfa"),
)


def reusable_calibrations(earlier: Series | None, job: Job) -> dict[Plane, Calibrations]:
    if earlier is None or job.calibration is not None or not _still_holds(earlier, job):
        return {}
    return {
        Plane(array, place): calibrations
        for array, series in enumerate((earlier, *earlier.siblings))
        for place, calibrations in series.calibrations.items()
    }


def _still_holds(earlier: Series, job: Job) -> bool:
    old, settings, layout, sliding = earlier.settings, job.settings, job.layout, job.sliding
    pairs = ((getattr(old, name), getattr(settings, name)) for name in _DECISIVE)
    results = [result for series in (earlier, *earlier.siblings) for result in series.results.values()]
    plane_shape = job.frames(job.planes[0]).stack.shape
    references = {result.reference for result in results}
    lenses = {lenses_of(job.frames(plane).stack) for plane in job.planes}
    return (
        all(result.source.stack.shape == plane_shape for result in results)
        and all(lenses_of(result.source.stack) in lenses for result in results)
        and (earlier.sliding, earlier.shared_motion) == (sliding, job.shared_motion)
        and len(earlier.siblings) == len(job.stacks) - 1
        and earlier.layout.shape[: earlier.layout.kept] == layout.shape[: layout.kept]
        and layout.window.clipped(earlier.layout.window) == layout.window
        and (settings.psf is not None or old.psf is None)  # a PSF that was given was never estimated
        and set(old.exclude) <= set(settings.exclude)  # nor was an excluded frame ever placed
        and (sliding is not None or job.known.excluded.isdisjoint(references))
        and (settings.region == old.region or sliding is not None or references == {job.known.reference})
        and all(first is second or np.array_equal(first, second) for first, second in pairs)
    )
