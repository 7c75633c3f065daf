"""What the frames hold that the result does not explain."""

from functools import cache
from typing import Any

import numpy as np

from ..base.arrays import Array, Window
from ..data.frames import Frames
from ..data.gamma import encoded
from ..data.lazy import lazy_pictures
from ..model.camera import Camera
from ..model.grid import Grid
from .aligned import FrameReader, mean_on_grid
from .estimate import Estimate


def residuals(stack: Any, result: Estimate) -> Any:
    """Each frame minus what the camera would have recorded of the result.

    Parameters
    ----------
    stack, result
        As for `enlarged_reference`.

    Returns
    -------
    dask array of float32, (frames, *result.window.shape[, channels])
        On the frames' own pixels, in the result's units. NaN where a pixel is missing or stuck, or saw the
        scene beyond the result or within one input pixel of its border.
    """
    frames, read = result.source.in_array(stack), _residual_reader(result)
    return lazy_pictures(
        lambda position: frames.channels_last(read(frames, position, result.window)),
        (len(frames),),
        (*result.window.shape, *result.image.shape[2:]),
    )


def residual_mean(stack: Any, result: Estimate) -> Array:
    """The aligned mean of the residuals. Structure here is detail that the result lacks.

    Parameters
    ----------
    stack, result
        As for `enlarged_reference`.

    Returns
    -------
    ndarray of float32, shaped as `result.image`
        In the same units, and NaN where no frame has a residual.
    """
    frames = result.source.in_array(stack)
    return frames.channels_last(mean_on_grid(_residual_reader(result), frames, result))


def recorded_and_predicted(
    camera: Camera, frames: Frames, position: int, window: Window, images: list[Array], grid: Grid
) -> tuple[Array, Array]:
    """A window of one frame, and its prediction from images on a grid: light, (channels, rows, columns)."""
    cutouts = camera.cut_out_at(frames, window.corner[None], window.shape, np.array([position]))
    sampling = camera.sampling(cutouts, grid)
    predicted = np.stack([camera.channel(n).predict(image, sampling)[0] for n, image in enumerate(images)])
    # The outermost cells also take light from beyond the image. Cell -1, outside, reads the added entry.
    interior = np.append(np.pad(np.ones(grid.window.grown(-1).shape, bool), 1), False)
    predicted[:, ~interior[sampling.cells[0]]] = np.nan
    return cutouts.pixels[:, 0] + camera.levels, predicted.reshape(-1, *window.shape)


def _residual_reader(result: Estimate) -> FrameReader:
    camera, gamma = result.camera, result.source.gamma
    grid = camera.grid(result.window)

    @cache
    def images() -> list[Array]:
        return [grid.embed(plane) for plane in result.source.to_light(result.image)]

    def read(frames: Frames, position: int, window: Window) -> Array:
        recorded, predicted = recorded_and_predicted(camera, frames, position, window, images(), grid)
        return encoded(recorded, gamma) - encoded(predicted, gamma)

    return read
