"""One window of the image, solved from the frames' samples of it. Tiles know nothing of each other."""

from typing import Any

import numpy as np

from ..arrays import Array, Window, binned
from ..calibration import Calibration
from ..frames import Frames
from ..model.blur import blur_filters, blur_groups, blurred, margin_for, smoothed
from ..model.grid import Grid
from ..model.prior import Prior
from ..model.psf import PSF
from ..model.sampling import Cutouts, cut_out, place, sample
from . import outliers
from .channel import Channel, Verdict
from .edge_prior import edge_weights, penalty, roughness
from .equations import Equations
from .first_guess import first_guess

SPRING = np.float32(3)  # that holds the image at zero, in times the samples' own weight
ROUGHLY: dict[str, Any] = {"tolerance": 0.15, "fewest": 2}
FLUX_SCALE = 1.5  # sigma, in input pixels
FEW_OUTLIERS = 0.002  # share of the samples


def samples_of(frames: Frames, calibration: Calibration, window: Window) -> Cutouts:
    """Cutouts of the calibration's frames, without the sensors' stuck pixels and fixed patterns."""
    cutouts = cut_out(frames, calibration.motion, window)
    corners, size = cutouts.corners, cutouts.pixels.shape[2:]
    for pixels, sensor in zip(cutouts.pixels, calibration.sensors, strict=True):
        if sensor.stuck is not None:
            near = ((sensor.stuck >= corners.min(axis=0)) & (sensor.stuck < corners.max(axis=0) + size)).all(
                axis=1
            )
            local = sensor.stuck[near] - corners[:, None]
            inside = ((local >= 0) & (local < size)).all(axis=2)
            pixels[np.nonzero(inside)[0], *local[inside].T] = np.nan
        if sensor.pattern is not None:
            for frame, corner in zip(pixels, corners, strict=True):
                cut = Window(*corner, *(corner + size))
                if (known := cut.clipped(calibration.window)).area:
                    part, offsets = frame[known.within(cut)], sensor.pattern[known.within(calibration.window)]
                    np.subtract(part, offsets, out=part, where=part < sensor.ceiling)
    return cutouts


class Tile:
    """The samples of a window, their weights, and the image so far.

    `calibration` describes just the frames in `cutouts`; its reference need not be among them.
    """

    def __init__(
        self,
        cutouts: Cutouts,
        calibration: Calibration,
        window: Window,
        factor: int,
        *,
        nonnegative: bool = False,
    ) -> None:
        self.nonnegative, self.psf = nonnegative, calibration.psf
        self.groups, self.extra_blur = blur_groups(calibration.frame_blur)
        self.filters = blur_filters(self.psf, self.extra_blur, factor)
        self.grid = Grid(window, factor, margin_for(self.filters))
        self.placement = place(cutouts, calibration.motion, self.grid)
        self.cutout_width = cutouts.pixels.shape[3]
        present = calibration.reference in calibration.frames
        self.reference = calibration.reference_position if present else None
        self.channels = [
            Channel(pixels, sensor, Equations(self.grid, self.filters))
            for pixels, sensor in zip(cutouts.pixels, calibration.sensors, strict=True)
        ]
        self.doubted = False
        """Whether the last weighing found more than a few outliers."""
        self._weigh([self._raw_verdict(channel) for channel in self.channels])
        self.images = np.stack([first_guess(channel.equations) for channel in self.channels])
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
            stencil, right_side = penalty(weights, self.grid), equations.right_side
            if self.nonnegative:
                zero = np.float32(-channel.sensor.level)
                springs = (image < zero) * (SPRING * equations.density)
                stencil.planes[0] += springs.ravel()
                right_side = right_side + springs * zero
            effort = {} if adaptive else ROUGHLY
            equations.solve(image, stencil, right_side=right_side, **effort)
        change = self.grid.crop(np.subtract(change, self.images, out=change))
        self.changes.append(float(np.einsum("ijk,ijk", change, change)) / change.size)
        return used

    def restore_flux(self) -> None:
        """Give back, at a coarse scale, the light that the prior has taken from bright places.

        The solve keeps the weighted sum of the light, and so loses some where bright samples weigh less.
        """
        grid = self.grid
        for channel, image in zip(self.channels, self.images, strict=True):
            if channel.sensor.shot or channel.sensor.misfit:
                owed = channel.mean_residuals(self.predict(image), self.placement.cells, grid.window.shape)
                owed = owed.repeat(grid.factor, axis=0).repeat(grid.factor, axis=1)
                grid.crop(image)[:] += smoothed(owed, FLUX_SCALE * grid.factor)

    def reweigh(self) -> None:
        """Weigh the samples by their residuals."""
        self._weigh([self._verdict(*pair) for pair in zip(self.channels, self.images, strict=True)])

    def refocus(self, psf: PSF) -> bool:
        """Change the PSF, on which the samples' sums do not depend, unless it is too wide for the margin."""
        filters = blur_filters(psf, self.extra_blur, self.grid.factor)
        if margin_for(filters) > self.grid.margin:
            return False
        if psf != self.psf:
            self.psf, self.filters = psf, filters
            for channel in self.channels:
                channel.equations.use(filters)
        return True

    def predict(self, image: Array, frames: Array | slice = slice(None)) -> Array:
        """(frames, samples) what the frames would record of an image."""
        return sample(blurred(image, self.filters), self.groups[frames], self.placement.places[frames])

    def light(self) -> Array:
        """(channels, rows, columns) the images in the reference frame's units."""
        grid, light = self.grid, self.images.copy()
        for image, channel in zip(light, self.channels, strict=True):
            if np.isfinite(channel.sensor.ceiling):
                limits = np.array(channel.limits(self.placement.cells, grid.window.shape))
                low, high = limits.repeat(grid.factor, axis=1).repeat(grid.factor, axis=2)
                grid.crop(image)[:] = np.fmin(np.fmax(grid.crop(image), low), high)
            image += np.float32(channel.sensor.level)
        return np.maximum(light, 0) if self.nonnegative else light

    def _raw_verdict(self, channel: Channel) -> Verdict:
        """Doubt gross outliers only: without an image, aliasing still looks like disagreement."""
        cells = self.placement.cells
        median, spread = outliers.consensus(channel.values, cells, self.grid.window.shape)
        expected = channel.expectation(median, spread)
        trusted = outliers.trust(channel.values, cells, self.cutout_width, median, expected, areas=False)
        return Verdict(trusted, expected, None)

    def _verdict(self, channel: Channel, image: Array) -> Verdict:
        cells, residuals = self.placement.cells, self.predict(image)
        np.subtract(channel.values, residuals, out=residuals)
        expected = channel.expectation(binned(self.grid.crop(image), self.grid.factor))
        centre, _ = outliers.consensus(residuals, cells, self.grid.window.shape)
        if self.reference is not None:
            centre = outliers.follow_reference(centre, residuals, cells, expected, self.reference)
        trusted = outliers.trust(residuals, cells, self.cutout_width, centre, expected, areas=True)
        return Verdict(trusted, expected, residuals)

    def _weigh(self, verdicts: list[Verdict]) -> None:
        if len(verdicts) > 1:  # one verdict for all channels, or ghosts would leave coloured fringes
            shared = np.min(
                [np.where(verdict.trusted > 0, verdict.trusted, 1) for verdict in verdicts], axis=0
            )
            verdicts = [verdict._replace(trusted=shared * (verdict.trusted > 0)) for verdict in verdicts]
        trusted = verdicts[0].trusted
        self.doubted = int(np.count_nonzero((trusted > 0) & (trusted < 0.5))) > FEW_OUTLIERS * trusted.size
        for channel, verdict in zip(self.channels, verdicts, strict=True):
            channel.weigh(verdict, self.placement, self.groups)
