"""Sums over the residuals of one patch, from which the motion and the sensor are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Window, binned
from ..base.compiled import kernel
from ..data.frames import Frames
from ..model.calibration import Calibration
from ..model.camera import Camera
from ..model.psf import fine_transfer
from ..model.sampling import read_with_gradient
from ..solve.edge_prior import FORWARDS, SECOND_DIFFERENCE_SHARE
from ..solve.robust import POINT_LIMIT
from ..solve.tile import Tile
from .lines import line_sums
from .patches import HALO
from .registration.node_sums import node_sums
from .sensor.photon_transfer import transfer_samples
from .skewness import is_lopsided

# The terms whose products `ResidualSums.products` sums: 1, the light, its second differences, the residual.
ONE, LIGHT, SECOND_DOWN, SECOND_ACROSS, RESIDUAL = range(5)
# What `ResidualSums.blocks` sums, after the five numbers of the motion.
BLOCK_COUNT, BLOCK_SQUARE, BLOCK_LIGHT, BLOCK_GRADIENT, BLOCK_WHITE, BLOCK_CHI = range(5, 11)
BLOCK_SUMS = 11
FEWEST_SAMPLES = 8  # in a block, for its variance to be used
CENTRING = np.float32(0.99)  # a trace of each mean stays, so rounding cannot turn a sum of squares negative
SHADING = (
    0.4  # a block's likely offset, in the scene's slopes: in faint light its mean still tells the motion
)
MISPLACEMENT = 0.5  # input pixels: a residual that so small a shift would explain is no outlier


@dataclass(frozen=True, eq=False)
class ResidualSums:
    core: Window
    blocks: Array
    """(frames, block rows, block columns, BLOCK_SUMS). With the image's gradient g, per input pixel, and the
    residual r: the sums of gy gy, gy gx, gx gx, gy r and gx r over the variance; then those of 1, r r, the
    light, g g, and the white part of r r; and that of r r over the variance. The sums over the variance are
    taken about the block's own means, so that a glow which stays with the camera is not taken for motion."""
    products: Array
    """(frames, 5, 5) the normal equations of the photometric regression."""
    sensor_window: Window
    sensor_sums: Array
    """(3, rows, columns) each sensor pixel's count, sum and sum of squares, in input units."""
    degrees_of_freedom: float
    """The degrees of freedom that the image took from the samples."""
    gradient: float
    """The scene's root-mean-square gradient."""
    transfer: Array | None
    """If the patch shows bright things on a dark ground, its `transfer_samples`."""
    nodes: tuple[Window, Array] | None
    """If the motion is dense, its `node_sums`."""
    lines: Array | None
    """If the frames are combed, their `line_sums`."""


def all_blocks(patch_sums: Sequence[ResidualSums]) -> Array:
    """(frames, blocks, BLOCK_SUMS)"""
    return np.concatenate(
        [sums.blocks.reshape(len(sums.blocks), -1, BLOCK_SUMS) for sums in patch_sums], axis=1, dtype=float
    )


def sample_counts(patch_sums: Sequence[ResidualSums]) -> Array:
    """(frames,)"""
    return np.sum([sums.blocks[..., BLOCK_COUNT].sum(axis=(1, 2)) for sums in patch_sums], axis=0) + 1e-9


def residual_sums(
    frames: Frames, calibration: Calibration, factor: int, block: int, core: Window, *, reweight: bool = False
) -> ResidualSums:
    """Solve one patch of a single channel roughly, and compare each frame with it.

    `reweight` adds an IRLS pass, which clears the image of outliers that an earlier round has shown.
    """
    window = core.grown(HALO)
    camera = Camera(calibration, factor)
    cutouts = camera.cut_out(frames, window)
    tile = Tile(camera, cutouts, window)
    [channel], [image], sampling = tile.channels, tile.images, tile.sampling
    light = binned(tile.grid.crop(image), factor).copy()
    tile.solve(calibration.priors, adaptive=False)
    if reweight:
        tile.reweight(rough=True)
    if channel.sensor.shot or channel.sensor.misfit:  # an unconverged image would inflate both
        tile.solve(calibration.priors)
    [edge_weights] = tile.solve(calibration.priors)

    rows, columns = (np.arange(size) // block for size in core.shape)
    block_of_cell = np.full(window.shape, -1, np.int32)
    block_of_cell[core.within(window)] = rows[:, None] * (columns[-1] + 1) + columns
    precisions = 1 / channel.expected_variance(light).growth.ravel()
    corner, size = cutouts.corners.min(axis=0), np.ptp(cutouts.corners, axis=0) + cutouts.pixels.shape[2:]
    blocks = np.zeros((len(frames), rows[-1] + 1, columns[-1] + 1, BLOCK_SUMS), np.float32)
    products, sensor_sums = np.zeros((len(frames), 5, 5)), np.zeros((3, *size), np.float32)
    coefficients = camera.blur(image)
    _sum_residuals(
        (coefficients, sampling.groups, sampling.places, sampling.cells, sampling.width),
        (
            channel.values,
            channel.ceilings,
            channel.variances,
            precisions,
            np.float32(MISPLACEMENT * factor) ** 2,
        ),
        (
            block_of_cell.ravel(),
            blocks.reshape(len(frames), -1, BLOCK_SUMS),
            np.float32(SHADING * calibration.priors[0].slope) ** -2,
        ),
        products,
        (sensor_sums, cutouts.corners - corner, channel.sensor.gains.astype(np.float32)),
    )
    blocks *= np.array([factor**2] * 3 + [factor] * 2 + [1, 1, 1, factor**2, 1, 1], np.float32)
    # The initial estimate has about half of a usual scene's gradient, but next to none of a fine lattice's.
    solved = binned(tile.grid.crop(image, core), factor)
    gradient = max(2 * _gradient(light[core.within(window)]), _gradient(solved))
    degrees_of_freedom = _degrees_of_freedom(tile, calibration, edge_weights, core)
    sensor_window = Window(*corner, *(corner + size))
    nodes = None if calibration.motion.field is None else node_sums(tile, cutouts, core)
    lines = None if calibration.line_offsets is None else line_sums(tile)
    transfer = transfer_samples(tile) if is_lopsided([solved]) else None
    return ResidualSums(
        core,
        blocks,
        products,
        sensor_window,
        sensor_sums,
        degrees_of_freedom,
        float(gradient),
        transfer,
        nodes,
        lines,
    )


def _gradient(picture: Array) -> float:
    return np.sqrt(sum(np.mean(np.diff(picture, axis=axis) ** 2) for axis in (0, 1)) / 2)


def _degrees_of_freedom(tile: Tile, calibration: Calibration, edge_weights: Array, core: Window) -> float:
    """The trace of the hat matrix, as if each place's density of samples and weights held everywhere."""
    grid = tile.grid
    rows, columns = (
        slice(size * grid.factor // 24, None, size * grid.factor // 12 + 1) for size in core.shape
    )
    density = grid.crop(tile.channels[0].equations.density, core)[rows, columns].reshape(-1, 1)
    local_weights = grid.crop(edge_weights, core)[:, rows, columns].reshape(4, -1).T
    frequencies = (np.arange(12) - 5.5) / 12
    response = np.abs(fine_transfer(calibration.psf, frequencies, frequencies, grid.factor)).ravel() ** 2
    phases = FORWARDS[:, 0, None, None] * frequencies[:, None] + FORWARDS[:, 1, None, None] * frequencies
    differences = (2 * np.sin(np.pi * phases)).reshape(4, -1) ** 2
    data = density * response
    return float(
        np.mean(data / (data + local_weights @ (differences + SECOND_DIFFERENCE_SHARE * differences**2)))
        * core.area
        * grid.factor**2
    )


@kernel
def _sum_residuals(model: tuple, samples: tuple, motion: tuple, products: Array, sensor: tuple) -> None:
    coefficients, groups, places, cells, width = model
    values, ceilings, variances, precisions, misplaced = samples
    block_of_cell, blocks, firmness = motion
    size, zero, one = values.shape[1], np.float32(0), np.float32(1)
    padded = np.zeros(size + 2 * width, np.float32)
    light = padded[width : width + size]
    work, block_of = np.zeros((10, size), np.float32), np.empty(size, np.int32)
    terms, down, across, residuals, weights, precision = work[:5], work[5], work[6], work[7], work[8], work[9]
    for frame in range(len(values)):
        read_with_gradient(coefficients[groups[frame]], places[frame], light, down, across)
        for i in range(size):
            cell, value = cells[frame, i], values[frame, i]
            safe = np.uint32(max(cell, np.int32(0)))
            usable = (cell >= 0) & (block_of_cell[safe] >= 0) & (value < ceilings[frame])  # false for NaN too
            block_of[i], precision[i] = block_of_cell[safe], precisions[safe]
            weights[i], residuals[i] = (one, value - light[i]) if usable else (zero, zero)
        # The limit follows the frame's own residuals, so a misregistered frame is not rejected whole.
        # It grows with the gradient, or the few bright points of a sparse scene could never move a frame.
        limit = POINT_LIMIT * max(variances[frame], _trimmed_variance(residuals, weights, precision))
        for i in range(size):
            square = residuals[i] * residuals[i] * precision[i]
            allowed = limit + misplaced * (down[i] * down[i] + across[i] * across[i]) * precision[i]
            weights[i] *= allowed / square if square > allowed else one
        scale = one / variances[frame]
        _sum_blocks(
            block_of, weights, precision, (scale, firmness), (light, down, across), residuals, blocks[frame]
        )
        _sum_white(block_of, weights, residuals, width, blocks[frame])
        _sum_sensor(weights, residuals, sensor[2][frame], width, sensor[1][frame], sensor[0])
        weights[:width] = weights[size - width :] = weights[::width] = weights[width - 1 :: width] = 0
        _sum_products(padded, width, residuals, weights, precision, terms, products[frame])


@kernel
def _trimmed_variance(residuals: Array, weights: Array, precision: Array) -> np.float32:
    """The mean square of the residuals, sigma-clipped at two deviations."""
    limit = np.float32(np.inf)
    for _ in range(4):
        total = count = np.float32(1e-30)
        for i in range(len(weights)):
            square = residuals[i] * residuals[i] * precision[i]
            share = weights[i] if square < limit else np.float32(0)
            total += share * square
            count += share
        limit = np.float32(4) * total / count
    return total / count


@kernel
def _sum_blocks(
    block_of: Array,
    weights: Array,
    precision: Array,
    precisions: tuple,
    image: tuple,
    residuals: Array,
    blocks: Array,
) -> None:
    (scale, firmness), (light, down, across) = precisions, image
    means = np.zeros((len(blocks), 4), np.float32)
    for i in range(len(weights)):
        if weights[i] > 0:
            block, weight = np.uint32(block_of[i]), weights[i] * weights[i] * precision[i] * scale
            y, x, residual = down[i], across[i], residuals[i]
            blocks[block, 0] += weight * y * y
            blocks[block, 1] += weight * y * x
            blocks[block, 2] += weight * x * x
            blocks[block, 3] += weight * y * residual
            blocks[block, 4] += weight * x * residual
            blocks[block, BLOCK_COUNT] += np.float32(1)
            blocks[block, BLOCK_SQUARE] += residual * residual * np.sqrt(weights[i])  # spikes count for less
            blocks[block, BLOCK_LIGHT] += light[i]
            blocks[block, BLOCK_GRADIENT] += y * y + x * x
            blocks[block, BLOCK_CHI] += weight * residual * residual
            means[block, 0] += weight
            means[block, 1] += weight * y
            means[block, 2] += weight * x
            means[block, 3] += weight * residual
    for sums, (total, y, x, residual) in zip(blocks, means):  # noqa: B905 (numba has no strict)
        share = CENTRING / (total + firmness)
        sums[0] -= share * y * y
        sums[1] -= share * y * x
        sums[2] -= share * x * x
        sums[3] -= share * y * residual
        sums[4] -= share * x * residual
        sums[BLOCK_CHI] -= share * residual * residual


@kernel
def _sum_white(block_of: Array, weights: Array, residuals: Array, width: int, blocks: Array) -> None:
    """The mixed difference of 2 x 2 residuals has the variance of white noise, and none of a smooth error."""
    counts, step, one = np.zeros(len(blocks), np.float32), np.uint64(width), np.uint64(1)
    damped = residuals * np.sqrt(np.sqrt(weights))  # as in BLOCK_SQUARE
    for i in range(np.uint64(len(weights)) - step - one):
        if min(weights[i], weights[i + one], weights[i + step], weights[i + step + one]) > 0:
            block = np.uint32(block_of[i])
            mixed = damped[i] - damped[i + one] - damped[i + step] + damped[i + step + one]
            blocks[block, BLOCK_WHITE] += np.float32(0.25) * mixed * mixed
            counts[block] += np.float32(1)
    for sums, count in zip(blocks, counts):  # noqa: B905
        enough = count >= FEWEST_SAMPLES
        sums[BLOCK_WHITE] = sums[BLOCK_WHITE] * sums[BLOCK_COUNT] / count if enough else sums[BLOCK_SQUARE]


@kernel
def _sum_sensor(
    weights: Array, residuals: Array, gain: np.float32, width: int, corner: Array, sums: Array
) -> None:
    left = np.uint64(corner[1])
    for row in range(len(weights) // width):
        start, top = np.uint64(row * width), np.uint64(corner[0] + row)
        for column in range(np.uint64(width)):
            share = weights[start + column]
            residual = share * residuals[start + column] * gain
            sums[0, top, left + column] += share
            sums[1, top, left + column] += residual
            sums[2, top, left + column] += residual * residual


@kernel
def _sum_products(
    padded: Array,
    width: int,
    residuals: Array,
    weights: Array,
    precision: Array,
    terms: Array,
    products: Array,
) -> None:
    step, one = np.uint64(width), np.uint64(1)
    for i in range(np.uint64(len(weights))):
        terms[ONE, i] = weights[i] * np.sqrt(precision[i])
        terms[RESIDUAL, i] = terms[ONE, i] * residuals[i]
    for i in range(np.uint64(len(weights))):
        light, weight = padded[step + i], terms[ONE, i]
        terms[LIGHT, i] = weight * light
        terms[SECOND_DOWN, i] = weight * (padded[i] + padded[step + step + i] - light - light)
        terms[SECOND_ACROSS, i] = weight * (padded[step + i - one] + padded[step + i + one] - light - light)
    for first in range(len(terms)):
        for second in range(first, len(terms)):
            total = np.float32(0)
            for i in range(len(weights)):
                total += terms[first, i] * terms[second, i]
            products[first, second] = products[second, first] = total
