"""One Gauss-Newton step of dense motion, under Tang's penalty on the field's Laplacian."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from ...base.arrays import Array, Window
from ...model.motion import Motion
from ...solve.conjugate_gradients import conjugate_gradients
from ..residuals import ResidualSums


def fit_field(motion: Motion, patch_sums: Sequence[ResidualSums], block: int, bounds: Window) -> Motion:
    """One node per block. The patches must cover `bounds`."""
    shape = tuple(-(-size // block) for size in bounds.shape)
    sums = np.zeros((len(motion.matrices), 5, *shape), np.float32)
    for patch in patch_sums:
        top, left = (patch.core.corner - bounds.corner) // block
        rows, columns = patch.blocks.shape[1:3]
        sums[..., top : top + rows, left : left + columns] = patch.blocks[..., :5].transpose(0, 3, 1, 2)
    assert motion.field is not None
    field = motion.field[..., 1:-1, 1:-1]
    batches = np.array_split(np.arange(len(sums)), sums[:, 0].size // 100_000 + 1)
    field = np.concatenate([_smooth_fit(sums[batch], field[batch]) for batch in batches if len(batch)])
    return with_field(motion, field, block, bounds)


def with_field(motion: Motion, field: Array, block: int, bounds: Window) -> Motion:
    """`field` has one node at the centre of each block of `bounds`."""
    # One more node on each side lets the spline reach the frame's border.
    field = np.pad(field, [(0, 0), (0, 0), (1, 1), (1, 1)], mode="reflect", reflect_type="odd")
    top, left = bounds.corner + (block - 1) / 2 - block
    return replace(motion, kind="dense", field=field, origin=(float(top), float(left)), spacing=float(block))


def _smooth_fit(sums: Array, field: Array) -> Array:
    """Minimise the blocks' misfit plus `strength |Laplacian field|^2`, with a strength for each frame."""
    diagonal, cross = sums[:, [0, 2]], sums[:, 1:2]
    rows, columns = (
        2 - 2 * np.cos(np.pi * np.arange(size, dtype=np.float32) / size) for size in field.shape[2:]
    )
    eigenvalues = (rows[:, None] + columns) ** 2  # the cosine transform diagonalises the Laplacian
    typical = diagonal.mean(axis=(1, 2, 3), keepdims=True) + np.float32(1e-3)
    damping = np.float32(0.003) * typical
    right_hand_side = sums[:, 3:] + (diagonal + damping) * field + cross * field[:, ::-1]
    levels = np.quantile(diagonal.reshape(len(diagonal), -1), [0.1, 0.3, 0.5, 0.7, 0.9], axis=1)[
        ..., None, None, None
    ]
    strength = typical.copy()
    for _ in range(4):

        def apply(candidate: Array, strength: Array = strength) -> Array:
            return (
                (diagonal + damping) * candidate
                + cross * candidate[:, ::-1]
                + strength * _laplacian(_laplacian(candidate))
            )

        def precondition(residual: Array, strength: Array = strength) -> Array:
            spectrum = fft.dctn(residual, axes=(2, 3)) / (0.5 * typical + strength * eigenvalues)
            return fft.idctn(spectrum, axes=(2, 3))

        field = conjugate_gradients(apply, right_hand_side, field, precondition, iterations=8, tolerance=1e-4)
        # MacKay's rule: the penalty should equal the number of parameters that the data determine.
        determined = 2 * np.sum(
            np.mean(levels / (levels + strength * eigenvalues + 1e-9), axis=0), axis=(2, 3), keepdims=True
        )
        roughness = np.sum(_laplacian(field) ** 2, axis=(1, 2, 3), keepdims=True)
        strength = np.clip(determined / (roughness + 1e-12), 1.0, 1e3 * typical + 1).astype(np.float32)
    return field.astype(np.float32)


def _laplacian(field: Array) -> Array:
    """With mirrored borders."""
    result = np.zeros_like(field)
    down, across = np.diff(field, axis=2), np.diff(field, axis=3)
    result[:, :, :-1] += down
    result[:, :, 1:] -= down
    result[..., :-1] += across
    result[..., 1:] -= across
    return result
