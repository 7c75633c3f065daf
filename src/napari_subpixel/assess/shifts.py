"""Each shift's standard error, from the Gauss-Newton Hessian of its frame's residuals."""

from functools import partial

import numpy as np

from ..base.arrays import Array
from ..base.steps import drain
from ..calibrate.patches import FINEST_FACTOR, textured_windows
from ..calibrate.registration.parametric import DAMPING, block_normal_equations
from ..calibrate.residuals import ResidualSums, residual_sums, sample_counts
from ..calibrate.thumbnails import read_thumbnails
from ..solve.tiling import working_factor
from .estimate import Estimate

BLOCK = 8
LEAST_ERROR = 0.003  # input pixels: the bias of the spline and the prior, however good the frames


def shift_errors(result: Estimate) -> Array:
    """(frames, 2), as `Result.shifts`."""
    used = np.flatnonzero(result.calibration.used)
    calibration = result.calibration.select(result.calibration.used_frames)
    factor = min(working_factor(result.factor), FINEST_FACTOR)
    frames = drain(result.source.only(calibration.frames).spooled(calibration.window))
    reference = frames.indices.index(result.reference) if result.reference in frames.indices else 0
    patch_sums: list[ResidualSums] = []
    with result.workers() as workers:
        windows = textured_windows(drain(read_thumbnails(frames, workers)), reference, BLOCK)
        for number in range(frames.channels):
            own = calibration.channel(number)
            patch_sums += workers.map(
                partial(residual_sums, frames.channel(number), own, factor, BLOCK),
                windows,
            )

    hessians, right_hand_sides = block_normal_equations(
        np.sum([sums.blocks.sum(axis=(1, 2), dtype=float) for sums in patch_sums], axis=0)
    )
    covariances = np.linalg.inv(hessians + DAMPING * np.eye(2))
    # The image follows a moved frame part of the way, the more so the fewer samples it has.
    samples = sample_counts(patch_sums).sum()
    absorbed = min(sum(sums.degrees_of_freedom for sums in patch_sums) / max(samples, 1), 0.9)
    variances = covariances.diagonal(axis1=1, axis2=2) / (1 - absorbed) ** 2
    # A step that the fit could still take is an error too.
    steps = np.einsum("fij,fj->fi", covariances, right_hand_sides) / (1 - absorbed)
    variances = variances + variances[reference] + (steps - steps[reference]) ** 2 + LEAST_ERROR**2
    variances[np.array(frames.indices) == result.reference] = 0
    errors = np.full((len(result.frames), 2), np.nan)
    errors[used] = np.sqrt(variances)
    return errors
