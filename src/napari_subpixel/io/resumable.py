"""A result of any size, computed block by block into OME-Zarr. An interrupted run can be resumed."""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from dask.base import tokenize
from numpy.typing import DTypeLike

from ..arrays import Window
from ..methods.tiled import RECIPES
from ..result import Result
from ..series import Layout, Recipe, Series, Sliding, recipes, series_calibration, series_layout
from ..series.album import Album
from ..series.planes import held, looped_axes, plane_of
from ..series.recipe import Picture
from ..settings import Settings
from ..source import open_frames
from ..steps import Step, Steps, drain, part
from .journal import Journal
from .placement import edges_of, placed
from .reading import PathLike
from .script import describe, literal, run_arguments
from .stack import Stack, guess_axes
from .zarr_writer import COARSEST, Pyramid

BLOCK_SIDE = 2048
"""In result pixels: many tiles for the threads to share, and little to lose at an interruption."""


def reconstruct_to_zarr(
    path: PathLike,
    source: Stack,
    factor: int = Settings.factor,
    *,
    shared_motion: bool = False,
    sliding: Sliding | None = None,
    dtype: DTypeLike | None = None,
    edge_weights: bool = False,
    overwrite: bool = False,
    progress: Callable[[Step], object] | None = None,
    **settings: Any,
) -> Series:
    """`reconstruct_series` into an OME-Zarr store, holding one block in memory at a time.

    The same call completes a store that was left unfinished. The series' image is a lazy view of the store.

    Parameters
    ----------
    path
        The store, by custom NAME.ome.zarr.
    source
        As `read_stack` gives it. Its axes supply `frame_axis` and `channel_axis`, unless they are given.
    dtype
        An integer type to round and clip to. None keeps float32.
    edge_weights
        Also keep the edge weights, as the image "edge_weights" in the store. Otherwise the series has none.
    overwrite
        Replace a finished store, or an unfinished one from other pixels or settings.
    """
    frame_axis, channel_axis = guess_axes(source.axes, settings.get("frame_axis"))
    if frame_axis is None:
        raise ValueError(f"Say with frame_axis which of {source.axes} holds the frames.")
    settings = {"frame_axis": frame_axis, "channel_axis": channel_axis} | settings
    steps = zarr_reconstruction(
        path,
        source,
        Settings(factor, **settings),
        shared_motion=shared_motion,
        sliding=sliding,
        dtype=dtype,
        edge_weights=edge_weights,
        overwrite=overwrite,
    )
    return drain(steps, progress)


def zarr_reconstruction(
    path: PathLike,
    source: Stack,
    settings: Settings,
    *,
    shared_motion: bool = False,
    sliding: Sliding | None = None,
    dtype: DTypeLike | None = None,
    edge_weights: bool = False,
    overwrite: bool = False,
) -> Steps[Series]:
    """`reconstruct_to_zarr`, as a generator of steps."""
    path, stored = Path(path).expanduser(), np.dtype(dtype or np.float32)
    if source.path is not None and source.path.is_relative_to(path.resolve()):
        raise ValueError(f"{path} holds the source. Choose another name for the result.")
    if settings.out is not None:
        raise ValueError("The store receives the image, so leave out `out`.")
    layout = series_layout(source.data, settings, sliding=sliding)
    looping: dict[str, Any] = {"shared_motion": shared_motion, "sliding": sliding}
    asked = run_arguments(settings) | looping | {"dtype": stored.name, "edge_weights": edge_weights}
    checksum = yield from part(_checksum(source.data, settings, layout.window), 0, 0.05)
    journal = Journal(path, _identity(asked, source.data.shape, checksum))
    if not journal.resumable(overwrite):
        (found,) = yield from part(series_calibration([source.data], settings, **looping), 0.05, 0.25)
        journal.resumable(overwrite)  # calibrating took a while
        journal.begin(found)
    calibrations = journal.calibrations()

    side = max(BLOCK_SIDE // settings.factor // COARSEST, 1) * COARSEST
    chunk = side * settings.factor // 2
    shaped = placed(np.broadcast_to(0, layout.shape), layout, settings, source)
    image, edges = Pyramid(path, shaped, stored, chunk), None
    if edge_weights:
        maps = edges_of(shaped, np.broadcast_to(0, (4, *layout.shape[: layout.kept + 2])))
        edges = Pyramid(path / "edge_weights", maps, np.dtype(np.float32), chunk)
    # The papers' methods have one objective for the whole picture.
    whole = settings.method not in RECIPES
    blocks = [layout.window] if whole else _blocks(layout.window, side, side)

    album = Album(layout, settings, image.image)
    weights = edges and edges.image
    total, done = math.prod(layout.shape[: layout.kept]) * len(blocks), 0
    for plane, homes in calibrations.items():
        for recipe in recipes(source.data, settings, sliding, plane, homes):
            notes: dict[str, None] = {}
            for number, block in enumerate(blocks):
                name = (*recipe.index, number)
                if journal.notes(name) is None:
                    span = 0.25 + 0.75 * done / total, 0.25 + 0.75 * (done + 1) / total
                    journal.record(name, (yield from part(_fill(recipe, block, layout, image, edges), *span)))
                notes |= dict.fromkeys(journal.notes(name) or ())
                done += 1
            album.record(recipe.index, _picture(recipe, layout, weights, tuple(notes)), recipe.stack)

    series = replace(album.series(calibrations=calibrations, **looping), edge_weights=weights)
    for pyramid in filter(None, (edges, image)):
        pyramid.publish(describe(series))
    journal.close()
    return series


def _fill(
    recipe: Recipe, block: Window, layout: Layout, image: Pyramid, edges: Pyramid | None
) -> Steps[list[str]]:
    """Compute and store one block, and return its notes."""
    picture = yield from replace(recipe, settings=replace(recipe.settings, region=block.slices)).picture()
    rows, columns = block.within(layout.window)
    place = Window(rows.start, columns.start, rows.stop, columns.stop).scaled(recipe.settings.factor)
    image.write(recipe.index, place, np.asarray(picture.image))
    if edges is not None:
        weights = picture.result.edge_weights if picture.result else np.full((4, *place.shape), np.nan)
        for direction in range(4):
            edges.write((direction, *recipe.index), place, np.asarray(weights[direction]))
    return list(picture.notes)


def _picture(recipe: Recipe, layout: Layout, weights: Any, notes: tuple[str, ...]) -> Picture:
    """The whole picture's result. The album supplies its image."""
    calibration, image = recipe.settings.calibration, np.empty(0)
    if calibration is None:
        return Picture(image, None, notes)
    own = None if weights is None else held(weights, tuple(range(1, layout.kept + 1)), recipe.index)
    return Picture(image, Result(image, own, calibration, recipe.settings, layout.window, notes), notes)


def _blocks(window: Window, rows: int, columns: int) -> list[Window]:
    return [
        Window(top, left, top + rows, left + columns).clipped(window)
        for top in range(window.top, window.bottom, rows)
        for left in range(window.left, window.right, columns)
    ]


def _checksum(stack: Any, settings: Settings, window: Window) -> Steps[int]:
    """Of the chosen pixels as the solver sees them, so it covers the mask and the dark and flat frames."""
    planes = list(np.ndindex(*(stack.shape[axis] for axis in looped_axes(stack, settings))))
    bands, checksum = _blocks(window, 2**24 // window.shape[1] + 1, window.shape[1]), 0
    for number, plane in enumerate(planes):
        frames = open_frames(*plane_of(stack, settings, plane))
        for position in range(len(frames)):
            for band in bands:
                yield Step("Reading the stack", (number + position / len(frames)) / len(planes))
                checksum = zlib.crc32(frames.read(position, band).data, checksum)
    return checksum


def _identity(asked: dict[str, Any], shape: tuple[int, ...], checksum: int) -> dict[str, str]:
    texts = {
        name: literal(value) or tokenize(value)
        for name, value in asked.items()
        if name not in ("mask", "dark", "flat")
    }
    return texts | {"the pixels": f"{shape} {checksum}", "the program's version": version("napari-subpixel")}
