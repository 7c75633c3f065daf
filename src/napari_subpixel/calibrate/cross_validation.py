"""A sample patch of one channel, on which PSFs and priors are tried out."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from ..base.arrays import Array, Window, around, binned
from ..base.workers import Workers
from ..data.frames import Frames
from ..model.blur import without_gaps
from ..model.calibration import Calibration
from ..model.camera import Camera
from ..model.prior import Prior
from ..model.psf import PSF
from ..model.sampling import Cutouts, sample
from ..solve.ground import Ground
from ..solve.initial_estimate import initial_estimate
from ..solve.robust import own_values
from ..solve.tile import Tile
from .patches import HALO

SAME_PLACE = 0.1  # input pixels
RARE, SKIRT = 5.0, 9  # times the root-mean-square height above the background; input pixels across


def stationary_tile(camera: Camera, cutouts: Cutouts, core: Window) -> Tile:
    """A patch of one channel, solved without edge weights, which would erase its fine texture."""
    tile, [prior], [sensor] = (
        Tile(camera, cutouts, core.grown(HALO)),
        camera.calibration.priors,
        camera.calibration.sensors,
    )
    stationary = (replace(prior, strength=0.2 * camera.factor, sparsity=0),)
    tile.solve(stationary)
    if (
        tile.has_outliers or sensor.shot or sensor.misfit > 0.02 or tile.flowing
    ):  # then the first weights are only rough
        tile.reweight()
        tile.solve(stationary)
    return tile


class ValidationPatch:
    """Call `hold_out` once, and then `squared_errors` as often as needed."""

    def __init__(self, frames: Frames, camera: Camera, core: Window) -> None:
        self.core, self.held = core, held_out(camera.calibration)
        self.cutouts = camera.cut_out(frames, core.grown(HALO))
        self.tile = stationary_tile(camera, self.cutouts, core)

    def hold_out(self, camera: Camera) -> None:
        """Change to this camera, and take about a quarter of the frames out of the equations."""
        if camera.factor != self.tile.grid.factor or not self.tile.set_psf(camera.calibration.psf):
            self.tile = stationary_tile(camera, self.cutouts, self.core)
        tile, held = self.tile, self.held
        [channel] = tile.channels
        weights = channel.weights[held]
        channel.equations.add(channel.values[held], -weights, held)
        inside = np.zeros(tile.grid.window.shape, bool)
        inside[self.core.within(tile.grid.window)] = True
        seen = np.isfinite(own_values(channel.values, channel.cells, channel.shape, tile.reference or 0))
        inside &= around(around(seen, np.logical_or), np.logical_and)  # the gaps of a mosaic do not count
        self.values, self.weights = (
            np.nan_to_num(channel.values[held]),
            weights * inside.ravel()[tile.sampling.cells[held]],
        )
        self.start = initial_estimate(channel.equations)

    def ordinary_weights(self) -> Array:
        """(frames, samples) the weights of the held-out samples, but none near the rare, very bright places.

        An image that stays above its background cannot place such a point between its pixels as exactly as
        the frames do. That is no evidence against the bound.
        """
        tile = self.tile
        height = Ground.of(self.start, tile.channels[0]).height(self.start)
        height = binned(tile.grid.crop(height), tile.grid.factor)
        usual = ndimage.maximum_filter(height, SKIRT) <= RARE * np.sqrt(np.mean(height**2))
        return self.weights * usual.ravel()[tile.sampling.cells[self.held]]

    def single_frame_loss(self) -> float:
        """The weighted squared error with which the reference frame alone predicts them, by interpolation."""
        tile, reference = self.tile, self.tile.camera.calibration.reference_position
        frame, grid = without_gaps(self.cutouts.pixels[0, reference]), tile.grid
        spline = ndimage.spline_filter(np.pad(frame, 2, "edge"), order=2, output=np.float32)
        places = (tile.sampling.places[self.held] + grid.extent.corner[:, None] + 0.5) / grid.factor - 0.5
        places = np.clip(
            places - self.cutouts.corners[reference][:, None] + 2, 1, np.array(spline.shape)[:, None] - 2
        )
        errors = sample(spline[None], np.zeros(len(places), np.intp), places.astype(np.float32)) - self.values
        return float(np.sum(self.weights * errors**2))

    def squared_errors(self, prior: Prior) -> Array:
        """(frames, samples) with which the other frames predict those that are held out."""
        tile = self.tile
        tile.images[0] = self.start  # edge weights remember their past, so each prior starts afresh
        tile.solve((prior,), adaptive=False)
        for _ in range(3 if prior.emission else 2 if prior.sparsity else 1):
            tile.solve((prior,))
        return (tile.predict(tile.images[0], self.held) - self.values) ** 2


class Validation:
    """The patches together, under a camera."""

    def __init__(self, patches: list[ValidationPatch], camera: Camera, workers: Workers) -> None:
        self.patches, self.workers = patches, workers
        self._errors: dict[Prior, list[Array]] = {}
        list(workers.map(partial(ValidationPatch.hold_out, camera=camera), patches))

    @classmethod
    def of(cls, frames: Frames, camera: Camera, windows: list[Window], workers: Workers) -> "Validation":
        return cls(list(workers.map(partial(ValidationPatch, frames, camera), windows)), camera, workers)

    @property
    def pictures(self) -> list[Array]:
        """The last images as a frame would show them, without noise and without rings."""
        tiles = [patch.tile for patch in self.patches]
        return [binned(one.grid.crop(one.camera.blur(one.images[0])[0]), one.grid.factor) for one in tiles]

    def loss(self, prior: Prior, weights: list[Array] | None = None) -> float:
        """The weighted squared error with which the other frames predict those that are held out."""
        if prior not in self._errors:
            work = partial(ValidationPatch.squared_errors, prior=prior)
            self._errors[prior] = list(self.workers.map(work, self.patches))
        pairs = zip(weights or [patch.weights for patch in self.patches], self._errors[prior], strict=True)
        return sum(float(np.sum(weight * error)) for weight, error in pairs)

    def loss_behind(self, psf: PSF, prior: Prior) -> float:
        """Per sample, with a PSF that is no wider than the camera's. The samples keep their weights."""
        self._errors.clear()
        for patch in self.patches:
            patch.tile.set_psf(psf)
        return self.loss(prior) / (1 + sum(np.count_nonzero(patch.weights) for patch in self.patches))

    def excess(self, prior: Prior, other: Prior) -> float:
        """By what share `prior` has the greater loss, away from very bright places."""
        weights = [patch.ordinary_weights() for patch in self.patches]
        loss = self.loss(other, weights)
        # On a black ground the loss is far below the number of samples, which is what noise would make it.
        return (self.loss(prior, weights) - loss) / max(loss, sum(map(np.count_nonzero, weights)), 1)

    def single_frame_loss(self) -> float:
        return sum(self.workers.map(ValidationPatch.single_frame_loss, self.patches))


def held_out(calibration: Calibration) -> Array:
    """The positions of about a quarter of the frames, whatever their order; never the reference.

    Frames taken at one place share the sensor's faults, and would predict each other's. They go out together.
    """
    shifts = calibration.motion.shifts(calibration.frame_shape)
    order = np.argsort(np.hypot(*shifts.T))
    others = order[order != calibration.reference_position]
    picks = others[min(1, len(others) - 1) :: 4]
    held = np.zeros(len(shifts), bool)
    for pick in picks:
        twins = np.abs(shifts - shifts[pick]).max(axis=1) < SAME_PLACE
        if np.count_nonzero(held | twins) <= 0.4 * len(shifts) and np.count_nonzero(held) < len(picks):
            held |= twins
    held[calibration.reference_position] = False
    return order[held[order]] if held.any() else picks
