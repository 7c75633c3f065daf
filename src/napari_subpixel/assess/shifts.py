"""Each shift's standard error, from how sharply the misfit rises when its frame is moved."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..calibrate.glance import glance
from ..calibrate.motion_fit import DAMPING, tensors
from ..calibrate.patches import patches
from ..calibrate.residuals import Findings, sample_counts, study
from ..frames import Frames
from ..methods.tiled import working_factor
from ..result import Result
from ..steps import drain
from ..workers import threads

BLOCK = 8
FINEST = 0.003  # input pixels: what the spline and the prior leave, however good the frames


def shift_errors(frames: Frames, result: Result) -> Array:
    """(frames, 2), as `Result.shifts`. `frames` are the calibration's, and their bounds its window."""
    used = np.flatnonzero(result.calibration.used)
    frames = frames.select(used)
    calibration, factor = result.calibration.select(frames.indices), working_factor(result.settings.factor)
    reference = frames.indices.index(result.reference) if result.reference in frames.indices else 0
    findings: list[Findings] = []
    with threads(result.settings.threads) as workers:
        windows = patches(frames.bounds, drain(glance(frames, workers)), reference, BLOCK)
        for number, (sensor, prior) in enumerate(zip(calibration.sensors, calibration.priors, strict=True)):
            own = replace(calibration, sensors=(sensor,), priors=(prior,))
            findings += workers.map(
                partial(study, frames.channel(number), own, min(factor, 4), BLOCK), windows
            )

    curvatures, pulls = tensors(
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
