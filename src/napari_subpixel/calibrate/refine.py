"""The motion and the sensor, refined by alternating minimisation with the image on sample patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..base.steps import Step, Steps, part
from ..data.frames import Frames
from ..model.calibration import Calibration
from ..model.motion import MotionKind
from .lines import fit_line_offsets
from .patches import Patches
from .registration.dense import fit_field
from .registration.optical_flow import initial_field, shows_moving_things
from .registration.parametric import fit_matrices, prediction_change
from .residuals import ResidualSums, residual_sums, sample_counts
from .sensor.pattern import fit_pattern, shows_pattern
from .sensor.photometry import fit_photometry
from .sensor.photon_transfer import with_photon_noise

MOST_ROUNDS, DENSE_ROUNDS = 9, 4
TOLERANCE = 0.05  # change of the prediction, in noise variances, after which a round would change little
BLUR_TOLERANCE = 0.015  # the same for the variance of the frames' blur, in square pixels
LINE_TOLERANCE = 0.01  # and for the offsets of the odd rows, in pixels
LEAST_WEIGHT = 0.02  # of the median frame's weight; a frame with less is left out
OUTLIER_SHARE = 0.03  # of the blocks, above which the next round starts with an IRLS pass


@dataclass(frozen=True)
class Unknowns:
    """What is to be estimated beside the sensor."""

    kinds: Sequence[MotionKind] = ()
    """The motion models to choose from, simplest first. Empty if the motion is known."""
    blur: bool = False
    """Whether each frame's extra blur is estimated."""
    lines: bool = False
    """Whether the offsets of the odd rows are, if the calibration has any."""
    drop_frames: bool = False
    """Whether frames that do not fit are dropped."""
    gain: float | None = None
    """The camera's, if it is known."""
    recorded: Frames | None = None
    """The frames with the marks that are fixed to the camera still in them."""


class Refinements(NamedTuple):
    """The costly parts of the model, each switched on once the residuals show a need for it."""

    dense: bool = False
    pattern: bool = False
    reweight: bool = False


def refine(
    frames: Frames, calibration: Calibration, patches: Patches, unknowns: Unknowns
) -> Steps[Calibration]:
    """Improve a calibration of one channel. It holds only frames that are used, and so does the result."""
    refinements, last = Refinements(), MOST_ROUNDS
    change, floor = np.inf, 1e-3 * calibration.priors[0].slope
    for iteration in range(MOST_ROUNDS if len(calibration.frames) > 1 else 0):
        start, stop = 1 - 0.6**iteration, 1 - 0.6 ** (iteration + 1)
        if refinements.dense and calibration.motion.field is None:
            # What keeps still in the frame may be a subject that the camera follows, and so can a field.
            frames, last = unknowns.recorded or frames, min(iteration + DENSE_ROUNDS, MOST_ROUNDS) - 1
            motion = yield from part(initial_field(frames, calibration, patches), start, start)
            calibration = replace(calibration, motion=motion)
        patch_sums = yield from part(_sum_patches(frames, calibration, patches, refinements), start, stop)
        before, previous = calibration, refinements
        calibration, refinements = _update(
            calibration, patch_sums, patches, unknowns, refinements, floor, iteration=iteration
        )
        last_change = change
        change = prediction_change(before.motion, calibration.motion, patch_sums, patches.block)
        # Steps that no longer shrink follow the model's error, not the frames.
        shrinking = iteration < 2 or change <= max(0.6 * last_change, TOLERANCE)
        stalled = not (shrinking or refinements.dense or refinements.pattern)
        converged = (
            iteration
            and refinements[:2] == previous[:2]
            and (stalled or _converged(before, calibration, patch_sums, change, iteration))
        )
        if (converged or iteration > 1) and unknowns.drop_frames:
            calibration = _without_outlier_frames(calibration)
        if converged or iteration == last:
            break
    return calibration


def _sum_patches(
    frames: Frames, calibration: Calibration, patches: Patches, refinements: Refinements
) -> Steps[list[ResidualSums]]:
    # A field and a pattern have a value everywhere.
    windows = patches.cover() if refinements.dense or refinements.pattern else patches.windows
    used, reweight = frames.only(calibration.frames), refinements.reweight
    work = partial(residual_sums, used, calibration, patches.factor, patches.block, reweight=reweight)
    patch_sums = []
    for sums in patches.workers.map(work, windows):
        patch_sums.append(sums)
        yield Step("Refining the motion", len(patch_sums) / len(windows))
    return patch_sums


def _update(
    calibration: Calibration,
    patch_sums: list[ResidualSums],
    patches: Patches,
    unknowns: Unknowns,
    refinements: Refinements,
    floor: float,
    *,
    iteration: int,
) -> tuple[Calibration, Refinements]:
    """One step of everything that is unknown. `floor` bounds the noise and the gradient from below."""
    [sensor], [prior], reference = calibration.sensors, calibration.priors, calibration.reference_position
    sensor, frame_blur, outliers = fit_photometry(
        sensor, calibration.frame_blur, patch_sums, reference, floor
    )
    transfers = [sums.transfer for sums in patch_sums if sums.transfer is not None]
    if 2 * len(transfers) > len(patch_sums):
        sensor = with_photon_noise(sensor, np.hstack(transfers), calibration.sensors[0].gains, unknowns.gain)
    if unknowns.gain:
        sensor = replace(sensor, shot=unknowns.gain / float(np.median(sensor.light_variances)))
    if refinements.pattern:
        sensor = replace(sensor, pattern=fit_pattern(sensor.pattern, calibration.window, patch_sums))

    # The first residuals still hold the coarse registration's error, which looks like a pattern.
    pattern = refinements.pattern or (iteration > 0 and shows_pattern(calibration, patch_sums))
    motion, dense = calibration.motion, refinements.dense
    if dense:
        motion = fit_field(motion, patch_sums, patches.block, calibration.window).relative_to(reference)
    elif unknowns.kinds:
        kinds: list[MotionKind] = [kind for kind in unknowns.kinds if kind != "dense"] or ["affine"]
        motion, warps = fit_matrices(motion, patch_sums, patches.block, calibration.window, kinds)
        motion = motion.relative_to(reference)
        if "dense" in unknowns.kinds:
            unfitted = pattern and calibration.sensors[0].pattern is None  # that would look like a warp
            dense = len(unknowns.kinds) == 1 or (warps and not unfitted)
            if iteration == 1 and not dense:  # by then the matrices fit what they can
                dense = shows_moving_things(patches.thumbnails, replace(calibration, motion=motion))

    if (lines := calibration.line_offsets) is not None and unknowns.lines:
        lines = fit_line_offsets(lines, np.sum([one.lines for one in patch_sums if one.lines is not None], 0))

    gradient = max(float(np.sqrt(np.mean([sums.gradient**2 for sums in patch_sums]))), floor)
    improved = replace(
        calibration,
        motion=motion,
        line_offsets=lines,
        sensors=(sensor.relative_to(reference),),
        frame_blur=frame_blur if unknowns.blur else calibration.frame_blur,
        priors=(replace(prior, slope=gradient),),
    )
    return improved, Refinements(dense, pattern, reweight=dense or outliers > OUTLIER_SHARE)


def _converged(
    before: Calibration, after: Calibration, patch_sums: list[ResidualSums], change: float, iteration: int
) -> bool:
    [old], [new] = before.sensors, after.sensors
    if new.pattern is not None:
        pattern_change = new.pattern - (0 if old.pattern is None else old.pattern)
        change += float(np.mean(pattern_change**2) / np.median(new.noise) ** 2)
    if before.line_offsets is not None and after.line_offsets is not None:
        change += TOLERANCE * np.abs(after.line_offsets - before.line_offsets).mean() / LINE_TOLERANCE
    # Outliers and misfit inflate the first estimates of the noise.
    noise_fell = np.median(old.noise) > (1.3 if iteration == 1 else 1.1) * np.median(new.noise)
    blur_changed = np.abs(after.frame_blur**2 - before.frame_blur**2).mean() > BLUR_TOLERANCE
    # In faint light a step may be small beside the noise and still large beside its own error.
    significant = change * sample_counts(patch_sums).mean() > 16
    unfinished = after.motion.field is None and iteration < 4 and (blur_changed or significant)
    return change < TOLERANCE and not (noise_fell or unfinished)


def _without_outlier_frames(calibration: Calibration) -> Calibration:
    weights = calibration.frame_weights
    kept = weights >= LEAST_WEIGHT * np.median(weights)
    kept[calibration.reference_position] = True
    if kept.all():
        return calibration
    indices = np.array(calibration.frames)
    reasons = dict.fromkeys(indices[~kept].tolist(), "too noisy, or too unlike the others")
    return replace(calibration.select(indices[kept].tolist()), left_out=calibration.left_out | reasons)
