"""One motion for many planes: the clearest plane is measured, and the others follow it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Window, binned
from ..calibration import Calibration
from ..frames import Frames
from ..limits import Unusable
from ..pipeline import calibrating
from ..settings import Settings
from ..steps import Steps, part
from .chain import cut_between, used_frames
from .timeline import Timeline, counted_from_start
from .values import Homes

SAMPLED_FRAMES = 3


def clarity(frames: Frames, window: Window) -> float:
    """The power of the scene's slopes over that of the noise, which is what registration lives on."""
    ratios = []
    for position in np.unique(np.linspace(0, len(frames) - 1, SAMPLED_FRAMES).astype(int)):
        picture = frames.grey().read(position, window)[0]
        # Noise does not repeat from one line to the next, and a real slope does.
        slopes = [np.diff(lines, axis=1) for lines in (binned(picture, 2), binned(picture, 2).T)]
        power = sum(np.nansum(slope[1:] * slope[:-1], dtype=float) for slope in slopes)
        noise = np.nansum(np.abs(np.diff(np.diff(picture, axis=0), axis=1)), dtype=float)
        ratios.append(power / noise**2 if noise > 0 else 0.0)
    return float(np.median(ratios))


def following(stack: Any, settings: Settings, lead: Calibration) -> Steps[Calibration]:
    """Calibrate all but the motion, which is the lead's and stays on the lead's grid."""
    motion = lead.motion.relative_to(lead.reference_position)
    settings = replace(settings, motion=motion, shifts=None)
    try:
        own = yield from calibrating(stack, replace(settings, reference=lead.reference))
    except Unusable:  # the lead's reference may be blank in this plane
        own = yield from calibrating(stack, replace(settings, reference=None))
    return replace(own, motion=lead.motion)


def following_all(stack: Any, settings: Settings, timeline: Timeline, leads: Homes) -> Steps[Homes]:
    """`following`, for each stretch of a movie. The first sets this plane's own PSF and prior."""
    settings = counted_from_start(stack, settings)
    stretches, given = list(dict.fromkeys(leads.values())), settings.priors
    own: dict[Calibration, Calibration] = {}
    for number, lead in enumerate(stretches):
        if timeline.sliding.stabilise:  # the region has moved with the scene
            settings = replace(settings, region=lead.window.slices)
        if number and cut_between(stretches[number - 1], lead):
            settings = replace(settings, priors=given)
        steps = following(stack, timeline.narrowed(settings, lead.frames, lead.reference), lead)
        try:
            own[lead] = found = yield from part(steps, number / len(stretches), (number + 1) / len(stretches))
        except Unusable:
            continue
        priors = found.with_reference(used_frames(found)[-1], keep_grid=True).priors
        settings = replace(settings, priors=priors, psf=found.psf if settings.psf is None else settings.psf)
    return {
        frame: own[lead] for frame, lead in leads.items() if lead in own and frame in used_frames(own[lead])
    }
