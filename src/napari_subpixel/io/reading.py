"""Which reader opens which path. Each is imported only when it is needed, to keep start-up short."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..data.indexing import read_from
from ..data.stack import Stack, guess_axes

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")
RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".rw2", ".pef", ".raf", ".srw")
FITS_SUFFIXES = (".fits", ".fit", ".fts")
SENSOR_SUFFIXES = (*RAW_SUFFIXES, *FITS_SUFFIXES)
FRAME_SUFFIXES = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, *SENSOR_SUFFIXES)
STACK_SUFFIXES = (*TIFF_SUFFIXES, *VIDEO_SUFFIXES, *SENSOR_SUFFIXES, ".ser", ".gif")
NOT_BAYER = "its pixels are not a Bayer mosaic of red, green and blue, so convert it to linear RGB TIFF first"
PathLike = str | os.PathLike[str]


class Unreadable(ValueError):
    """A reader's own reason, which completes "Cannot read NAME: ..."."""


def read_stack(path: PathLike) -> Stack:
    """Open a TIFF, a GIF, a video, a Zarr store, a picture, a raw or FITS file, or a folder of pictures.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Stack
        With the file's axes, pixel size and type. Large files, videos and stores are read where indexed.

    Raises
    ------
    ValueError
        With one sentence, for whatever cannot be opened.

    Examples
    --------
    >>> import napari_subpixel as sp
    >>> sp.io.write_stack("recording.ome.tif", sp.samples.load_sample("cells"))
    >>> stack = read_stack("recording.ome.tif")
    >>> stack.shape, stack.axes, stack.units
    ((20, 112, 112), ('time', 'y', 'x'), ('s', 'µm', 'µm'))
    """
    path = Path(path).expanduser().resolve()
    if not path.exists():
        raise ValueError(f"There is no file or folder {path}.")
    read = _reader(path)
    try:
        stack = read(path)
    except Exception as error:  # each decoder has errors of its own
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
        explained = isinstance(error, Unreadable | PermissionError)
        reason = cause if explained else f"it is damaged, cut short or not what its name says ({cause})"
        raise ValueError(f"Cannot read {path.name}: {reason}.") from error
    files = (path, *stack.files)
    return replace(stack, data=read_from(files, stack.data), name=short_name(path), path=path, files=files)


def read_frame(path: PathLike) -> Array:
    """Read a dark or flat frame.

    Parameters
    ----------
    path : str or Path
        A picture, or a stack of them, which gives its mean.

    Returns
    -------
    ndarray of float32, (rows, columns[, channels])
        In the file's units, to pass as `dark` or `flat`.
    """
    stack = read_stack(path)
    frame_axis, channel_axis = guess_axes(stack.axes)
    pixels = np.asarray(stack.data)
    repeats = () if frame_axis is None else (frame_axis,)
    mean = pixels.mean(repeats, np.float64, keepdims=True).astype(np.float32)
    frame = mean if channel_axis is None else np.moveaxis(mean, channel_axis, -1)
    return read_from(stack.files, frame.squeeze())


def read_mask(path: PathLike) -> Array:
    """Read which pixels are valid.

    Parameters
    ----------
    path : str or Path
        A picture or a stack that is black where pixels are bad.

    Returns
    -------
    ndarray of bool
        Of the file's shape without its colour axis, to pass as `mask`.
    """
    stack = read_stack(path)
    pixels = np.asarray(stack.data)
    return read_from(stack.files, (pixels[..., :3].max(axis=-1) if stack.rgb else pixels) != 0)


def short_name(path: Path) -> str:
    """The name without its endings: "cells" for cells.ome.tif."""
    if path.is_dir() and path.suffix.lower() != ".zarr":
        return path.name
    stem = Path(path.stem)
    return stem.stem if stem.suffix.lower() == ".ome" else stem.name


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _reader(path: Path) -> Callable[[Path], Stack]:
    suffix = path.suffix.lower()
    if is_zarr(path):
        from .zarr_reader import read_zarr

        return read_zarr
    if path.is_dir() or suffix in (*PICTURE_SUFFIXES, *SENSOR_SUFFIXES, ".gif"):
        from .picture_reader import read_folder, read_picture

        return read_folder if path.is_dir() else read_picture
    if suffix in TIFF_SUFFIXES:
        from .tiff_reader import read_tiff

        return read_tiff
    if suffix == ".ser":
        from .ser_reader import read_ser

        return read_ser
    if suffix in VIDEO_SUFFIXES:
        if find_spec("av") is None:
            raise ValueError(f"Cannot read {path.name}: video needs PyAV. Run: pip install av")
        from .video_reader import read_video

        return read_video
    raise ValueError(
        f"Cannot read {path.name}: it is not a TIFF, GIF, video, Zarr store or folder of pictures. "
        "Save it as OME-TIFF, for example with Fiji."
    )
