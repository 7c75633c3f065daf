"""Where a result lies in its source's axes and units."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..data.indexing import backing_files
from ..data.mosaic import in_colour
from ..data.stack import PIXEL, Stack
from ..model.prior import DEGREES
from ..run.layout import Layout
from ..run.result import Result
from ..run.series import Series
from ..run.settings import Settings
from .atomic import check_not_input
from .reading import PathLike

Found = Result | Series


def image_stack(found: Found, source: Stack | None = None) -> Stack:
    """The image, with the pixel size and the origin that lay it over `source`."""
    if source is not None and found.settings.cfa and found.settings.channel_axis is None:
        source = in_colour(source)
    return placed(found.image, layout_of(found), source)


def layout_of(found: Found) -> Layout:
    if isinstance(found, Series):
        return found.layout
    return Layout.of(found.source.stack, found.window, found.factor)


def files_read(settings: Settings, *stacks: Stack | None) -> list[Path]:
    """Those behind the stacks and the settings, as far as their arrays know them."""
    arrays = settings.mask, settings.dark, settings.flat, getattr(settings.psf, "kernel", None)
    estimates = settings.psf, settings.shifts, settings.motion, settings.calibration, *(settings.priors or ())
    values = (*arrays, *estimates)
    return [*chain(*(stack.files for stack in stacks if stack), *map(backing_files, values))]


def check_not_read(path: PathLike, found: Found, source: Stack | None = None) -> None:
    """Refuse to replace a file that `found` was made from."""
    each = (found, *found.siblings) if isinstance(found, Series) else ()
    results = [found] if isinstance(found, Result) else chain(*(one.results.values() for one in each))
    by_files = {result.source.stack.files: result.source.stack for result in results}
    check_not_input(path, files_read(found.settings, source, *by_files.values()))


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
    return Stack(
        image,
        tuple(axes),
        tuple((scale * steps).tolist()),
        tuple(source.units[axis] for axis in layout.axes),
        f"{source.name} x{layout.factor}",
        tuple((translate + scale * starts).tolist()),
        source.channel_names if "channel" in axes else (),
    )
