"""Layers as inputs: the stack as it was when a run began, a region, a mask, a dark or flat frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.transforms import Affine, CompositeAffine

from ..base.arrays import Array
from ..data.indexing import backing_files
from ..io import Stack
from ..io.layers import stack_from_layer
from ..io.script import stack_expression
from ..run.layout import Spacings

_STYLE = ("colormap", "contrast_limits", "gamma", "interpolation2d")
PixelLoader = Callable[[], Array]
"""Reads a layer's pixels, in the worker, since there may be many."""


def unwrapped(proxy: Any) -> Any:
    """The viewer or layer behind the proxy that napari hands to plugins, for which `is` fails."""
    return getattr(proxy, "__wrapped__", proxy)


def pixels_of(layer: Image | Labels) -> Any:
    """The layer's finest level. Converting a pyramid to an array would give its coarsest."""
    return layer.data[0] if layer.multiscale else layer.data


def expression_of(layer: Image | Labels) -> str:
    """Python that gives `pixels_of(layer)`: from its file if it has one, or else in napari's console."""
    if layer.metadata.get("subpixel_source_id") == id(layer.data):
        return layer.metadata["subpixel_source"]
    return f"viewer.layers[{layer.name!r}].data" + ("[0]" if layer.multiscale else "")


def files_of(layer: Image | Labels) -> tuple[Path, ...]:
    """Those that a layer was read from, by this plugin or by any other reader."""
    names = (*layer.metadata.get("subpixel_files", ()), layer.source.path)
    return (*map(Path, filter(None, names)), *backing_files(pixels_of(layer)))


def axis_labels(layer: Image) -> tuple[str, ...]:
    """One label for each axis of the data, where the layer's own leave out the colour."""
    return (*layer.axis_labels, "colour") if layer.rgb else tuple(layer.axis_labels)


@dataclass(frozen=True, eq=False)
class LayerSnapshot:
    """A worker reads this and never the layer, which the user may change or delete meanwhile."""

    layer: Image
    stack: Stack
    expression: str
    """Python that gives the stack."""
    placement: CompositeAffine
    affine: Affine
    units: tuple[Any, ...]
    labels: tuple[str, ...]
    style: dict[str, Any]

    @classmethod
    def of(cls, layer: Image) -> "LayerSnapshot":
        stack = replace(stack_from_layer(*layer.as_layer_data_tuple()[:2]), files=files_of(layer))
        return cls(
            layer,
            stack,
            stack_expression(expression_of(layer), stack),
            CompositeAffine(layer.scale, layer.translate, rotate=layer.rotate, shear=layer.shear),
            Affine(affine_matrix=layer.affine.affine_matrix),
            tuple(layer.units),
            tuple(layer.axis_labels),
            {name: getattr(layer, name) for name in _STYLE},
        )

    @property
    def data(self) -> Any:
        return self.stack.data

    @property
    def name(self) -> str:
        return self.stack.name

    @property
    def ndim(self) -> int:
        """Without the colour axis of RGB, which comes after these."""
        return len(self.labels)

    def to_world(self, position: Sequence[float]) -> Array:
        return self.affine(self.placement(position))

    def to_data(self, point: Sequence[float]) -> Array:
        """From a point of the viewer's world, which may have more axes or fewer, to the source's pixels."""
        return self.placement.inverse(self.affine.inverse(np.r_[np.zeros(self.ndim), point][-self.ndim :]))

    def geometry(self, spacings: Spacings | None = None, first: int = 0) -> dict[str, Any]:
        """Layer arguments for samples at `spacings`, in a layer with the source's axes from `first` on."""
        axes = list(range(first, self.ndim))
        starts, steps = np.transpose([(spacings or {}).get(axis, (0.0, 1.0)) for axis in axes])
        placement = self.placement.set_slice(axes)
        return {
            "scale": placement.scale * steps,
            "translate": placement(starts),
            "rotate": placement.rotate,
            "shear": placement.shear,
            "affine": self.affine.set_slice(axes).affine_matrix,
            "units": self.units[first:],
            "axis_labels": self.labels[first:],
        }

    def arranged(self, array: Any, axes: Sequence[int]) -> Any:
        """A view of `array`, whose axes are the source's `axes`, that follows the source's sliders.

        napari matches axes from the last one backwards, so the array is repeated along those that it lacks,
        unless they come before all of its own.
        """
        lacking = [axis for axis in range(min(axes), self.ndim) if axis not in axes]
        array = array[(..., *[None] * len(lacking))]
        shape = (*array.shape[: len(axes)], *[self.data.shape[axis] for axis in lacking])
        repeated = np.broadcast_to(array, shape) if lacking else array
        return repeated.transpose(np.argsort([*axes, *lacking]).tolist())


def picture_axes(layer: Image, frame_axis: int | None, channel_axis: int | None) -> list[int]:
    """The axes of the rows and the columns."""
    axes = [axis for axis in range(layer.ndim) if axis not in (frame_axis, channel_axis)][-2:]
    if len(axes) < 2:
        raise ValueError(f"{layer.name} has no rows and columns left. Set Channel axis to none.")
    return axes


def chosen_shape(shapes: Shapes) -> Array:
    """The corners of the selected shape, or else of the last one."""
    if not shapes.nshapes:
        raise ValueError(f"Draw a rectangle in {shapes.name}, or set Region to the whole frame.")
    return shapes.data[max(shapes.selected_data, default=-1)]


def region_from(shapes: Shapes, layer: Image, axes: list[int]) -> tuple[slice, slice]:
    """The pixels of `layer` whose centres lie in the box around the chosen shape."""
    places = np.array([_converted(corner, shapes, layer) for corner in chosen_shape(shapes)])[:, axes]
    sizes = np.array(pixels_of(layer).shape)[axes]
    starts = np.ceil(places.min(axis=0) - 1e-3).clip(0, sizes).astype(int).tolist()
    stops = (np.floor(places.max(axis=0) + 1e-3) + 1).clip(0, sizes).astype(int).tolist()
    if starts[0] >= stops[0] or starts[1] >= stops[1]:
        raise ValueError(f"The shape in {shapes.name} covers no part of {layer.name}. Draw it on the image.")
    return slice(starts[0], stops[0]), slice(starts[1], stops[1])


def mask_from(labels: Labels, layer: Image, *, painted: bool) -> PixelLoader:
    """The pixels of `layer` that are `painted`, or are not: a frame's shape for 2-D labels, else the data's.

    Labels that were painted over a result have its finer pixels, so they are looked up by world position.
    """
    ndim = min(labels.ndim, layer.ndim)
    origin, *ends = (_converted(point, layer, labels)[-ndim:] for point in np.eye(ndim + 1, ndim, k=-1))
    steps = np.array(ends) - origin
    if labels.ndim > layer.ndim or not np.allclose(steps, np.diag(np.diag(steps)), atol=1e-6):
        raise ValueError(
            f"{labels.name} does not line up with {layer.name}. "
            f"Select {layer.name}, add a new Labels layer and paint in that."
        )
    pixels, shape, rgb, last = pixels_of(labels), pixels_of(layer).shape, layer.rgb, layer.ndim

    def load() -> Array:
        paint = np.asarray(pixels) != 0
        for axis, size in enumerate(shape[last - ndim : last]):
            nearest = np.floor(origin[axis] + steps[axis, axis] * np.arange(size) + 0.5).astype(int)
            if not np.array_equal(nearest, np.arange(paint.shape[axis])):
                beyond = (nearest < 0) | (nearest >= paint.shape[axis])
                paint = paint.take(nearest, axis, mode="clip")
                np.moveaxis(paint, axis, 0)[beyond] = False
        mask = paint == painted
        return mask if ndim == 2 else np.broadcast_to(mask[..., None] if rgb else mask, shape)

    return load


def frame_from(layer: Image, channels: int | None) -> PixelLoader:
    """(rows, columns[, channels]) from a picture, or the mean of a stack of them."""
    pixels, rgb = pixels_of(layer), layer.rgb
    on_slider = not rgb and len(pixels.shape) > 2 and pixels.shape[-3] == channels

    def load() -> Array:
        frames = np.moveaxis(np.asarray(pixels), -3, -1) if on_slider else np.asarray(pixels)
        return frames.mean(axis=tuple(range(frames.ndim - 2 - (rgb or on_slider))), dtype=np.float64)

    return load


def _converted(point: Array, start: Layer, end: Layer) -> Array:
    """A point of one layer's data, in another's. Axes that it lacks at the front are taken as 0."""
    return np.asarray(end.world_to_data(start.data_to_world(point)))
