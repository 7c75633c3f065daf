"""What each stop of a sliding window is made from."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..settings import Settings
from ..source import open_frames, region_window
from ..workers import core_count
from .chain import motion_of, used_frames
from .planes import remembering
from .recipe import Recipe
from .timeline import Timeline, counted_from_start
from .values import Homes, Index, Sliding

FILLED = "The frame is blank or excluded, so the movie shows its nearest usable neighbour."


class Movie:
    """The movie of one plane, from the calibrations of its stretches."""

    def __init__(self, stack: Any, settings: Settings, sliding: Sliding, homes: Homes) -> None:
        settings = counted_from_start(stack, settings)
        at_once = sliding.length + (settings.threads or core_count()) * min(sliding.step, sliding.length)
        self.stack, self.settings = remembering(stack, settings.frame_axis, at_once), settings
        self.frames = open_frames(self.stack, settings)
        self.timeline = Timeline(self.frames.indices, sliding)
        self.excluded = set(settings.exclude)
        self.homes = {
            frame: homes[frame] for frame in homes.keys() & set(self.frames.indices) - self.excluded
        }
        self.placed = np.array(sorted(self.timeline.position[frame] for frame in self.homes), int)

    def recipe(self, frame: int, index: Index) -> Recipe:
        """A frame that fits none of its neighbours is still what was recorded, so it is not replaced."""
        around, stabilise = self.timeline.around(frame), self.timeline.sliding.stabilise
        nearest = self._nearest_placed(frame)
        home = self.homes.get(nearest)
        if home and nearest in around and (nearest == frame or frame in self.excluded or self._blank(frame)):
            usable = set(used_frames(home)) - self.excluded
            if len(frames := [neighbour for neighbour in around if neighbour in usable]) > 1:
                calibration = home.select(frames).with_reference(nearest, keep_grid=stabilise)
                settings = self.timeline.narrowed(self.settings, calibration.frames, nearest)
                # Given again, a known motion would move the grid, and known priors would lose their units.
                settings = replace(
                    settings, calibration=calibration, motion=calibration.motion.kind, priors=None
                )
                held_by = calibration.motion if stabilise else None
                notes = () if nearest == frame else (FILLED,)
                return Recipe(index, self.stack, settings, held_by, notes, moment=True)
        settings = replace(self.timeline.narrowed(self.settings, around, frame), calibration=None, exclude=())
        return Recipe(index, self.stack, settings, motion_of(home, nearest) if home and stabilise else None)

    def _blank(self, frame: int) -> bool:
        window = region_window(self.settings.region, self.frames.shape)
        pixels = self.frames.read(self.timeline.position[frame], window)
        return all(len(np.unique(plane[np.isfinite(plane)])) < 2 for plane in pixels)

    def _nearest_placed(self, frame: int) -> int:
        after = int(np.searchsorted(self.placed, self.timeline.position[frame]))
        near = [self.timeline.frames[position] for position in self.placed[max(after - 1, 0) : after + 1]]
        return min(near, key=lambda other: self.timeline.distance(frame, other), default=frame)
