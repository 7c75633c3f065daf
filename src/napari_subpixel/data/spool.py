"""Copies of a lazy stack that are cheap to read again, since every tile reads every frame."""

import math
import shutil
import tempfile
import threading
import weakref
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from ..base.arrays import Array, Window
from ..base.steps import Step, Steps
from .indexing import Subarray
from .stack import Stack

LARGEST_IN_MEMORY = 256 * 2**20  # bytes of a spool; a larger one is a temporary file
BYTES_PER_READ = 32 * 2**20


def spooled(stack: Stack, indices: tuple[int, ...], bounds: Window) -> Steps[Stack]:
    """One plane, with `bounds` of the frames at `indices` decoded once and kept. Only they may be read."""
    if isinstance(stack.data, _Spool):
        if stack.data.holds(indices, bounds):
            return stack
        stack = stack.data.source
    if isinstance(stack.data, np.ndarray):
        return stack
    spool, done = None, 0
    for group, band in _reads(stack, indices, bounds):
        if len(group) == 1:
            piece = stack.read(group[0], band)[None]
        else:
            piece = stack.read(slice(group[0], group[-1] + 1), band)[np.subtract(group, group[0])]
        spool = spool or _Spool(stack, indices, bounds, piece.dtype)
        for index, pixels in zip(group, piece, strict=True):
            spool[index, *band.slices][:] = pixels
        done += len(group) * band.area
        yield Step("Reading the frames", done / (len(indices) * bounds.area))
    return replace(Stack.plain(spool), channel_axis=None if stack.channel_axis is None else 1)


def _reads(stack: Stack, indices: tuple[int, ...], bounds: Window) -> list[tuple[list[int], Window]]:
    """Frames that share a chunk are read together, so that no chunk is decoded again for each."""
    chunks = getattr(stack.data, "chunksize", None) or getattr(stack.data, "chunks", None)
    axes = stack.frame_axis, stack.picture_axes[0]
    depth, height = (int(np.max(chunks[axis])) for axis in axes) if chunks else (1, bounds.bottom)
    height *= max(BYTES_PER_READ // (4 * depth * stack.channels * height * bounds.shape[1]), 1)
    groups = [list(group) for _, group in groupby(sorted(indices), lambda index: index // depth)]
    bands = bounds._replace(top=bounds.top // height * height).blocks(height, bounds.shape[1])
    return [(group, band.clipped(bounds)) for group in groups for band in bands]


class _Spool:
    """Indexed as the whole (frames[, channels], rows, columns), of which it has room for only a part."""

    def __init__(self, source: Stack, indices: tuple[int, ...], bounds: Window, dtype: np.dtype) -> None:
        self.source, self.bounds, self.dtype = source, bounds, dtype
        channels = [] if source.channel_axis is None else [source.channels]
        self.shape = (source.shape[source.frame_axis], *channels, *source.frame_shape)
        self.slots = {index: slot for slot, index in enumerate(indices)}
        self.slot_shape = (*channels, *bounds.shape)
        self.slot_bytes = math.prod(self.slot_shape) * dtype.itemsize
        size = len(indices) * self.slot_bytes
        self.memory = np.empty((len(indices), *self.slot_shape), dtype) if size <= LARGEST_IN_MEMORY else None
        if self.memory is None:
            if size > shutil.disk_usage(tempfile.gettempdir()).free:
                raise ValueError(
                    f"The frames need {size / 1e9:.1f} GB of temporary space, more than is free. "
                    "Choose fewer frames or a region, or set TMPDIR to a larger disk."
                )
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self.file.close)
            self.file.truncate(size)

    def holds(self, indices: tuple[int, ...], bounds: Window) -> bool:
        return self.slots.keys() >= set(indices) and bounds.clipped(self.bounds) == bounds

    def __getitem__(self, key: tuple[Any, ...]) -> Array:
        index, *_, rows, columns = key
        slot = self.slots[index]
        if self.memory is not None:
            frame = self.memory[slot]
        else:  # a map of the whole file would keep every page that was touched in this process's memory
            frame = np.memmap(self.file, self.dtype, "r+", slot * self.slot_bytes, self.slot_shape)
        return frame[..., *Window(rows.start, columns.start, rows.stop, columns.stop).within(self.bounds)]


def with_frame_cache(stack: Stack, count: int) -> Stack:
    """One plane, with its last `count` frames kept, if it can only decode whole frames.

    Overlapping windows go back a few frames at every stop, which sends a video back to its last keyframe.
    """
    chunks = [np.max(sizes) for sizes in getattr(stack.data, "chunks", None) or stack.shape]
    whole = all(chunks[axis] >= size for axis, size in enumerate(stack.shape) if axis != stack.frame_axis)
    lazy = not isinstance(stack.data, np.ndarray)
    return replace(stack, data=_FrameCache(stack.data, stack.frame_axis, count)) if lazy and whole else stack


class _FrameCache(Subarray):
    def __init__(self, source: Any, frame_axis: int, count: int) -> None:
        super().__init__(source, {})
        self.frame_axis, self.lock = frame_axis, threading.Lock()
        self.frame = lru_cache(count)(lambda index: Subarray(source, {frame_axis: index})[:])

    def __getitem__(self, key: Any) -> Array:
        rest = list(key)
        index = rest.pop(self.frame_axis)
        with self.lock:  # a reader has one position in its file
            return super().__getitem__(key) if isinstance(index, slice) else self.frame(index)[*rest]
