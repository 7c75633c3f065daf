"""The PSF, measured on a scene that has sharp edges.

The frames fix only the blurred scene, so the blur has to come from what such scenes are like: their sharpest
edges are steps, and their power falls with frequency at a usual rate. Each gives a width, and their errors
differ, so the two are averaged.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from ...base.arrays import Array
from ...model.psf import DiffractionPSF, GaussianPSF
from ...model.spline import spline_transfer
from .edge_profiles import Fits, edge_cuts, fit_cuts
from .evidence import FACTOR

WIDTHS = np.geomspace(0.18, 1.8, 40)  # sigma of all the blur together, in input pixels
GAUSSIANS = tuple(GaussianPSF(float(width), 0) for width in WIDTHS)
LENSES = tuple(DiffractionPSF(float(cutoff)) for cutoff in np.geomspace(0.25, 2, 32))
SHARPEST = 0.15  # the share of the edges that sets the width
USUAL_DECAY = 2.5  # power falls as the frequency to this exponent
BANDS = (0.3, 0.6)  # cycles per input pixel at which the power is compared


def measure_psf(scenes: Sequence[Array]) -> tuple[Array, DiffractionPSF | None] | None:
    """From spline coefficients: all the blur's variance on each axis, and the lens if it is clearly one.

    None if there are hardly any edges.
    """
    cuts, normals = edge_cuts(scenes, FACTOR)
    if len(cuts) < 5:
        return None
    plain, fits = (fit_cuts(cuts, GAUSSIANS, reach) for reach in (2.5, 1.5))
    # A wide blur needs longer cuts, and leaves only noise in the usual bands.
    scale = float(np.clip(_width(fits, 1) / 0.55, 1, 3))
    if scale > 1.4:
        fits = plain
    by_edges = _width(fits, 1) ** 2
    by_power = _variance_by_power(scenes, np.array(BANDS) / scale)
    variances = np.full(2, min((by_edges + by_power) / 2, 1.6 * by_edges))
    # Scenes have directions of their own, so only a large difference between the axes is believed.
    shares = normals.T**12
    by_axis = np.array([_width(fits, share) ** 2 for share in shares])
    unequal = (
        by_axis.max() > 2 * by_axis.min() + 0.03 and (shares @ fits.weights).min() > 0.1 * fits.weights.sum()
    )
    if unequal:
        return min(variances[0], by_axis.min()) + 0.7 * (by_axis - by_axis.min()), None
    lens = fit_cuts(cuts, LENSES, 2.5)
    sharpest = LENSES[-round(_low_quantile(-lens.choices, lens.weights))]
    # A lens also lowers coarse contrast, so taking one by mistake is costly.
    clearly = lens.score(0.005) > 1.5 * plain.score(0.005) and sharpest.cutoff < 1.5
    return variances, sharpest if clearly else None


def _width(fits: Fits, shares: Array | float) -> float:
    """That of the sharpest edges, when each counts by its share."""
    return float(np.interp(_low_quantile(fits.choices, fits.weights * shares), range(len(WIDTHS)), WIDTHS))


def _low_quantile(choices: Array, weights: Array) -> float:
    """Between the whole numbers, so that it changes smoothly with the weights."""
    totals = np.bincount(choices - choices.min(), weights + 1e-9 * weights.max()).cumsum()
    return float(
        choices.min()
        + np.interp(SHARPEST * totals[-1], np.append(0, totals), np.arange(len(totals) + 1))
        - 0.5
    )


def _variance_by_power(scenes: Sequence[Array], bands: Array) -> float:
    """The blur that makes the power fall faster than usual between two frequencies."""
    powers = np.full((2, 2), 1e-30)
    for spline in scenes:
        rows, columns, power = _power(spline)
        power *= np.outer(spline_transfer(rows), spline_transfer(columns)) ** 2
        radii = np.hypot(rows[:, None], columns) * FACTOR
        counts = np.where(columns > 0, 2, 1)  # half of the spectrum is not stored
        for band, middle in enumerate(bands):
            shares = (np.abs(radii - middle) < bands[0] / 6) * counts
            powers[:, band] += np.sum(shares * power), shares.sum()
    low, high = powers[0] / powers[1]
    excess = np.log(low / high) - USUAL_DECAY * np.log(bands[1] / bands[0])
    return float(excess / (4 * np.pi**2 * (bands[1] ** 2 - bands[0] ** 2)))


def _power(images: Array) -> tuple[Array, Array, Array]:
    """The frequencies of the rows and columns, and the power of tapered images."""
    rows, columns = images.shape[-2:]
    taper = np.outer(np.hanning(rows), np.hanning(columns)).astype(np.float32)
    shape = [fft.next_fast_len(size, real=True) for size in (rows, columns)]
    spectrum = fft.rfft2((images - images.mean(axis=(-2, -1), keepdims=True)) * taper, shape)
    return fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]), np.abs(spectrum).astype(float) ** 2 / taper.size
