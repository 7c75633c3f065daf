"""The PSF, estimated from the scene as the frames record it.

The frames fix only the blurred scene, so the blur has to come from what scenes are like: their sharpest
edges are steps, and their power falls with frequency at a usual rate. Each gives a width, and their errors
differ, so the two are averaged. A PSF that is too wide makes the image ring, while one that is too narrow
only leaves it a little soft, so both estimates err narrow.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import fft

from ...base.arrays import Array
from ...model.psf import PSF, DiffractionPSF, GaussianPSF
from ...model.spline import spline_transfer
from ..cross_validation import BlurredScene
from .edge_profiles import Fits, edge_cuts, fit_cuts

WIDTHS = np.geomspace(0.18, 1.8, 40)  # sigma of all the blur together, in input pixels
LENSES = tuple(DiffractionPSF(float(cutoff)) for cutoff in np.geomspace(0.25, 2, 32))
SHARPEST = 0.15  # the share of the edges that sets the width
USUAL_DECAY = 2.5  # power falls as the frequency to this exponent
BANDS = (0.3, 0.6)  # cycles per input pixel at which the power is compared
PIXEL = 1 / 12  # the variance of a full square pixel
NARROW_APERTURE = 0.5
NARROWING = 0.77  # of the variance, in one step
USUAL_SHARPENING = 0.6


def estimate_psf(recordings: Sequence[BlurredScene], factor: int) -> PSF:
    sharpening = _sharpening(recordings)
    recorded = [recording.spline for recording in recordings]
    cuts, normals = edge_cuts(recorded, factor)
    if len(cuts) < 5:
        return GaussianPSF(sharpening=sharpening)
    plain, sharpened = (fit_cuts(cuts, _gaussians(amount), 2.5) for amount in (0.0, USUAL_SHARPENING))
    if not sharpening and sharpened.score(0.055) > 1.7 * plain.score(
        0.055
    ):  # compression can hide it in the noise
        sharpening = USUAL_SHARPENING
    fits = fit_cuts(cuts, _gaussians(sharpening), 1.5)
    # A wide blur needs longer cuts, and leaves only noise in the usual bands.
    scale = float(np.clip(_width(fits, 1) / 0.55, 1, 3))
    if scale > 1.4:
        fits = sharpened if sharpening else plain
    by_edges = _width(fits, 1) ** 2
    by_power = _variance_by_power(recorded, factor, sharpening, np.array(BANDS) / scale)
    variances = np.full(2, min((by_edges + by_power) / 2, 1.6 * by_edges) - PIXEL)
    # Scenes have directions of their own, so only a large difference between the axes is believed.
    shares = normals.T**12
    by_axis = np.array([_width(fits, share) ** 2 for share in shares])
    unequal = (
        by_axis.max() > 2 * by_axis.min() + 0.03 and (shares @ fits.weights).min() > 0.1 * fits.weights.sum()
    )
    if unequal:
        variances = min(variances[0], by_axis.min() - PIXEL) + 0.7 * (by_axis - by_axis.min())

    if not (sharpening or unequal):
        lens = fit_cuts(cuts, LENSES, 2.5)
        sharpest = LENSES[-round(_low_quantile(-lens.choices, lens.weights))]
        # A lens also lowers coarse contrast, so taking one by mistake is costly.
        if lens.score(0.005) > 1.5 * plain.score(0.005) and sharpest.cutoff < 1.5:
            return sharpest
    # On a fine grid, left-out frames can tell better whether the aperture is narrow.
    if sharpening or variances.min() < (-0.03 if factor < 3 else -0.055):
        return _gaussian(variances + PIXEL * (1 - NARROW_APERTURE**2), NARROW_APERTURE, sharpening)
    return _gaussian(np.maximum(variances, 0.01), 1.0, sharpening)


@cache
def _gaussians(sharpening: float) -> tuple[GaussianPSF, ...]:
    return tuple(GaussianPSF(float(width), 0, sharpening) for width in WIDTHS)


def narrower_aperture(psf: PSF, factor: int) -> PSF | None:
    """One step narrower and with a narrow aperture, if the difference could show.

    A full pixel passes nothing at one cycle per pixel. Sharp optics and a fine grid would reveal that.
    """
    if factor < 3 or not isinstance(psf, GaussianPSF) or psf.aperture < 1 or np.min(psf.sigma) > 0.25:
        return None
    variances = NARROWING * (np.broadcast_to(psf.sigma, 2) ** 2 + PIXEL) - PIXEL * NARROW_APERTURE**2
    return _gaussian(variances, NARROW_APERTURE, psf.sharpening)


def narrower(psf: PSF) -> PSF | None:
    """The same shape, one step narrower, unless it is as narrow as it can be."""
    if isinstance(psf, DiffractionPSF):
        return DiffractionPSF(psf.cutoff * 1.2) if psf.cutoff < 2 else None
    if not isinstance(psf, GaussianPSF) or np.max(psf.sigma) <= 0.1:
        return None
    square = PIXEL * psf.aperture**2
    variances = NARROWING * (np.broadcast_to(psf.sigma, 2) ** 2 + square) - square
    return _gaussian(np.maximum(variances, 0.01), psf.aperture, psf.sharpening)


def _gaussian(variances: Array, aperture: float, sharpening: float) -> GaussianPSF:
    rows, columns = np.sqrt(np.maximum(variances, 0)).round(3).tolist()
    return GaussianPSF(rows if rows == columns else (rows, columns), aperture, sharpening)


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


def _variance_by_power(recorded: Sequence[Array], factor: int, sharpening: float, bands: Array) -> float:
    """The blur that makes the power fall faster than usual between two frequencies."""
    powers = np.full((2, 2), 1e-30)
    for spline in recorded:
        rows, columns, power = _power(spline)
        power *= np.outer(spline_transfer(rows), spline_transfer(columns)) ** 2
        power /= GaussianPSF(0, 0, sharpening).transfer(rows * factor, columns * factor) ** 2
        radii = np.hypot(rows[:, None], columns) * factor
        counts = np.where(columns > 0, 2, 1)  # half of the spectrum is not stored
        for band, middle in enumerate(bands):
            shares = (np.abs(radii - middle) < bands[0] / 6) * counts
            powers[:, band] += np.sum(shares * power), shares.sum()
    low, high = powers[0] / powers[1]
    excess = np.log(low / high) - USUAL_DECAY * np.log(bands[1] / bands[0])
    return float(excess / (4 * np.pi**2 * (bands[1] ** 2 - bands[0] ** 2)))


def _sharpening(recordings: Sequence[BlurredScene]) -> float:
    """A camera that sharpens its pictures also sharpens their noise, whatever the scene."""
    powers = np.full((2, 2), 1e-30)
    for recording in recordings:
        rows, columns, power = _power(recording.residuals)
        radii = np.hypot(rows[:, None], columns)
        for band, (low, high) in enumerate([(0.03, 0.15), (0.28, 0.48)]):
            inside = (low < radii) & (radii < high)
            powers[:, band] += power[:, inside].sum(), len(power) * np.count_nonzero(inside)
    slow, fast = powers[0] / powers[1]
    significant = fast / slow > 1.4 + 8 / np.sqrt(powers[1, 0])
    return round(min(float(np.sqrt(fast / slow)) - 1, 0.8), 1) if significant else 0.0


def _power(images: Array) -> tuple[Array, Array, Array]:
    """The frequencies of the rows and columns, and the power of tapered images."""
    rows, columns = images.shape[-2:]
    taper = np.outer(np.hanning(rows), np.hanning(columns)).astype(np.float32)
    shape = [fft.next_fast_len(size, real=True) for size in (rows, columns)]
    spectrum = fft.rfft2((images - images.mean(axis=(-2, -1), keepdims=True)) * taper, shape)
    return fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]), np.abs(spectrum).astype(float) ** 2 / taper.size
