"""What the experiments start from. The package's own calibration would flatter the papers' methods."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.filters import window as taper
from skimage.registration import phase_cross_correlation

from ..assess.estimate import Estimate
from ..base.arrays import Array, Window
from ..base.steps import Step, drain
from ..base.workers import Workers
from ..data.frames import Frames
from ..data.stack import Stack
from ..methods.protocol import Problem
from ..methods.published.driver import PublishedMethod
from ..model.calibration import Calibration
from ..model.motion import Motion
from ..model.psf import GaussianPSF
from ..model.sensor import Sensor

FACTOR = 2


def pairwise_shifts(stack: Array) -> Array:
    """(frames, 2) against frame 0, by plain cross-correlation."""
    tapered = (stack - stack.mean(axis=(1, 2), keepdims=True)) * taper("hann", stack.shape[1:])
    return np.array(
        [
            phase_cross_correlation(frame, tapered[0], upsample_factor=50, normalization=None)[0]
            for frame in tapered
        ]
    )


def frames_of(stack: Array) -> Frames:
    return Frames.of(Stack.plain(stack))


def plain_calibration(stack: Array, shifts: Array, widths: ArrayLike, noise: ArrayLike) -> Calibration:
    """The papers' model: Gaussian blur of `widths` fine pixels, sampled at points, and white noise."""
    count, rows, columns = stack.shape
    return Calibration(
        frames=tuple(range(count)),
        reference=0,
        frame_shape=(rows, columns),
        window=Window(0, 0, rows, columns),
        motion=Motion.from_shifts(shifts),
        psf=GaussianPSF(0.0, aperture=0.0),
        frame_blur=np.broadcast_to(np.reshape(widths, (-1, 1)) / FACTOR, (count, 2)),
        sensors=(Sensor.plain(np.broadcast_to(np.asarray(noise), count)),),
        priors=(),
    )


def run(
    stack: Array,
    calibration: Calibration,
    method: PublishedMethod,
    *,
    known_motion: bool = False,
    progress: Callable[[Step], object] | None = None,
) -> Estimate:
    frames, window = frames_of(stack), calibration.window
    problem = Problem(frames, calibration, window, FACTOR, refine_motion=not known_motion)
    light, edge_weights, objective, found = drain(method.solve(problem, Workers()), progress)
    return Estimate(light[0], edge_weights, found or calibration, window, FACTOR, frames, objective)


def bilinear(frame: Array) -> Array:
    return ndimage.zoom(frame, FACTOR, order=1, mode="nearest", grid_mode=True)


def photographed(scene: Array, shifts: Array, width: float, margin: int) -> Array:
    """Noiseless frames of `scene` less a `margin`, by the papers' model. All is in fine pixels."""
    blurred = ndimage.gaussian_filter(scene.astype(float), width)
    inside = np.s_[margin:-margin:FACTOR, margin:-margin:FACTOR]
    return np.stack(
        [ndimage.shift(blurred, shift - (FACTOR - 1) / 2, order=5, mode="mirror")[inside] for shift in shifts]
    )


def psnr(image: Array, truth: Array) -> float:
    """In dB, for light from 0 to 1."""
    return float(-10 * np.log10(np.mean((image - truth) ** 2)))
