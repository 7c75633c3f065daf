"""What the frames hold that the result does not explain."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..arrays import Array, Window
from ..frames import Frames
from ..levelling import levelled
from ..model.blur import blur_filters, blur_groups, blurred, margin_for
from ..model.grid import Grid
from ..model.sampling import Cutouts, place, sample
from ..model.sensor import decoded, encoded
from ..result import Result
from ..source import open_frames
from .aligned import channels_last, mean_on_grid
from .lazy import lazy_pictures


def residuals(stack: Any, result: Result) -> Any:
    """Each frame minus what the camera would have recorded of the result, in the result's units.

    Lazy, (frames, *result.window.shape[, channels]), on the frames' own pixels. It is NaN where a pixel
    is missing, or saw the scene beyond the result or within one input pixel of its border.
    """
    frames = residual_frames(stack, result)
    return lazy_pictures(
        lambda position: channels_last(frames.read(position, result.window), result.settings),
        (len(frames),),
        (*result.window.shape, *result.image.shape[2:]),
    )


def residual_mean(stack: Any, result: Result) -> Array:
    """The aligned mean of the residuals, shaped as `result.image`. Structure here is detail that was lost."""
    return channels_last(mean_on_grid(residual_frames(stack, result), result), result.settings)


def residual_frames(stack: Any, result: Result) -> Frames:
    """The residuals, to be read as frames are."""
    calibration, settings = result.calibration, result.settings
    frames = levelled(open_frames(stack, settings), calibration)
    groups, extras = blur_groups(np.nan_to_num(calibration.frame_blur))
    filters = blur_filters(calibration.psf, extras, settings.factor)
    grid = Grid(result.window, settings.factor, margin_for(filters))
    # The outermost pixels also take light from beyond the result. Cell -1, outside, reads the added entry.
    interior = np.append(np.pad(np.ones(result.window.grown(-1).shape, bool), 1), False)

    @cache
    def splines() -> list[Array]:
        light = decoded(np.atleast_3d(np.asarray(result.image, np.float32)), settings.gamma)
        return [blurred(grid.embed(plane), filters) for plane in np.moveaxis(light, -1, 0)]

    def load(position: int, window: Window) -> Array:
        pixels, chosen = frames.read(position, window), np.array([position])
        cutouts = Cutouts(pixels[:, None], window.corner[None])
        placement = place(cutouts, calibration.motion.select(chosen), grid)
        predicted = np.stack([sample(spline, groups[chosen], placement.places)[0] for spline in splines()])
        predicted[:, ~interior[placement.cells[0]]] = np.nan
        return encoded(pixels, settings.gamma) - encoded(predicted.reshape(pixels.shape), settings.gamma)

    return replace(frames, load=load)
