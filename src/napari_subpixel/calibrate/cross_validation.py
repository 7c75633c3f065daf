"""A sample patch of one channel, on which PSFs and priors are tried out."""

from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Array, Window
from ..data.frames import Frames
from ..model.blur import blur_filters, blurred
from ..model.calibration import Calibration
from ..model.camera import Camera
from ..model.prior import Prior
from ..model.psf import PSF, GaussianPSF
from ..solve.initial_estimate import initial_estimate
from ..solve.tile import Tile
from .patches import HALO

NO_BLUR = GaussianPSF(0.15, aperture=0.5)  # passes every frequency that a camera might
SAME_PLACE = 0.1  # input pixels


@dataclass(frozen=True, eq=False)
class BlurredScene:
    """The scene as the sharpest frames record it: on a fine grid, but with its blur left in."""

    spline: Array
    """Spline coefficients on the patch's fine pixels."""
    residuals: Array
    """(a few frames, rows, columns) in standard deviations, and bounded."""


class ValidationPatch:
    """Use `recording`, if at all, before `hold_out`; then `loss`, as often as needed."""

    def __init__(self, frames: Frames, calibration: Calibration, factor: int, core: Window) -> None:
        self.calibration, self.core = calibration, core
        camera = Camera(calibration, factor)
        self.cutouts = camera.cut_out(frames, core.grown(HALO))
        self.held = held_out(calibration)
        self._set_up(camera)

    def _set_up(self, camera: Camera) -> None:
        self.tile = Tile(camera, self.cutouts, self.core.grown(HALO))
        # Edge weights would erase fine texture, which would look like blur.
        [prior] = self.calibration.priors
        stationary = (replace(prior, strength=prior.strength / 2, sparsity=0),)
        self.tile.solve(stationary)
        [sensor] = self.calibration.sensors
        if (
            self.tile.has_outliers or sensor.shot or sensor.misfit > 0.1
        ):  # then the first weights are only rough
            self.tile.reweight()
            self.tile.solve(stationary)

    def recording(self) -> BlurredScene:
        """For a trial whose PSF is NO_BLUR."""
        tile, held = self.tile, self.held[:8]
        [channel], [image] = tile.channels, tile.images
        residuals = (channel.values[held] - tile.predict(image, held)) * np.sqrt(channel.weights[held])
        residuals = np.nan_to_num(residuals).clip(-3, 3).reshape(len(held), -1, tile.sampling.width)
        spline = blurred(image, blur_filters(NO_BLUR, np.zeros((1, 2)), tile.grid.factor))[0]
        return BlurredScene(tile.grid.crop(spline, self.core), residuals)

    def hold_out(self, psf: PSF) -> None:
        """Take about a quarter of the frames out of the equations. Later PSFs may be no wider than `psf`."""
        if not self.tile.set_psf(psf):
            self._set_up(self.tile.camera.with_psf(psf))
        tile, held = self.tile, self.held
        [channel] = tile.channels
        weights = channel.weights[held]
        channel.equations.add(channel.values[held], -weights, held)
        inside = np.zeros(tile.grid.window.shape, bool)
        inside[self.core.within(tile.grid.window)] = True
        self.values, self.weights = (
            np.nan_to_num(channel.values[held]),
            weights * inside.ravel()[tile.sampling.cells[held]],
        )
        self.start = initial_estimate(channel.equations)

    def loss(self, psf: PSF, prior: Prior) -> float:
        """The weighted squared error with which the other frames predict those that are held out."""
        tile = self.tile
        tile.set_psf(psf)
        tile.images[0] = self.start  # edge weights remember their past, so each prior starts afresh
        tile.solve((prior,), adaptive=False)
        for _ in range(2 if prior.sparsity else 1):
            tile.solve((prior,))
        errors = tile.predict(tile.images[0], self.held) - self.values
        return float(np.sum(self.weights * errors**2))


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
