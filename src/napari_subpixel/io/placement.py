"""Where a result lies in its source's axes and units."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.indexing import backing_files
from ..data.stack import PIXEL, Stack
from ..model.prior import DEGREES
from ..run.layout import Layout
from ..run.result import Result
from ..run.series import Series
from ..run.settings import Settings

Found = Result | Series


def image_stack(found: Found, source: Stack | None = None) -> Stack:
    """The image, with the pixel size and the origin that lay it over `source`."""
    layout = (
        found.layout
        if isinstance(found, Series)
        else Layout.of(found.source.stack, found.window, found.factor)
    )
    return placed(found.image, layout, source)


def files_read(source: Stack | None, settings: Settings) -> tuple[Path, ...]:
    """As far as the arrays know them."""
    arrays = settings.mask, settings.dark, settings.flat
    return (*(source.files if source else ()), *(file for array in arrays for file in backing_files(array)))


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


def placed(image: Any, layout: Layout, source: Stack | None) -> Stack:
    """`image`, which has the shape of `layout`, as a stack."""
    ndim = len(layout.axes) + (layout.times is None)
    source = source or Stack.plain(np.empty((0,) * ndim), name="result")
    if len(source.axes) != ndim:
        raise ValueError(f"The result came from a stack of {ndim} axes, but its source has {source.axes}.")
    axes = [source.axes[axis] for axis in layout.axes]
    axes[layout.kept : layout.kept + 2] = "y", "x"
    if len(axes) > layout.kept + 2 and axes[-1] != "colour":
        axes[-1] = "channel"
    if layout.time_axis is not None:
        axes[layout.time_axis] = "time"
    spacings = layout.spacings()
    starts, steps = np.transpose([spacings.get(axis, (0.0, 1.0)) for axis in layout.axes])
    scale, translate = (np.take(values, layout.axes) for values in (source.scale, source.translate))
    return replace(
        source,
        data=image,
        axes=tuple(axes),
        scale=tuple((scale * steps).tolist()),
        units=tuple(source.units[axis] for axis in layout.axes),
        name=f"{source.name} x{layout.factor}",
        translate=tuple((translate + scale * starts).tolist()),
        channel_names=source.channel_names if "channel" in axes else (),
        path=None,
        files=(),
        frame_axis=0,
        channel_axis=None,
        coarser=(),
    )
