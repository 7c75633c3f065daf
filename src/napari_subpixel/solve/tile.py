"""One window of the image, solved from the frames' samples of it. Tiles know nothing of each other."""

import numpy as np

from ..arrays import Array, Window, binned
from ..calibration import Calibration
from ..compiled import kernel
from ..frames import Frames
from ..model.blur import blur_filters, blur_groups, blurred, margin_for, smoothed
from ..model.grid import Grid
from ..model.prior import Prior
from ..model.sampling import Cutouts, cut_out, place, sample
from ..model.sensor import Sensor
from . import outliers
from .edge_prior import edge_weights, penalty, roughness
from .equations import Equations

MODEL_ERROR = 0.05  # share of the image's local contrast by which good samples may miss it
CLIPPED_WEIGHT = np.float32(0.003)
SPRING = np.float32(3)  # times the samples' own weight
FEW_OUTLIERS = 0.002  # share of the samples
DARKEST = 0.1  # the least variance, as a share of that at the mean level


def samples_of(frames: Frames, calibration: Calibration, window: Window) -> Cutouts:
    """Cutouts of a window, without the sensors' stuck pixels and fixed patterns. `frames` are the calibration's."""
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


class Channel:
    """One channel of a tile. Values and images are in light, less the sensor's `level`."""

    def __init__(self, pixels: Array, sensor: Sensor, equations: Equations) -> None:
        self.sensor, self.equations = sensor, equations
        gains = sensor.gains.astype(np.float32)[:, None]
        zeros = (sensor.offsets + sensor.gains * sensor.level).astype(np.float32)[:, None]
        self.values = pixels.reshape(len(pixels), -1) - zeros
        self.values *= 1 / gains
        self.ceilings = ((np.float32(sensor.ceiling) - zeros) * (1 / gains)).ravel()
        self.variances = ((sensor.noise / sensor.gains) ** 2).astype(np.float32)
        self.weights = np.zeros_like(self.values)

    def expectation(self, light: Array, spread: Array | None = None) -> outliers.Expectation:
        """What noise to expect at cells that hold about `light`, (rows, columns), give or take `spread`."""
        shot, variance = self.sensor.shot, np.median(self.variances)
        contrast = np.nan_to_num(outliers.contrast(light))
        # The range over three pixels is about two and a half slopes.
        brightness = 1 + contrast**2 * np.float32((self.sensor.misfit / 2.5) ** 2 / variance)
        extra = (np.float32(MODEL_ERROR) * contrast if spread is None else spread) ** 2
        if shot:
            # Weights that followed the light's own noise would favour dark specks, so few photons are pooled.
            error = shot * np.sqrt(variance / len(self.variances))
            excess = np.nan_to_num(light) * np.float32(shot)
            growth = smoothed(excess, 0.6)
            if error > 0.08:
                pooled = smoothed(excess, round(min(8 * float(error), 3.0), 1))
                growth = np.maximum(pooled, growth - np.float32(1.5 * error) * np.sqrt(np.abs(1 + pooled)))
            brightness += np.maximum(growth, np.float32(DARKEST - 1))
            extra += np.float32(shot * variance) ** 2  # counts of few photons have a long tail
        return outliers.Expectation(self.variances, brightness, extra)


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
        self.nonnegative = nonnegative
        self.groups, extras = blur_groups(calibration.frame_blur)
        self.filters = blur_filters(calibration.psf, extras, factor)
        self.grid = Grid(window, factor, margin_for(self.filters))
        self.placement = place(cutouts, calibration.motion, self.grid)
        self.cutout_width = cutouts.pixels.shape[3]
        self.reference = (
            calibration.reference_position if calibration.reference in calibration.frames else None
        )
        self.channels = [
            Channel(pixels, sensor, Equations(self.grid, self.filters))
            for pixels, sensor in zip(cutouts.pixels, calibration.sensors, strict=True)
        ]
        self._weigh_raw()
        self.images = np.stack([first_guess(channel.equations) for channel in self.channels])

    def solve(self, priors: tuple[Prior, ...], *, adaptive: bool = True) -> list[Array]:
        """Improve the images under edge weights taken from them, or constant ones; return those weights."""
        rough = roughness(self.images, priors, self.grid) if adaptive else None
        used = [edge_weights(rough, prior, self.grid) for prior in priors]
        for channel, image, weights, prior in zip(self.channels, self.images, used, priors, strict=True):
            if prior.floor:
                weights += np.float32(prior.floor * self.grid.factor**2) * channel.equations.density
            stencil, right_side = penalty(weights, self.grid), channel.equations.right_side
            if self.nonnegative:  # a stiff spring holds at zero whatever has gone below
                zero = np.float32(-channel.sensor.level)
                springs = (image < zero) * (SPRING * channel.equations.density)
                stencil.planes[0] += springs.ravel()
                right_side = right_side + springs * zero
            channel.equations.solve(image, stencil, right_side=right_side)
        return used

    def light(self) -> Array:
        """(channels, rows, columns) the images in the reference frame's units."""
        light = (
            self.images
            + np.array([channel.sensor.level for channel in self.channels], np.float32)[:, None, None]
        )
        for image, channel in zip(light, self.channels, strict=True):
            clipped = (
                self.placement.cells[channel.values >= channel.ceilings[:, None]]
                if np.isfinite(channel.sensor.ceiling)
                else ()
            )
            if len(clipped):  # how far the light passed the ceiling is a guess, so it is not shown
                shape, factor = self.grid.window.shape, self.grid.factor
                cells = (
                    np.bincount(clipped[clipped >= 0], minlength=shape[0] * shape[1]).reshape(shape)
                    > len(channel.values) / 4
                )
                near = outliers.around(cells, np.logical_or).repeat(factor, axis=0).repeat(factor, axis=1)
                np.minimum(
                    self.grid.crop(image),
                    np.float32(channel.sensor.ceiling),
                    out=self.grid.crop(image),
                    where=near,
                )
        return np.maximum(light, 0) if self.nonnegative else light

    def refocus(self, calibration: Calibration) -> None:
        """Change to a narrower PSF. The samples' sums do not depend on it."""
        self.filters = blur_filters(calibration.psf, blur_groups(calibration.frame_blur)[1], self.grid.factor)
        for channel in self.channels:
            channel.equations.use(self.filters)

    def predict(self, image: Array, frames: Array | slice = slice(None)) -> Array:
        """(frames, samples) what the frames would record of an image."""
        return sample(blurred(image, self.filters), self.groups[frames], self.placement.places[frames])

    def reweigh(self) -> float:
        """Weigh the samples by their residuals. Returns the share of the weight that has moved."""
        cells, shape = self.placement.cells, self.grid.window.shape
        verdicts = []
        for channel, image in zip(self.channels, self.images, strict=True):
            residuals = self.predict(image)
            np.subtract(channel.values, residuals, out=residuals)
            light = binned(self.grid.crop(image), self.grid.factor)
            expected = channel.expectation(light)
            centre, _ = outliers.consensus(residuals, cells, shape)
            if self.reference is not None:
                centre = outliers.follow_reference(centre, residuals, cells, expected, self.reference)
            trusted = outliers.trust(residuals, cells, self.cutout_width, centre, expected, areas=True)
            verdicts.append((trusted, expected, residuals))
        return self._apply(verdicts)

    def _weigh_raw(self) -> None:
        """Drop gross outliers only: without an image, aliasing still looks like disagreement."""
        cells, verdicts = self.placement.cells, []
        for channel in self.channels:
            median, spread = outliers.consensus(channel.values, cells, self.grid.window.shape)
            expected = channel.expectation(median, spread)
            trusted = outliers.trust(channel.values, cells, self.cutout_width, median, expected, areas=False)
            verdicts.append((trusted, expected, None))
        doubted = max(
            np.count_nonzero((trusted > 0) & (trusted < 0.5)) / trusted.size for trusted, _, _ in verdicts
        )
        self.doubted = doubted > FEW_OUTLIERS
        self._apply(verdicts)

    def _apply(self, verdicts: list) -> float:
        if len(verdicts) > 1:  # one verdict for all channels, or ghosts would leave coloured fringes
            shared = np.min([np.where(trusted > 0, trusted, 1) for trusted, _, _ in verdicts], axis=0)
            verdicts = [(shared * (trusted > 0), *rest) for trusted, *rest in verdicts]
        moved = 0.0
        for channel, (trusted, expected, residuals) in zip(self.channels, verdicts, strict=True):
            share = _update_weights(
                channel.weights,
                trusted,
                self.placement.cells,
                (expected.frames, expected.brightness.ravel()),
                (channel.values, channel.ceilings, channel.values if residuals is None else residuals),
                residuals is None,
            )
            channel.equations.add(channel.values, trusted, self.placement.places, self.groups)
            moved = max(moved, share)
        return moved


def first_guess(equations: Equations) -> Array:
    """A local mean of the samples. Holes, and the margin, take the mean of what lies nearest."""
    grid = equations.grid
    planes = np.stack([equations.sums.sum(axis=0), equations.totals().sum(axis=0)])
    image = grid.zeros()
    image[grid.live_rows] = _filled(smoothed(planes[:, grid.live_rows], grid.factor / 2))
    return image


def _filled(planes: Array) -> Array:
    """The ratio of sums to totals, (2, rows, columns), from ever wider blocks where the totals vanish."""
    sums, totals = planes
    trickle = np.float32(max(1e-4 * totals.max(), 1e-35))
    if totals.min() >= trickle or totals.size == 1:
        return sums / (totals + trickle * 1e-3)
    rows, columns = totals.shape
    padded = np.zeros((2, rows + -rows % 4, columns + -columns % 4), np.float32)
    padded[:, :rows, :columns] = planes
    wider = _filled(binned(padded, 4)).repeat(4, axis=1).repeat(4, axis=0)[:rows, :columns]
    return (sums + trickle * wider) / (totals + trickle)


@kernel
def _update_weights(
    weights: Array, trusted: Array, cells: Array, noise: tuple, clipping: tuple, raw: bool
) -> float:
    """Set `weights` from the trust and the noise, and leave their change in `trusted`."""
    variances, brightness = noise
    values, ceilings, residuals = clipping
    precisions = np.float32(1) / brightness
    moved = total = np.float32(1e-30)
    for frame in range(len(weights)):
        precision, ceiling = np.float32(1) / variances[frame], ceilings[frame]
        for i in range(weights.shape[1]):
            new = trusted[frame, i] * precision * precisions[np.uint32(max(cells[frame, i], np.int32(0)))]
            # A clipped sample only says that the light was at least so bright.
            if (values[frame, i] >= ceiling) & (raw | (residuals[frame, i] < 0)):
                new *= CLIPPED_WEIGHT
            change = new - weights[frame, i]
            weights[frame, i], trusted[frame, i] = new, change
            moved += abs(change)
            total += new
    return moved / total
