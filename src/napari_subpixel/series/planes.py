"""An n-D array as many plain stacks, one for each index along its other axes."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..arrays import Array
from ..settings import Settings
from ..stack import finest, shape_of, take
from .values import Index


@dataclass(frozen=True, eq=False)
class Plane:
    """An array with some axes held at one index each. It reads only what is asked of it."""

    source: Any
    held: dict[int, int]
    """The index along each held axis."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._free(shape_of(self.source))

    @property
    def chunks(self) -> tuple[Any, ...] | None:
        return self._free(getattr(self.source, "chunks", None) or ()) or None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return getattr(self.source, "dtype", np.dtype(np.float32))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        """Takes whole numbers and slices."""
        free = iter(np.index_exp[key])
        axes = range(self.ndim + len(self.held))
        return take(
            self.source, tuple(self.held[a] if a in self.held else next(free, slice(None)) for a in axes)
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def _free(self, by_axis: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(value for axis, value in enumerate(by_axis) if axis not in self.held)


class _Remembering(Plane):
    """A stack that keeps the last few frames that were read from it."""

    def __init__(self, source: Any, frame_axis: int, count: int) -> None:
        super().__init__(source, {})
        self.frame_axis, self.lock = frame_axis % self.ndim, threading.Lock()
        self.frame = lru_cache(count)(lambda index: Plane(source, {self.frame_axis: index})[:])

    def __getitem__(self, key: Any) -> Array:
        rest = [*np.index_exp[key], *[slice(None)] * self.ndim][: self.ndim]
        index = rest.pop(self.frame_axis)
        with self.lock:  # a reader has one place in its file
            return super().__getitem__(key) if isinstance(index, slice) else self.frame(index)[*rest]


def remembering(stack: Any, frame_axis: int, count: int) -> Any:
    """The stack, with a memory of `count` frames if it decodes only whole ones.

    Overlapping windows go back a few frames at every stop, which sends a video back to its last keyframe.
    """
    stack = finest(stack)
    if isinstance(stack, np.ndarray):
        return stack
    shape = shape_of(stack)
    chunks = [np.max(sizes) for sizes in getattr(stack, "chunks", None) or shape]
    whole = all(chunks[axis] >= size for axis, size in enumerate(shape) if axis != frame_axis % len(shape))
    return _Remembering(stack, frame_axis, count) if whole else stack


def held(source: Any, axes: tuple[int, ...], index: Index) -> Any:
    """`source` at `index` along `axes`, with nothing read or copied."""
    if not axes:
        return source
    source, indices = finest(source), dict(zip(axes, index, strict=True))
    if isinstance(source, np.ndarray):
        return source[tuple(indices.get(axis, slice(None)) for axis in range(source.ndim))]
    return Plane(source, indices)


def looped_axes(stack: Any, settings: Settings) -> dict[int, int]:
    """The size of each axis that is not frames, channels, rows or columns. Those are the last two others."""
    shape = shape_of(finest(stack))
    count = len(shape)
    named = [axis for axis in (settings.frame_axis, settings.channel_axis) if axis is not None]
    if count <= len(named) + 2:
        return {}  # a plain stack, which `open_frames` judges
    if not all(-count <= axis < count for axis in named) or len({axis % count for axis in named}) < len(
        named
    ):
        raise ValueError(
            f"frame_axis and channel_axis must be different axes of the stack's {count}, "
            f"got {settings.frame_axis} and {settings.channel_axis}."
        )
    others = [axis for axis in range(count) if axis not in {axis % count for axis in named}]
    if 0 in shape:
        raise ValueError(f"The stack is empty: its shape is {shape}.")
    if others[-1] == count - 1 and shape[-1] in (3, 4):
        raise ValueError(f"The last axis of {shape} looks like colour. Give channel_axis=-1.")
    return {axis: shape[axis] for axis in others[:-2]}


def plane_of(stack: Any, settings: Settings, index: Index) -> tuple[Any, Settings]:
    """The plain stack at `index` along the looped axes, and the settings that go with it."""
    looped = tuple(looped_axes(stack, settings))
    if not looped:
        return stack, settings
    shape = shape_of(finest(stack))
    remaining = [axis for axis in range(len(shape)) if axis not in looped]
    frame_axis, channel_axis = (
        None if axis is None else remaining.index(axis % len(shape))
        for axis in (settings.frame_axis, settings.channel_axis)
    )
    mask = finest(settings.mask)
    mask_axes = [axis for axis in range(len(shape)) if axis != _channel_axis_lacking(mask, shape, settings)]
    if tuple(getattr(mask, "shape", ())) == tuple(shape[axis] for axis in mask_axes):
        mask = held(mask, tuple(map(mask_axes.index, looped)), index)
    changes: dict[str, Any] = {
        "frame_axis": frame_axis,
        "channel_axis": channel_axis,
        "mask": mask,
        "out": None,
    }
    return held(stack, looped, index), replace(settings, **changes)


def _channel_axis_lacking(mask: Any, shape: tuple[int, ...], settings: Settings) -> int | None:
    """The stack's channel axis, if the mask is one axis short, as a Labels layer is beside a colour one."""
    if settings.channel_axis is None or len(getattr(mask, "shape", ())) == len(shape):
        return None
    return settings.channel_axis % len(shape)
