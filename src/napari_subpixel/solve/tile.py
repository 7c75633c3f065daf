"""One window of the image, solved from the frames' samples of it. Tiles know nothing of each other."""

from typing import Any

import numpy as np

from ..base.arrays import Array, Window
from ..model.blur import margin_for, smoothed
from ..model.camera import ALL, Camera
from ..model.prior import Prior
from ..model.psf import PSF, width_of
from ..model.sampling import Cutouts
from . import robust
from .channel import Channel, RobustWeights
from .components import Components
from .edge_prior import TYPICAL_ROUGHNESS, edge_weights, penalty, roughness
from .emission_prior import emission_weights
from .ground import Ground
from .image_solver import solve_bounded
from .initial_estimate import initial_estimate
from .reweighting import weights_from_residuals, weights_from_values

ROUGHLY: dict[str, Any] = {"tolerance": 0.15, "fewest": 2}
PATIENTLY: dict[str, Any] = {"fewest": 10, "most": 12}  # weights that span many decades slow the iterations
FLUX_SCALE = 1.5  # sigma, in input pixels
# The fallback sets in as the share of the samples that is lost rises over this span.
FALLBACK_START, FALLBACK_SPAN = np.float32(0.3), np.float32(0.4)
FALLBACK_WEAKENING, FALLBACK_FLOOR = np.float32(7), np.float32(0.004)  # of the edge prior; as `Prior.floor`
ZIP_SMOOTHING = 0.85  # sigma, in input pixels
# The local mean square, in variances, that skewed noise reaches. Less weight there would cost light.
LONG_TAIL = 3.0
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
        self.flowing = calibration.motion.field is not None
        """Whether the motion is dense. Then it is always a little wrong, and most where things move."""
        self.channels = [
            Channel(pixels, sensor, camera.normal_equations(self.sampling))
            for pixels, sensor in zip(cutouts.pixels, calibration.sensors, strict=True)
        ]
        self.mosaic = len(self.channels) > 1 and all(channel.sparse for channel in self.channels)
        self.sparse = any(channel.sparse for channel in self.channels)
        """If so, as in a mosaic, too few frames see a cell for their consensus to keep outliers out."""
        self.has_outliers = False
        """Whether the last reweighting found more than a few."""
        self.unsupported: Array | None = None
        """If it did: on the grid, the share of the samples that disagree grossly."""
        self._apply([weights_from_values(channel) for channel in self.channels])
        self.images = np.stack([initial_estimate(channel.equations) for channel in self.channels])
        """(channels, *grid.shape) light less each sensor's `level`."""
        self.changes: list[float] = []
        """The mean square by which each solve moved the images."""

    def solve(self, priors: tuple[Prior, ...], *, adaptive: bool = True) -> list[Array]:
        """Improve the images under edge weights taken from them, and return each component's weights.

        Without `adaptive` the weights are constant, and the images are only roughly solved, as a start.
        """
        grid, fallback, change, used = self.grid, self._fallback(), self.images.copy(), []
        plain = not adaptive or all(prior.emission for prior in priors)
        rough = None if plain else roughness(self._guide(), priors, grid)
        # Where few frames agree, the prior turns into a plain one, which draws no plateaus or patterns.
        if rough is not None and fallback is not None:
            rough += np.float32(TYPICAL_ROUGHNESS) * fallback
        parts = self.components(priors)
        for number, (image, prior) in enumerate(zip(parts.images, parts.priors, strict=True)):
            channel, equations = self.channels[number], parts.equations(number)
            second, effort = None, {} if adaptive else ROUGHLY
            lowest = None if parts.mixed else self._zero(channel)
            if prior.emission:
                ground, effort = Ground.of(image, channel, lowest), PATIENTLY
                lowest = ground.bound(image)
                weights, second = emission_weights(image, ground, prior, fallback)
            else:
                weights = edge_weights(rough, prior, grid)
                if fallback is not None:
                    weights /= 1 + (FALLBACK_WEAKENING - 1) * fallback
            if fallback is not None or prior.floor:
                floor = np.float32(prior.floor) + (0 if fallback is None else FALLBACK_FLOOR * fallback)
                weights += floor * np.float32(grid.factor**2) * equations.density
            solve_bounded(equations, image, penalty(weights, grid, second), lowest, **effort)
            used.append(weights)
        self.images = parts.as_channels()
        change = self.grid.crop(np.subtract(change, self.images, out=change))
        self.changes.append(float(np.einsum("ijk,ijk", change, change)) / change.size)
        return used

    def components(self, priors: tuple[Prior, ...]) -> Components:
        """Emission has a background in each channel, so its channels stay as they are."""
        glows = any(prior.emission for prior in priors)
        return Components(
            self.channels, self.images, priors, None if glows else self.camera.calibration.correlation
        )

    def reweight(self, *, rough: bool = False) -> None:
        """One round of IRLS: weigh the samples by their residuals.

        What a `rough` image lacks is not the frames' error, so then only what they disagree on counts.
        """
        allowance = 0 if self.flowing else np.inf if rough and not self.sparse else LONG_TAIL
        pairs = zip(self.channels, self.images, strict=True)
        self._apply(
            [
                weights_from_residuals(one, image, self.predict(image), self.reference, allowance)
                for one, image in pairs
            ]
        )

    def restore_flux(self, priors: tuple[Prior, ...]) -> None:
        """Give back, at a coarse scale, the light that the prior has taken from bright places.

        The solve keeps the weighted sum of the light, and so loses some where bright samples weigh less.
        """
        grid = self.grid
        for channel, image, prior in zip(self.channels, self.images, priors, strict=True):
            if prior.emission:
                ground = Ground.of(image, channel, self._zero(channel))
                ground.bound(image)
                scale = 2 * max(width_of(self.camera.calibration.psf), 1) * grid.factor
                ground.add_light(image, grid.enlarge(channel.mean_residuals(self.predict(image))), scale)
            elif channel.sensor.shot or channel.sensor.misfit:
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
        grid, light, fallback = self.grid, self.images.copy(), self._fallback()
        for image, channel in zip(light, self.channels, strict=True):
            if np.isfinite(channel.sensor.ceiling):
                low, high = grid.enlarge(np.array(channel.limits()))
                grid.crop(image)[:] = np.fmin(np.fmax(grid.crop(image), low), high)
            if fallback is not None and self.reference is not None and not channel.sparse:
                # One frame cannot vouch for halos, such as would ring round a caption.
                low, high = grid.enlarge(np.array(channel.range_of(self.reference)))
                inner = grid.crop(image)
                # This sets in before the plain prior does.
                firmly = np.minimum(4 * np.sqrt(grid.crop(fallback)), 1)
                inner += firmly * (np.fmin(np.fmax(inner, low), high) - inner)
            if self.nonnegative:
                np.maximum(image, self._zero(channel), out=image)
        return light + self.camera.levels

    def _guide(self) -> Array:
        """The images that set the edge weights.

        If each colour of a mosaic falls on the same sites in every frame, nothing tells a zip from detail.
        It must then not earn itself low weights.
        """
        if not self.mosaic:
            return self.images
        calibration = self.camera.calibration
        phases = np.exp(1j * np.pi * calibration.motion.shifts(calibration.frame_shape)).mean(axis=0)
        sigma = round(ZIP_SMOOTHING * self.grid.factor * float(np.abs(phases).min()) ** 4, 1)
        return np.ascontiguousarray(smoothed(self.images, sigma)) if sigma else self.images

    def _zero(self, channel: Channel) -> Any:
        """The value of no light, if the image may not fall below it."""
        return np.float32((channel.sensor.offset or 0) - channel.sensor.level) if self.nonnegative else None

    def _fallback(self) -> Array | None:
        """On the grid, from 0 to 1 where the reference frame stands alone."""
        return (
            None
            if self.unsupported is None
            else np.clip((self.unsupported - FALLBACK_START) / FALLBACK_SPAN, 0, 1) ** 2
        )

    def _lost(self, factors: Array) -> Array:
        """On the grid, the share of the samples that these factors take away."""
        window = self.grid.window
        lost = robust.lost_shares(factors, self.sampling.cells, window.area).reshape(window.shape)
        return self.grid.embed(self.grid.enlarge(smoothed(lost, 1.0)))

    def _apply(self, weights: list[RobustWeights]) -> None:
        if len(weights) > 1:  # the channels share their outliers, or ghosts would leave coloured fringes
            shared = np.min([np.where(own.factors > 0, own.factors, 1) for own in weights], axis=0)
            if self.mosaic:  # the other colours lie in the next pixels
                lost = smoothed((1 - shared).reshape(len(shared), -1, self.sampling.width), 1.0)
                shared = np.minimum(shared, np.clip(2 - 4 * lost, 0.01, 1).reshape(shared.shape) ** 2)
            weights = [own._replace(factors=shared * (own.factors > 0)) for own in weights]
        factors = weights[0].factors
        outliers = int(np.count_nonzero((factors > 0) & (factors < 0.5)))
        self.has_outliers, self.unsupported = outliers > FEW_OUTLIERS * factors.size, None
        agreements = [own.agreement for own in weights if own.agreement is not None]
        if self.has_outliers and weights[0].residuals is not None:
            self.unsupported = self._lost(agreements[0] if agreements else factors)
        for channel, own in zip(self.channels, weights, strict=True):
            channel.reweight(own)
