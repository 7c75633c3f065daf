"""How one picture of a series is made, once everything has been estimated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Window
from ..assess.aligned import as_picture, on_grid
from ..model.motion import Motion
from ..pipeline import reconstruction
from ..result import Result
from ..settings import Settings
from ..source import open_frames, region_window
from ..steps import Step, Steps
from .moment import restore_moment
from .timeline import counted_from_start
from .values import Index

AT_REST = Motion.from_shifts(np.zeros((1, 2)))
AS_RECORDED = "Nothing could be reconstructed, so the frame is shown as recorded, enlarged."
UNSEEN = "Parts of the held view that no frame of the window shows are 0."


@dataclass(frozen=True, eq=False)
class Picture:
    """One image of a series. It has no result if nothing could be reconstructed."""

    image: Array
    result: Result | None
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Recipe:
    """Change `settings.region` to make the picture block by block."""

    index: Index
    """Along the kept axes of the series."""
    stack: Any
    """The plain stack of the picture's plane."""
    settings: Settings
    """Holds the calibration. Without one, the picture is the reference frame, enlarged."""
    held_by: Motion | None = None
    """In a stabilised movie, how the frames that make the picture lie on its grid."""
    notes: tuple[str, ...] = ()
    moment: bool = False
    """Whether the picture is a movie frame, which shows its reference frame's moment."""

    def picture(self) -> Steps[Picture]:
        yield Step("Reconstructing", 0.0)
        settings, factor = self.settings, self.settings.factor
        frames = open_frames(self.stack, settings)
        window = region_window(settings.region, frames.shape)
        if settings.calibration is None:
            reference = counted_from_start(self.stack, settings).reference
            position = 0 if reference is None else frames.indices.index(reference)
            light = on_grid(frames, position, self.held_by or AT_REST, window, factor)
            return Picture(np.nan_to_num(as_picture(light, settings)), None, (AS_RECORDED,))

        unseen = np.zeros((), bool) if self.held_by is None else _unseen(self.held_by, frames.shape, window)
        if unseen.all():
            nothing = np.zeros((frames.channels, *window.scaled(factor).shape), np.float32)
            return Picture(as_picture(nothing, settings), None, (UNSEEN,))
        result = yield from reconstruction(self.stack, settings)
        if self.moment:
            restore_moment(self.stack, result)
        if not unseen.any():
            return Picture(result.image, result, (*self.notes, *result.notes))
        # The prior fills these parts with a smear that could pass for the scene.
        result.image[unseen.repeat(factor, axis=0).repeat(factor, axis=1)] = 0
        return Picture(result.image, result, (*self.notes, UNSEEN, *result.notes))


def _unseen(motion: Motion, frame_shape: tuple[int, int], window: Window) -> Array:
    """(rows, columns) the input pixels of the grid's window whose centres lie in none of the frames."""
    points = np.indices(window.shape).reshape(2, -1) + window.corner[:, None]
    unseen, size = np.ones(window.area, bool), np.array(frame_shape)[:, None]
    for chosen in np.arange(len(motion.matrices))[:, None]:
        places = motion.select(chosen).to_frames(points[:, unseen])[0]
        unseen[unseen] = ((places < -0.5) | (places > size - 0.5)).any(axis=0)
    return unseen.reshape(window.shape)
