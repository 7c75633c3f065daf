"""From frames to a calibration: glance, track, refine, then choose the PSF and the prior."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from ..arrays import Array
from ..calibration import Calibration
from ..frames import Frames
from ..limits import Unusable
from ..model.motion import Motion, MotionKind
from ..model.prior import Prior
from ..model.psf import GaussianPSF
from ..model.sensor import Sensor
from ..steps import Steps, part
from ..workers import Workers
from .glance import Glance, glance
from .known import Known
from .patches import patches
from .refine import Survey, Unknowns, refine
from .strength import choose_prior, usual_prior
from .stuck import stuck_pixels
from .track import track

MOST_NODES = 2_000_000  # of a dense field, over all frames


def calibrate(frames: Frames, known: Known, factor: int, workers: Workers) -> Steps[Calibration]:
    """Estimate whatever is not `known`, for a result `factor` times as fine."""
    seen = yield from part(glance(frames, workers), 0, 0.1)
    reasons, copies = _screen(frames, seen, known)
    candidates = np.array([position for position in range(len(frames)) if position not in reasons])
    if isinstance(known.motion, Motion):
        reference = int(candidates[0]) if known.reference is None else known.reference
        motion, kinds = known.motion.relative_to(reference), ()
    else:
        tracked = yield from part(track(seen, candidates, known.reference), 0.1, 0.2)
        motion, reference, reasons = tracked.motion, tracked.reference, reasons | tracked.lost
        kinds = get_args(MotionKind) if known.motion == "auto" else (known.motion,)
        if len(tracked.lost) == len(candidates) - 1 > 0:
            raise Unusable(
                f"No other frame matches frame {frames.indices[reference]}. Choose another reference."
            )

    block = 8
    while len(frames) * frames.bounds.area / block**2 > MOST_NODES and block < 32:
        block *= 2
    survey = Survey(seen, patches(frames.bounds, seen, reference, block), block, min(factor, 4), workers)
    sensor, prior = _first_guess(seen.crops.mean(axis=1), seen.ceilings.mean(), survey.factor)
    whole = Calibration(
        frames=frames.indices,
        reference=frames.indices[reference],
        frame_shape=frames.shape,
        window=frames.bounds,
        motion=motion,
        psf=known.psf or GaussianPSF(0.25),
        frame_blur=np.zeros((len(frames), 2)) if known.frame_blur is None else known.frame_blur,
        sensors=(sensor,),
        priors=(prior,),
        left_out={frames.indices[position]: reason for position, reason in reasons.items()},
    )
    used = np.flatnonzero(whole.used)
    whole = replace(whole, sensors=(_with_stuck(sensor, frames.select(used).grey()),))
    unknowns = Unknowns(kinds, blur=known.frame_blur is None, frames=True)
    shared = whole.select(frames.select(used).indices)
    shared = yield from part(refine(frames.select(used).grey(), shared, survey, unknowns), 0.2, 0.7)
    used = np.flatnonzero(np.isin(frames.indices, shared.frames))
    if known.psf is None:
        grey = frames.select(used).grey()
        prior, psf = yield from part(choose_prior(grey, shared, survey, find_psf=True), 0.7, 0.8)
        shared = replace(shared, psf=psf)

    sensors, priors = [], []
    for number in range(frames.channels):
        channel, own = frames.select(used).channel(number), shared
        start, stop = 0.8 + 0.2 * np.array([number, number + 1]) / frames.channels
        if frames.channels > 1:
            sensor, prior = _first_guess(seen.crops[:, number], seen.ceilings[number], survey.factor)
            own = replace(shared, sensors=(_with_stuck(sensor.select(used), channel),), priors=(prior,))
            own = yield from part(refine(channel, own, survey, Unknowns()), start, (start + stop) / 2)
        if not _stuck_for_certain(own):
            own = replace(own, sensors=(replace(own.sensors[0], stuck=None),))
        sensors.append(own.sensors[0])
        if known.priors is None and (known.psf is not None or frames.channels > 1):
            prior, _ = yield from part(
                choose_prior(channel, own, survey, find_psf=False), (start + stop) / 2, stop
            )
        priors.append(prior)
    return _completed(
        whole, replace(shared, sensors=tuple(sensors), priors=tuple(known.priors or priors)), used, copies
    )


def _screen(frames: Frames, seen: Glance, known: Known) -> tuple[dict[int, str], dict[int, int]]:
    """Why frames cannot be used at all, and which frames repeat which; all by position."""
    reasons = dict.fromkeys(known.excluded, "excluded")
    if isinstance(known.motion, Motion):
        reasons |= dict.fromkeys(np.flatnonzero(~known.motion.known).tolist(), "no motion was given")
    reasons = dict.fromkeys(np.flatnonzero(~seen.varied).tolist(), "blank") | reasons
    if len(reasons) == len(frames):
        causes = " or ".join(sorted(set(reasons.values())))
        raise Unusable(f"No frame is left to work with ({causes}). Check the stack, its axes and the mask.")
    if known.reference in reasons:
        raise Unusable(
            f"Frame {frames.indices[known.reference]} cannot be the reference ({reasons[known.reference]}). "
            "Choose another, or none."
        )
    originals: dict[bytes, int] = {}
    copies = {}
    for position in sorted(set(range(len(frames))) - set(reasons), key=lambda p: (p != known.reference, p)):
        original = originals.setdefault(
            seen.thumbnails[position].tobytes() + seen.crops[position].tobytes(), position
        )
        if original != position:
            copies[position], reasons[position] = original, "an exact copy of another frame"
    return reasons, copies


def _first_guess(crops: Array, ceiling: float, factor: int) -> tuple[Sensor, Prior]:
    """From the middle of each frame. Texture counts as noise here, which is the safe way to err."""
    known = np.isfinite(crops)
    level = float(np.mean(crops, where=known, dtype=float)) if known.any() else 0.0
    crops = np.where(known, crops - np.float32(level), 0)
    steps = np.diff(crops, axis=1)
    smallest = max(1e-3 * float(np.abs(crops).mean()), 1e-6 * abs(level)) or 1.0
    noise = np.abs(np.diff(steps, axis=2)).mean(axis=(1, 2), dtype=float) * 0.63
    noise = np.maximum(noise, max(np.median(noise), smallest))
    slope = max(1.5 * float(np.abs(steps).mean()), smallest)
    return replace(Sensor.plain(noise), level=level, ceiling=float(ceiling)), usual_prior(slope, factor)


def _with_stuck(sensor: Sensor, frames: Frames) -> Sensor:
    stuck = stuck_pixels(frames, float(np.median(sensor.noise)))
    return replace(sensor, stuck=stuck if len(stuck) else None)


def _stuck_for_certain(calibration: Calibration) -> bool:
    """Whether no star could stay within one pixel: the scene moves too far, or the optics are too soft."""
    shifts = calibration.motion.shifts(calibration.frame_shape)
    moves = (np.quantile(shifts, 0.8, axis=0) - np.quantile(shifts, 0.2, axis=0)).max() > 1
    return bool(moves or abs(calibration.psf.transfer(np.zeros(1), np.array([0.5]))[0, 0]) < 0.3)


def _completed(whole: Calibration, found: Calibration, used: Array, copies: dict[int, int]) -> Calibration:
    """Put what was found for the used frames among all frames. A copy lies where its original does."""

    def spread(values: Any, blank: float) -> Array:
        full = np.full((len(whole.frames), *values.shape[1:]), blank, values.dtype)
        full[used] = values
        full[list(copies)] = full[list(copies.values())]
        return full

    motion = found.motion
    field = None if motion.field is None else spread(motion.field, 0)
    sensors = (
        replace(
            sensor,
            gains=spread(sensor.gains, 1),
            offsets=spread(sensor.offsets, 0),
            noise=spread(sensor.noise, np.nan),
        )
        for sensor in found.sensors
    )
    return replace(
        found,
        frames=whole.frames,
        motion=replace(motion, matrices=spread(motion.matrices, np.nan), field=field),
        frame_blur=spread(found.frame_blur, 0),
        sensors=tuple(sensors),
        left_out=dict(sorted((whole.left_out | found.left_out).items())),
    )
