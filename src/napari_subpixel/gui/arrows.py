"""The Vectors layers of a run: each frame's shift and, under richer motion, its field."""

import math

import numpy as np

from ..base.arrays import Array
from ..run.job import method_of
from ..run.series import Series
from .request import Request
from .result_layers import LayerSpec

MOST_ARROWS = 100_000
ARROWS_ACROSS = 12


def motion_arrows(request: Request, series: Series) -> list[LayerSpec]:
    """Arrows from points of the reference frame to where they lie in the frame on the slider.

    The data is in input pixels. The layer's `length` enlarges it to be seen.
    """
    window = series.layout.window
    side = min(window.shape)
    centre = (window.corner + (np.array(window.shape) - 1) / 2)[:, None]
    shifts = {index: result.shifts[:, :, None] for index, result in series.results.items()}
    still = series.sliding is None  # a movie's bunch of arrows would hide its centre
    specs = [_arrows(request, series, "shifts", centre, shifts, side / 6, "orange", visible=still)]

    motions = {index: result.calibration.motion for index, result in series.results.items()}
    # The windows of a movie overlap, so a frame has no one field.
    if still and any(motion.kind != "translation" for motion in motions.values()):
        frames = sum(len(motion.matrices) for motion in motions.values())
        spacing = max(max(window.shape) / ARROWS_ACROSS, math.sqrt(window.area * frames / MOST_ARROWS))
        nodes = [np.arange(min(spacing, size) / 2 - 0.5, size, spacing) for size in window.shape]
        points = np.reshape(np.meshgrid(*nodes, indexing="ij"), (2, -1)) + window.corner[:, None]
        fields = {index: motion.to_frames(points) - points for index, motion in motions.items()}
        asked = request.settings.motion == "dense" or method_of(request.settings).shows_field
        specs.append(_arrows(request, series, "motion", points, fields, spacing, "cyan", visible=asked))
    return specs


def _arrows(
    request: Request,
    series: Series,
    title: str,
    points: Array,
    moves: dict[tuple[int, ...], Array],
    longest: float,
    colour: str,
    visible: bool,
) -> LayerSpec:
    """`points` is (2, n), each of `moves` is (frames, 2, n), and `longest` is in input pixels."""
    source, layout = request.source, series.layout
    picture = list(layout.picture_axes)
    blocks = []
    for index, move in moves.items():
        block = np.zeros((len(move), points.shape[1], 2, source.ndim))
        block[..., 0, list(layout.axes[: layout.kept])] = index
        if layout.times is None:
            block[..., 0, request.frame_axis] = np.array(series.results[index].frames)[:, None]
        else:  # a movie frame shows the shifts of its whole window
            block[..., 0, request.frame_axis] = layout.times[index[layout.time_axis or 0]]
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
    style = {"edge_color": colour, "vector_style": "arrow", "opacity": 0.9, "visible": visible}
    return LayerSpec(title, f"{source.name} {title}", arrows, source.geometry() | size, style, "vectors")
