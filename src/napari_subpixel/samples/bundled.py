"""The samples that come with the package. They are simulated when asked for, always alike."""

from dataclasses import replace

import numpy as np

from ..base.arrays import Array
from ..data.levels import Levels
from ..data.stack import MICROMETRE, PIXEL, Stack
from . import scenes
from .canvas import Canvas
from .simulator import add_noise, simulate

_UNITS = ("s", MICROMETRE, MICROMETRE)


def cells() -> Stack:
    """Fluorescent cells: 20 frames of filaments and vesicles, with shot noise."""
    shot = simulate(scenes.cells, (112, 112), frames=20, noise=0.004, photons=2500, seed=4)
    return Stack(_counts(shot.stack), ("time", "y", "x"), (0.1, 0.325, 0.325), _UNITS, "cells")


def chart() -> Stack:
    """Text and a test chart: 24 frames in 8 bits."""
    shot = simulate(scenes.chart, (112, 128), frames=24, psf=0.25, noise=0.006)
    return Stack.plain(_bytes(shot.stack), ("frame", "y", "x"), "chart")


def hyperstack() -> Stack:
    """Stained cells over time: 12 time points, 3 focal planes and 2 channels, in micrometres."""

    def two_stains(canvas: Canvas, rng: np.random.Generator) -> Array:
        return scenes.stained_cells(canvas, rng) @ np.array([[1, 0], [0, 1], [0, 0.8]], np.float32)

    # One seed gives every plane the same cells and the same motion.
    shots = (simulate(two_stains, (64, 80), frames=12, psf=psf, noise=0, seed=2) for psf in (0.5, 0.3, 0.55))
    light = np.moveaxis(np.stack([shot.stack for shot in shots], axis=1), -1, 2)
    return Stack(
        _counts(add_noise(light, 0.004, 2500, np.random.default_rng(2))),
        ("time", "z", "channel", "y", "x"),
        (2.0, 0.5, 1.0, 0.325, 0.325),
        ("s", MICROMETRE, PIXEL, MICROMETRE, MICROMETRE),
        "hyperstack",
        channel_names=("filaments", "vesicles and nuclei"),
    )


def video() -> Stack:
    """A hand-held colour video of shop signs: 16 gamma-encoded frames."""
    rng = np.random.default_rng(3)
    shake = np.cumsum(rng.normal((0, -0.15), 0.5, (16, 2)), axis=0)
    shot = simulate(scenes.shopfronts, (96, 156), shifts=shake - shake[0], noise=0.001, photons=8000)
    encoded = np.maximum(shot.stack, 0) ** (1 / 2.2)
    return replace(Stack.plain(_bytes(encoded), ("time", "y", "x", "colour"), "video"), gamma=2.2)


def raw() -> Stack:
    """A raw burst of the shop signs: 16 RGGB mosaics in 12 bits, from a sensor that favours green."""
    black, white, balance = 256, 4095, (2.0, 1.0, 1.6)
    colours = simulate(scenes.shopfronts, (96, 156), reach=2.5, noise=0, seed=6).stack / np.array(
        balance, "f4"
    )
    mosaics = colours[..., 1].copy()
    mosaics[:, ::2, ::2], mosaics[:, 1::2, 1::2] = colours[:, ::2, ::2, 0], colours[:, 1::2, 1::2, 2]
    light = add_noise(mosaics, 0.001, 8000, np.random.default_rng(6))
    counts = np.rint(black + (white - black) * light).clip(0, white).astype(np.uint16)
    stack = Stack.plain(counts, ("frame", "y", "x"), "raw")
    return replace(stack, cfa="RGGB", levels=Levels((black,) * 3, white, balance))


def beads() -> Stack:
    """Drifting beads: 48 frames, in which the bead at the centre flashes around frame 24."""

    def central_bead(canvas: Canvas, rng: np.random.Generator) -> Array:
        sheet = canvas.sheet()
        sheet.disc(np.array(canvas.shape) / 2, 0.4, 1.0)
        return sheet.pixels

    rng = np.random.default_rng(5)
    drift = np.cumsum(rng.normal((0.05, 0.08), 0.25, (48, 2)), axis=0)
    steady = simulate(scenes.beads, shifts=drift - drift[0], psf=0.4, noise=0).stack
    flashing = simulate(central_bead, shifts=drift - drift[0], psf=0.4, noise=0).stack
    brightness = 1 + 3 * np.exp(-0.5 * ((np.arange(48) - 24) / 4) ** 2)
    stack = add_noise(steady + brightness[:, None, None] * flashing, 0.003, 2500, rng)
    return Stack(_counts(stack), ("time", "y", "x"), (0.5, 0.2, 0.2), _UNITS, "beads")


SAMPLES = {sample.__name__: sample for sample in (cells, chart, hyperstack, video, raw, beads)}


def load_sample(name: str = "cells") -> Stack:
    """Simulate a bundled sample, always alike.

    Parameters
    ----------
    name : {"cells", "chart", "hyperstack", "video", "raw", "beads"}

    Returns
    -------
    Stack
        Its frames in camera counts, with their axes and pixel size.
    """
    if name not in SAMPLES:
        raise ValueError(f"There is no sample named {name!r}. Choose from {', '.join(SAMPLES)}.")
    return SAMPLES[name]()


def _counts(light: Array) -> Array:
    return np.rint(100 + 2500 * light).astype(np.uint16)


def _bytes(light: Array) -> Array:
    return np.rint(255 * light.clip(0, 1)).astype(np.uint8)
