"""Camera raw files and DNG, through LibRaw, as the mosaics that their sensors recorded."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import rawpy

from ..data.levels import Levels
from ..data.mosaic import ORDERS
from ..data.stack import Stack
from .reading import NOT_BAYER, Unreadable

QUARTER_TURNS = {3: 2, 5: 1, 6: 3}  # anticlockwise, by LibRaw's code for the orientation


def read_raw(path: Path) -> Stack:
    with path.open("rb") as file, rawpy.imread(file) as raw:
        if raw.raw_type != rawpy.RawType.Flat:
            raise Unreadable(NOT_BAYER)
        turns = QUARTER_TURNS.get(raw.sizes.flip, 0)
        stack = Stack.plain(np.rot90(raw.raw_image_visible, turns).copy(), ("y", "x"))
        if raw.num_colors == 1:
            return stack
        cell = np.rot90(raw.raw_colors_visible, turns)[:2, :2]
        cfa = "".join(chr(raw.color_desc[colour]) for colour in cell.flat)
        if raw.raw_pattern is None or raw.raw_pattern.shape != (2, 2) or cfa not in ORDERS:
            raise Unreadable(NOT_BAYER)
        black, balance = tuple(raw.black_level_per_channel[:3]), raw.camera_whitebalance[:3]
        levels = Levels(black, float(raw.white_level), tuple(balance) if min(balance) > 0 else ())
    return replace(stack, cfa=cfa, levels=levels)
