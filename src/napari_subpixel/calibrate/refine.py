"""The motion and the sensor, refined by turns with the image on sample patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..base.steps import Step, Steps, part
from ..data.frames import Frames
from ..model.calibration import Calibration
from ..model.motion import MotionKind
from .patches import Patches
from .registration.dense import fit_field
from .registration.optical_flow import first_field
from .registration.parametric import fit_matrices, movement
from .residuals import ResidualSums, residual_sums, sample_counts
from .sensor.noise import fit_noise
from .sensor.pattern import fit_pattern, shows_pattern
from .sensor.photometry import fit_frames

MOST_ROUNDS = 9
SETTLED = 0.05  # change of the prediction, in noise variances, after which a round would change little
FEEBLEST = 0.02  # of the typical frame's weight


@dataclass(frozen=True)
class Unknowns:
    """What is to be estimated beside the sensor."""

    kinds: Sequence[MotionKind] = ()
    """The motion models to choose from, simplest first. Empty if the motion is known."""
    blur: bool = False
    frames: bool = False
    """Whether frames that do not fit are dropped."""


class Needs(NamedTuple):
    """What the rounds so far have shown that the frames call for."""

    dense: bool = False
    pattern: bool = False
    wary: bool = False


def refine(
    frames: Frames, calibration: Calibration, patches: Patches, unknowns: Unknowns
) -> Steps[Calibration]:
    """Improve a calibration of one channel. It holds only frames that are used, and so does the result."""
    needs, moved, least = Needs(), np.inf, 1e-3 * calibration.priors[0].slope
    for turn in range(MOST_ROUNDS if len(calibration.frames) > 1 else 0):
        start, stop = 1 - 0.6**turn, 1 - 0.6 ** (turn + 1)
        if needs.dense and calibration.motion.field is None:
            motion = yield from part(
                first_field(patches.thumbnails, calibration, patches.block), start, start
            )
            calibration = replace(calibration, motion=motion)
        findings = yield from part(_study(frames, calibration, patches, needs), start, stop)
        before, needed = calibration, needs
        calibration, needs = _improved(calibration, findings, patches, unknowns, needs, least, first=not turn)
        moved, last_moved = movement(before.motion, calibration.motion, findings, patches.block), moved
        # Steps that no longer shrink follow the model's error, not the frames.
        stalled = turn > 1 and not (needs.dense or needs.pattern) and moved > max(0.6 * last_moved, SETTLED)
        settled = (
            turn
            and needs[:2] == needed[:2]
            and (stalled or _settled(before, calibration, findings, moved, turn))
        )
        if (settled or turn > 1) and unknowns.frames:
            calibration = _without_misfits(calibration)
        if settled:
            break
    return calibration


def _study(
    frames: Frames, calibration: Calibration, patches: Patches, needs: Needs
) -> Steps[list[ResidualSums]]:
    # A field and a pattern have a value everywhere.
    windows = patches.cover() if needs.dense or needs.pattern else patches.windows
    work = partial(
        residual_sums,
        frames.only(calibration.frames),
        calibration,
        patches.factor,
        patches.block,
        wary=needs.wary,
    )
    findings = []
    for found in patches.workers.map(work, windows):
        findings.append(found)
        yield Step("Refining the motion", len(findings) / len(windows))
    return findings


def _improved(
    calibration: Calibration,
    findings: list[ResidualSums],
    patches: Patches,
    unknowns: Unknowns,
    needs: Needs,
    least: float,
    *,
    first: bool,
) -> tuple[Calibration, Needs]:
    """One step of everything that is unknown. `least` bounds the noise and the slope from below."""
    [sensor], [prior], reference = calibration.sensors, calibration.priors, calibration.reference_position
    noise = fit_noise(findings, sensor.light_variances, reference)
    sensor, frame_blur = fit_frames(sensor, calibration.frame_blur, findings, noise, least)
    if needs.pattern:
        sensor = replace(sensor, pattern=fit_pattern(sensor.pattern, calibration.window, findings))

    motion, dense = calibration.motion, needs.dense
    if dense:
        motion = fit_field(motion, findings, patches.block, calibration.window).relative_to(reference)
    elif unknowns.kinds:
        kinds = [kind for kind in unknowns.kinds if kind != "dense"]
        motion, warps = fit_matrices(motion, findings, patches.block, calibration.window, kinds or ["affine"])
        motion = motion.relative_to(reference)
        # After a long first step, what is left may still be the coarse registration's error.
        warps = warps and not (first and movement(calibration.motion, motion, findings, patches.block) > 1)
        dense = "dense" in unknowns.kinds and (warps or not kinds)

    slope = max(float(np.sqrt(np.mean([found.slope**2 for found in findings]))), least)
    improved = replace(
        calibration,
        motion=motion,
        sensors=(sensor.relative_to(reference),),
        frame_blur=frame_blur if unknowns.blur else calibration.frame_blur,
        priors=(replace(prior, slope=slope),),
    )
    pattern = needs.pattern or (not first and shows_pattern(calibration, findings))
    return improved, Needs(dense, pattern, wary=noise.astray > 0.03)


def _settled(
    before: Calibration, after: Calibration, findings: list[ResidualSums], moved: float, turn: int
) -> bool:
    [old], [new] = before.sensors, after.sensors
    if new.pattern is not None:
        change = new.pattern - (0 if old.pattern is None else old.pattern)
        moved += float(np.mean(change**2) / np.median(new.noise) ** 2)
    # Outliers and misfit inflate the first estimates of the noise.
    quieter = np.median(old.noise) > (1.3 if turn == 1 else 1.1) * np.median(new.noise)
    reblurred = np.abs(after.frame_blur**2 - before.frame_blur**2).mean() > 0.015
    regained = np.abs(new.gains / old.gains - 1).max() > 0.1
    # In faint light a step may be small beside the noise and still large beside its own error.
    significant = moved * sample_counts(findings).mean() > 16
    unsure = after.motion.field is None and turn < 4 and (reblurred or regained or significant)
    return moved < SETTLED and not (quieter or unsure)


def _without_misfits(calibration: Calibration) -> Calibration:
    weights = calibration.frame_weights
    kept = weights >= FEEBLEST * np.median(weights)
    kept[calibration.reference_position] = True
    if kept.all():
        return calibration
    indices = np.array(calibration.frames)
    reasons = dict.fromkeys(indices[~kept].tolist(), "too noisy, or too unlike the others")
    return replace(calibration.select(indices[kept].tolist()), left_out=calibration.left_out | reasons)
