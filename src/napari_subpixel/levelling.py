"""Frames with what their sensor did undone."""

from dataclasses import replace

from .arrays import Array, Window
from .calibration import Calibration
from .frames import Frames


def levelled(frames: Frames, calibration: Calibration) -> Frames:
    """The frames in the reference frame's units, less the sensor's fixed pattern."""

    def load(position: int, window: Window) -> Array:
        pixels = frames.read(position, window)
        studied = window.clipped(calibration.window)
        for plane, sensor in zip(pixels, calibration.sensors, strict=True):
            if sensor.pattern is not None and studied.area:
                plane[studied.within(window)] -= sensor.pattern[studied.within(calibration.window)]
            plane -= sensor.offsets[position]
            plane /= sensor.gains[position]
        return pixels

    return replace(frames, load=load)
