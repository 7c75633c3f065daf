"""SER, the uncompressed video of planetary cameras. FFmpeg would demosaic it."""

import math
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..base.arrays import Array, Index
from ..data.lazy import LazyArray
from ..data.levels import Levels
from ..data.stack import Stack
from .reading import NOT_BAYER, Unreadable

HEADER = struct.Struct("<14s4x6i136x")
GREY, RGB, BGR = 0, 100, 101
MOSAICS = {8: "RGGB", 9: "GRBG", 10: "GBRG", 11: "BGGR"}


def read_ser(path: Path) -> Stack:
    with path.open("rb") as file:
        mark, colour, big_endian, columns, rows, bits, count = HEADER.unpack(file.read(HEADER.size))
    if mark != b"LUCAM-RECORDER":
        raise Unreadable("it has no SER header")
    if colour not in (GREY, RGB, BGR, *MOSAICS):
        raise Unreadable(NOT_BAYER)
    # Recorders write the flag of the byte order the other way round from the format's description.
    stored = np.dtype("u1" if bits <= 8 else ">u2" if big_endian else "<u2")
    shape = (count, rows, columns, 3) if colour in (RGB, BGR) else (count, rows, columns)
    if count < 1 or path.stat().st_size < HEADER.size + math.prod(shape) * stored.itemsize:
        raise Unreadable("it ends before its last frame")
    read = partial(_read_frame, path, shape, stored, colour == BGR)
    data = LazyArray(shape, stored.newbyteorder("="), 1, read)
    stack = Stack.plain(data, ("time", "y", "x", "colour")[: data.ndim])
    if colour not in MOSAICS:
        return stack
    return replace(stack, cfa=MOSAICS[colour], levels=Levels(white=2.0**bits - 1))


def _read_frame(
    path: Path, shape: tuple[int, ...], stored: np.dtype, blue_first: bool, index: Index, key: Any
) -> Array:
    frame = np.memmap(path, stored, "r", HEADER.size, shape)[index]
    return (frame[..., ::-1] if blue_first else frame)[key]
