"""The frames' pixels as samples of a spline on the fine grid."""

from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Window
from ..base.compiled import kernel
from .grid import Grid
from .motion import Motion
from .spline import value_and_gradient_at, value_at


@dataclass(frozen=True, eq=False)
class Cutouts:
    """A rectangle of each of some frames. All have one size."""

    pixels: Array
    """(channels, frames, rows, columns) float32 light less each sensor's `level`, NaN where missing."""
    corners: Array
    """(frames, 2) where each starts in its frame."""
    positions: Array | slice
    """The frames' rows in the calibration."""


@dataclass(frozen=True, eq=False)
class Sampling:
    """Where the pixels of some cutouts fall on a grid. A *cell* is an input pixel of the grid's window."""

    grid: Grid
    places: Array
    """(frames, 2, samples) in the grid's array coordinates. Always safe to read."""
    cells: Array
    """(frames, samples) the flat index of the cell that each falls in, or -1."""
    groups: Array
    """(frames,) each frame's group of blur."""
    width: int
    """The samples in one row of a cutout."""
    first_rows: Array
    """(frames,) the row of its frame at which each cutout starts."""

    @classmethod
    def of(
        cls, cutouts: Cutouts, motion: Motion, line_offsets: Array | None, groups: Array, grid: Grid
    ) -> "Sampling":
        places = projected(cutouts, motion, line_offsets)
        if motion.field is not None:
            places += motion.displacement(places)
        cells = _onto_grid(places, np.array(grid.window, np.float32), grid.factor, grid.margin)
        return cls(grid, places, cells, groups, cutouts.pixels.shape[3], cutouts.corners[:, 0])


def projected(cutouts: Cutouts, motion: Motion, line_offsets: Array | None) -> Array:
    """(frames, 2, samples) where each frame's matrix puts its pixels, once its odd rows are in place."""
    offsets = np.zeros((len(cutouts.corners), 2)) if line_offsets is None else line_offsets
    matrices, offsets = (np.ascontiguousarray(one, float) for one in (motion.matrices, offsets))
    return _project_pixels(matrices, offsets, cutouts.corners, *cutouts.pixels.shape[2:])


def outline(window: Window, motion: Motion) -> tuple[Array, Array]:
    """The first and past-the-last pixel, each (frames, 2), of the box that shows `window` in each frame."""
    count = 2 if motion.field is None else 9
    rows, columns = np.linspace(window[:2], window[2:], count).T - 0.5
    points = motion.to_frames(np.stack([np.repeat(rows, count), np.tile(columns, count)]))
    return np.ceil(points.min(axis=2)).astype(np.intp), np.ceil(points.max(axis=2)).astype(np.intp)


def joint_outline(window: Window, motion: Motion) -> Window:
    """The box of the sensor in which any of the frames shows `window`. It may reach beyond the frames."""
    first, last = outline(window, motion)
    return Window(*first.min(axis=0).tolist(), *last.max(axis=0).tolist())


@kernel
def _project_pixels(matrices: Array, offsets: Array, corners: Array, rows: int, columns: int) -> Array:
    places = np.empty((len(matrices), 2, rows * columns), np.float32)
    for frame in range(len(matrices)):
        matrix, down, across = matrices[frame], places[frame, 0], places[frame, 1]
        steps = np.float32(matrix[0, 1]), np.float32(matrix[1, 1]), np.float32(matrix[2, 1])
        for row in range(rows):
            odd = (corners[frame, 0] + row) % 2
            y, x = (
                corners[frame, 0] + row - odd * offsets[frame, 0],
                corners[frame, 1] - odd * offsets[frame, 1],
            )
            top = np.float32(matrix[0, 0] * y + matrix[0, 1] * x + matrix[0, 2])
            left = np.float32(matrix[1, 0] * y + matrix[1, 1] * x + matrix[1, 2])
            depth = np.float32(matrix[2, 0] * y + matrix[2, 1] * x + matrix[2, 2])
            start = np.uint64(row * columns)
            for column in range(np.uint64(columns)):
                along = np.float32(np.int32(column))
                scale = np.float32(1) / (depth + steps[2] * along)
                down[start + column] = (top + steps[0] * along) * scale
                across[start + column] = (left + steps[1] * along) * scale
    return places


@kernel
def _onto_grid(places: Array, window: Array, factor: int, margin: int) -> Array:
    """Turn reference coordinates into the grid's, in place, and return each sample's cell."""
    cells = np.empty((len(places), places.shape[2]), np.int32)
    half, zero, scale = np.float32(0.5), np.float32(0), np.float32(factor)
    top, left, height, width = (
        window[0] - half,
        window[1] - half,
        window[2] - window[0],
        window[3] - window[1],
    )
    first_row, first_column = np.float32(2 * margin - 0.5), np.float32(margin - 0.5)
    for frame in range(len(places)):
        down, across, frame_cells = places[frame, 0], places[frame, 1], cells[frame]
        for i in range(len(down)):
            y, x = down[i] - top, across[i] - left
            inside = (y >= zero) & (y < height) & (x >= zero) & (x < width)
            y, x = (y, x) if inside else (zero, zero)
            frame_cells[i] = np.int32(y) * np.int32(width) + np.int32(x) if inside else -1
            down[i], across[i] = y * scale + first_row, x * scale + first_column
    return cells


@kernel
def sample(coefficients: Array, groups: Array, places: Array) -> Array:
    """(frames, samples): the spline of each frame's group, (groups, rows, columns), at its places."""
    values = np.empty((len(places), places.shape[2]), np.float32)
    for frame in range(len(places)):
        spline, down, across = coefficients[groups[frame]], places[frame, 0], places[frame, 1]
        out = values[frame]
        for i in range(len(out)):
            out[i] = value_at(spline, down[i], across[i])
    return values


def sample_with_gradient(coefficients: Array, groups: Array, places: Array) -> Array:
    """(3, frames, samples): as `sample`, and the gradient down and across, per fine pixel."""
    values = np.empty((3, len(places), places.shape[2]), np.float32)
    for frame, group in enumerate(groups):
        read_with_gradient(coefficients[group], places[frame], *values[:, frame])
    return values


@kernel
def read_with_gradient(spline: Array, places: Array, light: Array, down: Array, across: Array) -> None:
    for i in range(len(light)):
        light[i], down[i], across[i] = value_and_gradient_at(spline, places[0, i], places[1, i])
