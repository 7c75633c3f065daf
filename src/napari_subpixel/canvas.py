"""Where the tiles are put together."""

import tempfile
import weakref
from typing import Any

import numpy as np

from .arrays import Array, Window
from .frames import Frames
from .limits import footprint, require_memory
from .model.sensor import encoded
from .settings import Settings

MOST_WEIGHT_BYTES = 512 * 2**20  # in memory beside an `out`; more goes to a temporary file
MOST_PREVIEW_PIXELS = 2**26


def image_shape(frames: Frames, settings: Settings, window: Window) -> tuple[int, ...]:
    channels = () if settings.channel_axis is None else (frames.channels,)
    return (*window.scaled(settings.factor).shape, *channels)


def check_room(frames: Frames, settings: Settings, window: Window) -> None:
    shape = image_shape(frames, settings, window)
    if settings.out is None:
        job = f"A result of {' x '.join(map(str, shape))} pixels"
        require_memory(footprint(len(frames), window.shape, frames.channels, settings.factor), job)
    else:
        check_out(settings.out, shape)


def check_out(out: Any, shape: tuple[int, ...]) -> None:
    if tuple(getattr(out, "shape", ())) != shape or np.dtype(out.dtype).kind != "f":
        raise ValueError(
            f"out must be a floating-point array of shape {shape}, "
            f"got {getattr(out, 'dtype', type(out).__name__)} of shape {getattr(out, 'shape', None)}."
        )


class Canvas:
    def __init__(self, frames: Frames, settings: Settings, window: Window) -> None:
        self.frames, self.settings, self.window = frames, settings, window
        shape = image_shape(frames, settings, window)
        self.image: Any = np.empty(shape, np.float32) if settings.out is None else settings.out
        self.edge_weights = room_for_weights((4, *shape[:2]), in_memory=settings.out is None)
        self.done: list[tuple[slice, slice]] = []
        self.painted = 0.0
        """The share that is done."""
        self.preview = self._preview if np.prod(shape) <= MOST_PREVIEW_PIXELS else None
        self._backdrop: Array | None = None

    def paint(self, core: Window, image: Array, edge_weights: Array) -> None:
        """`image` is (rows, columns, channels)."""
        place = core.scaled(self.settings.factor).within(self.window.scaled(self.settings.factor))
        self.image[place] = image[..., 0] if self.settings.channel_axis is None else image
        self.edge_weights[:, *place] = edge_weights
        self.done.append(place)
        self.painted += core.area / self.window.area

    def _preview(self) -> Array:
        """The finished tiles, over one frame enlarged."""
        settings = self.settings
        if self._backdrop is None:
            index = settings.calibration.reference if settings.calibration else settings.reference
            position = self.frames.indices.index(index) if index in self.frames.indices else 0
            frame = encoded(np.nan_to_num(self.frames.read(position, self.window)), settings.gamma)
            self._backdrop = frame.transpose(1, 2, 0)
        preview = self._backdrop.repeat(settings.factor, axis=1).repeat(settings.factor, axis=0)
        preview = preview.reshape(self.image.shape)
        for place in self.done:
            preview[place] = self.image[place]
        return preview


def room_for_weights(shape: tuple[int, ...], *, in_memory: bool) -> Any:
    """An array (4, ..., rows, columns): in a temporary store if it is large and need not be `in_memory`."""
    if in_memory or 4 * np.prod(shape) <= MOST_WEIGHT_BYTES:
        return np.empty(shape, np.float32)
    import zarr  # slow to import, and seldom needed

    folder = tempfile.TemporaryDirectory(prefix="subpixel-")
    array = zarr.create_array(
        folder.name,
        shape=shape,
        chunks=(4, *[1] * (len(shape) - 3), 256, 256),
        dtype="float32",
        compressors=None,
    )
    weakref.finalize(array, folder.cleanup)
    return array
