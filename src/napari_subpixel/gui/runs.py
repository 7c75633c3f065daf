"""A finished reconstruction, and how to find it again from its layers."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..base.arrays import Array, Index
from ..run.result import Result
from ..run.series import Series
from .pictures import image_role, nearest_plane
from .request import Request
from .result_layers import LayerSpec, ResultLayers

LayerFactory = Callable[[Request, Series], LayerSpec]


@dataclass(frozen=True, eq=False)
class Run:
    """A finished reconstruction. Its layers hold it, so it lasts as long as they do."""

    request: Request
    series: Series
    layers: ResultLayers
    factories: dict[str, LayerFactory]
    """How the layers that the user asked for later were made, by role, to make them again."""
    number: int = field(default_factory=itertools.count().__next__)

    @property
    def found(self) -> Result | Series:
        return result_or_series(self.series)

    @property
    def each(self) -> tuple[Series, ...]:
        """One series for each of the request's sources."""
        return (self.series, *self.series.siblings)

    def selected(self, viewer: ViewerModel) -> int:
        """Which of the request's sources the selected layer is, or is the result of. Else the first."""
        active = viewer.layers.selection.active
        results = [self.layers.by_role.get(image_role(place)) for place in range(len(self.each))]
        for layers in (results, [source.layer for source in self.request.sources]):
            if active is not None and active in layers:
                return layers.index(active)
        return 0

    @property
    def pixel_size(self) -> tuple[tuple[float, float], str]:
        """The height and width of an input pixel, and their unit."""
        stack, (rows, columns) = self.request.source.stack, self.series.layout.picture_axes
        return (abs(stack.scale[rows]), abs(stack.scale[columns])), stack.units[columns]

    def title(self, plane: Index) -> str:
        source, layout = self.request.source, self.series.layout
        places = dict(zip(layout.axes, plane, strict=False))
        if layout.times is not None:
            places[layout.frame_axis] = layout.times[places[layout.frame_axis]]
        return ", ".join([source.name, *[f"{source.labels[axis]} {at}" for axis, at in places.items()]])

    def position(self, point: Sequence[float]) -> list[int]:
        """A point of the world, as an index along each of the source's axes."""
        return [round(value) for value in self.request.source.to_data(point)]

    def plane(self, point: Sequence[float]) -> Index:
        """The reconstructed plane that is nearest to a point of the world."""
        layout, position = self.series.layout, self.position(point)
        if (times := layout.times) is not None:
            frame = position[layout.frame_axis]
            position[layout.frame_axis] = min(range(len(times)), key=lambda at: abs(times[at] - frame))
        return nearest_plane(self.series, tuple(position[axis] for axis in layout.axes[: layout.kept]))

    def go_to(self, viewer: ViewerModel, frame: int) -> None:
        """Move the frame slider, if the viewer still has it."""
        source, frame_axis = self.request.source, self.series.layout.frame_axis
        position = source.to_data(viewer.dims.point).tolist()
        position[frame_axis] = frame
        if (axis := viewer.dims.ndim - source.ndim + frame_axis) >= 0:
            viewer.dims.set_point(axis, source.to_world(position)[frame_axis])

    def edge_weights_at(self, point: Sequence[float]) -> Array | None:
        """The four a^k at a point of the world, or None outside the result."""
        layout, result = self.series.layout, self.series.results[self.plane(point)]
        place = self.request.source.to_data(point)[list(layout.picture_axes)]
        pixel = np.floor((place + 0.5 - layout.window.corner) * layout.factor).astype(int)
        inside = np.all((pixel >= 0) & (pixel < layout.picture_shape))
        return np.asarray(result.edge_weights[:, *pixel.tolist()]) if inside else None

    def show(self, viewer: ViewerModel, spec: LayerSpec, **metadata: Any) -> Layer:
        files = [str(file) for file in self.request.files]  # which napari's writer must spare
        return self.layers.show(viewer, spec, {"subpixel_run": self, "subpixel_files": files, **metadata})


def result_or_series(series: Series) -> Result | Series:
    """The one picture's result, if that is all there is."""
    return series.results[()] if not series.layout.kept and not series.siblings else series


def is_output(layer: Layer) -> bool:
    return "subpixel_run" in layer.metadata


def is_stack(layer: Layer) -> bool:
    return isinstance(layer, Image) and layer.ndim > 2 and not is_output(layer)


def run_of(layer: Layer) -> Run | None:
    return layer.metadata.get("subpixel_run")


def latest_run(viewer: ViewerModel, source: Layer | None = None) -> Run | None:
    """The last run that still has layers: of `source`, or of any layer."""
    runs = filter(None, map(run_of, viewer.layers))
    matching = (run for run in runs if source is None or run.request.source.layer is source)
    return max(matching, key=lambda run: run.number, default=None)
