"""The Image layers of a run: the result, its edge maps and its diagnostics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np

from .. import assess
from ..base.arrays import Array, Index
from ..model.prior import DEGREES
from ..run.layout import Layout, spacing
from ..run.result import Result
from ..run.series import Series
from .request import Request
from .result_layers import LayerSpec

WIDEST_PREVIEW = 1536
EAGER_BYTES = 2**26
"""Lazy arrays up to this size are computed in the worker, so that showing them costs the window nothing."""


def nearest_plane(series: Series, index: Index) -> Index:
    """Of those that have a result, which a blank plane has not."""
    return min(series.results, key=lambda other: math.dist(other, index))


def image_role(sibling: int) -> str:
    return f"image {sibling}" if sibling else "image"


def result_image(
    request: Request, layout: Layout, levels: list[Any], sibling: int = 0, stride: int = 1
) -> LayerSpec:
    """The result for `request.sources[sibling]`, with every `stride`-th row and column.

    `levels` are the image and, if it has a pyramid, the coarser ones.
    """
    source, thinned = (
        request.sources[sibling],
        (*[slice(None)] * layout.kept, *[slice(None, None, stride)] * 2),
    )
    arrays = (level if isinstance(level, np.ndarray) else da.asarray(level) for level in levels)
    image, *coarser = (source.arranged(array[thinned], layout.axes) for array in arrays)
    return LayerSpec(
        image_role(sibling),
        f"{source.name} x{request.settings.factor}",
        image,
        source.geometry(layout.spacings(stride), min(layout.axes)),
        # The first result covers the frames beneath it, and the other channels add to it.
        source.style | {"blending": "additive" if sibling else "translucent"},
        rgb=source.stack.rgb,
        coarser=tuple(coarser),
    )


def preview_image(request: Request, layout: Layout, image: Array) -> LayerSpec:
    stride = math.ceil(max(layout.picture_shape) / WIDEST_PREVIEW)
    return result_image(request, layout, [image], stride=stride)


def edge_maps(request: Request, series: Series, coarser: list[Any]) -> list[LayerSpec]:
    """The four a^k as they are, under one contrast so that they can be compared."""
    weights = _eager(series.edge_weights)
    low, middle, high = _percentiles(weights, 2, 50, 99)
    # The weights span decades. This gamma brings the median to the middle of the colours.
    share = np.clip((middle - low) / (high - low), 1e-3, 0.5)
    contrast = {"contrast_limits": (low, high), "gamma": max(math.log(0.5) / math.log(share), 0.2)}
    style = {"colormap": "magma", "visible": False}
    axes = series.layout.axes[: series.layout.kept + 2]
    return [
        replace(
            _map(request, series, f"edge weights {degrees}°", weights[direction], contrast, style),
            coarser=tuple(request.source.arranged(level[direction], axes) for level in coarser),
        )
        for direction, degrees in enumerate(DEGREES)
    ]


def edge_view(request: Request, series: Series, *, variance: bool, direction: int | None) -> LayerSpec:
    """One direction's a^k or 1 / a^k on a log scale or, for None, all four coloured by orientation."""
    weights = _eager(series.edge_weights)
    if direction is None:
        colours = _eager(assess.edge_orientation(weights))
        return _map(request, series, "edge orientation", colours, {}, {"contrast_limits": (0, 1)}, "edges")
    logs = np.log10(assess.edge_variance(weights)) * (1 if variance else -1)
    title = f"log10 edge {'variance' if variance else 'weights'} {DEGREES[direction]}°"
    contrast = {"contrast_limits": _percentiles(logs, 0.5, 99.5)}
    return _map(request, series, title, logs[direction], contrast, {"colormap": "magma"}, "edges")


@dataclass(frozen=True)
class Diagnostic:
    """One picture, or one for each frame, that `assess` makes from a plane's stack and result."""

    compute: Callable[[Any, Result], Any]
    explanation: str
    scale: str = "source"
    """How it is coloured: like the "source", as a "signed" difference, or as an "amount" from 0."""
    per_frame: bool = False
    coarse: bool = False
    """Whether it lies on the source's pixels, not the result's."""


DIAGNOSTICS = {
    "enlarged reference": Diagnostic(
        assess.enlarged_reference,
        "The reference frame alone, interpolated: what one frame gives.",
    ),
    "aligned mean": Diagnostic(
        assess.aligned_mean,
        "The mean of the aligned frames, with no deblurring and no prior.",
    ),
    "aligned stack": Diagnostic(
        assess.aligned_stack,
        "Every frame with its motion undone. Play it: it should stand still.",
        per_frame=True,
    ),
    "residuals": Diagnostic(
        assess.residuals,
        "Each frame minus what the result predicts for it. It should style like noise.",
        "signed",
        per_frame=True,
        coarse=True,
    ),
    "mean residual": Diagnostic(
        assess.residual_mean,
        "The aligned mean of the residuals. Structure here is detail that the result lacks.",
        "signed",
    ),
    "coverage": Diagnostic(
        assess.coverage,
        "Samples per pixel of the result. Where there are few, the prior decides.",
        "amount",
    ),
    "uncertainty": Diagnostic(
        lambda _, result: result.uncertainty,
        "Each pixel's standard deviation, in the source's units.",
        "amount",
    ),
}


def diagnostic(request: Request, series: Series, *, title: str, index: Index) -> LayerSpec:
    """A diagnostic of the plane at `index`, which shows while the sliders are on that plane."""
    kind, source, layout = DIAGNOSTICS[title], request.source, series.layout
    index = nearest_plane(series, index)
    result = series.results[index]
    array = _eager(kind.compute(series.stacks[index], result))
    spacings = layout.spacings()
    axes = list(layout.axes[layout.kept :])[: array.ndim - kind.per_frame]
    if kind.coarse:
        spacings |= {axis: (start, 1) for axis, start in zip(axes[:2], layout.window.corner, strict=True)}
    if kind.per_frame:
        axes.insert(0, request.frame_axis)
        spacings[request.frame_axis] = spacing(result.frames)
    for axis, position in zip(layout.axes, index, strict=False):
        if axis not in axes:
            start, step = spacings.get(axis, (0, 1))
            array, axes, spacings[axis] = array[None], [axis, *axes], (start + position * step, step)

    rgb = source.ndim in axes
    style, contrast = source.style, {}
    if kind.scale != "source":
        if rgb:  # napari gives no colormap to RGB
            array, axes, rgb = array[..., :3].mean(axis=-1), axes[:-1], False
        _, high = _percentiles(abs(array), 0, 99.8)
        signed = kind.scale == "signed"
        style = {"colormap": "twilight_shifted" if signed else "viridis"}
        contrast = {"contrast_limits": (-high if signed else 0, high)}
    geometry = source.geometry(spacings, min(axes)) | contrast
    return LayerSpec(title, f"{source.name} {title}", source.arranged(array, axes), geometry, style, rgb=rgb)


def _map(
    request: Request, series: Series, title: str, array: Any, contrast: dict, style: dict, role: str = ""
) -> LayerSpec:
    """A picture for each plane, which the channels share."""
    source, layout = request.source, series.layout
    axes = layout.axes[: layout.kept + 2]
    rgb = array.ndim > len(axes)
    return LayerSpec(
        role or title,
        f"{source.name} {title}",
        source.arranged(array, (*axes, source.ndim) if rgb else axes),
        source.geometry(layout.spacings(), min(axes)) | contrast,
        style,
        rgb=rgb,
    )


def _eager(array: Any) -> Any:
    return np.asarray(array) if 4 * math.prod(array.shape) <= EAGER_BYTES else da.asarray(array)


def _percentiles(array: Any, *ranks: float) -> tuple[float, ...]:
    """Of a sample of the finite values. The last is above the first, as contrast limits must be."""
    if isinstance(array, da.Array):
        array = np.asarray(array.blocks[tuple(count // 2 for count in array.numblocks)])
    sample = array.flat[:: array.size // 100_003 + 1]
    sample = sample[np.isfinite(sample)]
    first, *others, last = np.percentile(sample if sample.size else 0, ranks).tolist()
    return (first, *others, last if last > first * (1 + 1e-4 * np.sign(first)) else first + (abs(first) or 1))
