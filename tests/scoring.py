"""Shared by the tests of the core."""

from functools import cache

import numpy as np
from scipy import ndimage

from napari_subpixel import reconstruct
from napari_subpixel.samples import simulate


def psnr(image, truth):
    return -10 * np.log10(np.mean((image - truth) ** 2))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def enlarged(frame, factor=2):
    return ndimage.zoom(frame, factor, order=3, mode="nearest", grid_mode=True)


@cache
def plain():
    """16 frames of 64 x 64 with 1 % noise. Read-only, since tests share it."""
    shot = simulate(reach=2.5)
    shot.stack.setflags(write=False)
    return shot


@cache
def plain_result():
    """With the true PSF."""
    return reconstruct(plain().stack, psf=0.3)


def loss(result):
    """How many decibels a result is worse than that of the unspoiled stack."""
    return psnr(plain_result().image, plain().truth) - psnr(result.image, plain().truth)
