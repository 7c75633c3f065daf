"""What Tang's paper leaves open: the two penalties, and the way from a `Motion` to its fields and back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..arrays import Array
from ..method_options import Tang
from ..model.motion import Motion, project
from .circulant import Aliasing, Camera
from .recording import Channel, Recording
from .tang import Penalties, View, mean_response

# The Laplacian that is expected of a field, per fine pixel: half a pixel of wobble over 20 pixels or so.
_EXPECTED_BENDING = 0.01
_IMAGE_PENALTIES = np.logspace(-5, 0, 51)


def starting_views(recording: Recording, motion: Motion, aliasing: Aliasing, blurs: Array) -> list[View]:
    """The views of the recording's frames. `motion` has a row for every frame of the calibration."""
    factor, corner = aliasing.factor, recording.grid.corner[:, None]
    points = (np.indices(aliasing.fine_shape).reshape(2, -1) + 0.5) / factor - 0.5 + corner
    views = []
    for position, offset, blur in zip(recording.positions, recording.offsets, blurs, strict=True):
        own, pixels = motion.select(np.array([position])), points + offset[:, None]
        # Only the field is penalised, so that the mirrored Laplacian does not flatten a rotation.
        start, places = (
            ((place - corner + 0.5) * factor - 0.5).reshape(2, *aliasing.fine_shape)
            for place in (project(own.matrices, pixels), own.to_reference(pixels))
        )
        views.append(View(Camera(aliasing, blur[None], np.zeros((1, 2))), start, places - start))
    return views


def dense_motion(recording: Recording, motion: Motion, views: Sequence[View]) -> Motion:
    """`motion` with the views' fields, sampled once per input pixel."""
    grid, factor = recording.grid, views[0].camera.aliasing.factor
    nodes = np.indices(grid.shape).reshape(2, -1) + grid.corner[:, None]
    field = np.zeros((len(motion.matrices), 2, *grid.shape), np.float32)
    for position, offset, view in zip(recording.positions, recording.offsets, views, strict=True):
        pixels = project(np.linalg.inv(motion.matrices[position]), nodes) - (grid.corner + offset)[:, None]
        for axis, component in enumerate(view.field):
            values = ndimage.map_coordinates(
                component, (pixels + 0.5) * factor - 0.5, order=1, mode="nearest"
            )
            field[position, axis] = values.reshape(grid.shape) / factor
    return replace(motion, kind="dense", field=field, origin=(grid.top, grid.left), spacing=1.0)


def chosen_penalties(
    recording: Recording, views: Sequence[View], options: Tang, strength: float
) -> Penalties:
    """Those of `options`, and for None one from the frames. `strength` multiplies lambda_1."""
    image = [options.image_penalty or _best_image_penalty(channel, views) for channel in recording.channels]
    variance = np.mean([_noise_variance(channel) for channel in recording.channels])
    return Penalties(strength * np.array(image), options.motion_penalty or variance / _EXPECTED_BENDING**2)


def _noise_variance(channel: Channel) -> float:
    """The harmonic mean, which is what the `c_k` bring every frame's variance to."""
    return 1 / np.mean(1 / np.maximum(channel.noise**2, channel.least_variance))


def _best_image_penalty(channel: Channel, views: Sequence[View]) -> float:
    """The one with the least expected error, for a scene whose power falls with the frequency squared."""
    aliasing, noise = views[0].camera.aliasing, _noise_variance(channel)
    rows, columns = aliasing.frequencies
    squares = rows[:, None] ** 2 + columns**2
    squares[0, 0] = np.inf
    power = aliasing.fold(1 / squares)
    response = mean_response(views, channel.counts / channel.counts.max())

    def mean(folded: Array) -> float:
        return float(np.mean(np.average(folded, axis=-1, weights=aliasing.multiplicity)))

    # The scene's power is scaled to explain how much neighbouring pixels of the frames differ.
    pairs = channel.valid[..., 1:] & channel.valid[..., :-1]
    steps = np.sum(np.diff(channel.pixels) ** 2 * pairs, axis=(1, 2)) / np.maximum(pairs.sum(axis=(1, 2)), 1)
    contrast = max(np.median(steps - 2 * channel.noise**2), noise / 100)
    passed = aliasing.fold(np.broadcast_to(4 * np.sin(np.pi * aliasing.factor * columns) ** 2, squares.shape))
    power *= contrast / mean(power * passed * mean_response(views, np.full(len(views), 1 / len(views))))
    power /= aliasing.factor**2

    errors = [mean((p**2 * power + response * noise) / (response + p) ** 2) for p in _IMAGE_PENALTIES]
    return float(_IMAGE_PENALTIES[np.argmin(errors)])
