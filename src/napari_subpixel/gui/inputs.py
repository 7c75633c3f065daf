"""Other layers as inputs: a region, a mask, a dark or flat frame."""

from collections.abc import Callable

import numpy as np
from napari.layers import Image, Labels, Layer, Shapes

from ..base.arrays import Array
from .snapshot import pixels_of

PixelLoader = Callable[[], Array]
"""Reads a layer's pixels, in the worker, since there may be many."""


def picture_axes(layer: Image, frame_axis: int | None, channel_axis: int | None) -> list[int]:
    """The axes of the rows and the columns."""
    axes = [axis for axis in range(layer.ndim) if axis not in (frame_axis, channel_axis)][-2:]
    if len(axes) < 2:
        raise ValueError(f"{layer.name} has no rows and columns left. Set Channel axis to none.")
    return axes


def region_from(shapes: Shapes, layer: Image, axes: list[int]) -> tuple[slice, slice]:
    """The pixels of `layer` whose centres lie in the box around the selected shape, or else the last one."""
    if not shapes.nshapes:
        raise ValueError(f"Draw a rectangle in {shapes.name}, or set Region to the whole frame.")
    corners = shapes.data[max(shapes.selected_data, default=-1)]
    places = np.array([_converted(corner, shapes, layer) for corner in corners])[:, axes]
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
