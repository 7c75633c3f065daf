"""Single pictures, animated GIFs, and folders with one picture per frame."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import imagecodecs
import imageio.v3 as imageio
import numpy as np
from natsort import natsorted, ns
from PIL import Image, ImageSequence

from ..base.arrays import Array, Index
from ..data import lazy
from ..data.stack import PIXEL, Stack
from .reading import FITS_SUFFIXES, FRAME_SUFFIXES, RAW_SUFFIXES, SENSOR_SUFFIXES, TIFF_SUFFIXES, Unreadable
from .tiff_reader import read_tiff, spans_files
from .transfer_curves import picture_curve


def read_picture(path: Path) -> Stack:
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        return read_tiff(path)
    if suffix in RAW_SUFFIXES:
        _require("rawpy")
        from .raw_reader import read_raw

        return read_raw(path)
    if suffix in FITS_SUFFIXES:
        _require("astropy")
        from .fits_reader import read_fits

        return read_fits(path)
    if suffix == ".gif":
        return _read_gif(path)
    if suffix == ".png":  # Pillow would cut 16-bit colour to 8 bits
        pixels = imagecodecs.png_decode(path.read_bytes())
    else:
        pixels = imageio.imread(path, plugin="pillow", index=0, rotate=True)
    if pixels.shape[2:] == (2,):  # grey and opacity
        pixels = pixels[..., 0]
    stack = Stack.plain(pixels, ("y", "x", "colour")[: pixels.ndim])
    return replace(stack, gamma=picture_curve(path, pixels))


def _require(library: str) -> None:
    if find_spec(library) is None:
        raise Unreadable(f'it needs {library}. Run: pip install "napari-subpixel[raw]"')


def _read_gif(path: Path) -> Stack:
    with Image.open(path) as gif:
        each = ImageSequence.Iterator(gif)
        shown = [(np.asarray(frame.convert("RGB")), frame.info.get("duration", 0)) for frame in each]
    frames, milliseconds = map(np.stack, zip(*shown, strict=True))
    if (frames == frames[..., :1]).all():  # a GIF has no way to say that it is grey
        frames = frames[..., 0].copy()
    stack = Stack.plain(frames, ("time", "y", "x", "colour")[: frames.ndim])
    stack = replace(stack, gamma=picture_curve(path, frames[0]))
    if not (step := float(np.median(milliseconds)) / 1000):
        return stack
    return replace(stack, scale=(step, *stack.scale[1:]), units=("s", *stack.units[1:]))


def read_folder(folder: Path) -> Stack:
    """The pictures in natural order, in which frame2 comes before frame10."""
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    pictures = [path for path in visible if path.suffix.lower() in FRAME_SUFFIXES]
    pictures = [path for path in pictures if path.suffix.lower() not in SENSOR_SUFFIXES] or pictures
    paths = natsorted(pictures, key=lambda path: path.stem, alg=ns.IGNORECASE)
    if not paths:
        raise Unreadable("it holds no TIFF, PNG, JPEG or BMP pictures, and no raw or FITS files")
    kinds = {path.suffix.lower().replace("tiff", "tif").replace("jpeg", "jpg") for path in paths}
    if len(kinds) > 1:
        mixed = " and ".join(sorted(kinds))
        raise Unreadable(f"it mixes {mixed} pictures, so the frames need their own folder")
    first = read_picture(paths[0])
    if len(paths) == 1 or (kinds == {".tif"} and spans_files(paths[0])):
        return first
    shape, dtype = first.data.shape, first.data.dtype
    read = partial(_read_file, paths, shape, dtype)
    data = lazy.LazyArray((len(paths), *shape), dtype, 1, read, (1, *shape))
    # Files that are stacks themselves may be time points or whole recordings: nothing says which.
    flat = set(first.axes) <= {"y", "x", "colour", "channel"}
    inner = tuple("page" if name == "frame" else name for name in first.axes)
    return replace(
        first,
        data=data[:] if data.size * dtype.itemsize <= lazy.SMALL_BYTES else data,
        axes=("frame" if flat else "file", *inner),
        scale=(1.0, *first.scale),
        units=(PIXEL, *first.units),
        translate=(0.0, *first.translate),
        files=tuple(path for path in paths if path.is_symlink()),  # the folder stands for the others
    )


def _read_file(paths: list[Path], shape: tuple[int, ...], dtype: np.dtype, index: Index, key: Any) -> Array:
    path = paths[index[0]]
    try:
        pixels = read_picture(path).data
    except Exception as error:  # each decoder has errors of its own
        raise Unreadable(f"{path.name} is damaged or cut short, so move it away ({error})") from error
    if (pixels.shape, pixels.dtype) != (shape, dtype):
        raise Unreadable(
            f"{path.name} is {pixels.shape} {pixels.dtype}, but {paths[0].name} is {shape} {dtype}, "
            "so the frames need their own folder"
        )
    return pixels[key]
