"""The frames moved onto the result's grid with no deblurring: what a result has to beat."""

from typing import Any

import numpy as np
from scipy import ndimage

from ..arrays import Array, Window
from ..frames import Frames
from ..levelling import levelled
from ..model.motion import Motion
from ..model.sampling import outline, sample
from ..model.sensor import encoded
from ..result import Result
from ..settings import Settings
from ..source import open_frames
from .lazy import lazy_pictures

BAND = 2**16  # fine pixels placed at a time, so that their coordinates stay in the cache
CONTEXT = 6  # input pixels, beyond which a pixel no longer bends the spline
RIM = 2  # repeated pixels round a frame, so that the spline can be read up to its edge


def enlarged_reference(stack: Any, result: Result) -> Array:
    """The reference frame alone, interpolated to the shape of `result.image`. NaN where it is missing."""
    frames, calibration = open_frames(stack, result.settings), result.calibration
    return as_picture(_aligned(frames, calibration.reference_position, result), result.settings)


def aligned_stack(stack: Any, result: Result) -> Any:
    """Each frame on the result's grid and in its units: lazy, (frames, *result.image.shape).

    It is NaN where a frame does not show the scene, and all over a frame whose place is unknown.
    """
    frames = levelled(open_frames(stack, result.settings), result.calibration)
    return lazy_pictures(
        lambda position: as_picture(_aligned(frames, position, result), result.settings),
        (len(frames),),
        result.image.shape,
    )


def aligned_mean(stack: Any, result: Result) -> Array:
    """The mean of the aligned stack under `result.frame_weights`. NaN where no frame shows the scene."""
    frames = levelled(open_frames(stack, result.settings), result.calibration)
    return as_picture(mean_on_grid(frames, result), result.settings)


def mean_on_grid(frames: Frames, result: Result) -> Array:
    """(channels, rows, columns) the weighted mean of the frames that the result used."""
    sums, totals = np.zeros((2, frames.channels, *result.image.shape[:2]), np.float32)
    weights = result.frame_weights.astype(np.float32)
    for position in np.flatnonzero(weights).tolist():
        picture = _aligned(frames, position, result)
        seen = ~np.isnan(picture)
        np.add(sums, weights[position] * picture, out=sums, where=seen)
        np.add(totals, weights[position], out=totals, where=seen)
    return np.divide(sums, totals, out=np.full_like(sums, np.nan), where=totals > 0)


def as_picture(light: Array, settings: Settings) -> Array:
    """From (channels, rows, columns) of linear light to the form and units of a result's image."""
    return encoded(channels_last(light, settings), settings.gamma)


def channels_last(planes: Array, settings: Settings) -> Array:
    return planes[0] if settings.channel_axis is None else np.moveaxis(planes, 0, -1)


def on_grid(frames: Frames, position: int, motion: Motion, window: Window, factor: int) -> Array:
    """(channels, rows, columns) one frame, which moves by `motion`, on the fine pixels of `window`."""
    fine = window.scaled(factor)
    picture = np.full((frames.channels, *fine.shape), np.nan, np.float32)
    if not motion.known[0]:
        return picture
    first, last = outline(window, motion)
    source = Window(*first[0].tolist(), *last[0].tolist()).grown(CONTEXT).clipped(frames.bounds)
    if not source.area:
        return picture
    pixels = frames.read(position, source)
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


def _aligned(frames: Frames, position: int, result: Result) -> Array:
    motion = result.calibration.motion.select(np.array([position]))
    return on_grid(frames, position, motion, result.window, result.settings.factor)


def _spline(plane: Array) -> Array:
    """The coefficients that interpolate a picture, with a rim. Gaps take their nearest pixel's value."""
    gaps = np.isnan(plane)
    if gaps.any():
        plane = plane[*ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)]
    return ndimage.spline_filter(np.pad(plane, RIM, mode="edge"), order=2, output=np.float32)
