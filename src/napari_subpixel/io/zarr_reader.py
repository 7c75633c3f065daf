"""OME-Zarr images, at their finest level, and plain Zarr arrays."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import zarr

from ..data.indexing import subarray
from ..data.lens import Lens
from ..data.stack import COLOURS, PIXEL, Stack, axis_name
from ..data.units import unit_symbol
from .ome_lenses import ome_lenses
from .reading import Unreadable


def read_zarr(path: Path) -> Stack:
    node: Any = zarr.open(path, mode="r")
    while isinstance(node, zarr.Group):
        attributes: Any = node.attrs.asdict()
        ome = attributes.get("ome", attributes)  # version 0.5 moved the metadata under "ome"
        if "multiscales" in ome:
            return replace(
                _ome_image(node, ome, attributes.get("subpixel", {})), lenses=_lenses(path / node.path)
            )
        if "subpixel" in attributes:
            raise Unreadable("it is an unfinished result, which the same command will complete")
        members = sorted(name for name in node if name != "OME")
        if len(members) != 1:
            listed = ", ".join(members[:8])
            raise Unreadable(f"it holds {len(members)} images, so add one to the path: {listed}")
        node = node[members[0]]
    labels = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
    axes = [axis_name(label) for label in labels] if labels and all(labels) else _usual_axes(node.shape)
    return Stack.plain(node, axes)


def _lenses(image: Path) -> tuple[Lens | None, ...]:
    """OME-Zarr has no place for a lens, but bioformats2raw keeps the OME-XML beside its numbered images."""
    try:
        ome = ElementTree.parse(image.parent / "OME" / "METADATA.ome.xml").getroot()
        return ome_lenses(ome, ome.findall("{*}Image")[int(image.name)])
    except (OSError, ElementTree.ParseError, IndexError, ValueError):  # the pixels are good without it
        return ()


def _usual_axes(shape: tuple[int, ...]) -> list[str]:
    picture = ["y", "x", "colour"] if len(shape) > 2 and shape[-1] in (3, 4) else ["y", "x"]
    leading = len(shape) - len(picture)
    return (["frame"] if leading == 1 else [f"axis {axis}" for axis in range(leading)]) + picture


def _ome_image(group: zarr.Group, ome: dict[str, Any], ours: dict[str, Any]) -> Stack:
    pyramid = ome["multiscales"][0]
    finest = pyramid["datasets"][0]
    array: Any = group[finest["path"]]
    # Version 0.3 lists bare names, and earlier ones always have these five axes.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    scale, translate = np.ones(array.ndim), np.zeros(array.ndim)
    for transform in (one for part in (finest, pyramid) for one in part.get("coordinateTransformations", [])):
        stretch = np.array(transform.get("scale", 1.0))
        scale, translate = scale * stretch, translate * stretch + transform.get("translation", 0.0)
    names = [axis["type"] if axis.get("type") in ("time", "channel") else axis["name"] for axis in axes]
    labels = tuple(channel.get("label", "") for channel in ome.get("omero", {}).get("channels", []))
    for axis, size in zip(axes, array.shape, strict=True):
        if axis_name(axis["name"]) == "colour":  # the format has no other way to tell RGB from stains
            labels = COLOURS[:size]
    # Many writers pad every image to five axes.
    kept = [axis for axis, size in enumerate(array.shape) if size > 1 or axis >= array.ndim - 2]
    padding = {axis: 0 for axis in range(array.ndim) if axis not in kept}
    data, *coarser = (subarray(group[level["path"]], padding) for level in pyramid["datasets"])
    return Stack(
        data,
        tuple(axis_name(names[axis]) for axis in kept),
        tuple(scale[kept].tolist()),
        tuple(unit_symbol(axes[axis].get("unit", PIXEL)) for axis in kept),
        "",
        tuple(translate[kept].tolist()),
        labels if all(labels) and len(labels) > 1 else tuple(ours.get("channel_names", ())),
        coarser=tuple(coarser),
    )
