"""Where a result lies in its source's axes and units."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..model.prior import DEGREES
from ..result import Result
from ..series.values import Layout, Series
from ..settings import Settings
from .stack import PIXEL, Stack

Found = Result | Series


def image_stack(found: Found, source: Stack | None = None) -> Stack:
    """The image, with the pixel size and the origin that lay it over `source`."""
    return placed(found.image, _layout(found), found.settings, source)


def edge_stack(found: Found, source: Stack | None = None) -> Stack:
    """The edge weights, with their four directions as the channels of the first axis."""
    return edges_of(image_stack(found, source), found.edge_weights)


def edges_of(image: Stack, weights: Any) -> Stack:
    end = len(weights.shape) - 1
    return Stack(
        weights,
        ("channel", *("plane" if name == "channel" else name for name in image.axes[:end])),
        (1.0, *image.scale[:end]),
        (PIXEL, *image.units[:end]),
        f"{image.name} edge weights",
        (0.0, *image.translate[:end]),
        tuple(f"{degrees} degrees" for degrees in DEGREES),
    )


def placed(image: Any, layout: Layout, settings: Settings, source: Stack | None) -> Stack:
    """`image`, which has the shape of `layout`, as a stack."""
    ndim = len(layout.axes) + (layout.times is None)
    source = source or Stack.plain(np.empty((0,) * ndim), [f"axis {axis}" for axis in range(ndim)], "result")
    if len(source.axes) != ndim:
        raise ValueError(f"The result came from a stack of {ndim} axes, but its source has {source.axes}.")
    axes = [source.axes[axis] for axis in layout.axes]
    axes[layout.kept : layout.kept + 2] = "y", "x"
    if settings.channel_axis is not None and axes[-1] != "colour":
        axes[-1] = "channel"
    if layout.times is not None:
        axes[layout.axes.index(settings.frame_axis % ndim)] = "time"
    grid = layout.grid(settings)
    starts, steps = np.transpose([grid.get(axis, (0.0, 1.0)) for axis in layout.axes])
    scale, translate = (np.take(values, layout.axes) for values in (source.scale, source.translate))
    return replace(
        source,
        data=image,
        axes=tuple(axes),
        scale=tuple((scale * steps).tolist()),
        units=tuple(source.units[axis] for axis in layout.axes),
        name=f"{source.name} x{settings.factor}",
        translate=tuple((translate + scale * starts).tolist()),
        channel_names=source.channel_names if "channel" in axes else (),
        path=None,
        coarser=(),
    )


def _layout(found: Found) -> Layout:
    if isinstance(found, Series):
        return found.layout
    settings, ndim = found.settings, len(found.image.shape) + 1
    channels = [] if settings.channel_axis is None else [settings.channel_axis % ndim]
    picture = [axis for axis in range(ndim) if axis not in (settings.frame_axis % ndim, *channels)]
    return Layout((*picture, *channels), found.image.shape, 0, found.window, None, 0)
