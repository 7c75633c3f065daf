"""A first dense motion, by Lucas-Kanade optical flow from frame to frame on the thumbnails.

Parallax grows to many pixels, far more than a Gauss-Newton step against the image can cross.
"""

from dataclasses import replace

import numpy as np

from ...base.arrays import Array
from ...base.steps import Step, Steps
from ...model.blur import smoothed
from ...model.calibration import Calibration
from ...model.motion import Motion, project
from ...model.sampling import sample
from ..thumbnails import Thumbnails
from .coarse import FINE_SIGMA, without_shading
from .dense import with_field

NEIGHBOURHOOD = 3.0  # sigma of the area that moves together, in thumbnail pixels


def initial_field(thumbnails: Thumbnails, calibration: Calibration, block: int) -> Steps[Motion]:
    """The calibration's matrices, with a field that has one node per block."""
    motion, reference = calibration.motion, calibration.reference_position
    shape = thumbnails.images.shape[1:]
    enlarge = thumbnails.enlargement
    matrices = np.linalg.inv(motion.matrices @ enlarge) @ enlarge
    pixels = np.indices(shape, np.float32).reshape(2, -1)

    def image(position: int) -> Array:
        thumbnail = thumbnails.images[thumbnails.indices.index(calibration.frames[position])]
        gain = np.float32(calibration.sensors[0].gains[position])
        return smoothed(without_shading(thumbnail[None])[0], FINE_SIGMA) / gain

    template = _read(image(reference), pixels)[0].reshape(shape)
    gradients = np.array(np.gradient(template))
    tensor = smoothed(gradients[[0, 0, 1]] * gradients[[0, 1, 1]], NEIGHBOURHOOD)
    tensor[::2] += 0.1 * tensor[::2].mean() + np.float32(1e-30)  # damps the flow in flat areas
    inverse = np.array([[tensor[2], -tensor[1]], [-tensor[1], tensor[0]]], float)
    inverse = (inverse / (inverse[0, 0] * inverse[1, 1] - inverse[0, 1] ** 2)).astype(np.float32)
    cover = smoothed(np.ones(shape), NEIGHBOURHOOD / 2)

    def residuals(frame: Array, matrix: Array, flow: Array) -> Array:
        values, inside = _read(frame, project(matrix, pixels + flow.reshape(2, -1)))
        return (values.reshape(shape) - template) * inside.reshape(shape)

    counts = [-(-size // block) for size in calibration.window.shape]
    nodes = (
        np.indices(counts).reshape(2, -1) * block + (block - thumbnails.binning) / 2
    ) / thumbnails.binning
    field = np.zeros((len(matrices), 2, *counts), np.float32)
    for side in (range(reference + 1, len(matrices)), range(reference - 1, -1, -1)):
        flow: Array = np.zeros((2, *shape), np.float32)
        for position in side:
            frame, matrix = image(position), matrices[position].astype(np.float32)
            # The last frame's flow helps under parallax, but not in turbulent air.
            kept, dropped = (
                smoothed(residuals(frame, matrix, start) ** 2, 2 * NEIGHBOURHOOD)
                for start in (flow, 0 * flow)
            )
            flow = flow * (kept < 1.2 * dropped)
            for _ in range(4):
                right_hand_sides = smoothed(gradients * residuals(frame, matrix, flow), NEIGHBOURHOOD)
                flow -= np.clip(
                    inverse[:, 0] * right_hand_sides[0] + inverse[:, 1] * right_hand_sides[1], -1, 1
                )
                flow = smoothed(flow, NEIGHBOURHOOD / 2) / cover
            # The flow belongs to the reference's pixels, and the field to where the matrix puts the frame's.
            back = np.zeros_like(nodes)
            for _ in range(3):
                back = -np.array([_read(part, nodes + back)[0] for part in flow])
            field[position] = back.reshape(2, *counts) * thumbnails.binning
            yield Step("Following the motion", position / len(matrices))
    return with_field(replace(motion, field=None), field, block, calibration.window)


def _read(image: Array, places: Array) -> tuple[Array, Array]:
    """An image's spline at the nearest places that it has, and whether those are the places asked for."""
    nearest = np.clip(np.nan_to_num(places), 0.5, np.array(image.shape)[:, None] - 1.501).astype(np.float32)
    values = sample(np.ascontiguousarray(image)[None], np.zeros(1, np.intp), nearest[None])[0]
    return values, (np.abs(nearest - places) < 0.6).all(axis=0)
