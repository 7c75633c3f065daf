"""PNG, JPEG and MP4: a result in 8 bits, to be looked at and not measured."""

from collections.abc import Iterable
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image, PngImagePlugin

from ..base.arrays import Array, Index, evenly_spaced
from ..data.gamma import white_of
from ..data.indexing import take
from ..data.levels import Natural
from ..data.stack import Stack
from ..data.units import SECONDS
from ..run.layout import Layout, spacing
from ..run.result import Result
from ..run.validation import separate_stains
from .atomic import atomic
from .natural_colours import levels_of
from .placement import Found, layout_of
from .script import describe

STILL_SUFFIXES = (".png", ".jpg", ".jpeg")
DISPLAY_SUFFIXES = (*STILL_SUFFIXES, ".mp4")
PERCENTILES = 0.1, 99.99  # black and white. A field of sparse spots has few bright pixels.
SAMPLED_FRAMES = 16
PLAYABLE = 0.5, 240  # frames per second
OTHER_RATE = 10  # for a time-lapse, a high-speed recording, or a source with no time step
LONGEST_COMMENT = 16_000  # characters; JPEG has room for 64 kB
# Red, green, blue, grey, cyan, magenta and yellow.
TINTS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]])


def check_displayable(path: Path, layout: Layout, dtype: DTypeLike | None = None) -> None:
    """Raise what writing the whole result would, so that a caller can ask before a long run."""
    movie = path.suffix.lower() == ".mp4"
    if dtype is not None and np.dtype(dtype) != np.uint8:
        raise ValueError(f"{path.name} has 8 bits, not {dtype}. Leave out dtype, or write a .tif.")
    _check_movie(path, layout)
    if layout.kept > movie:
        count = " x ".join(map(str, layout.shape[: layout.kept]))
        other = ".tif or .mp4" if layout.kept == 1 and layout.times else ".tif"
        raise ValueError(f"{path.name} cannot hold the result's {count} pictures. Write a {other}.")


def _check_movie(path: Path, layout: Layout) -> None:
    if path.suffix.lower() == ".mp4" and layout.times is None:
        raise ValueError(f"{path.name} is for a movie. Run with a sliding window, or write a .png.")
    if path.suffix.lower() == ".mp4" and find_spec("av") is None:
        raise ValueError(f"Cannot write {path.name}: video needs PyAV. Run: pip install av")


def write_display(
    path: Path,
    found: Found,
    source: Stack | None,
    *,
    index: Index = (),
    limits: tuple[float, float] | None = None,
    overwrite: bool = False,
) -> None:
    """The picture at `index` along the kept axes, or for MP4 the movie that it is a frame of.

    `limits` are the values of black and white. They hold for all frames, so that a flash stays a flash.
    """
    layout, movie = layout_of(found), path.suffix.lower() == ".mp4"
    _check_movie(path, layout)
    indices = [index]
    if movie and (axis := layout.time_axis) is not None:
        indices = [(*index[:axis], stop, *index[axis + 1 :]) for stop in range(layout.shape[axis])]
    results = [found] if isinstance(found, Result) else list(found.results.values())
    if not results:
        raise ValueError(f"The result is blank, so {path.name} would show nothing.")
    plane = results[0].source.stack
    stains = bool(separate_stains(found.settings, plane))
    channels = slice(None if stains or plane.channels != 4 else 3)  # without the opacity
    levels = levels_of(found)
    image = found.image if levels is None else Natural(found.image, levels)

    def picture(index: Index) -> Array:
        return np.nan_to_num(np.atleast_3d(take(image, (*index, slice(None)))))[..., channels]

    white = 1 if levels else white_of(plane.data)
    if limits is None and white and (white <= 255 or results[0].source.gamma != 1):
        limits = 0, white  # the source was made to be looked at
    sample = (picture(indices[at]) for at in evenly_spaced(len(indices), SAMPLED_FRAMES))
    low, high = limits or _limits(sample, stains)
    pictures = (_in_bytes((picture(one) - low) / np.where(high > low, high - low, 1)) for one in indices)
    comment = describe(found)[:LONGEST_COMMENT]
    with atomic(path, overwrite) as draft:
        if movie:
            from .video_writer import write_video  # needs PyAV

            write_video(draft, pictures, _frame_rate(layout, source), comment)
        else:
            _write_still(draft, next(pictures), comment)


def _limits(pictures: Iterable[Array], each_channel: bool) -> tuple[Array, Array]:
    ranges = np.array([np.percentile(one, PERCENTILES, (0, 1) if each_channel else None) for one in pictures])
    return ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)


def _in_bytes(shares: Array) -> Array:
    """Grey or RGB, from (rows, columns, channels) that run from 0 to 1. Two are green and magenta."""
    shares, count = shares.clip(0, 1), shares.shape[2]
    tints = TINTS[[1, 5]] if count == 2 else np.resize(TINTS, (count, 3))
    return np.rint(255 * (shares[..., 0] if count == 1 else (shares @ tints).clip(0, 1))).astype(np.uint8)


def _write_still(path: Path, pixels: Array, comment: str) -> None:
    if path.suffix.lower() == ".png":
        text = PngImagePlugin.PngInfo()
        text.add_text("Description", comment)
        Image.fromarray(pixels).save(path, pnginfo=text)
    else:
        Image.fromarray(pixels).save(path, quality=95, subsampling=0, comment=comment)


def _frame_rate(layout: Layout, source: Stack | None) -> Fraction:
    axis = layout.frame_axis
    seconds = abs(source.scale[axis]) * SECONDS.get(source.units[axis], 0) if source else 0
    if not 1 / PLAYABLE[1] <= seconds <= 1 / PLAYABLE[0]:
        return Fraction(OTHER_RATE)
    return Fraction(1 / (seconds * abs(spacing(layout.times or (0,))[1]))).limit_denominator(10_000)
