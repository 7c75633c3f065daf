"""How alike the channels are: the colours of one picture have their edges in the same places."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..base.arrays import Array, binned
from ..data.frames import Frames
from ..model.blur import without_gaps
from ..model.calibration import Calibration
from ..model.prior import Prior
from ..model.sensor import Sensor
from .patches import Patches

ALIKE = 0.6  # the mean correlation from which channels are colours, and not separate stains
INDEPENDENT = 0.02  # share of a channel's detail that is always taken to be its own


def gradient_covariance(frames: Frames, patches: Patches) -> Array:
    """(channels, channels) without noise, and in no particular unit."""
    products = np.zeros((frames.channels, frames.channels))
    for window in patches.windows:
        picture = frames.read(patches.reference, window)
        if frames.cfa:  # each colour has aliases of its own
            picture = ndimage.gaussian_filter(without_gaps(picture), 1.2, axes=(1, 2))
        picture = binned(picture, 2).astype(float)
        for lines in (picture, picture.swapaxes(1, 2)):
            # Noise does not repeat from one line to the next, and a real gradient does.
            steps = np.nan_to_num(np.diff(lines, axis=2))
            products += np.einsum("iyx,jyx->ij", steps[:, 1:], steps[:, :-1])
    return products + products.T


def correlation_of(covariance: Array) -> Array:
    """A flat channel, such as alpha, correlates with none."""
    powers = covariance.diagonal()
    scales = np.divide(1, np.sqrt(np.abs(powers)), where=powers > 0, out=0 * powers)
    sizes, axes = np.linalg.eigh(covariance * np.outer(scales, scales))
    mended = axes * np.maximum(sizes, 0) @ axes.T + INDEPENDENT * np.eye(len(sizes))
    return mended / np.sqrt(np.outer(mended.diagonal(), mended.diagonal()))


def colour_priors(grey: Calibration, sensors: list[Sensor], covariance: Array, shares: Array) -> list[Prior]:
    """The prior of the colours' mix, in each colour's own units."""
    # The slopes' ratios are the colour of most edges. Where they are wrong, a mosaic's edges get zips.
    [prior], mixed = grey.priors, shares @ covariance @ shares
    slopes = np.sqrt(np.maximum(covariance.diagonal() / mixed, 1e-6) if mixed > 0 else np.ones(len(shares)))
    # The solver takes the colours' errors for independent, but in video they are much the same.
    independent = shares**2 @ [np.median(sensor.light_variances) for sensor in sensors]
    inflation = np.clip(np.median(grey.sensors[0].light_variances) / independent, 1, len(shares))
    strength = float(prior.strength * inflation)
    return [replace(prior, slope=float(prior.slope * slope), strength=strength) for slope in slopes]


def are_colours(correlation: Array) -> bool:
    pairs = correlation[np.triu_indices(len(correlation), 1)]
    pairs = pairs[np.abs(pairs) > 1e-9]
    return bool(len(pairs) and pairs.mean() > ALIKE)
