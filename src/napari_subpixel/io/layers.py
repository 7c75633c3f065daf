"""Stacks as napari's layer data, and the manifest's reader and writer. Nothing here imports napari."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..data.gamma import white_of
from ..data.lens import Lens
from ..data.levels import Levels, Natural
from ..data.stack import PIXEL, Stack, axis_name
from ..data.units import unit_symbol
from .atomic import check_not_input
from .placement import Found
from .reading import FRAME_SUFFIXES, STACK_SUFFIXES, is_zarr, read_stack
from .script import describe, source_expression
from .tiff_writer import write_stack

LayerData = tuple[Any, dict[str, Any], str]


def layer_data(stack: Stack) -> list[LayerData]:
    """One Image layer, for a stack that was read from a file or for a sample."""
    shown = slice(len(stack.axes) - stack.rgb)  # napari does not count the colour axis
    state = {
        "name": stack.name,
        "rgb": stack.rgb,
        "multiscale": bool(stack.coarser),
        "axis_labels": stack.axes[shown],
        "scale": stack.scale[shown],
        "translate": stack.translate[shown],
        "units": stack.units[shown],
        "metadata": {
            "subpixel_source": source_expression(stack),
            # napari copies metadata to layers that it derives, which no longer hold the file's pixels.
            "subpixel_source_id": id(stack.data),
            "subpixel_files": [str(file) for file in stack.files],
            "channel_names": stack.channel_names,
            "subpixel_lenses": [lens and asdict(lens) for lens in stack.lenses],
            "subpixel_gamma": stack.gamma,
            "subpixel_cfa": stack.cfa,
            "subpixel_levels": stack.levels and asdict(stack.levels),
        },
    }
    return [([stack.data, *stack.coarser] if stack.coarser else stack.data, state, "image")]


def stack_from_layer(data: Any, state: dict[str, Any]) -> Stack:
    """The stack of an Image layer, from the first two parts of `layer.as_layer_data_tuple()`."""
    data = data[0] if state["multiscale"] else data
    # Any other array may have been cut or flipped, which changes the order of a mosaic.
    as_read = state["metadata"] if state["metadata"].get("subpixel_source_id") == id(data) else {}
    levels = state["metadata"].get("subpixel_levels") if white_of(data) or as_read else None
    axes = [axis_name(label) for label in state["axis_labels"]]
    if not {"y", "x"} <= set(axes):
        rows, columns = [axis for axis, name in enumerate(axes) if name != "channel"][-2:]
        axes[rows], axes[columns] = "y", "x"
    colour = int(state["rgb"])
    names = tuple(state["metadata"].get("channel_names", ()))
    channels = data.shape[axes.index("channel")] if "channel" in axes else 1
    lenses = tuple(lens and Lens(**lens) for lens in state["metadata"].get("subpixel_lenses", ()))
    return Stack(
        data,
        (*axes, *["colour"] * colour),
        (*map(float, state["scale"]), *[1.0] * colour),
        (*map(unit_symbol, state["units"]), *[PIXEL] * colour),
        state["name"],
        (*map(float, state["translate"]), *[0.0] * colour),
        names if "channel" in axes and len(names) == channels else (),
        files=tuple(map(Path, state["metadata"].get("subpixel_files", ()))),
        # A channel that napari has split off has the metadata of all, and does not say which it is.
        lenses=lenses if len(lenses) in (1, channels) else (),
        # A layer that was derived from the file's, and has another type, no longer holds its levels.
        gamma=state["metadata"].get("subpixel_gamma", 1.0) if white_of(data) else 1.0,
        cfa=as_read.get("subpixel_cfa"),
        levels=levels and Levels(**levels),
    )


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """The reader for one file or folder, or None if it is not ours."""
    if not isinstance(path, str):
        return None
    place = Path(path)
    if place.is_dir():
        ours = is_zarr(place) or any(file.suffix.lower() in FRAME_SUFFIXES for file in place.iterdir())
    else:
        ours = place.is_file() and place.suffix.lower() in STACK_SUFFIXES
    return (lambda path: layer_data(read_stack(path))) if ours else None


def write_layer(path: str, data: Any, state: dict[str, Any]) -> list[str]:
    """Save an Image layer as OME-TIFF. napari's dialog has already asked about replacing a file."""
    stack, found = stack_from_layer(data, state), state["metadata"].get("subpixel")
    if isinstance(stack.data, Natural):
        stack = replace(stack, data=stack.data.linear)
    if "subpixel_run" in state["metadata"]:  # a run's layers name the files that it has read
        check_not_input(path, stack.files)
    write_stack(path, stack, description=describe(found) if isinstance(found, Found) else "", overwrite=True)
    return [path]
