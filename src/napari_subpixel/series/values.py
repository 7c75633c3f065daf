"""How a series was asked for, and what it found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from ..arrays import Window
from ..calibration import Calibration
from ..result import Result
from ..settings import Settings

Index = tuple[int, ...]
Homes = dict[int, Calibration]
"""For each frame of a plane that could be placed, the calibration that serves it."""
Grid = dict[int, tuple[float, float]]
"""By axis of the source: where an array's first sample lies, and its step, in the source's pixels."""


@dataclass(frozen=True)
class Sliding:
    """A window that slides along the frame axis, and makes one movie frame at each stop."""

    length: int = 9
    """How many frames go into one movie frame."""
    step: int = 1
    """How many frames lie between stops."""
    stabilise: bool = False
    """Hold the view on the reference frame. Otherwise each movie frame overlays its source frame."""

    def __post_init__(self) -> None:
        for name, least in (("length", 2), ("step", 1)):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and int(value) >= least):
                raise ValueError(
                    f"The sliding window's {name} must be a whole number of frames, at least {least}, "
                    f"got {value!r}."
                )


@dataclass(frozen=True)
class Layout:
    """Where the pictures of a series lie in its image. It is known before anything is read."""

    axes: tuple[int, ...]
    """The source's axis for each axis of the image: the kept ones, rows, columns[, channels]."""
    shape: tuple[int, ...]
    """Of the image."""
    kept: int
    """How many axes come before the rows. 0 for a single picture."""
    window: Window
    """The part of the source's frames that each picture covers."""
    times: tuple[int, ...] | None
    """The source frame that each movie frame shows, or None without a sliding window."""
    footprint: int
    """Bytes of memory that the run needs, siblings included."""

    @property
    def picture_axes(self) -> tuple[int, ...]:
        """The source's axes of the rows and the columns."""
        return self.axes[self.kept : self.kept + 2]

    @property
    def picture_shape(self) -> tuple[int, ...]:
        return self.shape[self.kept : self.kept + 2]

    def grid(self, settings: Settings, stride: int = 1) -> Grid:
        """Where the image lies in its source, if every `stride`-th row and column is taken."""
        starts = (self.window.corner + 0.5 / settings.factor - 0.5).tolist()
        grid = {
            axis: (start, stride / settings.factor)
            for axis, start in zip(self.picture_axes, starts, strict=True)
        }
        if self.times is not None:
            grid[settings.frame_axis % len(self.axes)] = spacing(self.times)
        return grid


def spacing(frames: Sequence[int]) -> tuple[float, float]:
    """The first frame and the mean step, which is all that an axis of a file or a layer can hold."""
    return frames[0], (frames[-1] - frames[0]) / max(len(frames) - 1, 1) or 1


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """One sharper picture for each plane of a stack, or for each stop of a sliding window."""

    image: Any
    """(*kept axes, factor * rows, factor * columns[, channels]) float32, or `out`.

    The kept axes are in the source's order. The frame axis is among them only in a movie.
    """
    edge_weights: Any
    """(4, *kept axes, factor * rows, factor * columns), lazy."""
    results: dict[Index, Result]
    """By index along the kept axes: `results[()]` for a single picture. Blank planes have none."""
    stacks: dict[Index, Any]
    """For each result, the lazy stack to pass to the functions of `assess` beside it."""
    layout: Layout
    settings: Settings
    shared_motion: bool = False
    sliding: Sliding | None = None
    notes: tuple[str, ...] = ()
    """Sentences for the user, each once, naming the planes that it concerns."""
    siblings: tuple["Series", ...] = ()
    """One for each sibling array."""
    calibrations: dict[Index, Homes] = field(default_factory=dict)
    """By index along the looped axes, before `strength` is applied: what a later series can reuse."""

    def __repr__(self) -> str:
        return f"<Series: {' x '.join(map(str, self.image.shape))} from {len(self.results)} reconstructions>"
