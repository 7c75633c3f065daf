"""The background of an emission scene, below which light does not fall. It may be uneven."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..base.arrays import Array, binned
from ..model.blur import smoothed
from ..model.grid import Grid
from .channel import Channel

# In input pixels: the sigma that takes the noise off the background, and the side within which it is sought.
SMOOTHING, SPAN = 1.5, 19
SLACK = np.float32(2)  # standard deviations of the frames' mean by which light may lie below its background


@dataclass(frozen=True, eq=False)
class Ground:
    """All arrays are on the grid."""

    grid: Grid
    level: Array
    """A smooth surface through the darkest places of an image."""
    noise: Array
    """The standard deviation of the frames' mean at that level."""
    lowest: Array
    """The bound on the image."""

    @classmethod
    def of(cls, image: Array, channel: Channel, zero: Array | None = None) -> "Ground":
        """`zero` is a further bound."""
        grid = channel.equations.grid
        cells = ndimage.gaussian_filter(binned(grid.crop(image), grid.factor), SMOOTHING, mode="nearest")
        surface = np.zeros_like(cells)
        for _ in range(2):  # on a slope the first pass lies too low, but has the right slope
            darkest = ndimage.minimum_filter(cells - surface, SPAN, mode="nearest")
            surface += ndimage.gaussian_filter(darkest, SPAN / 5, mode="nearest")
        level, noise = (
            grid.embed(grid.enlarge(part)) for part in (surface, channel.deviation_of_mean(surface))
        )
        lowest = level - SLACK * noise
        return cls(grid, level, noise, lowest if zero is None else np.maximum(lowest, zero))

    def bound(self, image: Array) -> Array:
        """Raise the image to the bound, in place, and return the bound."""
        live = self.grid.live_rows
        np.maximum(image[live], self.lowest[live], out=image[live])
        return self.lowest

    def height(self, image: Array) -> Array:
        return np.maximum(image - self.level, 0)

    def add_light(self, image: Array, light: Array, scale: float) -> None:
        """Share `light`, which covers the grid's window, among what glows near it, as Richardson-Lucy does.

        `scale` is the sigma over which it is shared, in fine pixels.
        """
        shares = self.grid.crop(self.height(image) + self.noise)
        self.grid.crop(image)[:] += shares * smoothed(light / smoothed(shares, scale), scale)
