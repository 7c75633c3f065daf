"""OME-TIFF files that keep the pixel size, and say how they were made."""

import json
import math
from dataclasses import asdict
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import DTypeLike

from ..base.arrays import Array
from ..data.indexing import subarray
from ..data.stack import MICROMETRE, PIXEL, Stack
from ..data.units import LENGTHS, TIMES
from .atomic import atomic
from .display_writer import DISPLAY_SUFFIXES, check_displayable, write_display
from .placement import Found, check_not_read, edges_of, image_stack, layout_of
from .reading import PathLike
from .script import describe

_WIDER = {"float16": "float32", "int64": "float64", "uint64": "float64"}  # for the types that OME lacks


def write_image(
    path: PathLike,
    found: Found,
    source: Stack | None = None,
    *,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
) -> None:
    """Save a result's image as OME-TIFF, with the settings that made it.

    Parameters
    ----------
    path : str or Path
        One that ends in .png or .jpg, or for a movie in .mp4, gets that format, in 8 bits for display.
    found : Result or Series
    source : Stack, optional
        The recording, from which the axes, the pixel size and the origin follow.
    dtype : data-type, optional
        An integer type to round and clip to. None keeps float32.
    overwrite : bool
        Replace the file if it exists, unless the run has read it.

    Examples
    --------
    >>> import napari_subpixel as sp
    >>> cells = sp.samples.load_sample("cells")
    >>> write_image("cells_x2.ome.tif", sp.reconstruct(cells.data), cells)
    >>> sp.io.read_stack("cells_x2.ome.tif").scale
    (0.1625, 0.1625)
    """
    check_not_read(path, found, source)
    if Path(path).suffix.lower() in DISPLAY_SUFFIXES:
        check_displayable(Path(path), layout_of(found), dtype)
        return write_display(Path(path), found, source, overwrite=overwrite)
    image = image_stack(found, source)
    write_stack(path, image, description=describe(found), dtype=dtype, overwrite=overwrite)


def write_edge_weights(
    path: PathLike, found: Found, source: Stack | None = None, *, overwrite: bool = False
) -> None:
    """Save the four maps a^k, in inverse squared input units, as the named channels of an OME-TIFF.

    Parameters
    ----------
    path, found, source, overwrite
        As for `write_image`.
    """
    check_not_read(path, found, source)
    maps = edges_of(image_stack(found, source), found.edge_weights)
    write_stack(path, maps, description=describe(found), overwrite=overwrite)


def write_stack(
    path: PathLike,
    stack: Stack,
    *,
    description: str = "",
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
) -> None:
    """Save any stack as OME-TIFF, one plane at a time.

    Parameters
    ----------
    path : str or Path
    stack : Stack
        With axes named "y" and "x". Where OME cannot store their order, the axes are rearranged.
    description : str
        Text for the metadata.
    dtype : data-type, optional
        By default the stack's own. An integer type is rounded and clipped to.
    overwrite : bool
        Replace the file if it exists.
    """
    wanted = np.dtype(dtype or stack.data.dtype).name
    stored = np.dtype(_WIDER.get(wanted, wanted))
    picture = [stack.axes.index(name) for name in ("y", "x", "colour")[: 2 + stack.rgb]]
    axis_of = _lettered({axis: name for axis, name in enumerate(stack.axes) if axis not in picture})
    leading = list(axis_of.values())
    axis_of |= zip("YXS", picture, strict=False)
    shape = tuple(stack.data.shape[axis] for axis in axis_of.values())
    options: dict[str, Any] = {}
    if stack.units[picture[0]] == stack.units[picture[1]] == MICROMETRE:  # for readers that ignore OME
        options["resolution"] = [1e4 / abs(stack.scale[axis_of[letter]]) for letter in "XY"]
        options["resolutionunit"] = "CENTIMETER"
    places = (dict(zip(leading, index, strict=True)) for index in np.ndindex(shape[: len(leading)]))
    large = math.prod(shape) * stored.itemsize > 2**31
    with atomic(path, overwrite) as draft, tifffile.TiffWriter(draft, bigtiff=large, ome=True) as tiff:
        tiff.write(
            # As bytes, since NumPy's own writing does not say why it failed.
            (converted(np.asarray(subarray(stack.data, place)), stored).tobytes() for place in places),
            shape=shape,
            dtype=stored,
            photometric="rgb" if stack.rgb else "minisblack",
            metadata={"axes": "".join(axis_of), **_metadata(stack, axis_of, description)},
            **options,
        )


def converted(pixels: Array, dtype: np.dtype) -> Array:
    """Integers are rounded and clipped, so that ringing beyond the type's range never wraps around."""
    if dtype.kind in "iu" and pixels.dtype != dtype:
        limits = np.iinfo(dtype)
        pixels = np.nan_to_num(np.rint(pixels, dtype=float)).clip(limits.min, limits.max)
    return np.ascontiguousarray(pixels, dtype)


def _lettered(names: dict[int, str]) -> dict[str, int]:
    """The axes before the rows by OME's letters, in the order in which they are stored.

    OME has T, Z and C, and can split each of them in two. An axis of no known kind takes a letter that
    is free, or else lies within one of those.
    """
    known = {"time" if "time" in names.values() else "frame": "T", "z": "Z", "channel": "C", "position": "R"}
    letters = {axis: known.pop(name, "") for axis, name in names.items()}
    free = (letter for letter in "ZTQEPAH" if letter not in letters.values())
    axis_of = {letter or next(free): axis for axis, letter in letters.items()}
    outer = [letter for letter in axis_of if letter in "TZC"]
    inner = [letter for letter in axis_of if letter not in outer]
    return {letter: axis_of[letter] for pair in zip_longest(outer, inner) for letter in pair if letter}


def _metadata(stack: Stack, axis_of: dict[str, int], description: str) -> dict[str, Any]:
    origin = {letter: float(stack.translate[axis]) for letter, axis in axis_of.items()}
    metadata: dict[str, Any] = {
        "Creator": f"napari-subpixel {version('napari-subpixel')}",
        "Name": _printable(stack.name),
        "Description": _printable(description),
        # OME's own positions are those of the stage, which say nothing of a pixel's centre.
        "MapAnnotation": {"subpixel origin": json.dumps(origin)},
    }
    if stack.gamma != 1:
        metadata["MapAnnotation"]["subpixel gamma"] = json.dumps(stack.gamma)
    if stack.cfa and stack.axes[-2:] == ("y", "x"):
        metadata["MapAnnotation"]["subpixel cfa"] = stack.cfa
    if stack.levels:
        metadata["MapAnnotation"]["subpixel levels"] = json.dumps(asdict(stack.levels))
    if stack.channel_names and "C" in axis_of:
        metadata["Channel"] = {"Name": [_printable(name) for name in stack.channel_names]}
    for letter in axis_of.keys() & set("XYZT"):
        step, unit = abs(float(stack.scale[axis_of[letter]])), stack.units[axis_of[letter]]
        field = "TimeIncrement" if letter == "T" else f"PhysicalSize{letter}"
        if unit in (TIMES if letter == "T" else LENGTHS) or (letter != "T" and unit == PIXEL and step != 1):
            metadata |= {field: step, f"{field}Unit": unit}
    return metadata


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)
