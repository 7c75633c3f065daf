"""The frames moved onto the result's grid with no deblurring: what a result has to beat."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from ..base.arrays import Array, Window
from ..data.frames import Frames
from ..data.lazy import lazy_pictures
from ..model.blur import without_gaps
from ..model.motion import Motion
from ..model.sampling import joint_outline, sample
from .estimate import Estimate

BAND = 2**16  # fine pixels placed at a time, so that their coordinates stay in the cache
CONTEXT = 6  # input pixels, beyond which a pixel no longer changes the spline
RIM = 2  # repeated pixels round a frame, so that the spline can be read up to its edge

FrameReader = Callable[[Frames, int, Window], Array]
"""Like `Frames.read`: from a frame's position and a window to (channels, rows, columns)."""


def enlarged_reference(stack: Any, result: Estimate) -> Array:
    """The reference frame alone, interpolated: what one frame gives.

    Parameters
    ----------
    stack : array-like
        The array that was reconstructed. For a picture of a series, `Series.stacks[index]`.
    result : Result

    Returns
    -------
    ndarray of float32, shaped as `result.image`
        In the same units, and NaN where the frame is missing.
    """
    frames = result.source.in_array(stack)
    return frames.to_picture(_aligned(Frames.read, frames, result.calibration.reference_position, result))


def aligned_stack(stack: Any, result: Estimate) -> Any:
    """Each frame with its motion, gain and offset undone, on the result's grid.

    Parameters
    ----------
    stack, result
        As for `enlarged_reference`.

    Returns
    -------
    dask array of float32, (frames, *result.image.shape)
        In the result's units. NaN where a frame does not show the scene, or was not placed.
    """
    frames, correct = result.source.in_array(stack), result.camera.correct
    return lazy_pictures(
        lambda position: frames.to_picture(_aligned(correct, frames, position, result)),
        (len(frames),),
        result.image.shape,
    )


def aligned_mean(stack: Any, result: Estimate) -> Array:
    """The mean of the aligned stack under `result.frame_weights`, with no deblurring and no prior.

    Parameters
    ----------
    stack, result
        As for `enlarged_reference`.

    Returns
    -------
    ndarray of float32, shaped as `result.image`
        In the same units, and NaN where no frame shows the scene.

    Examples
    --------
    >>> from napari_subpixel import reconstruct, samples
    >>> stack = samples.simulate(shape=(32, 40)).stack
    >>> aligned_mean(stack, reconstruct(stack)).shape
    (64, 80)
    """
    frames = result.source.in_array(stack)
    return frames.to_picture(mean_on_grid(result.camera.correct, frames, result))


def mean_on_grid(read: FrameReader, frames: Frames, result: Estimate) -> Array:
    """(channels, rows, columns) the weighted mean of the frames that the result used."""
    sums, totals = np.zeros((2, frames.channels, *result.image.shape[:2]), np.float32)
    weights = result.frame_weights.astype(np.float32)
    for position in np.flatnonzero(weights).tolist():
        picture = _aligned(read, frames, position, result)
        seen = ~np.isnan(picture)
        np.add(sums, weights[position] * picture, out=sums, where=seen)
        np.add(totals, weights[position], out=totals, where=seen)
    return np.divide(sums, totals, out=np.full_like(sums, np.nan), where=totals > 0)


def on_grid(
    read: Callable[[Window], Array], frames: Frames, motion: Motion, window: Window, factor: int
) -> Array:
    """(channels, rows, columns) one frame, which moves by `motion`, on the fine pixels of `window`."""
    fine = window.scaled(factor)
    picture = np.full((frames.channels, *fine.shape), np.nan, np.float32)
    if not motion.known[0]:
        return picture
    source = joint_outline(window, motion).grown(CONTEXT).clipped(frames.bounds)
    if not source.area:
        return picture
    pixels = read(source)
    if frames.cfa:  # a bilinear demosaicing
        pixels = without_gaps(pixels)
    splines = np.stack([_spline(plane) for plane in pixels])
    # The rim counts as missing, so that places beyond the frame come out as NaN.
    missing = np.pad(np.isnan(pixels), ((0, 0), (RIM, RIM), (RIM, RIM)), constant_values=True)
    channels, highest = np.arange(frames.channels), np.array(splines.shape[1:])[:, None] - 2

    rows, columns = ((np.arange(start, stop) + 0.5) / factor - 0.5 for start, stop in (fine[::2], fine[1::2]))
    height = max(BAND // len(columns), 1)
    for top in range(0, len(rows), height):
        points = np.reshape(np.meshgrid(rows[top : top + height], columns, indexing="ij"), (2, -1))
        places = motion.to_frames(points)[0] - (source.corner[:, None] - RIM)
        places = np.clip(places, 1, highest).astype(np.float32)
        values = sample(splines, channels, np.tile(places, (frames.channels, 1, 1)))
        values[missing[:, *(places + np.float32(0.5)).astype(np.intp)]] = np.nan
        picture[:, top : top + height] = values.reshape(frames.channels, -1, len(columns))
    return picture


def _aligned(read: FrameReader, frames: Frames, position: int, result: Estimate) -> Array:
    motion = result.calibration.motion.select(np.array([position]))
    return on_grid(partial(read, frames, position), frames, motion, result.window, result.factor)


def _spline(plane: Array) -> Array:
    """The coefficients that interpolate a picture, with a rim. Gaps take their nearest pixel's value."""
    gaps = np.isnan(plane)
    if gaps.any():
        plane = plane[*ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)]
    return ndimage.spline_filter(np.pad(plane, RIM, mode="edge"), order=2, output=np.float32)
