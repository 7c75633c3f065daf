"""A window that slides along the chosen frames."""

from dataclasses import dataclass
from numbers import Integral


@dataclass(frozen=True)
class Sliding:
    """A window that slides along the frame axis, and makes one movie frame at each stop.

    Attributes
    ----------
    length : int
        How many frames go into one movie frame.
    step : int
        How many frames lie between stops.
    stabilise : bool
        Hold the view on the reference frame. Otherwise each movie frame overlays its source frame.
    """

    length: int = 9
    step: int = 1
    stabilise: bool = False

    def __post_init__(self) -> None:
        for name, least in (("length", 2), ("step", 1)):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and int(value) >= least):
                raise ValueError(
                    f"The sliding window's {name} must be a whole number of frames, at least {least}, "
                    f"got {value!r}."
                )


class Timeline:
    """The chosen frames in order, and the window round each. Frames go by their index in the stack."""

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
