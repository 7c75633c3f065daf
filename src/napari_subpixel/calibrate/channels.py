"""Once the motion is known: the PSF, and each channel's sensor and prior, for colours or for stains."""

from dataclasses import replace

import numpy as np

from ..base.steps import Steps, part
from ..data.frames import Frames
from ..model.calibration import Calibration
from .colours import are_colours, colour_priors, correlation_of, gradient_covariance
from .known import Known
from .patches import Patches
from .refine import Unknowns, refine
from .sensor.initial import with_initial_sensor
from .sensor.still_pattern import still_pattern
from .sensor.stuck import confirm_stuck_pixels
from .strength import choose_prior


def calibrate_channels(
    frames: Frames, grey: Calibration, known: Known, patches: Patches
) -> Steps[Calibration]:
    """`grey` is the calibration of the channels' mix."""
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
        found = yield from part(_choose(channel, found, own, patches), middle, stop)
        channels.append(_with_stuck_pixels(found))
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


def _with_own_sensor(
    channel: Frames, number: int, grey: Calibration, known: Known, patches: Patches
) -> Steps[Calibration]:
    crops, ceiling = patches.thumbnails.crops[:, number], patches.thumbnails.ceilings[number]
    grey = replace(grey, psf=known.psf or grey.psf)
    calibration = with_initial_sensor(grey, channel, crops, grey.sensors[0].gains, ceiling, patches)
    return refine(channel, calibration, patches, Unknowns(gain=known.gain))
