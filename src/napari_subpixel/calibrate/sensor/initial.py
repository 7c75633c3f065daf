"""A first guess at the sensor, before there is any image."""

from dataclasses import replace

import numpy as np
from scipy import fft

from ...base.arrays import Array
from ...data.frames import Frames
from ...model.calibration import Calibration
from ...model.sensor import Sensor
from ..patches import Patches
from ..strength import usual_prior
from .stuck import stuck_pixels

LARGE_LOG_GAIN = 0.25  # a change of contrast beyond what a moving view causes


def with_initial_sensor(
    calibration: Calibration, frames: Frames, crops: Array, gains: Array, ceiling: float, patches: Patches
) -> Calibration:
    """A first sensor and prior for one channel, from the middle of each frame.

    Texture counts as noise here. Too high a noise only smooths the first image; too low a one rejects data.
    """
    crops = crops[np.isin(frames.indices, calibration.frames)]
    valid = np.isfinite(crops)
    means = np.sum(crops, axis=(1, 2), where=valid, dtype=float) / np.maximum(valid.sum(axis=(1, 2)), 1)
    level = float(means[calibration.reference_position])
    # Small changes of exposure are left to the fit, which is not misled by a view that moves.
    large = np.abs(np.log(gains)) > LARGE_LOG_GAIN
    gains, offsets = np.where(large, gains, 1), np.where(large, means - gains * level, 0)
    crops = np.where(valid, (crops - means[:, None, None]) / gains[:, None, None], 0).astype(np.float32)
    if frames.cfa:  # the samples of one site
        crops = max((crops[:, y::2, x::2] for y, x in np.ndindex(2, 2)), key=np.count_nonzero)
    down, across = np.diff(crops, axis=1), np.diff(crops, axis=2)
    # A floor in the frames' own units keeps a flat or noiseless channel from dividing by zero.
    smallest = max(1e-3 * float(np.abs(crops).mean()), 1e-6 * abs(level)) or 1.0
    # For white noise, the mean absolute mixed difference is 2 sqrt(2 / pi) deviations.
    noise = 0.63 * float(np.median(np.abs(np.diff(down, axis=2)).mean(axis=(1, 2))))
    # A fine lattice raises that as noise does, but only a few of the frequencies.
    noise = max(min(noise, float(np.quantile(np.abs(fft.dctn(crops[0], norm="ortho")), 0.9))), smallest)
    gradient = max(0.75 * float(np.abs(down).mean() + np.abs(across).mean()), smallest)
    stuck = stuck_pixels(frames.only(calibration.frames), noise)
    sensor = Sensor(gains, offsets, gains * noise, level, ceiling=float(ceiling), stuck=stuck)
    return replace(calibration, sensors=(sensor,), priors=(usual_prior(gradient, patches.factor),))
