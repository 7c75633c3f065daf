"""Each shift's standard error, from how sharply the misfit rises when its frame is moved."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..base.arrays import Array
from ..base.steps import drain
from ..calibrate.patches import textured_windows
from ..calibrate.registration.parametric import DAMPING, curvatures_and_right_hand_sides
from ..calibrate.residuals import ResidualSums, residual_sums, sample_counts
from ..calibrate.thumbnails import read_thumbnails
from ..solve.tiling import working_factor
from .estimate import Estimate

BLOCK = 8
FINEST = 0.003  # input pixels: what the spline and the prior leave, however good the frames


def shift_errors(result: Estimate) -> Array:
    """(frames, 2), as `Result.shifts`."""
    used = np.flatnonzero(result.calibration.used)
    calibration, factor = (
        result.calibration.select(result.calibration.used_frames),
        working_factor(result.factor),
    )
    frames = drain(result.source.only(calibration.frames).spooled(calibration.window))
    reference = frames.indices.index(result.reference) if result.reference in frames.indices else 0
    findings: list[ResidualSums] = []
    with result.workers() as workers:
        windows = textured_windows(frames.bounds, drain(read_thumbnails(frames, workers)), reference, BLOCK)
        for number, (sensor, prior) in enumerate(zip(calibration.sensors, calibration.priors, strict=True)):
            own = replace(calibration, sensors=(sensor,), priors=(prior,))
            findings += workers.map(
                partial(residual_sums, frames.channel(number), own, min(factor, 4), BLOCK), windows
            )

    curvatures, pulls = curvatures_and_right_hand_sides(
        np.sum([found.blocks.sum(axis=(1, 2), dtype=float) for found in findings], axis=0)
    )
    covariances = np.linalg.inv(curvatures + DAMPING * np.eye(2))
    # The image follows a moved frame part of the way, the more so the fewer samples it has.
    samples = sample_counts(findings).sum()
    absorbed = min(sum(found.freedom for found in findings) / max(samples, 1), 0.9)
    variances = covariances.diagonal(axis1=1, axis2=2) / (1 - absorbed) ** 2
    # A step that the fit could still take is an error too.
    steps = np.einsum("fij,fj->fi", covariances, pulls) / (1 - absorbed)
    variances = variances + variances[reference] + (steps - steps[reference]) ** 2 + FINEST**2
    variances[np.array(frames.indices) == result.reference] = 0
    errors = np.full((len(result.frames), 2), np.nan)
    errors[used] = np.sqrt(variances)
    return errors
