"""Transients: what only the reference frame of a movie's window shows, and must not be averaged away.

The solver follows the reference frame only where it departs grossly from the others, since it has to allow
for aliasing. Once the image is known, aliasing is explained, and far fainter changes stand out in what is
left of that frame.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...assess.aligned import on_grid
from ...assess.residual_maps import recorded_and_predicted
from ...base.arrays import Array, Window
from ...data.frames import Frames
from ...model.calibration import Calibration
from ...model.camera import Camera
from ...model.sampling import joint_outline
from ...model.sensor import relative_variance
from ...solve.model_error import despiked

SCALES = ((1.0, 0.5), (3.0, 1.5))  # Gaussian sigmas in input pixels: to find a change, and to restore it
SIGNIFICANCE = 4.5  # standard deviations
SIGMA_PER_MEDIAN = 1.4826  # of the absolute values of Gaussian noise


def transients(frames: Frames, calibration: Calibration, window: Window, light: Array) -> Array | float:
    """What the reference frame shows beyond `light`, (channels, *fine pixels of window), and beyond noise."""
    camera = Camera(calibration, light.shape[1] // window.shape[0])
    position, motion = calibration.reference_position, calibration.motion_of(calibration.reference)
    seen, grid = joint_outline(window, motion).clipped(frames.bounds), camera.grid(window)
    if not seen.area:
        return 0.0
    images = [grid.embed(plane) for plane in light]
    changes, predicted = recorded_and_predicted(camera, frames, position, seen, images, grid)
    for change, expected, sensor in zip(changes, predicted, calibration.sensors, strict=True):
        growth = relative_variance(sensor.shot, np.nan_to_num(expected - sensor.level))
        change[:] = significant(change - expected, sensor.noise[position] * np.sqrt(growth))
    if not changes.any():
        return 0.0
    within = replace(frames, bounds=seen)
    moved = on_grid(lambda part: changes[:, *part.within(seen)], within, motion, window, grid.factor)
    return np.nan_to_num(moved)


def significant(residual: Array, noise: Array | float) -> Array:
    """The patches of a residual, (rows, columns), that are not `noise`, a standard deviation. 0 elsewhere."""
    known = np.isfinite(residual)
    residual, kept = np.nan_to_num(residual), np.zeros_like(residual)
    if not known.any():
        return kept
    for finding, restoring in SCALES:
        rest = residual - kept
        # The median removes hot pixels and cosmic rays.
        scores = np.divide(rest, noise, out=np.zeros_like(rest), where=noise > 0)
        evidence = np.abs(ndimage.gaussian_filter(despiked(scores), finding, mode="constant"))
        # Measured here, since noise that was smoothed or compressed averages out less than white noise.
        spread = SIGMA_PER_MEDIAN * np.median(evidence[known])
        white = 1 / (2 * np.sqrt(np.pi) * finding)
        found = evidence > SIGNIFICANCE * max(spread, white / 2)  # a black background has no spread
        if found.any():
            gate = np.minimum(4 * ndimage.gaussian_filter(found.astype(np.float32), finding + 0.5), 1)
            kept += gate * ndimage.gaussian_filter(rest, restoring)
    return kept
