"""Arrays that are not held in memory: read, computed or stored only where they are indexed."""

import math
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import numpy as np

from ..base.arrays import Array, Index

SMALL_BYTES = 64 * 2**20
LARGEST_SCRATCH_IN_MEMORY = 512 * 2**20  # bytes

PlaneReader = Callable[[Index, tuple[Any, ...]], Array]


class ArrayProtocol(ABC):
    """What NumPy, dask and napari ask of an array, beside its `shape`, `dtype` and indexing."""

    shape: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __getitem__(self, key: Any) -> Array: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def _per_axis(self, key: Any) -> list[Any]:
        """An index with one part for each axis, and no ellipsis."""
        parts = list(np.index_exp[key])
        gap = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
        del parts[gap : gap + 1]
        parts[gap:gap] = [slice(None)] * (self.ndim - len(parts))
        return parts


@dataclass(frozen=True, eq=False)
class LazyArray(ArrayProtocol):
    """Reads only the planes that are indexed, at far less cost per read than a dask array.

    It takes integers, slices, an ellipsis and one list as its index. Threads can share it, and it pickles.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    leading: int
    """How many axes come before those of a plane."""
    read: PlaneReader
    """From a plane's index along the leading axes, and an index into that plane, to the pixels."""
    chunks: tuple[int, ...] | None = None
    """The least that a read has to decode, as in Zarr. None where any window is read directly."""

    def __getitem__(self, key: Any) -> Array:
        parts = self._per_axis(key)
        chosen = [np.arange(self.shape[axis])[parts[axis]] for axis in range(self.leading)]
        inner = tuple(parts[self.leading :])
        inner_shape = np.broadcast_to(False, self.shape[self.leading :])[inner].shape
        pixels = np.empty([indices.size for indices in chosen] + list(inner_shape), self.dtype)
        for place in np.ndindex(pixels.shape[: self.leading]):
            index = tuple(int(indices.flat[at]) for indices, at in zip(chosen, place, strict=True))
            pixels[place] = self.read(index, inner)
        return pixels.reshape([indices.size for indices in chosen if indices.ndim] + list(inner_shape))


def lazy_pictures(make: Callable[..., Array], leading: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    """A float32 dask array, (*leading, *shape), whose item at `index` is `make(*index)`."""
    import dask.array  # slow to import, and a single picture does without it

    def block(block_id: tuple[int, ...]) -> Array:
        return np.asarray(make(*block_id[: len(leading)]), np.float32)[(None,) * len(leading)]

    return dask.array.map_blocks(
        block,
        chunks=(*((1,) * size for size in leading), *((size,) for size in shape)),
        meta=np.empty((0,) * (len(leading) + len(shape)), np.float32),
        name=f"pictures-{uuid4().hex}",  # or dask would hash all the pixels that `make` holds
    )


def scratch_array(shape: tuple[int, ...], *, in_memory: bool) -> Any:
    """A float32 array (maps, ..., rows, columns): a temporary store if it is large and not `in_memory`."""
    if in_memory or 4 * math.prod(shape) <= LARGEST_SCRATCH_IN_MEMORY:
        return np.empty(shape, np.float32)
    import zarr  # slow to import, and seldom needed

    folder = tempfile.TemporaryDirectory(prefix="subpixel-")
    chunks = (shape[0], *[1] * (len(shape) - 3), 256, 256)
    array = zarr.create_array(folder.name, shape=shape, chunks=chunks, dtype="float32", compressors=None)
    weakref.finalize(array, folder.cleanup)
    return array
