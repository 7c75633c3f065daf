"""Puts layers in the viewer, and updates them in place when a run is repeated."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ..data.levels import Natural


@dataclass(frozen=True, eq=False)
class LayerSpec:
    """A layer that is yet to be made. Workers prepare these, so the window only has to show them."""

    role: str
    """What tells it from the run's other layers. A later spec with the same role takes its place."""
    name: str
    data: Any
    geometry: dict[str, Any]
    """Layer attributes that belong to the data, such as its scale."""
    style: dict[str, Any] = field(default_factory=dict)
    """Layer attributes that are set once, and are then the user's."""
    kind: str = "image"
    rgb: bool = False
    coarser: tuple[Any, ...] = ()
    """The further levels of a pyramid."""


class ResultLayers:
    """The layers of one result, which pass from run to run unless the user keeps them."""

    def __init__(self) -> None:
        self.by_role: dict[str, Layer] = {}
        self.specs: dict[str, LayerSpec] = {}

    def present(self, viewer: ViewerModel) -> list[str]:
        """The roles whose layers the user has not deleted."""
        return [role for role, layer in self.by_role.items() if layer in viewer.layers]

    def show(self, viewer: ViewerModel, spec: LayerSpec, metadata: dict[str, Any]) -> Layer:
        """Add or update a layer, and leave the sliders and the selection as they are."""
        point, selection = viewer.dims.point, set(viewer.layers.selection)
        layer = self.by_role[spec.role] if spec.role in self.present(viewer) else None
        metadata = metadata if layer is None else layer.metadata | metadata
        if layer is not None and _fits(self.specs[spec.role], spec):
            _update(layer, self.specs[spec.role], spec)
            layer.metadata = metadata
        else:
            place = self.remove(viewer, spec.role)
            options = {"name": spec.name, "metadata": metadata, **spec.style, **spec.geometry}
            if spec.kind == "image":
                options |= {"rgb": spec.rgb, "multiscale": bool(spec.coarser)}
            levels = [spec.data, *spec.coarser] if spec.coarser else spec.data
            layer = Layer.create(levels, options, spec.kind)
            viewer.layers.insert(place, layer)
            if spec.role != "image" and (selection := selection & set(viewer.layers)):
                viewer.layers.selection = selection
        self.by_role[spec.role], self.specs[spec.role] = layer, spec
        if len(viewer.layers) > 1 and len(point) == viewer.dims.ndim:
            viewer.dims.point = point
        return layer

    def remove(self, viewer: ViewerModel, role: str) -> int:
        """Returns where the layer was in the list, or the list's length if it was not there."""
        layer = self.by_role.pop(role, None)
        self.specs.pop(role, None)
        if layer is None or layer not in viewer.layers:
            return len(viewer.layers)
        place = viewer.layers.index(layer)
        viewer.layers.remove(layer)
        return place


def _fits(old: LayerSpec, new: LayerSpec) -> bool:
    alike = (len(old.geometry["scale"]), old.rgb) == (len(new.geometry["scale"]), new.rgb)
    alike &= isinstance(old.data, Natural) == isinstance(new.data, Natural)  # or the contrast would not fit
    return alike and not (old.coarser or new.coarser)


def _update(layer: Layer, old: LayerSpec, new: LayerSpec) -> None:
    layer.data = new.data
    if new.name != old.name and layer.name.startswith(old.name):
        layer.name = new.name
    for name, value in new.geometry.items():
        # Each assignment redraws the layer.
        if not np.array_equal(value, old.geometry.get(name)):  # type: ignore[arg-type]
            if name == "contrast_limits":
                layer.contrast_limits_range = value
            setattr(layer, name, value)
