"""Stacks whose pictures are made when they are looked at."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import numpy as np

from ..arrays import Array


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
