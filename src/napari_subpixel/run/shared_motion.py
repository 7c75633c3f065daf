"""One motion for many planes: the clearest plane is measured, and the others follow it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..base.arrays import Window, binned, evenly_spaced
from ..base.steps import Steps, part
from ..calibrate.known import Known
from ..data.frames import Frames
from ..data.limits import Unusable
from ..model.calibration import Calibration
from .movie.chain import cut_between
from .movie.segments import Calibrator
from .task import Calibrations

SAMPLED_FRAMES = 3


def signal_to_noise(frames: Frames, window: Window) -> float:
    """The power of the scene's gradient over that of the noise, which sets how well frames register."""
    ratios, grey = [], frames.mixed(np.full(frames.channels, 1 / frames.channels))
    for position in evenly_spaced(len(frames), SAMPLED_FRAMES):
        picture = grey.read(position, window)[0]
        # Noise does not repeat from one line to the next, and a real gradient does.
        steps = [np.diff(lines, axis=1) for lines in (binned(picture, 2), binned(picture, 2).T)]
        power = sum(np.nansum(step[1:] * step[:-1], dtype=float) for step in steps)
        noise = np.nansum(np.abs(np.diff(np.diff(picture, axis=0), axis=1)), dtype=float)
        ratios.append(power / noise**2 if noise > 0 else 0.0)
    return float(np.median(ratios))


def follow(
    calibrate: Calibrator, region: Window | None, known: Known, leads: Calibrations
) -> Steps[Calibrations]:
    """Calibrate all but the motion, which is that of the leading plane and stays on its grid.

    Of a movie's segments, the first sets this plane's own PSF and prior. Without a `region`, each is studied
    where its lead was, since a held view moves with the scene.
    """
    segments, given = list(dict.fromkeys(leads.values())), known.priors
    own: dict[Calibration, Calibration] = {}
    for number, lead in enumerate(segments):
        if number and cut_between(segments[number - 1], lead):
            known = replace(known, priors=given)
        steps = _with_motion_of(lead, calibrate, region or lead.window, known)
        if found := (yield from part(steps, number / len(segments), (number + 1) / len(segments))):
            own[lead] = replace(found, motion=lead.motion)
            priors = found.with_reference(found.used_frames[-1], keep_grid=True).priors
            known = replace(known.with_psf_of(found), priors=priors)
    used = {lead: set(found.used_frames) for lead, found in own.items()}
    return {frame: own[lead] for frame, lead in leads.items() if frame in used.get(lead, ())}


def _with_motion_of(
    lead: Calibration, calibrate: Calibrator, region: Window, known: Known
) -> Steps[Calibration | None]:
    motion = lead.motion.relative_to(lead.reference_position)
    for reference in (lead.reference, None):  # the lead's reference may be blank in this plane
        own = replace(known.select(lead.frames, reference), motion=motion)
        with suppress(Unusable):
            return (yield from calibrate(region, own))
    return None
