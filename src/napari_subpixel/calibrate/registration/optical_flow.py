"""A first dense motion, by dense inverse search (Kroeger et al., 2016), and whether one is needed.

Things move by many pixels, far more than a Gauss-Newton step against the image can cross.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...base.arrays import Array, binned, evenly_spaced
from ...base.steps import Step, Steps
from ...data.frames import Frames
from ...model.blur import smoothed
from ...model.calibration import Calibration
from ...model.motion import Motion, project
from ...model.sampling import sample
from ..patches import Patches
from ..thumbnails import Thumbnails
from .dense import with_field

MOST_PIXELS = 160_000  # of the pictures between which the flow is sought; larger frames are binned
# Sigmas in their pixels. Detail lies between aliases and shading, neither of which moves with the scene.
DETAIL, LOCALITY = (0.7, 4.0), 2.0
COMPARED = (-6, -2, 2, 6)  # frames from the reference
NOTABLE, SMALLEST_MOVE = 4.0, 0.3  # times the usual misfit; thumbnail pixels
ALIASED_MOVE = 0.75  # thumbnail pixels by which a point seems to move, since binning rounds its place
BETTER = 3.0  # times by which a flow must lower the misfit
MOVING = 0.007  # share of the area
MOIRE_FRAMES = (10, 24)  # the fewest that can tell moiré, and the most that are asked


def initial_field(frames: Frames, calibration: Calibration, patches: Patches) -> Steps[Motion]:
    """The calibration's matrices, with a field that is 0 wherever they fit about as well."""
    frames, window, spacing = frames.only(calibration.frames), calibration.window, patches.spacing
    binning = min(math.ceil(math.sqrt(window.area / MOST_PIXELS)), max(min(window.shape) // 32, 1))
    pairs = _Pairs(lambda position: binned(frames.read(position, window)[0], binning), calibration, binning)
    counts = [-(-size // spacing) for size in window.shape]
    nodes = (np.indices(counts).reshape(2, -1) * spacing + (spacing - binning) / 2) / binning

    reference, field = calibration.reference_position, np.zeros((len(frames), 2, *counts), np.float32)

    def flows_of(position: int) -> tuple[Array, Array, Array]:
        moved, inner = pairs.moved(position), pairs.moved(position + np.sign(reference - position))
        return moved, pairs.flow(moved, pairs.template), pairs.flow(moved, inner)

    for side in (range(reference + 1, len(frames)), range(reference - 1, -1, -1)):
        flow = np.zeros((2, *pairs.template.shape), np.float32)
        for position, (moved, direct, step) in zip(side, patches.workers.map(flows_of, side), strict=True):
            # A small thing that has gone far is found only by way of the frames between.
            chained = step + [_followed(part, step) for part in flow]
            still, *misfits = (pairs.misfit(moved, one) for one in (None, direct, chained))
            flow = np.where(misfits[0] < 3 * misfits[1], direct, chained)
            flow *= np.clip(still / (np.minimum(*misfits) + 1e-30) - 1, 0, 1)
            field[position] = np.reshape([_read(part, nodes)[0] for part in flow], (2, *counts)) * binning
            yield Step("Following the motion", position / len(frames))
    return with_field(replace(calibration.motion, field=None), field, spacing, window)


def shows_moving_things(thumbnails: Thumbnails, calibration: Calibration) -> bool:
    """Whether, anywhere in the frames, a flow explains much that the matrices do not."""
    rows = [thumbnails.indices.index(frame) for frame in calibration.frames]
    pairs = _Pairs(lambda position: thumbnails.images[rows[position]], calibration, thumbnails.binning)
    slack = SMALLEST_MOVE**2 * smoothed(np.sum(np.square(np.gradient(pairs.template)), axis=0), LOCALITY)
    reference, places = calibration.reference_position, []
    for position in set(np.clip(reference + np.array(COMPARED), 0, len(rows) - 1).tolist()) - {reference}:
        moved = pairs.moved(position)
        misfit = pairs.misfit(moved)
        notable = misfit > NOTABLE * np.quantile(misfit, 0.4) + slack
        if notable.mean() > MOVING:  # only then is the flow worth its time
            flow = pairs.flow(moved, pairs.template)
            followed = pairs.misfit(moved, flow)
            notable &= np.hypot(*flow) > ALIASED_MOVE
            notable &= (misfit > BETTER * followed) & (pairs.misfit_of_shape(moved) > followed)
        places.append(notable)
    if not places or np.mean(places) <= MOVING:
        return False
    return bool(np.mean(places & ~_moire(pairs)) > MOVING)


def _moire(pairs: "_Pairs") -> Array:
    """Where the frames differ by aliases. Those seem to move, but follow the sub-pixel shift, not time."""
    positions = evenly_spaced(len(pairs.matrices), MOIRE_FRAMES[1])
    if len(positions) < MOIRE_FRAMES[0]:
        return np.zeros(pairs.template.shape, bool)
    pictures = np.nan_to_num([pairs.moved(position) for position in positions]).reshape(len(positions), -1)
    centre = np.array(pairs.template.shape)[:, None] / 2
    phases = 2 * np.pi * np.array([project(pairs.matrices[position], centre)[:, 0] for position in positions])

    def left_by(terms: Array) -> Array:
        rest: Array = pictures - terms @ np.linalg.pinv(terms) @ pictures
        return smoothed((rest**2).mean(axis=0).reshape(pairs.template.shape).astype(np.float32), LOCALITY)

    by_shift = left_by(np.column_stack([np.ones(len(phases)), np.cos(phases), np.sin(phases)]))
    return BETTER * by_shift < left_by(np.vander(np.linspace(-1, 1, len(phases)), 5))


class _Pairs:
    """Binned frames beside the reference, the `template`. `read` takes a position."""

    def __init__(self, read: Callable[[int], Array], calibration: Calibration, binning: int) -> None:
        self.read, self.gains = read, calibration.sensors[0].gains.astype(np.float32)
        enlargement = np.diag([binning, binning, 1.0])
        enlargement[:2, 2] = calibration.window.corner + (binning - 1) / 2
        self.matrices = np.linalg.inv(calibration.motion.matrices @ enlargement) @ enlargement
        self.template = self.moved(calibration.reference_position)

    def moved(self, position: int) -> Array:
        """The detail of a frame that its matrix has put in place; NaN where it shows nothing."""
        picture = self.read(position) / self.gains[position]
        known = np.isfinite(picture)
        places = project(self.matrices[position], np.indices(picture.shape).reshape(2, -1))
        values, inside = _read(np.where(known, picture, 0), places)
        inside &= known.all() or _read(known, places)[0] > 0.999
        planes = np.stack([values * inside, inside]).reshape(2, *picture.shape)
        (fine, fine_share), (coarse, coarse_share) = (smoothed(planes, sigma) + 1e-20 for sigma in DETAIL)
        return np.where(planes[1] > 0, fine / fine_share - coarse / coarse_share, np.nan)

    @staticmethod
    def flow(moved: Array, target: Array) -> Array:
        """(2, rows, columns) from one moved frame to another."""
        import cv2  # slow to load, and few stacks need it

        target = np.nan_to_num(target)
        scale, seen = 127 / (np.quantile(np.abs(target), 0.999) + 1e-30), np.isfinite(moved)
        pair = np.clip(np.stack([np.where(seen, moved, target), target]) * scale + 128, 0, 255)
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        search.setFinestScale(0)
        search.setPatchSize(6)
        search.setPatchStride(2)
        flow = search.calc(*pair.astype(np.uint8), None)  # type: ignore[call-overload]
        return np.moveaxis(flow, -1, 0)[::-1] * seen

    def misfit(self, moved: Array, flow: Array | None = None) -> Array:
        """The local mean square by which a moved frame misses the template, if it follows a flow."""
        template = self.template if flow is None else _followed(self.template, flow)
        return smoothed(np.nan_to_num(moved - template) ** 2, LOCALITY)

    def misfit_of_shape(self, moved: Array) -> Array:
        """As `misfit`, less what a local change of brightness explains, as when a cell flashes."""
        one, other = np.nan_to_num([moved, self.template]) * np.isfinite(moved + self.template)
        first, second, both = smoothed(np.array([one * one, other * other, one * other]), LOCALITY).astype(
            float
        )
        return np.maximum(
            np.minimum(first, second) - np.maximum(both, 0) ** 2 / (np.maximum(first, second) + 1e-300), 0
        )


def _followed(image: Array, flow: Array) -> Array:
    return ndimage.map_coordinates(image, np.indices(image.shape) + flow, order=1, mode="nearest")


def _read(image: Array, places: Array) -> tuple[Array, Array]:
    """An image's spline at the nearest places that it has, and whether those are the places asked for."""
    nearest = np.clip(np.nan_to_num(places), 0.5, np.array(image.shape)[:, None] - 1.501).astype(np.float32)
    values = sample(np.ascontiguousarray(image, np.float32)[None], np.zeros(1, np.intp), nearest[None])[0]
    return values, (np.abs(nearest - places) < 0.6).all(axis=0)
