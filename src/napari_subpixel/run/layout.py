"""Where the pictures of a job lie in its image, and in its source. It is known before anything is read."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..base.arrays import Window
from ..data.stack import Stack

Spacings = dict[int, tuple[float, float]]
"""By axis of the source: where an array's first sample lies, and its step, in the source's pixels."""


@dataclass(frozen=True)
class Layout:
    """The shape of a series' image, and what its axes mean.

    Attributes
    ----------
    axes : tuple of int
        The source's axis for each axis of the image: the kept ones, rows, columns[, channels].
    shape : tuple of int
        Of the image.
    kept : int
        How many axes come before the rows. 0 for a single picture.
    window : Window
        The part of the source's frames that each picture covers, in input pixels.
    times : tuple of int or None
        The source frame that each movie frame shows, or None without a sliding window.
    factor : int
        Pixels of the image per input pixel.
    frame_axis : int
        The source's.
    footprint : int
        About the most bytes of memory that the run needs, siblings included.
    """

    axes: tuple[int, ...]
    shape: tuple[int, ...]
    kept: int
    window: Window
    times: tuple[int, ...] | None
    factor: int
    frame_axis: int
    footprint: int = 0

    @classmethod
    def of(cls, stack: Stack, window: Window, factor: int, times: tuple[int, ...] | None = None) -> "Layout":
        sizes = {axis: stack.shape[axis] for axis in stack.plane_axes}
        sizes |= {} if times is None else {stack.frame_axis: len(times)}
        kept, channels = sorted(sizes), [] if stack.channel_axis is None else [stack.channel_axis]
        sizes |= zip(stack.picture_axes, window.scaled(factor).shape, strict=True)
        axes = (*kept, *stack.picture_axes, *channels)
        shape = tuple(sizes.get(axis, stack.shape[axis]) for axis in axes)
        return cls(axes, shape, len(kept), window, times, factor, stack.frame_axis)

    @property
    def picture_axes(self) -> tuple[int, ...]:
        """The source's axes of the rows and the columns."""
        return self.axes[self.kept : self.kept + 2]

    @property
    def picture_shape(self) -> tuple[int, ...]:
        """(rows, columns) of the image."""
        return self.shape[self.kept : self.kept + 2]

    @property
    def time_axis(self) -> int | None:
        """The image's axis along which a movie runs."""
        return None if self.times is None else self.axes.index(self.frame_axis)

    def place(self, block: Window) -> tuple[slice, slice]:
        """The rows and columns of the image that a part of `window` becomes."""
        return block.scaled(self.factor).within(self.window.scaled(self.factor))

    def spacings(self, stride: int = 1) -> Spacings:
        """Where the image lies in its source, if every `stride`-th row and column is taken."""
        starts, step = (self.window.corner + 0.5 / self.factor - 0.5).tolist(), stride / self.factor
        spacings = {axis: (start, step) for axis, start in zip(self.picture_axes, starts, strict=True)}
        return spacings if self.times is None else spacings | {self.frame_axis: spacing(self.times)}


def spacing(frames: Sequence[int]) -> tuple[float, float]:
    """The first frame and the mean step, which is all that an axis of a file or a layer can hold."""
    return frames[0], (frames[-1] - frames[0]) / max(len(frames) - 1, 1) or 1
