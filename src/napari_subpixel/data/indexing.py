"""Indexing whatever array the user brings: NumPy, dask, Zarr, a pyramid, a list or a video reader."""

import math
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..base.arrays import Array
from .lazy import ArrayProtocol

_ORIGINS: dict[int, tuple[Path, ...]] = {}
"""The files that live objects were read from, by `id`: a NumPy array has no place for them."""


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
    indexable = hasattr(array, "__getitem__") and not isinstance(array, str | bytes)
    if indexable and hasattr(array, "shape"):
        return tuple(array.shape)
    if not (indexable and hasattr(array, "__len__")):
        raise ValueError(
            f"The stack must be an array or a sequence of frames, got a {type(array).__name__}. "
            "For a file, give napari_subpixel.io.read_stack(path).data."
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
    if hasattr(piece, "compute"):  # np.asarray would drop a dask array's mask
        piece = piece.compute()
    return np.ma.filled(piece.astype(np.float32), np.nan) if np.ma.isMaskedArray(piece) else np.asarray(piece)


def read_from(files: Iterable[Path], value: Any) -> Any:
    """Returns `value`, for which `backing_files` gives `files` from now on, as it does for views of it."""
    if files := tuple(files):
        _ORIGINS[id(owner := _owner(value))] = files
        weakref.finalize(owner, _ORIGINS.pop, id(owner), None)
    return value


def backing_files(array: Any) -> tuple[Path, ...]:
    """The files that our readers took it from, the file of a memory map, or a local Zarr array's store."""
    place = getattr(array, "filename", None) or getattr(getattr(array, "store", None), "root", None)
    return _ORIGINS.get(id(_owner(array)), (Path(place),) if isinstance(place, str | Path) else ())


def _owner(value: Any) -> Any:
    return value.base if isinstance(getattr(value, "base", None), np.ndarray) else value


def subarray(array: Any, indices: dict[int, int]) -> Any:
    """`array` at one index along some axes, with nothing read or copied."""
    if not indices:
        return array
    if isinstance(array, np.ndarray):
        return array[tuple(indices.get(axis, slice(None)) for axis in range(array.ndim))]
    return Subarray(array, indices)


@dataclass(frozen=True, eq=False)
class Subarray(ArrayProtocol):
    """A lazy array at one index along some axes. It takes integers, slices and an ellipsis as its index."""

    source: Any
    indices: dict[int, int]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._kept(shape_of(self.source))

    @property
    def chunks(self) -> tuple[Any, ...] | None:
        return self._kept(getattr(self.source, "chunks", None) or ()) or None

    @property
    def dtype(self) -> np.dtype:
        return getattr(self.source, "dtype", np.dtype(np.float32))

    def __getitem__(self, key: Any) -> Array:
        parts = self._per_axis(key)
        for axis, index in sorted(self.indices.items()):
            parts.insert(axis, index)
        return take(self.source, tuple(parts))

    def _kept(self, by_axis: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(value for axis, value in enumerate(by_axis) if axis not in self.indices)
