"""An Image layer as it was when a run began, and how to lay other arrays exactly over it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils.transforms import Affine, CompositeAffine

from ..base.arrays import Array
from ..data.indexing import backing_files
from ..io import Stack
from ..io.layers import stack_from_layer
from ..run.layout import Spacings

_STYLE = ("colormap", "contrast_limits", "gamma", "interpolation2d")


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
    """Python that gives the data."""
    placement: CompositeAffine
    affine: Affine
    units: tuple[Any, ...]
    labels: tuple[str, ...]
    style: dict[str, Any]

    @classmethod
    def of(cls, layer: Image) -> "LayerSnapshot":
        return cls(
            layer,
            replace(stack_from_layer(*layer.as_layer_data_tuple()[:2]), files=files_of(layer)),
            expression_of(layer),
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
