"""What Tang's paper leaves open: the two penalties, and the way from a `Motion` to its fields and back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...base.arrays import Array
from ...model.motion import Motion, project
from .circulant import Aliasing, CirculantModel
from .observations import Observations, ObservedChannel
from .tang import FrameView, Penalties, frame_weights, mean_response

# The Laplacian that is expected of a field, per fine pixel: a displacement of half a pixel over about 20.
_EXPECTED_LAPLACIAN = 0.01
# A frame that counts more is fitted better, and so counts more again. That feeds on itself until one
# frame has all the weight, once the image has about half as many free values as the frames have pixels.
# This bounds the mean over the frames, so a single frame can still run away.
_MOST_FREEDOM = 0.35


def starting_views(
    observations: Observations, motion: Motion, aliasing: Aliasing, blurs: Array
) -> list[FrameView]:
    """One view for each observed frame. `motion` has a row for every frame of the calibration."""
    factor, corner = aliasing.factor, observations.grid.corner[:, None]
    points = (np.indices(aliasing.fine_shape).reshape(2, -1) + 0.5) / factor - 0.5 + corner
    views = []
    for position, offset, blur in zip(observations.positions, observations.offsets, blurs, strict=True):
        own, pixels = motion.select(np.array([position])), points + offset[:, None]
        # Only the field is penalised, so that the mirrored Laplacian does not flatten a rotation.
        start, places = (
            ((place - corner + 0.5) * factor - 0.5).reshape(2, *aliasing.fine_shape)
            for place in (project(own.matrices, pixels), own.to_reference(pixels))
        )
        views.append(FrameView(CirculantModel(aliasing, blur[None], np.zeros((1, 2))), start, places - start))
    return views


def dense_motion(observations: Observations, motion: Motion, views: Sequence[FrameView]) -> Motion:
    """`motion` with the views' fields, sampled once per input pixel."""
    grid, factor = observations.grid, views[0].model.aliasing.factor
    nodes = np.indices(grid.shape).reshape(2, -1) + grid.corner[:, None]
    field = np.zeros((len(motion.matrices), 2, *grid.shape), np.float32)
    for position, offset, view in zip(observations.positions, observations.offsets, views, strict=True):
        pixels = project(np.linalg.inv(motion.matrices[position]), nodes) - (grid.corner + offset)[:, None]
        places = (pixels + 0.5) * factor - 0.5
        values = [ndimage.map_coordinates(part, places, order=1, mode="nearest") for part in view.field]
        field[position] = np.reshape(values, (2, *grid.shape)) / factor
    return replace(motion, kind="dense", field=field, origin=(grid.top, grid.left), spacing=1.0)


def chosen_penalties(
    observations: Observations,
    views: Sequence[FrameView],
    image: float | None,
    motion: float | None,
    *,
    weighted: bool,
) -> Penalties:
    """The given lambda_1 and lambda_2, and for None one from the frames."""
    chosen = [_penalties(channel, views, weighted) for channel in observations.channels]
    images = np.array([image or penalty for penalty, _ in chosen])
    return Penalties(images, motion or float(np.mean(chosen, axis=0)[1]))


def _penalties(channel: ObservedChannel, views: Sequence[FrameView], weighted: bool) -> tuple[float, float]:
    """The lambda_1 with the least expected error within `_MOST_FREEDOM`, and lambda_2 to match."""
    aliasing = views[0].model.aliasing
    variances = np.maximum(channel.noise**2, channel.least_variance)
    noise = np.mean(variances * (frame_weights(variances) if weighted else 1))
    densities = channel.counts / channel.counts.max()
    response, power = mean_response(views, densities), _scene_power(channel, views)

    candidates = np.logspace(-5, 0, 51)
    errors = [_mean((p**2 * power + response * noise) / (response + p) ** 2, aliasing) for p in candidates]
    best = penalty = candidates[np.argmin(errors)]
    if weighted:
        most = _MOST_FREEDOM * densities.sum() / aliasing.factor**2
        stable = (p for p in candidates if p >= best and _mean(response / (response + p), aliasing) <= most)
        penalty = next(stable, best)
    # What a raised lambda_1 keeps out of the image acts on the fields as more noise would.
    return penalty, noise * penalty / best / _EXPECTED_LAPLACIAN**2


def _scene_power(channel: ObservedChannel, views: Sequence[FrameView]) -> Array:
    """A folded spectrum that falls with the frequency squared, scaled to the steps between pixels."""
    aliasing = views[0].model.aliasing
    rows, columns = aliasing.frequencies
    squares = rows[:, None] ** 2 + columns**2
    squares[0, 0] = np.inf

    pairs = channel.valid[..., 1:] & channel.valid[..., :-1]
    steps = np.sum(np.diff(channel.pixels) ** 2 * pairs, axis=(1, 2)) / np.maximum(pairs.sum(axis=(1, 2)), 1)
    contrast = np.median(np.maximum(steps - 2 * channel.noise**2, steps / 100))
    blur = mean_response(views, np.full(len(views), aliasing.factor**2 / len(views)))
    stepped = aliasing.fold(4 * np.sin(np.pi * aliasing.factor * columns) ** 2 / squares)
    return aliasing.fold(1 / squares) * contrast / _mean(blur * stepped, aliasing)


def _mean(folded: Array, aliasing: Aliasing) -> float:
    """Over all fine frequencies."""
    return float(np.mean(np.average(folded, axis=-1, weights=aliasing.multiplicity)))
