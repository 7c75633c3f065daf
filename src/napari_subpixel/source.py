"""From the user's stack and settings to checked frames."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from .arrays import Array, Window
from .frames import Frames, Loader
from .limits import MOST_CHANNELS, MOST_FRAMES, SMALLEST_FRAME
from .model.sensor import decoded
from .settings import Settings
from .stack import NamedStack, finest, shape_of, take
from .steps import Steps


def open_frames(stack: Any, settings: Settings) -> Frames:
    """Check the stack against the settings. No frame is read."""
    pixels = _named(stack, settings)
    mask = _stack_mask(pixels, settings)
    return _frames(pixels, pixels.load, mask.load if mask else None, settings)


def hold_frames(stack: Any, settings: Settings, bounds: Window) -> Steps[Frames]:
    """The frames' `bounds`, ready to be read many times over."""
    pixels = _named(stack, settings)
    mask = _stack_mask(pixels, settings)
    load_pixels = yield from pixels.held(bounds)
    load_mask = (yield from mask.held(bounds)) if mask else None
    return replace(_frames(pixels, load_pixels, load_mask, settings), bounds=bounds)


def region_window(region: tuple[slice, slice] | None, frame_shape: tuple[int, int]) -> Window:
    if region is None:
        return Window(0, 0, *frame_shape)
    if not (
        isinstance(region, Sequence) and len(region) == 2 and all(isinstance(part, slice) for part in region)
    ):
        raise ValueError(
            f"region must be (row slice, column slice), such as np.s_[10:50, 20:80], got {region!r}."
        )
    rows, columns = (range(size)[part] for size, part in zip(frame_shape, region, strict=True))
    if not (rows and columns and rows.step == columns.step == 1):
        raise ValueError(
            f"region {region} holds no pixel of the {frame_shape[0]} x {frame_shape[1]} frames, or has "
            "a step. Choose a plain rectangle inside them."
        )
    return Window(rows.start, columns.start, rows.stop, columns.stop)


def _named(stack: Any, settings: Settings) -> NamedStack:
    array = finest(stack)
    shape, frame_axis, channel_axis = shape_of(array), settings.frame_axis, settings.channel_axis
    named = [frame_axis] if channel_axis is None else [frame_axis, channel_axis]
    if len(shape) < 2 + len(named) or (
        len(shape) == 3 and shape[2] in (3, 4) and frame_axis == 0 and shape[1] >= SMALLEST_FRAME
    ):
        raise ValueError(
            f"An array of shape {shape} is one picture, and several shifted frames are needed. "
            "Give a stack of (frames, rows, columns); if the frames lie along another axis, set frame_axis."
        )
    if len(shape) > 2 + len(named):
        raise ValueError(
            f"The stack's shape {shape} has more axes than frames, rows and columns. "
            "Name a colour axis with channel_axis, or loop over planes with reconstruct_series."
        )
    valid = all(isinstance(axis, Integral) and -len(shape) <= axis < len(shape) for axis in named)
    if not valid or len({axis % len(shape) for axis in named}) < len(named):
        raise ValueError(
            f"frame_axis={frame_axis!r} and channel_axis={channel_axis!r} must be different axes "
            f"of shape {shape}."
        )
    named = [axis % len(shape) for axis in named]
    axes = (*named, *(axis for axis in range(len(shape)) if axis not in named))
    if min(shape[axes[-2]], shape[axes[-1]]) < SMALLEST_FRAME:
        raise ValueError(
            f"Frames of {shape[axes[-2]]} x {shape[axes[-1]]} pixels are too small to register: each "
            f"side needs at least {SMALLEST_FRAME}. Check frame_axis and channel_axis, or crop less."
        )
    if channel_axis is not None and not 0 < shape[channel_axis] <= MOST_CHANNELS:
        raise ValueError(
            f"There must be 1 to {MOST_CHANNELS} channels, got {shape[channel_axis]}. Check channel_axis."
        )
    dtype = getattr(array, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind not in "buif":
        raise ValueError(f"The stack must hold real numbers, got {dtype}. Convert it to intensities first.")
    return NamedStack(array, axes, _chosen(settings, shape[frame_axis]))


def _chosen(settings: Settings, count: int) -> tuple[int, ...]:
    chosen = settings.frames
    if chosen is None or isinstance(chosen, slice):
        chosen = range(count)[chosen or slice(None)]
    if settings.calibration is not None:
        wanted = {frame_index(index, count, "frames") for index in chosen}
        chosen = [index for index in settings.calibration.frames if index in wanted or index >= count]
    if len(chosen) > MOST_FRAMES:
        raise ValueError(
            f"{len(chosen)} frames are more than the limit of {MOST_FRAMES}. Choose a range with frames."
        )
    indices = tuple(frame_index(index, count, "frames") for index in chosen)
    if len(set(indices)) < len(indices):
        raise ValueError("frames names a frame twice. List each once.")
    if len(indices) < (2 if settings.calibration is None else 1):
        raise ValueError(
            f"At least two frames are needed, got {len(indices)}. Check frame_axis and the chosen frames."
        )
    return indices


def frame_index(index: Any, count: int, name: str) -> int:
    """A frame's index, counted from the end if negative."""
    if not (isinstance(index, Integral) and -count <= int(index) < count):
        raise ValueError(f"{name} names frame {index!r}, but the stack has frames 0 to {count - 1}.")
    return int(index) % count


def frame_count(stack: Any, settings: Settings) -> int:
    """Of the whole stack, chosen or not."""
    return shape_of(finest(stack))[settings.frame_axis]


def _stack_mask(pixels: NamedStack, settings: Settings) -> NamedStack | None:
    """The mask, if it has one picture per frame."""
    if settings.mask is None:
        return None
    mask, shape = finest(settings.mask), shape_of(pixels.array)
    grey_axes = (pixels.axes[0], *pixels.axes[-2:])
    if shape_of(mask) == shape:
        return replace(pixels, array=mask)
    if shape_of(mask) == tuple(shape[axis] for axis in sorted(grey_axes)):
        return NamedStack(mask, tuple(sorted(grey_axes).index(axis) for axis in grey_axes), pixels.indices)
    if shape_of(mask) != (frame_shape := (shape[pixels.axes[-2]], shape[pixels.axes[-1]])):
        raise ValueError(
            f"mask must have a frame's shape {frame_shape} or the stack's {shape}, got {shape_of(mask)}."
        )
    return None


def _frames(pixels: NamedStack, load_pixels: Loader, load_mask: Loader | None, settings: Settings) -> Frames:
    sizes = [shape_of(pixels.array)[axis] for axis in pixels.axes]
    shape, channels = (sizes[-2], sizes[-1]), sizes[1] if len(sizes) == 4 else 1
    dark, response = _correction(
        settings, shape, channels, masked=settings.mask is not None and load_mask is None
    )

    def load(position: int, window: Window) -> Array:
        light = decoded(load_pixels(position, window), settings.gamma)
        if dark is not None:
            light = light - dark[:, *window.slices]
        if response is not None:
            light = light / response[:, *window.slices]
        if load_mask is not None:
            light = np.where(load_mask(position, window), light, np.float32(np.nan))
        if light.dtype.kind == "f" and (infinite := np.isinf(light)).any():
            light = np.where(infinite, np.nan, light)
        return light

    return Frames(load, pixels.indices, shape, channels, Window(0, 0, *shape))


def _correction(
    settings: Settings, shape: tuple[int, int], channels: int, masked: bool
) -> tuple[Array | None, Array | None]:
    """What to subtract from every frame, and what to divide it by: NaN where a pixel is masked or dead."""

    def picture(name: str) -> Array:
        given = finest(getattr(settings, name))
        if shape_of(given) not in (shape, (*shape, channels)):
            raise ValueError(
                f"{name} must be one picture of the frames' shape {shape}, with any channels last, "
                f"got {shape_of(given)}. Average a stack of them first."
            )
        return np.atleast_3d(take(given, (slice(None),))).transpose(2, 0, 1).astype(np.float32)

    dark = None if settings.dark is None else decoded(picture("dark"), settings.gamma)
    response = None
    if settings.flat is not None:
        flat = decoded(picture("flat"), settings.gamma) - (0 if dark is None else dark)
        lit = np.isfinite(flat) & (flat > 0)
        if not lit.any(axis=(1, 2)).all():
            raise ValueError("flat is nowhere brighter than dark, or than 0. Give a picture of even light.")
        response = np.where(lit, flat / flat.mean(axis=(1, 2), where=lit, keepdims=True), np.nan)
    if masked:
        response = np.where(picture("mask"), np.float32(1) if response is None else response, np.nan)
    return dark, response
