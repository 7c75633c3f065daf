"""The chosen frames in order, and the sliding window round each."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..model.motion import Motion
from ..settings import Settings
from ..source import frame_count, frame_index
from .values import Sliding


def counted_from_start(stack: Any, settings: Settings) -> Settings:
    """The settings with no negative index of a frame."""
    count, reference = frame_count(stack, settings), settings.reference
    return replace(
        settings,
        reference=None if reference is None else frame_index(reference, count, "reference"),
        exclude=[frame_index(index, count, "exclude") for index in settings.exclude],
    )


class Timeline:
    """Frames go by their index in the stack."""

    def __init__(self, frames: tuple[int, ...], sliding: Sliding) -> None:
        self.frames, self.sliding = frames, sliding
        self.position = {frame: position for position, frame in enumerate(frames)}
        self.stops = frames[:: sliding.step]

    def around(self, frame: int) -> tuple[int, ...]:
        """The window of a frame: centred on it, but pushed inwards at either end of the series."""
        length = self.sliding.length
        start = max(min(self.position[frame] - length // 2, len(self.frames) - length), 0)
        return self.frames[start : start + length]

    def distance(self, first: int, second: int) -> int:
        return abs(self.position[first] - self.position[second])

    def narrowed(self, settings: Settings, frames: tuple[int, ...], reference: int) -> Settings:
        """The settings for some of the frames: what was given frame by frame is cut to match."""
        positions = np.array([self.position[frame] for frame in frames])
        changes: dict[str, Any] = {"exclude": sorted(set(settings.exclude).intersection(frames))}
        if np.asarray(settings.psf).ndim == 1:
            changes["psf"] = self._per_frame(np.asarray(settings.psf), "psf")[positions]
        motion = settings.motion if settings.shifts is None else Motion.from_shifts(settings.shifts)
        if isinstance(motion, Motion):
            self._per_frame(motion.matrices, "shifts or motion")
            motion = motion.select(positions)
            if motion.known[frames.index(reference)]:
                motion = motion.relative_to(frames.index(reference))
        return replace(
            settings, frames=frames, reference=reference, motion=motion, shifts=None, out=None, **changes
        )

    def _per_frame(self, values: Any, name: str) -> Any:
        if len(values) != len(self.frames):
            raise ValueError(
                f"{name} needs one entry for each of the {len(self.frames)} frames, got {len(values)}."
            )
        return values
