"""The motion and the sensor, refined by turns with the image on sample patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Array, Window
from ..calibration import Calibration
from ..frames import Frames
from ..model.motion import MotionKind
from ..steps import Step, Steps, part
from ..workers import Workers
from .field_fit import fit_field
from .flow import first_field
from .glance import Glance
from .motion_fit import fit_matrices, movement
from .noise import fit_noise
from .patches import cover
from .photometry import fit_frames, fit_pattern, shows_pattern
from .residuals import Findings, sample_counts, study

MOST_ROUNDS = 9
SETTLED = 0.05  # change of the prediction, in noise variances, after which a round would change little
FEEBLEST = 0.02  # of the typical frame's weight


@dataclass(frozen=True)
class Survey:
    """Where and how finely the frames are studied."""

    glance: Glance
    patches: Sequence[Window]
    block: int
    """The side of the blocks that each get their own pull; also the spacing of a dense field."""
    factor: int
    workers: Workers


@dataclass(frozen=True)
class Unknowns:
    """What is to be estimated beside the sensor."""

    kinds: Sequence[MotionKind] = ()
    """The motion models to choose from, simplest first. None: the motion is known."""
    blur: bool = False
    frames: bool = False
    """Whether frames that do not fit are dropped."""


def refine(
    frames: Frames, calibration: Calibration, survey: Survey, unknowns: Unknowns
) -> Steps[Calibration]:
    """Improve a calibration of one channel, which uses every one of `frames`."""
    if len(frames) < 2:  # nothing to compare
        return calibration
    matrix_kinds = [kind for kind in unknowns.kinds if kind != "dense"] or ["affine"]
    floor = 1e-3 * calibration.priors[0].slope
    dense = patterned = wary = False
    left_out: dict[int, str] = {}
    for turn in range(MOST_ROUNDS):
        windows = survey.patches
        if dense and calibration.motion.field is None:
            done = 1 - 0.6**turn
            motion = yield from part(first_field(survey.glance, calibration, survey.block), done, done)
            calibration = replace(calibration, motion=motion)
        if dense or patterned:  # both have a value everywhere
            windows = cover(calibration.window, len(frames), survey.factor, survey.block)
        findings: list[Findings] = []
        for found in survey.workers.map(
            partial(study, frames, calibration, survey.factor, survey.block, wary=wary), windows
        ):
            findings.append(found)
            yield Step("Refining the motion", 1 - 0.6 ** (turn + len(findings) / len(windows)))

        [old], [prior], reference = calibration.sensors, calibration.priors, calibration.reference_position
        noise = fit_noise(findings, (old.noise / old.gains) ** 2, reference)
        sensor, frame_blur = fit_frames(old, calibration.frame_blur, findings, noise, floor)
        wary = noise.astray > 0.03
        moved = 0.0
        if patterned:
            pattern = fit_pattern(old.pattern, calibration.window, findings)
            change = pattern if old.pattern is None else pattern - old.pattern
            moved = float(np.mean(change**2) / np.median(sensor.noise) ** 2)
            sensor = replace(sensor, pattern=pattern)
        motion, warps, was = calibration.motion, False, (dense, patterned)
        if dense:
            motion = fit_field(motion, findings, survey.block, calibration.window).relative_to(reference)
        elif unknowns.kinds:
            motion, warps = fit_matrices(motion, findings, survey.block, calibration.window, matrix_kinds)
            motion = motion.relative_to(reference)
        moved += movement(calibration.motion, motion, findings, survey.block)
        # After a long first step, what is left may still be the coarse registration's error.
        dense |= "dense" in unknowns.kinds and (
            len(unknowns.kinds) == 1 or (warps and (turn > 0 or moved < 1))
        )
        patterned |= turn > 0 and _scene_moves(calibration) and shows_pattern(findings)

        reblurred = unknowns.blur and np.abs(frame_blur**2 - calibration.frame_blur**2).mean() > 0.015
        slope = max(float(np.sqrt(np.mean([found.slope**2 for found in findings]))), floor)
        calibration = replace(
            calibration,
            motion=motion,
            sensors=(sensor.relative_to(reference),),
            frame_blur=frame_blur if unknowns.blur else calibration.frame_blur,
            priors=(replace(prior, slope=slope),),
        )
        if turn and unknowns.frames and (reasons := _misfits(calibration)):
            left_out |= reasons
            kept = np.flatnonzero([index not in reasons for index in frames.indices])
            frames = frames.select(kept)
            calibration = calibration.select(frames.indices)
        # Outliers and misfit inflate the first estimates of the noise.
        quieter = np.median(old.noise) > (1.3 if turn == 1 else 1.1) * np.median(sensor.noise)
        # In faint light a step may be small beside the noise and still large beside its own error.
        unsure = not dense and turn < 4 and (reblurred or moved * sample_counts(findings).mean() > 16)
        if turn and moved < SETTLED and not unsure and not quieter and was == (dense, patterned):
            break
    return replace(calibration, left_out=left_out)


def _scene_moves(calibration: Calibration) -> bool:
    """Whether frames lie far enough apart for the sensor's pattern to be told from the scene."""
    shifts = calibration.motion.shifts(calibration.frame_shape)
    distances = np.hypot(*(shifts - np.median(shifts, axis=0)).T)
    return len(shifts) >= 5 and bool(np.median(distances) > 0.8)


def _misfits(calibration: Calibration) -> dict[int, str]:
    weights: Array = calibration.frame_weights
    return {
        index: "too noisy, or too unlike the others"
        for index, feeble in zip(calibration.frames, weights < FEEBLEST * np.median(weights), strict=True)
        if feeble and index != calibration.reference
    }
