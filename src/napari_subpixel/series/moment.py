"""What is particular to one moment, and must not be averaged away.

The solver follows the reference frame only where it departs grossly from the others, since it has to allow
for aliasing. Once the image is known, aliasing is explained, and far fainter changes stand out in what is
left of that frame.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from ..arrays import Array, Window
from ..assess.aligned import channels_last, on_grid
from ..assess.misfit import residual_frames
from ..model.sampling import outline
from ..model.sensor import DARKEST, decoded, encoded
from ..result import Result
from ..source import open_frames
from .chain import motion_of

SCALES = ((1.0, 0.5), (3.0, 1.5))  # Gaussian sigmas in input pixels: to find a change, and to restore it
SIGNIFICANCE = 4.5  # standard deviations
SIGMA_PER_MEDIAN = 1.4826  # of the absolute values of Gaussian noise


def restore_moment(stack: Any, result: Result) -> None:
    """Add to the image, in place, whatever its reference frame shows beyond it and beyond noise."""
    calibration, settings = result.calibration, result.settings
    position, motion = calibration.reference_position, motion_of(calibration, result.reference)
    frames = residual_frames(stack, result)
    first, last = outline(result.window, motion)
    seen = Window(*first[0].tolist(), *last[0].tolist()).clipped(frames.bounds)
    if not seen.area:
        return
    residuals = frames.read(position, seen)
    changes = np.stack(list(map(significant, residuals, _noise(stack, result, seen, residuals))))
    if not changes.any():
        return
    frames = replace(frames, load=lambda _, window: changes[:, *window.within(seen)], bounds=seen)
    enlarged = on_grid(frames, position, motion, result.window, settings.factor)
    np.add(result.image, channels_last(np.nan_to_num(enlarged), settings), out=result.image)
    if settings.nonnegative:
        np.maximum(result.image, 0, out=result.image)


def _noise(stack: Any, result: Result, seen: Window, residuals: Array) -> Iterator[Array]:
    """For each channel, the reference frame's noise at the brightness that the result predicts."""
    calibration, gamma = result.calibration, result.settings.gamma
    position = calibration.reference_position
    recorded = encoded(open_frames(stack, result.settings).read(position, seen), gamma)
    for light, sensor in zip(decoded(recorded - residuals, gamma), calibration.sensors, strict=True):
        growth = np.fmax(1 + sensor.shot * (light - sensor.level), DARKEST)
        half = sensor.noise[position] * np.sqrt(growth) / 2
        yield encoded(light + half, gamma) - encoded(light - half, gamma)


def significant(residual: Array, noise: Array | float) -> Array:
    """The patches of a residual, (rows, columns), that are not `noise`, a standard deviation. 0 elsewhere."""
    known = np.isfinite(residual)
    residual, kept = np.nan_to_num(residual), np.zeros_like(residual)
    if not known.any():
        return kept
    for finding, restoring in SCALES:
        rest = residual - kept
        # The median lets no hot pixel or cosmic ray pass for an event.
        scores = np.divide(rest, noise, out=np.zeros_like(rest), where=noise > 0)
        evidence = np.abs(ndimage.gaussian_filter(_median(scores), finding, mode="constant"))
        # Measured here, since noise that was smoothed or compressed averages out less than white noise.
        spread = SIGMA_PER_MEDIAN * np.median(evidence[known])
        white = 1 / (2 * np.sqrt(np.pi) * finding)
        found = evidence > SIGNIFICANCE * max(spread, white / 2)  # a black background has no spread
        if found.any():
            gate = np.minimum(4 * ndimage.gaussian_filter(found.astype(np.float32), finding + 0.5), 1)
            kept += gate * ndimage.gaussian_filter(rest, restoring)
    return kept


def _median(picture: Array) -> Array:
    """Of three pixels along each axis in turn. Many times faster than SciPy's of nine."""
    for _ in range(2):
        padded = np.pad(picture, ((1, 1), (0, 0)))
        above, below = padded[:-2], padded[2:]
        picture = np.clip(picture, np.minimum(above, below), np.maximum(above, below)).T
    return picture
