"""An array that knows its axes: what is read from a file, what a job works on, and what is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

from ..base.arrays import Array, Index, Window
from .indexing import backing_files, finest, shape_of, subarray, take
from .lens import Lens
from .levels import Levels
from .limits import MOST_CHANNELS, SMALLEST_FRAME

PIXEL = "pixel"
MICROMETRE = "µm"
COLOURS = ("red", "green", "blue", "alpha")
_BY_AXIS = ("axes", "scale", "units", "translate")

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


@dataclass(frozen=True, eq=False)
class Stack:
    """An array, with the meaning and the physical size of each axis.

    Attributes
    ----------
    data : array-like
        A NumPy array, or a lazy one that reads only what is indexed.
    axes : tuple of str
        A name for each axis, such as "time", "z", "channel", "y", "x", or "colour" for a last axis of RGB.
    scale : tuple of float
        The step along each axis, in `units`.
    units : tuple of str
        One for each axis, such as "µm" and "s". "pixel" where there is none.
    name : str
        Of the layer, and the stem of the files that are written for it.
    translate : tuple of float
        Where the centre of the first pixel lies, in `units`. Zeros if left out.
    channel_names : tuple of str
        One for each channel, or none.
    path : Path or None
        The file or folder that it was read from.
    coarser : tuple of array-like
        The further levels of a pyramid, for showing an image that is larger than the memory.
    files : tuple of Path
        All files and stores that hold its pixels. No result is written over them.
    frame_axis, channel_axis : int, int or None
        The axes that a job takes for its frames and its channels, as `with_axes` has set them.
    lenses : tuple of Lens or None
        One for each index along the axis named "channel", or a single one for all. Empty if none is known.
    gamma : float, "srgb" or "bt709"
        The transfer curve that its file states or implies. 1 is linear.
    cfa : str or None
        The order of the Bayer mosaic in the last two axes, such as "RGGB", if its file states one. It holds
        for `data` as it is: a stack of cut or flipped frames needs its own.
    levels : Levels or None
        The black level, white level and white balance that a mosaic's file states.

    Examples
    --------
    >>> import numpy as np
    >>> stack = Stack.plain(np.zeros((12, 3, 64, 80)), ("time", "z", "y", "x"))
    >>> stack.plane((1,)).axes
    ('time', 'y', 'x')
    """

    data: Any
    axes: tuple[str, ...]
    scale: tuple[float, ...]
    units: tuple[str, ...]
    name: str
    translate: tuple[float, ...] = ()
    channel_names: tuple[str, ...] = ()
    path: Path | None = None
    coarser: tuple[Any, ...] = ()
    files: tuple[Path, ...] = ()
    frame_axis: int = 0
    channel_axis: int | None = None
    lenses: tuple[Lens | None, ...] = ()
    gamma: float | str = 1.0
    cfa: str | None = None
    levels: Levels | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "translate", self.translate or (0.0,) * len(self.shape))
        for name in _BY_AXIS:
            if len(getattr(self, name)) != len(self.shape):
                raise ValueError(
                    f"{name} needs one entry for each axis of {self.shape}, got {getattr(self, name)}."
                )

    @classmethod
    def plain(cls, data: Any, axes: Sequence[str] | None = None, name: str = "") -> "Stack":
        """A stack with no pixel size. Without `axes`, they are numbered. A pyramid gives its finest level."""
        data = finest(data)
        axes = axes or [f"axis {axis}" for axis in range(len(shape_of(data)))]
        scale, units = (1.0,) * len(axes), (PIXEL,) * len(axes)
        return cls(data, tuple(axes), scale, units, name, files=backing_files(data))

    @classmethod
    def of(cls, data: Any) -> "Stack":
        """A stack as it is, and an array as a plain one."""
        return data if isinstance(data, Stack) else cls.plain(data)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of `data`."""
        return shape_of(self.data)

    @property
    def rgb(self) -> bool:
        """Whether the last axis is colour."""
        return self.axes[-1] == "colour"

    @cached_property
    def picture_axes(self) -> tuple[int, ...]:
        """The axes of the rows and the columns: the last two that hold neither frames nor channels."""
        return self._other_axes[-2:]

    @property
    def plane_axes(self) -> tuple[int, ...]:
        """The remaining axes, such as z or stage position. Each index along them is one plane."""
        return self._other_axes[:-2]

    @property
    def frame_shape(self) -> tuple[int, int]:
        """(rows, columns)"""
        rows, columns = self.picture_axes
        return self.shape[rows], self.shape[columns]

    @property
    def channels(self) -> int:
        """1 without a channel axis."""
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def _other_axes(self) -> tuple[int, ...]:
        return tuple(a for a in range(len(self.shape)) if a not in (self.frame_axis, self.channel_axis))

    def with_axes(self, frame_axis: int, channel_axis: int | None) -> "Stack":
        """The stack with these as its frames and channels. Raises a ValueError if no job could use it."""
        shape, named = self.shape, [frame_axis] if channel_axis is None else [frame_axis, channel_axis]
        colour_picture = len(shape) == 3 and shape[2] in (3, 4) and shape[1] >= SMALLEST_FRAME
        if len(shape) < 2 + len(named) or (colour_picture and frame_axis == 0):
            raise ValueError(
                f"An array of shape {shape} is one picture, and several shifted frames are needed. Give a "
                "stack of (frames, rows, columns); if the frames lie along another axis, set frame_axis."
            )
        valid = all(isinstance(axis, Integral) and -len(shape) <= axis < len(shape) for axis in named)
        if not valid or len({axis % len(shape) for axis in named}) < len(named):
            raise ValueError(
                f"frame_axis={frame_axis!r} and channel_axis={channel_axis!r} must be different axes "
                f"of shape {shape}."
            )
        stack = replace(
            self,
            frame_axis=int(frame_axis) % len(shape),
            channel_axis=None if channel_axis is None else int(channel_axis) % len(shape),
        )
        stack._check_sizes()
        return stack

    def _check_sizes(self) -> None:
        rows, columns = self.frame_shape
        if self.plane_axes and 0 in self.shape:
            raise ValueError(f"The stack is empty: its shape is {self.shape}.")
        if self.plane_axes and self.picture_axes[1] == len(self.shape) - 1 and columns in (3, 4):
            raise ValueError(f"The last axis of {self.shape} looks like colour. Give channel_axis=-1.")
        if min(rows, columns) < SMALLEST_FRAME:
            raise ValueError(
                f"Frames of {rows} x {columns} pixels are too small to register: each side needs at least "
                f"{SMALLEST_FRAME}. Check frame_axis and channel_axis, or crop less."
            )
        if not 0 < self.channels <= MOST_CHANNELS:
            raise ValueError(
                f"There must be 1 to {MOST_CHANNELS} channels, got {self.channels}. Check channel_axis."
            )
        if getattr(dtype := getattr(self.data, "dtype", None), "kind", "f") not in "buif":
            raise ValueError(
                f"The stack must hold real numbers, got {dtype}. Convert it to intensities first."
            )

    def plane(self, index: Index) -> "Stack":
        """The stack at `index` along `plane_axes`. Nothing is read or copied."""
        return self.at(dict(zip(self.plane_axes, index, strict=True))) if index else self

    def at(self, indices: dict[int, int]) -> "Stack":
        """The stack at one index along some axes, which it loses. The frame axis cannot be among them."""
        kept = [axis for axis in range(len(self.shape)) if axis not in indices]
        changed: dict[str, Any] = {name: tuple(getattr(self, name)[a] for a in kept) for name in _BY_AXIS}
        changed["channel_axis"] = kept.index(self.channel_axis) if self.channel_axis in kept else None
        changed["frame_axis"] = kept.index(self.frame_axis)
        if kept[-2:] != [len(self.shape) - 2, len(self.shape) - 1]:
            changed["cfa"] = None
        for axis, index in indices.items():
            if self.axes[axis] == "channel" and len(self.lenses) == self.shape[axis]:
                changed["lenses"] = (self.lenses[index],)
        return replace(self, data=subarray(self.data, indices), coarser=(), **changed)

    def read(self, frames: int | slice, window: Window) -> Array:
        """([frames, ]channels, rows, columns) of a single plane, in the data's own type."""
        several, channel_axis = isinstance(frames, slice), self.channel_axis
        if self.frame_axis == 0 and channel_axis is None:  # the usual case, and called for every tile
            return take(self.data, (frames, *window.slices))[..., None, :, :]
        parts = {self.frame_axis: frames, **dict(zip(self.picture_axes, window.slices, strict=True))}
        piece = take(self.data, tuple(parts.get(axis, slice(None)) for axis in range(len(self.shape))))
        order = [self.frame_axis] * several + ([] if channel_axis is None else [channel_axis])
        order += self.picture_axes
        piece = piece.transpose([sorted(order).index(axis) for axis in order])
        return piece[..., None, :, :] if channel_axis is None else piece


def axis_name(label: str) -> str:
    """Our name for an axis, such as "time" for "T". Other labels stay as they are."""
    word = label.strip().lower()
    return next((name for name, others in _SPELLINGS.items() if word in (name, *others)), label)


def guess_axes(labels: Sequence[str], frame_axis: int | None = None) -> tuple[int | None, int | None]:
    """Find the frame axis and the channel axis from the axes' names.

    Parameters
    ----------
    labels : sequence of str
        One for each axis, a colour axis included.
    frame_axis : int, optional
        If it is known. It is returned as it is, and is not taken for the channels.

    Returns
    -------
    frame_axis : int or None
        The time axis, or else the only one besides rows, columns and channels. None if that leaves a choice.
    channel_axis : int or None
        None if there is none.

    Examples
    --------
    >>> guess_axes(("z", "time", "channel", "y", "x"))
    (1, 2)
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
