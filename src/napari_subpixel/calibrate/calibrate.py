"""From frames to a calibration: thumbnails, track, refine, then choose the PSF and the prior."""

from dataclasses import replace

import numpy as np

from ..base.arrays import Array, Window
from ..base.steps import Steps, part
from ..base.workers import Workers
from ..data.frames import Frames, mixture
from ..data.limits import Unusable
from ..model.calibration import Calibration
from ..model.motion import MotionKind
from ..model.psf import GaussianPSF
from ..model.sensor import Sensor
from ..solve.tiling import working_factor
from .known import Known
from .letterbox import inside_letterbox
from .patches import Patches
from .refine import Unknowns, refine
from .registration.coarse import CoarseRegistration, coarse_registration
from .selection import FrameSelection
from .sensor.stuck import only_if_certain, stuck_pixels
from .strength import choose_prior, usual_prior
from .thumbnails import Thumbnails, read_thumbnails

LEAST_SURROUNDINGS = 48  # input pixels round a region
WORKING_PSF = GaussianPSF(0.25)  # serves to register the frames, until theirs is known


def surroundings(region: Window, frame_shape: tuple[int, int]) -> Window:
    """The part of the frames that is studied to calibrate a region, and in which its motion is sought."""
    return region.grown(max(LEAST_SURROUNDINGS, max(region.shape) // 4)).clipped(Window(0, 0, *frame_shape))


def calibrate(
    frames: Frames, region: Window, known: Known, factor: int, workers: Workers
) -> Steps[Calibration]:
    """Estimate whatever is not `known` of its frames, for a result of `region` `factor` times as fine.

    The motion and the blur come from a mix of the channels; each channel has its own sensor and prior.
    """
    frames = yield from part(frames.only(known.frames).spooled(surroundings(region, frames.shape)), 0, 0.05)
    frames = replace(frames, bounds=inside_letterbox(frames))
    seen = yield from part(read_thumbnails(frames, workers), 0.05, 0.1)
    selection = FrameSelection.of(seen, known)
    tracked = yield from part(_coarse_motion(seen, selection, known), 0.1, 0.2)
    selection = selection.without(tracked.lost)
    patches = Patches.of(seen, tracked.reference, working_factor(factor), workers)
    found = Calibration(
        frames=frames.indices,
        reference=frames.indices[tracked.reference],
        frame_shape=frames.shape,
        window=frames.bounds,
        motion=tracked.motion,
        psf=known.psf or WORKING_PSF,
        frame_blur=np.zeros((len(frames), 2)) if known.frame_blur is None else known.frame_blur,
        sensors=(),
        priors=(),
        featureless=tracked.featureless,
    ).select([frames.indices[position] for position in selection.present])

    grey = frames.mixed(seen.shares)
    ceiling = float(mixture(seen.ceilings, seen.shares)) if seen.shares.min() >= 0 else np.inf
    found = _with_rough_sensor(
        found, grey, seen.grey_crops, tracked.gains[selection.present], ceiling, patches
    )
    unknowns = Unknowns(_kinds(known, tracked), blur=known.frame_blur is None, frames=True)
    found = yield from part(refine(grey, found, patches, unknowns), 0.2, 0.6)
    middle = 1.0 if frames.channels == 1 else 0.7
    if known.psf is None or (frames.channels == 1 and known.priors is None):
        found = yield from part(choose_prior(grey, found, patches, find_psf=known.psf is None), 0.6, middle)

    channels = [found] if frames.channels == 1 else []
    for number in range(len(channels), frames.channels):
        start, stop = middle + (1 - middle) * np.array([number, number + 1]) / frames.channels
        channels.append((yield from part(_channel(frames, number, found, known, patches), start, stop)))
    sensors = tuple(only_if_certain(channel) for channel in channels)
    priors = tuple(known.priors or (channel.priors[0] for channel in channels))
    return selection.completed(replace(found, sensors=sensors, priors=priors))


def _kinds(known: Known, tracked: CoarseRegistration) -> tuple[MotionKind, ...]:
    if known.motion is not None:
        return ()
    return known.kinds[:1] if tracked.featureless else known.kinds


def _coarse_motion(seen: Thumbnails, selection: FrameSelection, known: Known) -> Steps[CoarseRegistration]:
    if known.motion is not None:
        reference = (
            int(selection.present[0]) if known.reference_position is None else known.reference_position
        )
        return CoarseRegistration(
            known.motion.relative_to(reference), reference, {}, np.ones(len(seen.indices))
        )
    tracked = yield from coarse_registration(seen, selection.present, known.reference_position)
    if len(tracked.lost) == len(selection.present) - 1 > 0:
        raise Unusable(
            f"No other frame matches frame {seen.indices[tracked.reference]}. Choose another reference."
        )
    return tracked


def _channel(
    frames: Frames, number: int, shared: Calibration, known: Known, patches: Patches
) -> Steps[Calibration]:
    channel, seen = frames.channel(number), patches.thumbnails
    found = _with_rough_sensor(
        shared, channel, seen.crops[:, number], shared.sensors[0].gains, seen.ceilings[number], patches
    )
    found = yield from part(refine(channel, found, patches, Unknowns()), 0, 0.5)
    if known.priors is None:
        found = yield from part(choose_prior(channel, found, patches, find_psf=False), 0.5, 1)
    return found


def _with_rough_sensor(
    found: Calibration, frames: Frames, crops: Array, gains: Array, ceiling: float, patches: Patches
) -> Calibration:
    """From the middle of each frame of one channel. Texture counts as noise here: the safe way to err."""
    crops = crops[np.isin(frames.indices, found.frames)]
    known = np.isfinite(crops)
    means = np.sum(crops, axis=(1, 2), where=known, dtype=float) / np.maximum(known.sum(axis=(1, 2)), 1)
    level = float(means[found.reference_position])
    # Small changes of exposure are left to the fit, which is not misled by a view that moves.
    exposed = np.abs(np.log(gains)) > 0.25
    gains, offsets = np.where(exposed, gains, 1), np.where(exposed, means - gains * level, 0)
    crops = np.where(known, (crops - means[:, None, None]) / gains[:, None, None], 0).astype(np.float32)
    down, across = np.diff(crops, axis=1), np.diff(crops, axis=2)
    smallest = max(1e-3 * float(np.abs(crops).mean()), 1e-6 * abs(level)) or 1.0
    noise = 0.63 * np.abs(np.diff(down, axis=2)).mean(axis=(1, 2), dtype=float)
    typical = max(float(np.median(noise)), smallest)
    slope = max(0.75 * float(np.abs(down).mean() + np.abs(across).mean()), smallest)
    stuck = stuck_pixels(frames.only(found.frames), typical)
    sensor = Sensor(
        gains, offsets, gains * np.maximum(noise, typical), level, ceiling=float(ceiling), stuck=stuck
    )
    return replace(found, sensors=(sensor,), priors=(usual_prior(slope, patches.factor),))
