"""The layers of a run: the result, its edge maps, its diagnostics and the arrows of its motion."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from .. import assess
from ..base.arrays import Array, Index
from ..data.levels import Levels, Natural
from ..io.natural_colours import levels_of
from ..model.prior import DEGREES
from ..run.job import method_of
from ..run.layout import Layout, spacing
from ..run.result import Result
from ..run.series import Series
from .request import Request
from .result_layers import LayerSpec

EAGER_BYTES = 2**26
"""Lazy arrays up to this size are computed in the worker, so that showing them costs the window nothing."""
MOST_ARROWS = 100_000
ARROWS_ACROSS = 12
NATURAL: dict[str, Any] = {"contrast_limits": (0, 1)}


def nearest_plane(series: Series, index: Index) -> Index:
    """Of those that have a result, which a blank plane has not."""
    return min(series.results, key=lambda other: math.dist(other, index))


def image_role(sibling: int) -> str:
    return f"image {sibling}" if sibling else "image"


def result_image(
    request: Request,
    layout: Layout,
    levels: list[Any],
    colours: Levels | None,
    sibling: int = 0,
    stride: int = 1,
) -> LayerSpec:
    """The result for `request.sources[sibling]`, with every `stride`-th row and column.

    `levels` are the image and, if it has a pyramid, the coarser ones. A mosaic's is shown in `colours`.
    """
    source, thinned = request.sources[sibling], (slice(None),) * layout.kept + np.s_[::stride, ::stride]
    arrays = (level if isinstance(level, np.ndarray) else da.asarray(level) for level in levels)
    image, *coarser = (_shown(source.arranged(array[thinned], layout.axes), colours) for array in arrays)
    name = f"{source.name} x{layout.factor}"
    geometry = source.geometry(layout.spacings(stride), min(layout.axes))
    # The first result covers the frames beneath it, and the other channels add to it.
    style = (NATURAL if colours else source.style) | {"blending": "additive" if sibling else "translucent"}
    rgb = source.ndim in layout.axes
    return LayerSpec(image_role(sibling), name, image, geometry, style, rgb=rgb, coarser=tuple(coarser))


def _shown(image: Any, colours: Levels | None) -> Any:
    return image if colours is None else Natural(image, colours)


def edge_maps(request: Request, series: Series, coarser: list[Any]) -> list[LayerSpec]:
    """The four a^k as they are, under one contrast so that they can be compared."""
    weights = _eager(series.edge_weights)
    low, middle, high = _percentiles(weights, 2, 50, 99)
    # The weights span decades. This gamma brings the median to the middle of the colours.
    share = np.clip((middle - low) / (high - low), 1e-3, 0.5)
    contrast = {"contrast_limits": (low, high), "gamma": max(math.log(0.5) / math.log(share), 0.2)}
    style = {"colormap": "magma", "visible": False}
    return [
        _map(request, series, f"edge weights {at}°", [one[k] for one in (weights, *coarser)], contrast, style)
        for k, at in enumerate(DEGREES)
    ]


def edge_view(request: Request, series: Series, *, variance: bool, direction: int | None) -> LayerSpec:
    """One direction's a^k or 1 / a^k on a log scale or, for None, all four coloured by orientation."""
    weights = _eager(series.edge_weights)
    if direction is None:
        colours = _eager(assess.edge_orientation(weights))
        return _map(request, series, "edge orientation", [colours], {}, {"contrast_limits": (0, 1)}, "edges")
    logs = np.log10(assess.edge_variance(weights)) * (1 if variance else -1)
    title = f"log10 edge {'variance' if variance else 'weights'} {DEGREES[direction]}°"
    contrast = {"contrast_limits": _percentiles(logs, 0.5, 99.5)}
    return _map(request, series, title, [logs[direction]], contrast, {"colormap": "magma"}, "edges")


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


def _edge_freedom(_: Any, result: Result) -> Array:
    maps = [np.sqrt(assess.edge_variance(one.edge_weights).mean(axis=0)) for one in result.stains or [result]]
    return np.stack(maps, -1) if result.stains else maps[0]


DIAGNOSTICS = {
    "enlarged reference": Diagnostic(
        assess.enlarged_reference, "The reference frame alone, interpolated: what one frame gives."
    ),
    "aligned mean": Diagnostic(
        assess.aligned_mean, "The mean of the aligned frames, with no deblurring and no prior."
    ),
    "aligned stack": Diagnostic(
        assess.aligned_stack,
        "Every frame with its motion undone. Play it: it should stand still.",
        per_frame=True,
    ),
    "residuals": Diagnostic(
        assess.residuals,
        "Each frame minus what the result predicts for it. It should look like noise.",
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
        assess.coverage, "Samples per pixel of the result. Where there are few, the prior decides.", "amount"
    ),
    "support": Diagnostic(
        lambda _, result: result.support,
        "The share of the frames that agree with each pixel. Near 0, the reference frame stands alone.",
        "amount",
    ),
    "edge freedom": Diagnostic(
        _edge_freedom,
        "The step between pixels that the edge weights allow. Each stain has its own.",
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
        axes.insert(0, layout.frame_axis)
        spacings[layout.frame_axis] = spacing(result.frames)
    for axis, position in zip(layout.axes, index, strict=False):
        if axis not in axes:
            start, step = spacings.get(axis, (0, 1))
            array, axes, spacings[axis] = array[None], [axis, *axes], (start + position * step, step)

    rgb = source.ndim in axes
    colours = levels_of(series) if kind.scale == "source" else None
    style, contrast = NATURAL if colours else source.style, {}
    if kind.scale != "source":
        if rgb:  # napari gives no colormap to RGB
            array, axes, rgb = _mean_colour(array), axes[:-1], False
        _, high = _percentiles(abs(array), 0, 99.8)
        signed = kind.scale == "signed"
        style = {"colormap": "twilight_shifted" if signed else "viridis"}
        contrast = {"contrast_limits": (-high if signed else 0, high)}
    geometry = source.geometry(spacings, min(axes)) | contrast
    data = _shown(source.arranged(array, axes), colours)
    return LayerSpec(title, f"{source.name} {title}", data, geometry, style, rgb=rgb)


def _mean_colour(array: Any) -> Any:
    """Over the colours that a pixel has: the residual of a mosaic has one."""
    count = np.isfinite(array[..., :3]).sum(axis=-1, dtype=np.float32)
    return np.nansum(array[..., :3], axis=-1) / np.where(count > 0, count, np.nan)


def _map(
    request: Request, series: Series, title: str, levels: list, contrast: dict, style: dict, role: str = ""
) -> LayerSpec:
    """A picture for each plane, which the channels share."""
    source, layout = request.source, series.layout
    axes = layout.axes[: layout.kept + 2]
    rgb = levels[0].ndim > len(axes)
    data, *coarser = (source.arranged(level, (*axes, source.ndim) if rgb else axes) for level in levels)
    geometry, name = source.geometry(layout.spacings(), min(axes)) | contrast, f"{source.name} {title}"
    return LayerSpec(role or title, name, data, geometry, style, rgb=rgb, coarser=tuple(coarser))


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


def motion_arrows(request: Request, series: Series) -> list[LayerSpec]:
    """Arrows from points of the reference frame to where they lie in the frame on the slider.

    The data is in input pixels. The layer's `length` enlarges it to be seen.
    """
    window = series.layout.window
    side = min(window.shape)
    centre = (window.corner + (np.array(window.shape) - 1) / 2)[:, None]
    shifts = {index: result.shifts[:, :, None] for index, result in series.results.items()}
    still = series.sliding is None  # a window's many arrows would hide a movie's centre
    specs = [_arrows(request, series, "shifts", centre, shifts, side / 6, edge_color="orange", visible=still)]

    motions = {index: result.calibration.motion for index, result in series.results.items()}
    # The windows of a movie overlap, so a frame has no one field.
    if still and any(motion.kind != "translation" for motion in motions.values()):
        frames = sum(len(motion.matrices) for motion in motions.values())
        gap = max(max(window.shape) / ARROWS_ACROSS, math.sqrt(window.area * frames / MOST_ARROWS))
        nodes = [np.arange(min(gap, size) / 2 - 0.5, size, gap) for size in window.shape]
        points = np.reshape(np.meshgrid(*nodes, indexing="ij"), (2, -1)) + window.corner[:, None]
        fields = {index: motion.to_frames(points) - points for index, motion in motions.items()}
        asked = request.settings.motion == "dense" or method_of(request.settings).shows_field
        specs += [_arrows(request, series, "motion", points, fields, gap, edge_color="cyan", visible=asked)]
    return specs


def _arrows(
    request: Request, series: Series, title: str, points: Array, moves: dict, longest: float, **style: Any
) -> LayerSpec:
    """`points` is (2, n), `moves` has (frames, 2, n) for each plane, and `longest` is in input pixels."""
    source, layout = request.source, series.layout
    picture = list(layout.picture_axes)
    blocks = []
    for index, move in moves.items():
        block = np.zeros((len(move), points.shape[1], 2, source.ndim))
        block[..., 0, list(layout.axes[: layout.kept])] = index
        if layout.times is None:
            block[..., 0, layout.frame_axis] = np.array(series.results[index].frames)[:, None]
        else:  # a movie frame shows the shifts of its whole window
            block[..., 0, layout.frame_axis] = layout.times[index[layout.time_axis or 0]]
        block[..., 0, picture] = points.T
        block[..., 1, picture] = move.transpose(0, 2, 1)
        blocks.append(block.reshape(-1, 2, source.ndim))
    arrows = np.concatenate(blocks)
    arrows = arrows[np.isfinite(arrows).all(axis=(1, 2))]

    for axis in set(layout.axes[layout.kept + 2 :]) - {source.ndim}:  # channels that lie on a slider
        channels = np.arange(source.data.shape[axis])
        arrows = np.repeat(arrows, len(channels), axis=0)
        arrows[:, 0, axis] = np.resize(channels, len(arrows))

    reach = np.linalg.norm(arrows[:, 1], axis=1).max(initial=0.5)
    size = {"length": max(math.floor(longest / reach), 1), "edge_width": longest / 24}
    style |= {"vector_style": "arrow", "opacity": 0.9}
    return LayerSpec(title, f"{source.name} {title}", arrows, source.geometry() | size, style, "vectors")
