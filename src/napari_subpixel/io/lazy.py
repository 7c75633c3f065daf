"""An array that reads only the planes that are indexed. It costs far less per read than a dask array."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array

SMALL_BYTES = 64 * 2**20

Index = tuple[int, ...]
PlaneReader = Callable[[Index, tuple[Any, ...]], Array]


@dataclass(frozen=True, eq=False)
class LazyArray:
    """Takes integers, slices, an ellipsis and one list as its index. Threads can share it, and it pickles."""

    shape: tuple[int, ...]
    dtype: np.dtype
    leading: int
    """How many axes come before those of a plane."""
    read: PlaneReader
    """From a plane's index along the leading axes, and an index into that plane, to the pixels."""
    chunks: tuple[int, ...] | None = None
    """The least that a read has to decode, as in Zarr. None where any window is read directly."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        parts = list(key) if isinstance(key, tuple) else [key]
        gap = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
        del parts[gap : gap + 1]
        parts[gap:gap] = [slice(None)] * (self.ndim - len(parts))
        chosen = [np.arange(self.shape[axis])[parts[axis]] for axis in range(self.leading)]
        inner = tuple(parts[self.leading :])
        inner_shape = np.broadcast_to(False, self.shape[self.leading :])[inner].shape
        pixels = np.empty([indices.size for indices in chosen] + list(inner_shape), self.dtype)
        for place in np.ndindex(pixels.shape[: self.leading]):
            index = tuple(int(indices.flat[at]) for indices, at in zip(chosen, place, strict=True))
            pixels[place] = self.read(index, inner)
        return pixels.reshape([indices.size for indices in chosen if indices.ndim] + list(inner_shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def loaded_if_small(self) -> "Array | LazyArray":
        return self[...] if self.size * self.dtype.itemsize <= SMALL_BYTES else self
