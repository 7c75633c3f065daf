"""A drawing surface much finer than the camera's pixels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from ..base.arrays import Array


@dataclass(frozen=True)
class Canvas:
    """A frame and a margin around it. Places are (row, column), in camera pixels from the frame's corner."""

    shape: tuple[int, int]
    margin: int
    oversampling: int
    """Fine pixels per camera pixel."""

    @property
    def extent(self) -> Array:
        """(rows, columns) of the frame with its margin, in camera pixels."""
        return np.array(self.shape) + 2 * self.margin

    @property
    def area(self) -> int:
        return int(self.extent.prod())

    def scatter(self, count: int, rng: np.random.Generator) -> Array:
        """(count, 2) places, anywhere on the canvas."""
        return rng.random((count, 2)) * self.extent - self.margin

    def sheet(self, background: float | str = 0.0) -> "Sheet":
        """An empty picture: grey for a number, and RGB for a colour such as "#204060"."""
        return Sheet(self, background)

    def clouds(self, size: float, rng: np.random.Generator) -> Array:
        """Smooth random values from about 0 to 1, with features `size` camera pixels across."""
        coarse = rng.random(np.ceil(self.extent / size).astype(int) + 1, np.float32)
        rows, columns = (self.extent * self.oversampling).tolist()
        return np.asarray(Image.fromarray(coarse).resize((columns, rows), Image.Resampling.BICUBIC))


class Sheet:
    """One picture on a canvas. Each shape covers what was drawn before it. Lengths are in camera pixels."""

    def __init__(self, canvas: Canvas, background: float | str) -> None:
        self._margin, self._scale = canvas.margin, canvas.oversampling
        rows, columns = (canvas.extent * self._scale).tolist()
        self._image = Image.new("RGB" if isinstance(background, str) else "F", (columns, rows), background)
        self._draw = ImageDraw.Draw(self._image)
        self._draw.fontmode = "1"  # the camera's pixels do the smoothing

    @property
    def pixels(self) -> Array:
        """(rows, columns[, 3]) float32, from 0 to 1."""
        return np.asarray(self._image, np.float32) / (255 if self._image.mode == "RGB" else 1)

    def line(self, places: ArrayLike, width: float, ink: float | str) -> None:
        self._draw.line(self._points(places), ink, max(round(width * self._scale), 1))

    def polygon(self, places: ArrayLike, ink: float | str) -> None:
        self._draw.polygon(self._points(places), ink)

    def box(self, corner: ArrayLike, size: ArrayLike, ink: float | str) -> None:
        self._draw.rectangle(self._points([corner, np.add(corner, size) - 1 / self._scale]), ink)

    def disc(self, centre: ArrayLike, radius: float, ink: float | str) -> None:
        self._draw.circle(self._points([centre]), radius * self._scale, ink)

    def text(self, corner: ArrayLike, words: str, size: float, ink: float | str) -> None:
        column, row = self._points([corner])
        self._draw.text((column, row), words, ink, ImageFont.load_default(size * self._scale))

    def _points(self, places: ArrayLike | list[ArrayLike]) -> list[float]:
        """Pillow's flat list of x, y."""
        return ((np.asarray(places)[:, ::-1] + self._margin) * self._scale).ravel().tolist()


Scene = Callable[[Canvas, np.random.Generator], Array]
"""Draws light, from 0 to about 1, on the whole canvas: (fine rows, fine columns[, channels])."""
