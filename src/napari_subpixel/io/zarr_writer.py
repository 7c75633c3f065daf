"""An OME-Zarr image with a pyramid of coarser levels, filled block by block."""

from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
import zarr

from ..base.arrays import Array, Window, binned
from ..data.stack import Stack
from ..data.units import LENGTHS, TIMES, UNITS
from ..run.job import BLOCK_STEP
from .tiff_writer import converted

OVERVIEW_SIDE = 2048

_ORDER = {"time": 0, "z": 2, "y": 3, "x": 4}  # as OME-Zarr demands, with channels and the rest at 1


class Pyramid:
    """Holds an image like `stack`, whose pixels are not read. Until `publish`, no reader takes it for one."""

    def __init__(self, path: Path, stack: Stack, dtype: np.dtype, chunk: int) -> None:
        self._stack, self._group = stack, zarr.open_group(path, mode="a", zarr_format=3)
        self._order = sorted(range(len(stack.axes)), key=lambda axis: _ORDER.get(stack.axes[axis], 1))
        self._axes = [_axis(stack.axes[axis], stack.units[axis]) for axis in self._order]
        *leading, rows, columns = (stack.data.shape[axis] for axis in self._order)
        self._levels: list[Any] = []
        for level in range(BLOCK_STEP.bit_length()):
            sides = rows >> level, columns >> level
            if level and (2 * max(sides) <= OVERVIEW_SIDE or not min(sides)):
                break
            array = self._group.require_array(
                str(level),
                shape=(*leading, *sides),
                dtype=dtype,
                chunks=(*(1 for _ in leading), *(min(side, chunk) for side in sides)),
                dimension_names=[axis["name"] for axis in self._axes],
            )
            self._levels.append(array)

    @property
    def levels(self) -> list[Any]:
        """Finest first: lazy and float32, with the stack's order of axes."""
        order = np.argsort(self._order).tolist()
        # dask would name them by their path, and napari's cache would then show a store that was replaced.
        arrays = (dask.array.from_zarr(level, name=f"store-{uuid4().hex}") for level in self._levels)
        return [array.astype(np.float32).transpose(order) for array in arrays]

    def write(self, index: tuple[int, ...], window: Window, pixels: Array) -> None:
        """Store (rows, columns[, channels]) at `index` along the axes before the rows."""
        whole = [slice(None)] * (len(self._order) - len(index))
        key = [[*index, *whole][axis] for axis in self._order[:-2]]
        planes = pixels if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0)
        for level, array in enumerate(self._levels):
            top, left, (rows, columns) = window.top >> level, window.left >> level, planes.shape[-2:]
            if rows and columns:
                array[*key, top : top + rows, left : left + columns] = converted(planes, array.dtype)
            planes = binned(planes, 2)

    def publish(self, description: str) -> None:
        stack = self._stack
        scale, translate = (np.take(values, self._order) for values in (stack.scale, stack.translate))
        datasets = []
        for level in range(len(self._levels)):
            coarse = scale * ([1] * (len(scale) - 2) + [2**level] * 2)
            transforms = [
                {"type": "scale", "scale": coarse.tolist()},
                {"type": "translation", "translation": (translate + (coarse - scale) / 2).tolist()},
            ]
            datasets.append({"path": str(level), "coordinateTransformations": transforms})
        pyramid: Any = {"name": stack.name, "axes": self._axes, "datasets": datasets, "type": "mean"}
        ours: Any = {"description": description, "channel_names": list(stack.channel_names)}
        self._group.attrs.put({"ome": {"version": "0.5", "multiscales": [pyramid]}, "subpixel": ours})


def _axis(name: str, unit: str) -> dict[str, str]:
    kind = {"time": "time", "channel": "channel", "colour": "channel"} | dict.fromkeys("zyx", "space")
    axis = {"name": {"time": "t", "channel": "c"}.get(name, name), "type": kind.get(name, "other")}
    measured = unit in {"time": TIMES, "space": LENGTHS}.get(axis["type"], ())
    return axis | {"unit": UNITS[unit][0]} if measured else axis
