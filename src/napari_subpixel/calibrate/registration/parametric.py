"""One Gauss-Newton step of the motion from sums over blocks, under the simplest model that fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...base.arrays import Array, Window
from ...model.motion import Motion, MotionKind, project
from ..residuals import (
    BLOCK_CHI,
    BLOCK_COUNT,
    LIGHT,
    RESIDUAL,
    SECOND_DOWN,
    ResidualSums,
    all_blocks,
    sample_counts,
)

PARAMETERS: dict[MotionKind, int] = {"translation": 2, "affine": 6, "projective": 8}
LEAST_IMPROVEMENT = 0.03  # misfit per sample, in noise variances, that justifies a richer model
LEAST_WARP = 0.09  # the same for a dense field, which has far more parameters
LARGEST_SCORE = 6  # standard deviations, so that one moving object is not taken for a warp
NOISE_LIKE = 1.5  # the most that noise alone makes of a block's mean square, in variances
FOLDS = 4
MOST_STEEPNESS = 5
DAMPING = 1e-2  # per square pixel: where a block shows nothing, its motion stays as it is


def _block_centres(patch_sums: Sequence[ResidualSums], block: int) -> Array:
    """(2, blocks) in the reference frame, in the order of `all_blocks`."""
    corners = np.array([window for sums in patch_sums for window in sums.core.blocks(block, block)]).T
    return (corners[:2] + corners[2:] - 1) / 2


def block_normal_equations(blocks: Array) -> tuple[Array, Array]:
    """Each block's Lucas-Kanade system: the 2 x 2 Gauss-Newton Hessian, and the right-hand side."""
    return blocks[..., [0, 1, 1, 2]].reshape(*blocks.shape[:-1], 2, 2), blocks[..., 3:5]


def explained_by_shift(blocks: Array) -> Array:
    """How much of each block's BLOCK_CHI its best shift would take away."""
    yy, yx, xx, y, x = np.moveaxis(blocks[..., :5], -1, 0)
    return ((xx + DAMPING) * y**2 - 2 * yx * y * x + (yy + DAMPING) * x**2) / (
        (yy + DAMPING) * (xx + DAMPING) - yx**2
    )


def _block_weights(blocks: Array) -> Array:
    """(frames, blocks) what no shift of a block explains is model error, and counts as its noise."""
    rest = blocks[..., BLOCK_CHI] - explained_by_shift(blocks)
    return 1 / np.maximum(rest / (NOISE_LIKE * blocks[..., BLOCK_COUNT] + 1), 1)


def _steepness(patch_sums: Sequence[ResidualSums]) -> float:
    """The frames' gradient over the image's. In faint light the prior flattens the image, and a step that
    took its gradient for the frames' would overshoot: from a ratio of 2, by more than it mends."""
    products = np.sum([sums.products for sums in patch_sums], axis=(0, 1))
    # By parts, the product of two gradients is minus that of one picture with the other's second differences.
    own, missing = -products[[LIGHT, RESIDUAL], SECOND_DOWN:RESIDUAL].sum(axis=1)
    return float(np.clip(1 + missing / own, 1, MOST_STEEPNESS)) if own > 0 else 1.0


def fit_matrices(
    motion: Motion,
    patch_sums: Sequence[ResidualSums],
    block: int,
    bounds: Window,
    kinds: Sequence[MotionKind],
) -> tuple[Motion, bool]:
    """The simplest of `kinds` that predicts left-out blocks, and whether it needs a field on top."""
    centres = _block_centres(patch_sums, block)
    blocks = all_blocks(patch_sums)
    hessians, right_hand_sides = block_normal_equations(blocks * _block_weights(blocks)[..., None])
    hessians = hessians * _steepness(patch_sums) + DAMPING * np.eye(2)
    samples = sample_counts(patch_sums).sum()

    # In coordinates that run from about -1 to 1, q - p = t + A p - q (v p) is linear in t, A and v.
    scale = max(bounds.shape) / 2
    unit = np.diag([scale, scale, 1])
    unit[:2, 2] = bounds.corner + np.array(bounds.shape) / 2
    points = motion.to_frames(centres)
    p, q = (project(np.linalg.inv(unit), place).swapaxes(-1, -2) for place in (points, centres))
    design = np.zeros((*p.shape, 8))
    design[..., :2] = np.eye(2)
    design[..., 0, 2:4] = design[..., 1, 4:6] = p
    design[..., 6:] = -q[:, :, None] * p[..., None, :]
    targets = right_hand_sides + _times(hessians, (q - p) * scale)
    weighted = hessians[..., 0, None] * design[..., :1, :] + hessians[..., 1, None] * design[..., 1:, :]
    # Runs of blocks take turns to be left out, and each model is scored by how well it predicts them.
    folds = np.arange(p.shape[1]) // max(p.shape[1] // 16, 1) % FOLDS
    normals, sides = [], []
    for fold in range(FOLDS):
        rows = design[:, folds == fold].reshape(len(p), -1, 8).swapaxes(1, 2)
        normals.append(rows @ weighted[:, folds == fold].reshape(len(p), -1, 8))
        sides.append(rows @ targets[:, folds == fold].reshape(len(p), -1, 1))
    normal, side = np.sum(normals, axis=0) + np.diag([1e-9] * 2 + [DAMPING] * 6), np.sum(sides, axis=0)
    gains = {}
    for kind in kinds:
        fits = _solve(normal - normals, side - sides, PARAMETERS[kind])
        gains[kind] = np.sum(fits * (2 * np.array(sides) - normals @ fits), axis=(0, 2, 3))
    kind = kinds[0]
    for richer in kinds[1:]:
        more = gains[richer] - gains[kind]  # frame by frame
        if more.sum() > max(
            LEAST_IMPROVEMENT * samples, np.sqrt(np.sum(more**2)) * min(2, 0.5 * np.sqrt(len(p)))
        ):
            kind = richer
    fit, design = _solve(normal, side, PARAMETERS[kind]), design.reshape(len(p), -1, 8)

    remaining = targets - _times(hessians, (design @ fit).reshape(p.shape))
    matrices = np.tile(np.eye(3), (len(p), 1, 1))
    matrices[:, :2, 2] = fit[:, :2, 0] / scale
    matrices[:, :2, :2] += fit[:, 2:6].reshape(-1, 2, 2) / scale
    matrices[:, 2, :2] = fit[:, 6:, 0] / scale
    matrices = unit @ matrices @ np.linalg.inv(unit)
    scores = remaining / np.sqrt(hessians.diagonal(axis1=2, axis2=3))
    return replace(motion, kind=kind, matrices=matrices), _shows_warp(patch_sums, scores)


def _solve(normal: Array, right_hand_side: Array, count: int) -> Array:
    """With all but the first `count` parameters held at 0."""
    fit = np.zeros_like(right_hand_side)
    fit[..., :count, :] = np.linalg.solve(normal[..., :count, :count], right_hand_side[..., :count, :])
    return fit


def _shows_warp(patch_sums: Sequence[ResidualSums], scores: Array) -> bool:
    """Whether neighbouring blocks' right-hand sides correlate, as under a warp but not under noise.

    `scores`, (frames, blocks, 2), are the right-hand sides after the fit, in standard deviations.
    """
    scores = scores.clip(-LARGEST_SCORE, LARGEST_SCORE)
    shapes = [sums.blocks.shape[1:3] for sums in patch_sums]
    products = []
    for shape, patch in zip(shapes, np.split(scores, np.cumsum(np.prod(shapes, 1))[:-1], 1), strict=True):
        grid = patch.reshape(-1, *shape, 2)
        products += [(grid[:, 1:] * grid[:, :-1]).ravel(), (grid[:, :, 1:] * grid[:, :, :-1]).ravel()]
    neighbours = np.concatenate(products)
    improvement = neighbours.sum() / max(neighbours.size, 1) * scores.size
    return bool(improvement > LEAST_WARP * sample_counts(patch_sums).sum())


def _times(matrices: Array, vectors: Array) -> Array:
    """Many 2 x 2 products; faster than `@` at this size."""
    return matrices[..., 0] * vectors[..., :1] + matrices[..., 1] * vectors[..., 1:]


def prediction_change(before: Motion, after: Motion, patch_sums: Sequence[ResidualSums], block: int) -> float:
    """How much a step changed the prediction: the mean square per sample, in noise variances."""
    centres = _block_centres(patch_sums, block)
    blocks = all_blocks(patch_sums)
    down, across = (after.to_reference(before.to_frames(centres)) - centres).swapaxes(0, 1)
    change = blocks[..., 0] * down**2 + 2 * blocks[..., 1] * down * across + blocks[..., 2] * across**2
    return float(change.sum() / sample_counts(patch_sums).sum())
