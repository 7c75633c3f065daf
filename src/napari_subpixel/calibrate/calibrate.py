"""From frames to a calibration: coarse registration, joint refinement, then the PSF and the prior."""

from dataclasses import replace

import numpy as np

from ..base.arrays import Window
from ..base.steps import Steps, part
from ..base.workers import Workers
from ..data.frames import Frames, mixture
from ..data.limits import Unusable
from ..model.calibration import Calibration
from ..model.psf import GaussianPSF
from ..solve.tiling import working_factor
from .channels import calibrate_channels
from .known import Known
from .letterbox import inside_letterbox
from .lines import line_offsets
from .mosaic import refuse_mosaic
from .patches import Patches
from .refine import Unknowns, refine
from .registration.coarse import CoarseRegistration, coarse_registration
from .registration.overlay import fixed_to_camera
from .selection import FrameSelection
from .sensor.initial import with_initial_sensor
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
    calibration = with_initial_sensor(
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
    calibration = yield from part(calibrate_channels(frames, calibration, known, patches), 0.6, 1)
    return selection.completed(calibration)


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
