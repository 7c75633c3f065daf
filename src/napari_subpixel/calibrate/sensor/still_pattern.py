"""The sensor's pattern in frames that do not move, where only its spectrum tells it from the scene.

A scene's power falls with frequency, and ends at the lens's cut-off. What the frames share beyond that is
flat, and the same all over the sensor. It cannot be subtracted where it overlaps the scene, so it counts as
noise that does not average out.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from ...base.arrays import Window, evenly_spaced
from ...data.frames import Frames
from ...model.calibration import Calibration

STILL = 0.2  # input pixels: the frames' median distance from their middle
SIDE, MOST_FRAMES = 14, 32  # of the blocks, in pixels; and the frames that are read
INNER, OUTER = (0.3, 0.42), (0.52, 1.0)  # bands, in cycles per pixel
FLAT = 1.7  # the most by which a pattern's power differs between the bands
FAINTEST, STRONGEST = 0.02, 4.0  # a pattern's variance, over the noise's


def still_pattern(frames: Frames, calibration: Calibration, windows: Sequence[Window]) -> float:
    """Its standard deviation in one channel, or 0."""
    shifts = calibration.motion.shifts(calibration.frame_shape)
    if len(shifts) < 4 or np.median(np.hypot(*(shifts - np.median(shifts, axis=0)).T)) > STILL:
        return 0.0
    frames, positions, powers = frames.only(calibration.frames), evenly_spaced(len(shifts), MOST_FRAMES), []
    for window in windows:
        pixels = np.array([frames.read(position, window)[0] for position in positions], float)
        rows, columns = np.array(window.shape) // SIDE
        halves = np.array(
            [pixels[start::2, : rows * SIDE, : columns * SIDE].mean(axis=0) for start in (0, 1)]
        )
        blocks = halves.reshape(2, rows, SIDE, columns, SIDE).swapaxes(2, 3).reshape(2, -1, SIDE, SIDE)
        powers.append(np.prod(fft.dctn(blocks, axes=(2, 3), norm="ortho"), axis=0))  # noise is not shared
    power = np.concatenate(powers)[:, 1:, 1:]  # stripes lie on the axes
    power = power[np.isfinite(power).all(axis=(1, 2))]
    if len(power) < 8:
        return 0.0
    radii = np.hypot(*np.indices((SIDE, SIDE)))[1:, 1:] / (2 * SIDE)
    inner, outer = (power[:, (low < radii) & (radii < high)].mean(axis=1) for low, high in (INNER, OUTER))
    variance, noise = np.median(outer), np.median(calibration.sensors[0].noise) ** 2
    everywhere = np.quantile(outer, 0.2) > 0.25 * variance
    found = everywhere and np.median(inner) < FLAT * variance and FAINTEST < variance / noise < STRONGEST
    return float(np.sqrt(outer.clip(0, 3 * variance).mean())) if found else 0.0
