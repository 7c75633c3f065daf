"""Sensor pixels that are always far brighter, or always far darker, than all their neighbours."""

from dataclasses import replace

import numpy as np

from ...base.arrays import Array, evenly_spaced
from ...base.compiled import kernel
from ...data.frames import Frames
from ...model.calibration import Calibration
from ...model.sensor import Sensor

COMPARED_FRAMES = 8  # spread over the stack; a stuck pixel stands out in all of them
CONTRAST = np.float32(4)  # times the neighbours' own range, plus the noise


def stuck_pixels(frames: Frames, noise: float) -> Array | None:
    """(n, 2) rows and columns, in frames of one channel. A sharp star that never moves is among them."""
    first, *others = evenly_spaced(len(frames), COMPARED_FRAMES)
    frame = frames.read(first)
    lowest, highest = frame[0].copy(), frame[0].copy()
    for position in others:
        frames.read_into(frame, position, frames.bounds)
        np.fmin(lowest, frame[0], out=lowest)
        np.fmax(highest, frame[0], out=highest)
    # A bright spot that moves leaves peaks and pits too, but those pixels vary by more than they stand out.
    doubt = np.maximum((highest - lowest) / (2 * CONTRAST), np.float32(noise))
    stuck = _peaks(lowest, doubt) | _peaks(np.negative(highest, out=highest), doubt)
    places = np.stack(np.divmod(np.flatnonzero(stuck), stuck.shape[1]), axis=1)
    return places + frames.bounds.corner if len(places) else None


def confirm_stuck_pixels(calibration: Calibration) -> Sensor:
    """The sensor of one channel. Its stuck pixels are dropped if a star could stay within one pixel."""
    shifts = calibration.motion.shifts(calibration.frame_shape)
    moves = (np.quantile(shifts, 0.8, axis=0) - np.quantile(shifts, 0.2, axis=0)).max() > 1
    soft = abs(calibration.psf.transfer(np.zeros(1), np.array([0.5]))[0, 0]) < 0.3
    return calibration.sensors[0] if moves or soft else replace(calibration.sensors[0], stuck=None)


@kernel
def _peaks(image: Array, doubt: Array) -> Array:
    rows, columns = image.shape
    peaks = np.zeros(image.shape, np.bool_)
    lines = np.empty((3, columns + 2), np.float32)
    for y in range(rows):
        mirrored = abs(y - 1), y, rows - 1 - abs(rows - 2 - y)
        for line, source in enumerate(mirrored):
            for x in range(columns):
                lines[line, x + 1] = image[source, x]
            lines[line, 0], lines[line, columns + 1] = image[source, 1], image[source, columns - 2]
        for x in range(columns):
            low = high = lines[0, x]
            for near in range(1, 9):
                value = lines[near // 3, x + near % 3] if near != 4 else low
                low, high = (value if value < low else low), (value if value > high else high)
            peaks[y, x] = lines[1, x + 1] - high > CONTRAST * (high - low + doubt[y, x])
    return peaks
