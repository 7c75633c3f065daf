"""The scene as the sharpest frames record it: on a fine grid, but with its blur left in."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Window
from ..calibration import Calibration
from ..frames import Frames
from ..model.blur import blur_filters, blurred
from ..model.psf import GaussianPSF
from ..solve.tile import Tile, samples_of
from .patches import HALO

NO_BLUR = GaussianPSF(0.15, aperture=0.5)  # passes every frequency that a camera might


@dataclass(frozen=True, eq=False)
class Recording:
    spline: Array
    """Spline coefficients on a patch's fine pixels."""
    residuals: Array
    """(a few frames, rows, columns) in standard deviations, and bounded."""


def record(frames: Frames, calibration: Calibration, factor: int, core: Window) -> Recording:
    """Solve a patch under a stationary prior. Edge weights would erase fine texture, which would look like blur."""
    window = core.grown(HALO)
    tile = Tile(samples_of(frames, calibration, window), replace(calibration, psf=NO_BLUR), window, factor)
    [channel], [image], [prior] = tile.channels, tile.images, calibration.priors
    weak = (replace(prior, strength=prior.strength / 2, sparsity=0),)
    tile.solve(weak, adaptive=False)
    if tile.doubted:
        tile.reweigh()
        tile.solve(weak)
    few = np.arange(0, len(frames), -(-len(frames) // 5))
    residuals = (channel.values[few] - tile.predict(image, few)) * np.sqrt(channel.weights[few])
    spline = blurred(image, blur_filters(NO_BLUR, np.zeros((1, 2)), factor))[0]
    return Recording(
        tile.grid.crop(spline, core).copy(),
        np.nan_to_num(residuals).clip(-3, 3).reshape(len(few), -1, tile.cutout_width),
    )
