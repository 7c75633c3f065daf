"""One window of the image, solved from the frames' samples of it. Tiles know nothing of each other."""

from typing import Any

import numpy as np

from ..base.arrays import Array, Window, binned
from ..model.blur import margin_for, smoothed
from ..model.camera import ALL, Camera
from ..model.prior import Prior
from ..model.psf import PSF
from ..model.sampling import Cutouts
from . import robust
from .channel import Channel, RobustWeights
from .edge_prior import edge_weights, penalty, roughness
from .image_solver import solve_image
from .initial_estimate import initial_estimate

BOUND_PENALTY = np.float32(3)  # on values below zero, in times the samples' own weight
ROUGHLY: dict[str, Any] = {"tolerance": 0.15, "fewest": 2}
FLUX_SCALE = 1.5  # sigma, in input pixels
FEW_OUTLIERS = 0.002  # share of the samples


class Tile:
    """The samples of a window, their weights, and the image so far.

    `cutouts` hold all of the camera's frames. Its reference frame need not be among them.
    """

    def __init__(
        self, camera: Camera, cutouts: Cutouts, window: Window, *, nonnegative: bool = False
    ) -> None:
        calibration = camera.calibration
        self.camera, self.grid, self.nonnegative = camera, camera.grid(window), nonnegative
        self.sampling = camera.sampling(cutouts, self.grid)
        self.reference = (
            calibration.reference_position if calibration.reference in calibration.frames else None
        )
        self.channels = [
            Channel(pixels, sensor, camera.normal_equations(self.sampling))
            for pixels, sensor in zip(cutouts.pixels, calibration.sensors, strict=True)
        ]
        self.has_outliers = False
        """Whether the last reweighting found more than a few."""
        self._apply([self._weights_from_values(channel) for channel in self.channels])
        self.images = np.stack([initial_estimate(channel.equations) for channel in self.channels])
        """(channels, *grid.shape) light less each sensor's `level`."""
        self.changes: list[float] = []
        """The mean square by which each solve moved the images."""

    def solve(self, priors: tuple[Prior, ...], *, adaptive: bool = True) -> list[Array]:
        """Improve the images under edge weights taken from them, and return each channel's weights.

        Without `adaptive` the weights are constant, and the images are only roughly solved, as a start.
        """
        rough = roughness(self.images, priors, self.grid) if adaptive else None
        used = [edge_weights(rough, prior, self.grid) for prior in priors]
        change = self.images.copy()
        for channel, image, weights, prior in zip(self.channels, self.images, used, priors, strict=True):
            equations = channel.equations
            if prior.floor:
                weights += np.float32(prior.floor * self.grid.factor**2) * equations.density
            stencil, right_hand_side = penalty(weights, self.grid), equations.right_hand_side
            if self.nonnegative:
                zero = np.float32(-channel.sensor.level)
                active = (image < zero) * (BOUND_PENALTY * equations.density)
                stencil.planes[0] += active.ravel()
                right_hand_side = right_hand_side + active * zero
            effort = {} if adaptive else ROUGHLY
            solve_image(equations, image, stencil, right_hand_side=right_hand_side, **effort)
        change = self.grid.crop(np.subtract(change, self.images, out=change))
        self.changes.append(float(np.einsum("ijk,ijk", change, change)) / change.size)
        return used

    def reweight(self) -> None:
        """One round of IRLS: weigh the samples by their residuals."""
        pairs = zip(self.channels, self.images, strict=True)
        self._apply([self._weights_from_residuals(*pair) for pair in pairs])

    def restore_flux(self) -> None:
        """Give back, at a coarse scale, the light that the prior has taken from bright places.

        The solve keeps the weighted sum of the light, and so loses some where bright samples weigh less.
        """
        grid = self.grid
        for channel, image in zip(self.channels, self.images, strict=True):
            if channel.sensor.shot or channel.sensor.misfit:
                lost = grid.enlarge(channel.mean_residuals(self.predict(image)))
                grid.crop(image)[:] += smoothed(lost, FLUX_SCALE * grid.factor)

    def set_psf(self, psf: PSF) -> bool:
        """Change the PSF and keep the samples' sums. False if it is too wide for the grid's margin."""
        if psf != self.camera.calibration.psf:
            camera = self.camera.with_psf(psf)
            if margin_for(camera.filters) > self.grid.margin:
                return False
            self.camera = camera
            for channel in self.channels:
                channel.equations.set_blur(camera.filters)
        return True

    def predict(self, image: Array, frames: Array | slice = ALL) -> Array:
        """(frames, samples) what the frames would record of an image."""
        return self.camera.predict(image, self.sampling, frames)

    def light(self) -> Array:
        """(channels, *grid.shape) the images in the reference frame's units."""
        grid, light = self.grid, self.images.copy()
        for image, channel in zip(light, self.channels, strict=True):
            if np.isfinite(channel.sensor.ceiling):
                low, high = grid.enlarge(np.array(channel.limits()))
                grid.crop(image)[:] = np.fmin(np.fmax(grid.crop(image), low), high)
        light += self.camera.levels
        return np.maximum(light, 0) if self.nonnegative else light

    def _weights_from_values(self, channel: Channel) -> RobustWeights:
        """These reject only gross outliers: without an image, aliasing still looks like disagreement."""
        cells, width = self.sampling.cells, self.sampling.width
        median, spread = robust.consensus(channel.values, cells, channel.shape)
        expected = channel.expected_variance(median, spread)
        factors = robust.robust_weights(channel.values, cells, width, median, expected, areas=False)
        return RobustWeights(factors, expected, None)

    def _weights_from_residuals(self, channel: Channel, image: Array) -> RobustWeights:
        cells, width, residuals = self.sampling.cells, self.sampling.width, self.predict(image)
        np.subtract(channel.values, residuals, out=residuals)
        expected = channel.expected_variance(binned(self.grid.crop(image), self.grid.factor))
        centre, _ = robust.consensus(residuals, cells, channel.shape)
        if self.reference is not None:
            centre = robust.follow_reference(centre, residuals, cells, expected, self.reference)
        factors = robust.robust_weights(residuals, cells, width, centre, expected, areas=True)
        return RobustWeights(factors, expected, residuals)

    def _apply(self, weights: list[RobustWeights]) -> None:
        if len(weights) > 1:  # the channels share their outliers, or ghosts would leave coloured fringes
            shared = np.min([np.where(own.factors > 0, own.factors, 1) for own in weights], axis=0)
            weights = [own._replace(factors=shared * (own.factors > 0)) for own in weights]
        factors = weights[0].factors
        outliers = int(np.count_nonzero((factors > 0) & (factors < 0.5)))
        self.has_outliers = outliers > FEW_OUTLIERS * factors.size
        for channel, own in zip(self.channels, weights, strict=True):
            channel.reweight(own)
