"""One Gauss-Newton step of dense motion.

Each node has two estimates: a smooth one under Tang's penalty on the field's Laplacian, and Lucas and
Kanade's from the nearest samples alone. The smooth one is far less noisy, and is taken unless those samples
refute it, as they do round the edge of something that moves.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft

from ...base.arrays import Array, Window, binned
from ...model.blur import smoothed
from ...model.motion import Motion
from ...solve.conjugate_gradients import conjugate_gradients
from ..residuals import ResidualSums

NEIGHBOURHOOD = 0.6  # sigma of the nearest samples, in nodes
REFUTED = 6.0  # the chi-square of the two estimates' difference at which each counts half
DAMPING = 2.0  # per square pixel: where the samples show nothing, the field stays as it is
LARGEST_STEP = 0.5  # input pixels


def fit_field(motion: Motion, patch_sums: Sequence[ResidualSums], block: int, bounds: Window) -> Motion:
    """The patches must cover `bounds`. The smooth estimate has one node per `block`."""
    assert motion.field is not None
    field, spacing = motion.field[..., 1:-1, 1:-1].copy(), int(motion.spacing)
    sums = np.zeros((len(field), 5, *field.shape[2:]), np.float32)
    for patch in patch_sums:
        assert patch.nodes is not None
        sums[..., *patch.nodes[0].slices] += patch.nodes[1]
    for batch in np.array_split(np.arange(len(sums)), min(sums[:, 0].size // 500_000 + 1, len(sums))):
        own, now = sums[batch], field[batch]
        near = smoothed(own, NEIGHBOURHOOD)
        near[:, 3:] += smoothed(_times(own, now), NEIGHBOURHOOD) - _times(near, now)
        local = now + _solved(near).clip(-LARGEST_STEP, LARGEST_STEP)
        apart = _smooth_estimate(motion.select(batch), own, now, block // spacing) - local
        chi = 4 * np.pi * NEIGHBOURHOOD**2 * smoothed(np.sum(apart * _times(near, apart), axis=1), 1.0)
        field[batch] = local + apart / (1 + np.minimum(chi[:, None] / REFUTED, 100) ** 4)
    return with_field(motion, field, spacing, bounds)


def _times(sums: Array, field: Array) -> Array:
    """Each node's Hessian, from sums (frames, 5, rows, columns), times a field."""
    return sums[:, [0, 2]] * field + sums[:, 1:2] * field[:, ::-1]


def _solved(sums: Array) -> Array:
    diagonal, cross = sums[:, [2, 0]] + np.float32(DAMPING), sums[:, 1:2]
    return (diagonal * sums[:, 3:] - cross * sums[:, :2:-1]) / (
        diagonal.prod(axis=1, keepdims=True) - cross**2
    )


def _smooth_estimate(motion: Motion, sums: Array, field: Array, by: int) -> Array:
    """On the same nodes, from a fit on nodes `by` times as far apart."""
    shape = field.shape[2:]
    padding = (0, 0), (0, 0), *((0, -size % by) for size in shape)
    nodes = np.tile(np.indices(shape).reshape(2, -1), (len(field), 1, 1))

    def pooled(planes: Array, mode: Any) -> Array:
        return binned(np.pad(planes, padding, mode), by)

    def at_nodes(coarse: Array) -> Array:
        return with_field(motion, coarse, by, Window(0, 0, *shape)).displacement(nodes).reshape(field.shape)

    # The fit takes a block to move as one, so it is only a step from the nearest smooth field.
    start = pooled(field, "edge")
    for _ in range(3):
        start += pooled(field - at_nodes(start), "edge")
    sums = np.concatenate([sums[:, :3], sums[:, 3:] + _times(sums, field - at_nodes(start))], axis=1)
    return at_nodes(_smooth_fit(pooled(sums, "constant") * by**2, start))


def with_field(motion: Motion, field: Array, spacing: int, bounds: Window) -> Motion:
    """`field` has one node at the centre of each square of `spacing` pixels in `bounds`."""
    # One more node on each side lets the spline reach the frame's border.
    field = np.pad(field, [(0, 0), (0, 0), (1, 1), (1, 1)], mode="reflect", reflect_type="odd")
    top, left = bounds.corner + (spacing - 1) / 2 - spacing
    return replace(
        motion, kind="dense", field=field, origin=(float(top), float(left)), spacing=float(spacing)
    )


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
