"""The shape and the cost of a series, worked out before anything is read."""

import math
from collections.abc import Sequence
from typing import Any

from ..canvas import MOST_WEIGHT_BYTES
from ..limits import footprint
from ..settings import Settings
from ..source import open_frames, region_window
from ..stack import finest, shape_of
from .planes import looped_axes, plane_of
from .values import Layout, Sliding

BYTES_PER_VALUE = 4
EDGE_MAPS = 4


def series_layout(
    stack: Any, settings: Settings, *, siblings: Sequence[Any] = (), sliding: Sliding | None = None
) -> Layout:
    """What `series_reconstruction` would make of these arguments, and how much memory it would need."""
    if not isinstance(sliding, Sliding | None):
        raise ValueError(f"sliding must be a window, such as Sliding(length=9), got {sliding!r}.")
    looped = looped_axes(stack, settings)
    frames = open_frames(*plane_of(stack, settings, (0,) * len(looped)))
    for sibling in siblings:
        if (found := shape_of(finest(sibling))) != (wanted := shape_of(finest(stack))):
            raise ValueError(
                f"A sibling must have the stack's shape {wanted}, got {found}. Reconstruct it on its own."
            )
    window = region_window(settings.region, frames.shape)
    times = None if sliding is None else frames.indices[:: sliding.step]

    count = len(looped) + (3 if settings.channel_axis is None else 4)
    frame_axis = settings.frame_axis % count
    sizes = looped | ({} if times is None else {frame_axis: len(times)})
    kept = sorted(sizes)
    channels = [] if settings.channel_axis is None else [settings.channel_axis % count]
    sides = [axis for axis in range(count) if axis not in (*looped, frame_axis, *channels)]
    fine = window.scaled(settings.factor)
    shape = (*(sizes[axis] for axis in kept), *fine.shape, *(frames.channels for _ in channels))

    at_once = len(frames) if sliding is None else min(sliding.length, len(frames))
    needed = footprint(at_once, window.shape, frames.channels, settings.factor)
    if kept or siblings:
        plane = math.prod(sizes.values()) * fine.area * BYTES_PER_VALUE
        arrays = 1 + len(siblings)
        needed += (arrays - (settings.out is not None)) * frames.channels * plane
        needed += arrays * min(EDGE_MAPS * plane, MOST_WEIGHT_BYTES)
    return Layout((*kept, *sides, *channels), shape, len(kept), window, times, needed)
