"""Where each frame's pixels lie in the reference frame. Points are (row, column), in input pixels."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy

from ..base.arrays import Array
from ..base.compiled import kernel
from .spline import HALF, value_at

MotionKind = Literal["translation", "affine", "projective", "dense"]


@dataclass(frozen=True, eq=False)
class Motion:
    """Point `p` of frame i shows the reference at `q + field[i](q)`, where `q = matrices[i] p`.

    Attributes
    ----------
    kind : "translation", "affine", "projective" or "dense"
    matrices : ndarray, (frames, 3, 3)
        They act on (row, column, 1), in input pixels. NaN for a frame whose place is unknown.
    field : ndarray of float32, (frames, 2, node rows, node columns), or None
        The coefficients of a quadratic B-spline, in input pixels, if the motion is dense.
    origin, spacing : (row, column), float
        Where the first node lies in the reference frame, and the distance between nodes.

    Examples
    --------
    >>> Motion.from_shifts(np.array([[0, 0], [1.5, -2]])).shifts((64, 64))[1].tolist()
    [1.5, -2.0]
    """

    kind: MotionKind
    matrices: Array
    field: Array | None = None
    origin: tuple[float, float] = (0.0, 0.0)
    spacing: float = 1.0

    @classmethod
    def from_shifts(cls, shifts: Array) -> "Motion":
        """Frame i is `scipy.ndimage.shift(reference, shifts[i])`."""
        matrices = np.tile(np.eye(3), (len(shifts), 1, 1))
        matrices[:, :2, 2] = -np.asarray(shifts)
        matrices[~np.isfinite(matrices).all(axis=(1, 2))] = np.nan
        return cls("translation", matrices)

    @property
    def known(self) -> Array:
        """(frames,) whether each frame's place is known."""
        return np.isfinite(self.matrices.sum(axis=(1, 2)))

    def to_reference(self, points: Array) -> Array:
        """Where frame points, (2, n) or (frames, 2, n), lie in the reference: (frames, 2, n)."""
        places = project(self.matrices, points)
        return places + self.displacement(places)

    def to_frames(self, points: Array) -> Array:
        """Where reference points, (2, n) or (frames, 2, n), lie in each frame: (frames, 2, n)."""
        places = np.broadcast_to(points, (len(self.matrices), *np.shape(points)[-2:]))
        # Fixed-point iteration, which converges since a field's gradient is well below 1.
        for _ in range(0 if self.field is None else 6):
            places = points - self.displacement(places)
        inverses = np.full_like(self.matrices, np.nan)
        inverses[self.known] = np.linalg.inv(self.matrices[self.known])
        return project(inverses, places)

    def shifts(self, frame_shape: tuple[int, int]) -> Array:
        """(frames, 2) how far the centre of the reference frame has moved in each frame.

        A field counts by its median, so that a thing which crosses the centre does not.
        """
        centre = (np.array(frame_shape)[:, None] - 1) / 2
        usual: Array | float = 0.0
        if self.field is not None:
            usual = np.median(self.field[..., :: max(self.field.shape[2] // 16, 1), ::3], axis=(2, 3))[
                ..., None
            ]
        return (replace(self, field=None).to_frames(centre - usual) - centre)[..., 0]

    def displacement(self, places: Array) -> Array:
        """The field at `places`, (frames, 2, n). Beyond the outermost nodes it stays as it is there."""
        if self.field is None:
            return np.zeros(places.shape, np.float32)
        nodes = (places - np.array(self.origin)[:, None]) / self.spacing
        return _read_field(
            np.ascontiguousarray(self.field, np.float32), np.ascontiguousarray(nodes, np.float32)
        )

    def select(self, positions: Array | slice) -> "Motion":
        field = None if self.field is None else self.field[positions]
        return replace(self, matrices=self.matrices[positions], field=field)

    def relative_to(self, position: int) -> "Motion":
        """The same motion, seen from the frame at `position`."""
        matrices = np.linalg.inv(self.matrices[position]) @ self.matrices
        matrices /= matrices[:, 2:, 2:]
        matrices[position] = np.eye(3)
        if self.field is None:
            return replace(self, matrices=matrices)
        grid = np.indices(self.field.shape[2:]).reshape(2, -1) * self.spacing + np.array(self.origin)[:, None]
        if np.array_equal(self.matrices[position], np.eye(3)):  # the nodes stay, so nothing is resampled
            return replace(self, matrices=matrices, field=self.field - self.field[position])
        new_reference = self.select(np.full(len(matrices), position))
        moved = new_reference.to_frames(self.to_reference(Motion(self.kind, matrices).to_frames(grid))) - grid
        field = moved.reshape(self.field.shape)
        for axis in (2, 3):  # from values to coefficients
            field = scipy.ndimage.spline_filter1d(field, 2, axis, np.float32, "nearest")
        return replace(self, matrices=matrices, field=field)


def project(matrices: Array, points: Array) -> Array:
    """Apply homographies, (..., 3, 3), to points, (..., 2, n)."""
    moved = matrices[..., :2] @ points + matrices[..., 2:]
    return moved[..., :2, :] / moved[..., 2:, :]


@kernel
def _read_field(field: Array, nodes: Array) -> Array:
    displacement = np.empty_like(nodes)
    last_row, last_column = np.float32(field.shape[2] - 1.501), np.float32(field.shape[3] - 1.501)
    for frame in range(len(field)):
        down, across = field[frame, 0], field[frame, 1]
        for point in range(nodes.shape[2]):
            row, column = nodes[frame, 0, point], nodes[frame, 1, point]
            # Written so that NaN also lands on a valid node.
            row = min(row, last_row) if row > HALF else HALF
            column = min(column, last_column) if column > HALF else HALF
            displacement[frame, 0, point] = value_at(down, row, column)
            displacement[frame, 1, point] = value_at(across, row, column)
    return displacement
