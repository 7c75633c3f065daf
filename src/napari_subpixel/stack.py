"""Reading windows of frames from whatever array the user brings."""

import math
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array, Window
from .frames import Loader
from .steps import Step, Steps

MOST_BYTES_HELD = 256 * 2**20  # of a lazy stack in memory; more goes to a temporary file
BYTES_PER_READ = 32 * 2**20


def finest(array: Any) -> Any:
    """The array itself, or the first level of a pyramid."""
    if hasattr(array, "shapes"):  # napari's MultiScaleData
        return array[0]
    if isinstance(array, list | tuple) and len(array) > 1 and len(getattr(array[0], "shape", ())) >= 3:
        sizes = [math.prod(level.shape) for level in array]
        if all(coarser * 2 <= finer for finer, coarser in pairwise(sizes)):
            return array[0]
    return array


def shape_of(array: Any) -> tuple[int, ...]:
    if hasattr(array, "shape"):
        return tuple(array.shape)
    if isinstance(array, str | bytes | Path) or not (
        hasattr(array, "__getitem__") and hasattr(array, "__len__")
    ):
        raise ValueError(
            f"The stack must be an array or a sequence of frames, got a {type(array).__name__}. "
            "Open a file with napari_subpixel.io.read_stack first."
        )
    if not len(array):
        return (0,)
    shapes = {np.shape(frame) for frame in array} if isinstance(array, list | tuple) else {np.shape(array[0])}
    if len(shapes) > 1:
        raise ValueError(f"The frames differ in shape: {sorted(shapes)[:4]}. Crop them to one size.")
    return (len(array), *shapes.pop())


def take(array: Any, key: tuple[int | slice, ...]) -> Array:
    """`array[key]` as a NumPy array, also from lists and from readers that only yield whole frames."""
    try:
        piece = array[key]
    except (TypeError, NotImplementedError):
        if isinstance(key[0], slice):
            return np.stack([take(array, (index, *key[1:])) for index in range(shape_of(array)[0])[key[0]]])
        piece = np.asanyarray(array[key[0]])[key[1:]]
    piece = (
        piece.compute() if hasattr(piece, "compute") else piece
    )  # np.asarray would drop a dask array's mask
    return np.ma.filled(piece.astype(np.float32), np.nan) if np.ma.isMaskedArray(piece) else np.asarray(piece)


@dataclass(frozen=True, eq=False)
class NamedStack:
    """An array with its axes named."""

    array: Any
    axes: tuple[int, ...]
    """Those of the frames, the channels if there are any, the rows and the columns."""
    indices: tuple[int, ...]
    """The chosen frames."""

    def load(self, position: int, window: Window) -> Array:
        """(channels, rows, columns) in the array's own type."""
        index = self.indices[position]
        if len(self.axes) == 3 and self.axes[0] == 0:
            return take(self.array, (index, *window.slices))[None]
        piece = self._take(index, window)
        return piece if piece.ndim == 3 else piece[None]

    def held(self, bounds: Window) -> Steps[Loader]:
        """A loader of `bounds` that is cheap to call often. A lazy stack is read, once, to make it."""
        if isinstance(self.array, np.ndarray):
            return self.load
        channels = shape_of(self.array)[self.axes[1]] if len(self.axes) == 4 else 1
        store, done = None, 0
        for positions, band in self._reads(bounds, channels):
            wanted = np.array([self.indices[position] for position in positions])
            if len(wanted) == 1:
                piece = self.load(positions[0], band)[None]
            else:
                piece = self._take(slice(wanted.min(), wanted.max() + 1), band)[wanted - wanted.min()]
            store = store or _Spool((len(self.indices), channels, *bounds.shape), piece.dtype)
            for position, pixels in zip(positions, piece, strict=True):
                store.frame(position)[:, *band.within(bounds)] = pixels
            done += len(positions) * band.area
            yield Step("Reading the frames", done / (len(self.indices) * bounds.area))
        assert store is not None
        return lambda position, window: store.frame(position)[:, *window.within(bounds)]

    def _reads(self, bounds: Window, channels: int) -> list[tuple[list[int], Window]]:
        """Frames that share a chunk are read together, so that no chunk is decoded again for each."""
        chunks = getattr(self.array, "chunksize", None) or getattr(self.array, "chunks", None)
        depth, height = (
            (int(np.max(chunks[self.axes[axis]])) for axis in (0, -2)) if chunks else (1, bounds.bottom)
        )
        height *= max(BYTES_PER_READ // (4 * depth * channels * height * bounds.shape[1]), 1)
        order = sorted(range(len(self.indices)), key=self.indices.__getitem__)
        groups = [
            list(group) for _, group in groupby(order, lambda position: self.indices[position] // depth)
        ]
        tops = range(bounds.top // height * height, bounds.bottom, height)
        bands = [bounds.clipped(bounds._replace(top=top, bottom=top + height)) for top in tops]
        return [(group, band) for group in groups for band in bands]

    def _take(self, frames: int | slice, window: Window) -> Array:
        key: list[int | slice] = [slice(None)] * len(self.axes)
        key[self.axes[0]] = frames
        key[self.axes[-2]], key[self.axes[-1]] = window.slices
        kept = self.axes if isinstance(frames, slice) else self.axes[1:]
        return take(self.array, tuple(key)).transpose([sorted(kept).index(axis) for axis in kept])


class _Spool:
    """Room for (frames, channels, rows, columns), in memory or in a file that goes when this does."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape[1:], dtype
        self.frame_bytes = math.prod(self.shape) * dtype.itemsize
        size = shape[0] * self.frame_bytes
        self.memory = np.empty(shape, dtype) if size <= MOST_BYTES_HELD else None
        if self.memory is None:
            if size > shutil.disk_usage(tempfile.gettempdir()).free:
                raise ValueError(
                    f"The frames need {size / 1e9:.1f} GB of temporary space, more than is free. "
                    "Choose fewer frames or a region, or set TMPDIR to a larger disk."
                )
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self.file.close)
            self.file.truncate(size)

    def frame(self, position: int) -> Array:
        if self.memory is not None:
            return self.memory[position]
        # A map of the whole file would keep every page that was touched in this process's memory.
        return np.memmap(self.file, self.dtype, "r+", position * self.frame_bytes, self.shape)
