"""FITS pictures and cubes, with the order of a colour camera's mosaic."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.io import fits

from ..data.levels import Levels
from ..data.mosaic import ORDERS
from ..data.stack import Stack
from .reading import NOT_BAYER, Unreadable


def read_fits(path: Path) -> Stack:
    pixels, header = fits.getdata(path, header=True, memmap=False)
    pixels = pixels.squeeze()
    if pixels.dtype.names or pixels.ndim not in (2, 3):
        raise Unreadable("it holds no picture or stack of pictures")
    if header.get("ROWORDER") == "BOTTOM-UP":  # BAYERPAT describes the upright picture
        pixels = pixels[..., ::-1, :]
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    pattern = str(header.get("BAYERPAT", "")).strip().upper()
    if pattern in ("", "NONE"):
        return Stack.plain(pixels, ("channel" if len(pixels) == 3 else "frame", "y", "x")[-pixels.ndim :])
    if pattern not in ORDERS:
        raise Unreadable(NOT_BAYER)
    offsets = [int(header.get(name, 0)) for name in ("YBAYROFF", "XBAYROFF")]
    cfa = "".join(np.roll(np.reshape(list(pattern), (2, 2)), offsets, axis=(0, 1)).flat)
    levels = Levels(black=(float(header.get("BLKLEVEL", 0)),) * 3)
    return replace(Stack.plain(pixels, ("frame", "y", "x")[-pixels.ndim :]), cfa=cfa, levels=levels)
