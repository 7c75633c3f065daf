"""Pixels with the meaning of their axes: what is read from a file, and what is written to one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PIXEL = "pixel"
MICROMETRE = "µm"

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".ser")
STACK_SUFFIXES = (*TIFF_SUFFIXES, *VIDEO_SUFFIXES, ".gif")

# How files and other readers spell the axes that have a meaning here.
_SPELLINGS = {
    "time": ("t", "times", "timepoint", "timepoints"),
    "frame": ("frames",),
    "z": ("depth", "slice", "slices"),
    "channel": ("c", "ch", "channels"),
    "colour": ("s", "color", "rgb", "rgba", "sample", "samples"),
    "y": ("row", "rows", "height"),
    "x": ("col", "column", "columns", "width"),
}


class Unreadable(ValueError):
    """A reader's own reason, which completes "Cannot read NAME: ..."."""


@dataclass(frozen=True, eq=False)
class Stack:
    """An array, with one entry for each of its axes in `axes`, `scale`, `units` and `translate`."""

    data: Any
    """A NumPy array, or a lazy one that reads only what is indexed."""
    axes: tuple[str, ...]
    """Among them "time", "z", "channel", "y", "x", and "colour" for a last axis of RGB."""
    scale: tuple[float, ...]
    """The step along each axis, in `units`."""
    units: tuple[str, ...]
    """Such as "µm" and "s". "pixel" where there is none."""
    name: str
    translate: tuple[float, ...] = ()
    """Where the centre of the first pixel lies, in `units`. Zeros if left out."""
    channel_names: tuple[str, ...] = ()
    """One for each channel, or none."""
    path: Path | None = None
    """The file or folder that it was read from."""
    coarser: tuple[Any, ...] = ()
    """The further levels of a pyramid, for showing an image that is larger than the memory."""

    def __post_init__(self) -> None:
        shape = self.data.shape
        object.__setattr__(self, "translate", self.translate or (0.0,) * len(shape))
        for name in ("axes", "scale", "units", "translate"):
            if len(getattr(self, name)) != len(shape):
                raise ValueError(
                    f"{name} needs one entry for each axis of {shape}, got {getattr(self, name)}."
                )

    @classmethod
    def plain(cls, data: Any, axes: Sequence[str], name: str = "") -> "Stack":
        """A stack with no pixel size."""
        return cls(data, tuple(axes), (1.0,) * len(axes), (PIXEL,) * len(axes), name)

    @property
    def rgb(self) -> bool:
        return self.axes[-1] == "colour"


def axis_name(label: str) -> str:
    """Our name for an axis, such as "time" for "T". Other labels stay as they are."""
    word = label.strip().lower()
    return next((name for name, others in _SPELLINGS.items() if word in (name, *others)), label)


def guess_axes(labels: Sequence[str], frame_axis: int | None = None) -> tuple[int | None, int | None]:
    """The frame axis and the channel axis, from the labels of all axes, a colour axis included.

    The frame axis is None where the labels leave a choice or offer none, and the channel axis where there
    is none. A `frame_axis` that is given is kept, and is not taken for the channels.
    """
    names = [axis_name(label) for label in labels]
    if frame_axis is not None:
        names[frame_axis] = "time"
    channel_axis = next((names.index(name) for name in ("colour", "channel") if name in names), None)
    if frame_axis is None:
        others = [axis for axis, name in enumerate(names) if name not in ("colour", "channel")]
        picture = [axis for axis in others if names[axis] in ("y", "x")]
        candidates = [axis for axis in others if axis not in picture] if len(picture) == 2 else others[:-2]
        timed = [axis for axis in candidates if names[axis] in ("time", "frame")]
        candidates = timed or candidates
        frame_axis = candidates[0] if len(candidates) == 1 else None
    return frame_axis, channel_axis
