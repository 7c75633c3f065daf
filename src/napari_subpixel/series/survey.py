"""The two halves of a series: calibrating its planes, and turning calibrations into recipes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..limits import Unusable
from ..pipeline import calibrating
from ..settings import Settings
from ..source import open_frames, region_window
from ..stack import finest, shape_of
from ..steps import Step, Steps, part
from .chain import used_frames
from .movie import Movie
from .planes import looped_axes, plane_of
from .recipe import Recipe
from .sharing import clarity, following, following_all
from .timeline import Timeline
from .tracking import tracking
from .values import Homes, Index, Sliding

CALIBRATING = 0.4  # the share of a plane's time, for the progress bar


def series_calibration(
    stacks: Sequence[Any],
    settings: Settings,
    *,
    shared_motion: bool = False,
    sliding: Sliding | None = None,
    then: Callable[[int, Index, Homes], Steps[None]] | None = None,
) -> Steps[list[dict[Index, Homes]]]:
    """Calibrate every plane of a stack and its siblings: for each of them, `Series.calibrations`.

    `then` is a job to run after each plane. It gets the array's number, the plane's index and its homes.
    """
    planes = {
        (number, index): plane_of(stack, settings, index)
        for number, stack in enumerate(stacks)
        for index in np.ndindex(*looped_axes(stack, settings).values())
    }
    order = list(planes)
    if shared_motion and len(planes) > 1:
        scores = {}
        for key, (stack, own) in planes.items():
            yield Step("Finding the clearest plane", 0.0)
            frames = open_frames(stack, own)
            scores[key] = clarity(frames, region_window(settings.region, frames.shape))
        order.sort(key=scores.__getitem__, reverse=True)

    found: list[dict[Index, Homes]] = [{} for _ in stacks]
    lead: Homes = {}
    refusals: list[Unusable] = []
    for done, (number, index) in enumerate(order):
        start, middle, stop = ((done + share) / len(order) for share in (0, CALIBRATING if then else 1, 1))
        steps = _calibrating(*planes[number, index], sliding, lead, alone=len(planes) == 1)
        try:
            homes = yield from part(steps, start, middle)
        except Unusable as refusal:
            homes = {}
            refusals.append(refusal)
        if len(refusals) == len(planes):
            raise refusals[0]
        found[number][index] = homes
        if shared_motion:
            lead = lead or homes
        if then is not None:
            yield from part(then(number, index, homes), middle, stop)
    return found


def recipes(
    stack: Any, settings: Settings, sliding: Sliding | None, index: Index, homes: Homes
) -> Iterator[Recipe]:
    """The recipe for each picture of the plane at `index` along the looped axes."""
    plane, own = plane_of(stack, settings, index)
    if sliding is None:
        calibration = next(iter(homes.values()), None)
        # The reference that was asked for may have been blank in this plane.
        reference = None if calibration and not settings.calibration else own.reference
        yield Recipe(index, plane, replace(own, calibration=calibration, reference=reference, out=None))
        return
    looped = looped_axes(stack, settings)
    before = sum(axis < settings.frame_axis % len(shape_of(finest(stack))) for axis in looped)
    movie = Movie(plane, own, sliding, homes)
    for stop, frame in enumerate(movie.timeline.stops):
        yield movie.recipe(frame, (*index[:before], stop, *index[before:]))


def _calibrating(
    stack: Any, settings: Settings, sliding: Sliding | None, lead: Homes, *, alone: bool
) -> Steps[Homes]:
    if settings.calibration is not None:
        return dict.fromkeys(used_frames(settings.calibration), settings.calibration)
    settings = replace(settings, strength=1.0, out=None)
    try:
        if sliding is not None:
            timeline = Timeline(open_frames(stack, settings).indices, sliding)
            return (
                yield from following_all(stack, settings, timeline, lead)
                if lead
                else tracking(stack, settings, timeline)
            )
        steps = (
            following(stack, settings, next(iter(lead.values()))) if lead else calibrating(stack, settings)
        )
        calibration = yield from steps
        return dict.fromkeys(used_frames(calibration), calibration)
    except Unusable:
        if alone or settings.reference is None:
            raise
    # One reference is named for all planes, and may be blank in this one.
    return (yield from _calibrating(stack, replace(settings, reference=None), sliding, lead, alone=alone))
