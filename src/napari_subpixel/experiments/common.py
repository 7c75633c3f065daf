"""What the experiments start from, and how they report.

The package's own calibration would flatter the papers' methods, so they get a plain one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import ndimage
from skimage.filters import window as taper
from skimage.metrics import peak_signal_noise_ratio
from skimage.registration import phase_cross_correlation

from ..assess.estimate import Estimate
from ..base.arrays import Array, Window
from ..base.steps import drain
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
psnr = partial(peak_signal_noise_ratio, data_range=1)  # in dB, for light from 0 to 1


def pairwise_shifts(stack: Array) -> Array:
    """(frames, 2) against frame 0, by plain cross-correlation."""
    tapered = (stack - stack.mean(axis=(1, 2), keepdims=True)) * taper("hann", stack.shape[1:])
    correlate = partial(phase_cross_correlation, upsample_factor=50, normalization=None)
    return np.array([correlate(frame, tapered[0])[0] for frame in tapered])


def plain_problem(stack: Array, shifts: Array, widths: ArrayLike, noise: ArrayLike) -> Problem:
    """The papers' model: Gaussian blur of `widths` fine pixels, sampled at points, and white noise."""
    count, rows, columns = stack.shape
    calibration = Calibration(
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
    return Problem(Frames.of(Stack.plain(stack)), calibration, calibration.window, FACTOR, refine_motion=True)


def run(problem: Problem, method: PublishedMethod, progress: Callable | None = None) -> Estimate:
    light, edge_weights, objective, found, _ = drain(method.solve(problem, Workers()), progress)
    calibration = found or problem.calibration
    return Estimate(light[0], edge_weights, calibration, problem.window, FACTOR, problem.frames, objective)


def bilinear(frame: Array) -> Array:
    return ndimage.zoom(frame, FACTOR, order=1, mode="nearest", grid_mode=True)


def photographed(scene: Array, shifts: Array, width: float, margin: int) -> Array:
    """Noiseless frames of `scene` less a `margin`, by the papers' model. All is in fine pixels."""
    blurred = ndimage.gaussian_filter(scene.astype(float), width)
    inside = np.s_[margin:-margin:FACTOR, margin:-margin:FACTOR]
    moves = shifts - (FACTOR - 1) / 2
    return np.stack([ndimage.shift(blurred, move, order=5, mode="mirror")[inside] for move in moves])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def sheet(rows: Sequence[Mapping[str, Array]], **style: Any) -> Figure:
    """Rows of equally many titled pictures, pixel for pixel. `style` goes to `imshow`."""
    figure = Figure(figsize=(3 * len(rows[0]), 3.3 * len(rows)), layout="constrained")
    for panels, pictures in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
        for panel, (title, picture) in zip(panels, pictures.items(), strict=True):
            panel.imshow(picture, cmap="gray", interpolation="nearest", **style)
            panel.set_title(title, fontsize=10)
            panel.set_axis_off()
    return figure
