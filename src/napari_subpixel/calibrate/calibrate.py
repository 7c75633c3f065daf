"""From frames to a calibration: coarse registration, joint refinement, then the PSF and the prior."""

from dataclasses import replace

import numpy as np
from scipy import fft

from ..base.arrays import Array, Window
from ..base.steps import Steps, part
from ..base.workers import Workers
from ..data.frames import Frames, mixture
from ..data.limits import Unusable
from ..model.calibration import Calibration
from ..model.psf import GaussianPSF
from ..model.sensor import Sensor
from ..solve.tiling import working_factor
from .colours import are_colours, colour_priors, correlation_of, gradient_covariance
from .known import Known
from .letterbox import inside_letterbox
from .lines import line_offsets
from .mosaic import refuse_mosaic
from .patches import Patches
from .refine import Unknowns, refine
from .registration.coarse import CoarseRegistration, coarse_registration
from .registration.overlay import fixed_to_camera
from .selection import FrameSelection
from .sensor.still_pattern import still_pattern
from .sensor.stuck import confirm_stuck_pixels, stuck_pixels
from .strength import choose_prior, usual_prior
from .thumbnails import Thumbnails, read_thumbnails

LEAST_SURROUNDINGS = 48  # input pixels round a region
WORKING_PSF = GaussianPSF(0.25)  # serves to register the frames, until theirs is known
LARGE_LOG_GAIN = 0.25  # a change of contrast beyond what a moving view causes


def surroundings(region: Window, frame_shape: tuple[int, int]) -> Window:
    """The part of the frames that is studied to calibrate a region, and in which its motion is sought."""
    return region.grown(max(LEAST_SURROUNDINGS, max(region.shape) // 4)).clipped(Window(0, 0, *frame_shape))


def calibrate(
    frames: Frames, region: Window, known: Known, factor: int, workers: Workers
) -> Steps[Calibration]:
    """Estimate whatever is not `known` of its frames, for a result of `region` `factor` times as fine.

    The motion comes from a mix of the channels. Each has its own sensor and prior, and a stain its own PSF.
    """
    frames = yield from part(frames.only(known.frames).spooled(surroundings(region, frames.shape)), 0, 0.05)
    frames = replace(frames, bounds=inside_letterbox(frames))
    thumbnails = yield from part(read_thumbnails(frames, workers), 0.05, 0.1)
    selection, recorded = FrameSelection.of(thumbnails, known), frames
    if (fixed := fixed_to_camera(thumbnails.images[selection.present])).any():
        frames = frames.without(thumbnails.in_frames(fixed, frames.shape))
        unmarked = yield from part(read_thumbnails(frames, workers), 0.1, 0.1)
        thumbnails = replace(unmarked, ceilings=thumbnails.ceilings)  # the marks stay in the result
    coarse = yield from part(_coarse_motion(thumbnails, selection, known), 0.1, 0.2)
    selection = selection.without(coarse.lost)
    patches = Patches.of(thumbnails, coarse.reference, working_factor(factor), workers)
    if frames.channels == 1 and not known.grey:
        refuse_mosaic(frames, patches)
    calibration = Calibration(
        frames=frames.indices,
        reference=frames.indices[coarse.reference],
        frame_shape=frames.shape,
        window=frames.bounds,
        motion=coarse.motion,
        psf=known.psf or WORKING_PSF,
        frame_blur=np.zeros((len(frames), 2)) if known.frame_blur is None else known.frame_blur,
        sensors=(),
        priors=(),
        featureless=coarse.featureless,
        psf_spread=known.psf_spread,
    ).select([frames.indices[position] for position in selection.present])

    grey = frames.mixed(thumbnails.shares)
    ceiling = (
        float(mixture(thumbnails.ceilings, thumbnails.shares)) if thumbnails.shares.min() >= 0 else np.inf
    )
    calibration = _with_initial_sensor(
        calibration, grey, thumbnails.grey_crops, coarse.gains[selection.present], ceiling, patches
    )
    if known.lines and not frames.cfa:
        calibration = replace(
            calibration, line_offsets=line_offsets(grey.only(calibration.frames), patches.windows)
        )
    kinds = known.kinds if known.motion is None else ()
    unknowns = Unknowns(
        kinds,
        blur=known.frame_blur is None,
        lines=True,
        drop_frames=True,
        recorded=recorded.mixed(thumbnails.shares),
        gain=known.gain if frames.channels == 1 else None,
    )
    calibration = yield from part(refine(grey, calibration, patches, unknowns), 0.2, 0.6)
    calibration = yield from part(_complete(frames, calibration, known, patches), 0.6, 1)
    return selection.completed(calibration)


def _complete(frames: Frames, grey: Calibration, known: Known, patches: Patches) -> Steps[Calibration]:
    """From the calibration of the channels' mix to the PSF, and to each channel's sensor and prior."""
    if frames.channels == 1:
        return _with_stuck_pixels((yield from _choose(frames, grey, known, patches)))
    covariance, shares = gradient_covariance(frames, patches), patches.thumbnails.shares
    correlation = correlation_of(covariance)
    stains = not are_colours(correlation) if known.stains is None else known.stains
    if not stains:
        grey = yield from part(_choose(frames.mixed(shares), grey, known.channel(0), patches), 0, 0.4)
    channels = []
    for number in range(frames.channels):
        own, channel = known.channel(number), frames.channel(number)
        start, middle, stop = 0.4 + 0.6 * (number + np.array([0, 0.5, 1])) / frames.channels
        found = yield from part(_with_own_sensor(channel, number, grey, own, patches), start, middle)
        if not stains:
            own = replace(own, psf=grey.psf, priors=own.priors or grey.priors)
        channels.append(
            _with_stuck_pixels((yield from part(_choose(channel, found, own, patches), middle, stop)))
        )
    priors = [channel.priors[0] for channel in channels]
    if not (stains or known.priors):
        priors = colour_priors(grey, [channel.sensors[0] for channel in channels], covariance, shares)
    errors = [channel.held_out_error for channel in channels if channel.held_out_error is not None]
    return replace(
        grey,
        psf=max((channel.psf for channel in channels), key=lambda psf: psf.reach),
        psf_spread=max(channel.psf_spread for channel in channels),
        stain_psfs=tuple(channel.psf for channel in channels if stains),
        correlation=None if stains else correlation,
        sensors=tuple(channel.sensors[0] for channel in channels),
        priors=tuple(priors),
        held_out_error=float(np.mean(errors)) if errors else None,
    )


def _with_stuck_pixels(calibration: Calibration) -> Calibration:
    return replace(calibration, sensors=(confirm_stuck_pixels(calibration),))


def _choose(frames: Frames, calibration: Calibration, known: Known, patches: Patches) -> Steps[Calibration]:
    """The PSF and the prior of one channel, as far as they are not known."""
    shared = still_pattern(frames, calibration, patches.windows)
    calibration = replace(
        calibration, sensors=(replace(calibration.sensors[0], shared=shared, offset=known.offset),)
    )
    if not (known.psf and known.priors):
        calibration = yield from choose_prior(frames, calibration, patches, known)
    return replace(calibration, priors=tuple(known.priors or calibration.priors))


def _coarse_motion(
    thumbnails: Thumbnails, selection: FrameSelection, known: Known
) -> Steps[CoarseRegistration]:
    if known.motion is not None:
        given = known.reference_position
        reference = int(selection.present[0]) if given is None else given
        gains = np.ones(len(thumbnails.indices))
        return CoarseRegistration(known.motion.relative_to(reference), reference, {}, gains)
    coarse = yield from coarse_registration(thumbnails, selection.present, known.reference_position)
    if len(coarse.lost) == len(selection.present) - 1 > 0:
        raise Unusable(
            f"No other frame matches frame {thumbnails.indices[coarse.reference]}. Choose another reference."
        )
    return coarse


def _with_own_sensor(
    channel: Frames, number: int, grey: Calibration, known: Known, patches: Patches
) -> Steps[Calibration]:
    crops, ceiling = patches.thumbnails.crops[:, number], patches.thumbnails.ceilings[number]
    grey = replace(grey, psf=known.psf or grey.psf)
    calibration = _with_initial_sensor(grey, channel, crops, grey.sensors[0].gains, ceiling, patches)
    return refine(channel, calibration, patches, Unknowns(gain=known.gain))


def _with_initial_sensor(
    calibration: Calibration, frames: Frames, crops: Array, gains: Array, ceiling: float, patches: Patches
) -> Calibration:
    """A first sensor and prior for one channel, from the middle of each frame.

    Texture counts as noise here. Too high a noise only smooths the first image; too low a one rejects data.
    """
    crops = crops[np.isin(frames.indices, calibration.frames)]
    valid = np.isfinite(crops)
    means = np.sum(crops, axis=(1, 2), where=valid, dtype=float) / np.maximum(valid.sum(axis=(1, 2)), 1)
    level = float(means[calibration.reference_position])
    # Small changes of exposure are left to the fit, which is not misled by a view that moves.
    large = np.abs(np.log(gains)) > LARGE_LOG_GAIN
    gains, offsets = np.where(large, gains, 1), np.where(large, means - gains * level, 0)
    crops = np.where(valid, (crops - means[:, None, None]) / gains[:, None, None], 0).astype(np.float32)
    if frames.cfa:  # the samples of one site
        crops = max((crops[:, y::2, x::2] for y, x in np.ndindex(2, 2)), key=np.count_nonzero)
    down, across = np.diff(crops, axis=1), np.diff(crops, axis=2)
    # A floor in the frames' own units keeps a flat or noiseless channel from dividing by zero.
    smallest = max(1e-3 * float(np.abs(crops).mean()), 1e-6 * abs(level)) or 1.0
    # For white noise, the mean absolute mixed difference is 2 sqrt(2 / pi) deviations.
    noise = 0.63 * float(np.median(np.abs(np.diff(down, axis=2)).mean(axis=(1, 2))))
    # A fine lattice raises that as noise does, but only a few of the frequencies.
    noise = max(min(noise, float(np.quantile(np.abs(fft.dctn(crops[0], norm="ortho")), 0.9))), smallest)
    gradient = max(0.75 * float(np.abs(down).mean() + np.abs(across).mean()), smallest)
    stuck = stuck_pixels(frames.only(calibration.frames), noise)
    sensor = Sensor(gains, offsets, gains * noise, level, ceiling=float(ceiling), stuck=stuck)
    return replace(calibration, sensors=(sensor,), priors=(usual_prior(gradient, patches.factor),))
