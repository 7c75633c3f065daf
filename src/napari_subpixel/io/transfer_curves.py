"""The transfer curve that a file states, or that its kind implies.

Where neither tells, the values count as linear. Taking encoded values for light costs a little sharpness,
but decoding a scientific camera's counts would spoil their photometry.
"""

import math
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

from ..base.arrays import Array
from ..data.gamma import CURVES

# By their numbers in ITU-T H.273. HLG (18) is a square root up to half of its range, and PQ (16) is left as
# it is, since the ringing of highlights 100 times brighter than white would drown the picture.
CODED: dict[int, float | str] = {
    **dict.fromkeys((1, 6, 7, 11, 12, 14, 15), "bt709"),
    **{4: 2.2, 5: 2.8, 8: 1.0, 13: "srgb", 16: 1.0, 17: 2.6, 18: 2.0},
}


def picture_curve(path: Path, pixels: Array) -> float | str:
    """Of a PNG, JPEG, GIF or other picture."""
    with path.open("rb") as file, Image.open(file) as picture:
        tags, photographic = picture.info, picture.format in ("JPEG", "MPO", "GIF")
    if "srgb" in tags:
        return "srgb"
    if curve := profile_curve(tags.get("icc_profile")):
        return curve
    if 0.2 <= tags.get("gamma", 0) <= 1:  # PNG's gAMA, which is the exponent that encodes
        return round(1 / tags["gamma"], 2)
    return "srgb" if photographic and in_colour(pixels) else 1.0


def profile_curve(profile: bytes | None) -> float | str | None:
    """What an ICC profile for RGB does to greys. None for any other, such as a printer's dot gain."""
    levels = np.arange(256, dtype=np.uint8)
    ramp = Image.fromarray(levels[None]).convert("RGB")
    try:
        shown = ImageCms.profileToProfile(ramp, BytesIO(profile or b""), ImageCms.createProfile("sRGB"))
    except ImageCms.PyCMSError:
        return None
    greys = np.asarray(shown, float)[0, :, 1]
    if np.abs(greys - levels).max() <= 1:
        return "srgb"
    light = float(CURVES["srgb"].decoded(greys[128])) / 255
    return round(math.log(light, 128 / 255), 1) if 0 < light < 1 else None


def in_colour(pixels: Array) -> bool:
    """Whether a picture looks like a colour camera's, and not like a grey one's, plain or tinted."""
    if pixels.ndim < 3:
        return False
    colours = pixels[::4, ::4, :3].reshape(-1, 3).astype(float)
    means = colours.mean(axis=0)
    return bool(np.ptp(colours, axis=1).mean() > 0.02 * means.max() and means.min() > 0.1 * means.max())
