"""The command's options. A setting that is not typed stays None here, and takes the core's default."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from ast import literal_eval
from dataclasses import fields
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..data.gamma import CURVES
from ..data.mosaic import ORDERS
from ..methods import METHODS
from ..methods.published.options import PUBLISHED_METHODS
from ..run.movie.sliding import Sliding
from ..run.settings import LARGEST_FACTOR, MOTIONS, Settings
from ..samples import SAMPLES

DEMO_FACTOR = 3
EXTRAS = {
    "edges": "_edges.ome.tif",
    "shifts": "_shifts.csv",
    "calibration": "_calibration.npz",
    "script": "_script.py",
}
"""What can be saved beside the image, and how its name ends."""


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("subpixel", description="One sharper image from a stack of shifted frames.")
    parser.add_argument("--version", action="version", version=version("napari-subpixel"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, usage: str | None = None) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, usage=usage, allow_abbrev=False)

    reconstruct = command("reconstruct", "Make a sharper image of each input.", "%(prog)s IN... [options]")
    for add_group in (_add_files, _add_frames, _add_optics, _add_method, _add_series, _add_machine):
        add_group(reconstruct)

    sample: dict[str, Any] = {"choices": SAMPLES, "default": "cells", "help": "default: %(default)s"}
    add = command("view", "Open napari with the widget docked.").add_mutually_exclusive_group().add_argument
    add("input", nargs="?", type=Path, metavar="IN", help="a file or a folder of pictures")
    add("--sample", **sample)

    demo = command("demo", "Reconstruct a bundled sample, and draw it before and after. Needs no screen.")
    add = demo.add_argument
    add("--sample", **sample)
    add("--factor", type=int, default=DEMO_FACTOR, help="default: %(default)s")
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: a new subpixel-demo folder")
    add("--overwrite", action="store_true", help="replace files that exist")
    return parser


def _add_files(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add("inputs", nargs="+", type=Path, metavar="IN", help="TIFF, GIF, video, FITS, Zarr or a folder")
    targets = "a .tif, .png, .jpg or .mp4 file, a .zarr store that is written tile by tile, or a folder"
    add("-o", "--output", metavar="OUT", help=f"{targets}; default: NAME_xFACTOR.ome.tif beside each input")
    add("--factor", type=int, help=f"how much finer, 1 to {LARGEST_FACTOR}; default: {Settings.factor}")
    add("--dtype", choices=("uint8", "uint16", "int16"), help="round and clip the image; default: float32")
    saved = f"also write some of {','.join(EXTRAS)}, or all"
    add("--save", type=extras, action="extend", default=[], metavar="LIST", help=saved)
    add("--overwrite", action="store_true", help="replace files that exist")
    add("-q", "--quiet", action="store_true", help="print only errors")


def _add_frames(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("frames (counted from 0; a range leaves out its end)").add_argument
    add("--frame-axis", metavar="AXIS", help="a name or a number; default: from the file")
    add("--channel-axis", metavar="AXIS", help="a name, a number or none; default: from the file")
    add("--frames", type=frames, metavar="LIST", help="such as 10:40, ::2 or 0,4,8:12; default: all")
    add("--exclude", type=indices, metavar="LIST", help="frames to leave out")
    add("--reference", type=int, metavar="FRAME", help="whose view to show; default: the first usable")
    add("--region", type=region, metavar="ROWS,COLUMNS", help="of the reference, such as 100:200,50:150")
    add("--mask", type=Path, metavar="FILE", help="a picture or stack that is black where pixels are bad")


def _add_optics(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("optics and sensor (the PSF is estimated unless it is given)")
    psf = group.add_mutually_exclusive_group().add_argument
    listed = partial(psf, type=numbers)
    listed("--psf", metavar="SIGMA", help="a Gaussian's sigma in input pixels, or ROW,COLUMN")
    listed("--psf-per-frame", metavar="SIGMAS", help="one sigma for each chosen frame")
    lens = "numerical aperture, emitted wavelength, and the pixel size if the file has none"
    listed("--lens", metavar="NA,NM[,NM]", help=lens)
    psf("--psf-file", type=Path, metavar="FILE", help="a picture of one or several beads")
    add = group.add_argument
    add("--psf-oversampling", type=int, metavar="N", help="pixels of --psf-file per input pixel")
    add("--aperture", type=float, metavar="SIDE", help="the pixel's sensitive width, with --psf or --lens")
    add("--dark", type=Path, metavar="FILE", help="a dark frame, or a stack of them")
    add("--flat", type=Path, metavar="FILE", help="a flat frame, or a stack of them")
    add("--offset", type=float, metavar="COUNTS", help="the camera's; default: estimated")
    add("--gain", type=float, metavar="COUNTS", help="per photoelectron; default: estimated")
    add("--gamma", type=gamma, help=f"an exponent, {' or '.join(CURVES)}; default: from the file")
    orders = "|".join((*ORDERS, "none"))
    add("--cfa", type=cfa, metavar=orders, help="the order of a raw Bayer mosaic; default: from the file")


def _add_method(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("motion and method")
    motion = group.add_mutually_exclusive_group().add_argument
    motion("--motion", choices=MOTIONS, help=f"default: {Settings.motion}")
    motion("--shifts", type=Path, metavar="CSV", help="known shifts, as --save shifts writes them")
    motion("--motion-from", type=Path, metavar="FILE", help="take the motion from a saved calibration")
    add = group.add_argument
    add("--method", choices=METHODS, help=f"default: {Settings.method}")
    names = (f"{name}: {', '.join(f.name for f in fields(kind))}" for name, kind in PUBLISHED_METHODS.items())
    known = f"a setting of a paper's method; may be repeated ({'; '.join(names)})"
    add("--option", type=option, action="append", default=[], metavar="NAME=VALUE", help=known)
    add("--strength", type=float, help=f"above 1 is smoother, below sharper; default: {Settings.strength:g}")
    add("--nonnegative", action="store_true", default=None, help="keep the image from going below 0")
    either = partial(add, action=BooleanOptionalAction)
    either("--emission", help="the scene is light on a background; default: from the frames")
    either("--stains", help="the channels are stains, not colours; default: from the file or the frames")
    add("--priors-from", type=Path, metavar="FILE", help="take the priors from a saved calibration")
    add("--calibration", type=Path, metavar="FILE", help="a saved calibration, to skip all estimating")


def _add_series(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("hyperstacks and movies (other axes are looped over and kept)")
    add = group.add_argument
    add("--shared-motion", action="store_true", help="find one motion for all planes")
    add("--window", type=int, metavar="FRAMES", help="make a movie, from a sliding window of this length")
    add("--window-step", type=int, metavar="FRAMES", help=f"between movie frames; default: {Sliding.step}")
    add("--stabilise", action="store_true", default=None, help="hold the movie's view on the reference")


def _add_machine(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("machine").add_argument
    add("--threads", type=int, metavar="N", help="default: one per core")
    add("--scheduler", metavar="ADDRESS", help="run the tiles on a dask.distributed cluster")


def numbers(text: str) -> tuple[float, ...]:
    return tuple(float(part) for part in text.split(","))


def gamma(text: str) -> float | str:
    return text.lower() if text.lower() in CURVES else float(text)


def cfa(text: str) -> str | bool:
    return text.lower() != "none" and text


def indices(text: str) -> tuple[int, ...]:
    """Such as 3,7,10:14."""
    found: list[int] = []
    for part in text.split(","):
        found += range(*map(int, part.split(":", 2))) if ":" in part else [int(part)]
    return tuple(found)


def frames(text: str) -> slice | tuple[int, ...]:
    return _span(text) if ":" in text and "," not in text else indices(text)


def region(text: str) -> tuple[slice, slice]:
    parts = text.split(",")
    if len(parts) != 2 or any(part.count(":") != 1 for part in parts):
        raise ArgumentTypeError(f"expected rows and then columns, such as 100:200,50:150, got {text!r}")
    return _span(parts[0]), _span(parts[1])


def extras(text: str) -> list[str]:
    names = list(EXTRAS) if text == "all" else text.split(",")
    if not set(names) <= EXTRAS.keys():
        raise ArgumentTypeError(f"expected all, or some of {','.join(EXTRAS)}, got {text!r}")
    return names


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.replace("-", "_"), literal_eval(value.capitalize())  # true, false and none
    except (ValueError, SyntaxError):
        raise ArgumentTypeError(f"expected NAME=VALUE, such as l=4 or weighted=false, got {text!r}") from None


def _span(text: str) -> slice:
    return slice(*(int(part) if part else None for part in text.split(":", 2)))
