"""A PSF from a picture of beads, fitted to their pixels at their sub-pixel positions."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate, ndimage, optimize, sparse, spatial
from scipy.sparse.linalg import spsolve

from ..base.arrays import Array
from ..data.indexing import backing_files, read_from
from ..model.psf import MeasuredPSF

FWHM = 2.355  # of a Gaussian, in sigmas
WIDEST_SPOT = 41  # pixels; whatever is wider is background
FAINTEST = 0.05  # of a typical bright spot's height; a lens's first ring has 0.017
RADII = (4, 3, 2.5, 2, 1.5)  # of a bead's cutout, in FWHM: the widest that leaves enough beads alone is taken
ENOUGH_BEADS, MOST_BEADS = 8, 100
RINGS = 12
SMOOTHING = 0.01  # weight of the spline's second differences, against that of one pixel of a typical bead


class _Spots(NamedTuple):
    places: Array
    """(spots, 2) whole pixels, the brightest first."""
    width: float
    """A typical one's full width at half maximum, in pixels."""


class _Bead(NamedTuple):
    offsets: Array
    """(2, pixels) from its centre."""
    light: Array
    """(pixels,) above its background."""
    height: float
    sigma: float
    misfit: float
    """Of a round Gaussian, as a share of the height."""


def psf_from_beads(picture: Any, oversampling: int | None = None) -> MeasuredPSF:
    """Measure the PSF on a picture of beads, stars or other points.

    Each isolated point loses its local background, and all are combined at their sub-pixel positions.
    Clipped points and clumps are left out. The beads' own size counts as blur, so use small ones.

    Parameters
    ----------
    picture : array-like, (rows, columns)
        In focus, in linear light, and with the pixel size of the frames.
    oversampling : int, optional
        Kernel pixels per pixel of the picture. By default 2 to 4, and the more the sharper the points are.

    Returns
    -------
    MeasuredPSF

    Raises
    ------
    ValueError
        If no point stands clear of the others, of the border and of the noise.

    Examples
    --------
    >>> from napari_subpixel.samples import load_sample
    >>> psf_from_beads(load_sample("beads").data[0], oversampling=3).oversampling
    3
    """
    pixels = np.asarray(picture, float)
    if pixels.ndim != 2 or not np.isfinite(pixels).any():
        raise ValueError(f"The beads must be one grey 2-D picture, got shape {pixels.shape}. Choose a frame.")
    if oversampling is not None and oversampling not in range(1, 9):
        raise ValueError(f"oversampling must be a whole number from 1 to 8, got {oversampling!r}.")
    spots = _spots(pixels)
    places, radius = _isolated(pixels, spots)
    beads = _alike([_fitted(pixels, place, radius, spots.width / FWHM) for place in places[:MOST_BEADS]])
    if not beads:
        raise ValueError(
            f"Of {len(spots.places)} spots in the PSF's picture, none is unclipped and clear of the others "
            "and of the border. Record sparser beads, and keep them below saturation."
        )
    oversampling = int(oversampling or np.clip(math.ceil(6 / spots.width), 2, 4))
    kernel = _combined(beads, radius, oversampling)
    return MeasuredPSF(read_from(backing_files(picture), kernel), oversampling)


def shows_beads(picture: Any) -> bool:
    """Whether a picture has several spots, or one on a background, and so is not yet a kernel."""
    pixels = np.asarray(picture, float)
    if pixels.ndim != 2 or min(pixels.shape) < 12 or not np.isfinite(pixels).any():
        return False
    places, width = _spots(pixels)
    border = np.nanmedian(np.r_[pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    on_background = border * pixels.size > 0.25 * np.nansum(pixels) and min(pixels.shape) > 4 * width
    return len(places) > 0 and bool(on_background or np.ptp(places, axis=0).max() > 3 * width)


def _spots(pixels: Array) -> _Spots:
    filled = np.where(np.isfinite(pixels), pixels, np.nanmedian(pixels))
    smooth = ndimage.gaussian_filter(filled, 1)
    heights = ndimage.white_tophat(smooth, WIDEST_SPOT)
    heights -= np.median(heights)
    noise = 1.48 * np.median(-heights[heights <= 0])  # from the side that holds no spots
    places = np.argwhere((heights == ndimage.maximum_filter(heights, 3)) & (heights > 5 * noise))
    # Of the equal pixels of a flat top, one is enough.
    twins = spatial.KDTree(places).query_pairs(1.5, output_type="ndarray")
    places = np.delete(places, twins[:, 1], axis=0)
    places = places[np.argsort(-heights[*places.T], kind="stable")]
    if not len(places):
        return _Spots(places, 1.0)
    peaks = heights[*places.T]
    places = places[peaks > FAINTEST * np.median(peaks[peaks > FAINTEST * peaks[0]])]
    width = float(np.median([_width(heights, place) for place in places[:MOST_BEADS]]))
    return _Spots(places, math.sqrt(max(width**2 - FWHM**2, 1)))  # without the smoothing


def _width(heights: Array, place: Array) -> float:
    """The diameter of a disc as large as the part of a spot that is above half of its height."""
    corner = np.maximum(place - WIDEST_SPOT // 2, 0)
    near = heights[corner[0] :, corner[1] :][:WIDEST_SPOT, :WIDEST_SPOT]
    parts, _ = ndimage.label(near > heights[*place] / 2)
    return 2 * math.sqrt(np.count_nonzero(parts == parts[*(place - corner)]) / math.pi)


def _isolated(pixels: Array, spots: _Spots) -> tuple[list[Array], int]:
    """The spots that are whole, unclipped and alone in their cutouts, and the cutouts' radius."""
    top = np.max(pixels, where=np.isfinite(pixels), initial=-np.inf)
    clipped = np.count_nonzero(pixels == top) > 1 or top in 2 ** np.arange(8, 17) - 1
    bad = ~np.isfinite(pixels) | (clipped & (pixels == top))
    gaps = spatial.KDTree(spots.places).query(spots.places, [2])[0][:, 0]
    margins = np.minimum(spots.places, np.subtract(pixels.shape, 1) - spots.places).min(axis=1)
    choices = []
    for radius in (max(math.ceil(share * spots.width), 3) for share in RADII):
        alone = spots.places[(gaps > radius + spots.width) & (margins >= radius)]
        choices.append(([place for place in alone if not bad[_cutout(place, radius)].any()], radius))
    enough = min(ENOUGH_BEADS, 0.75 * max(len(places) for places, _ in choices))
    return next(choice for choice in choices if len(choice[0]) >= enough)


def _cutout(place: Array, radius: int) -> tuple[slice, ...]:
    return tuple(slice(middle - radius, middle + radius + 1) for middle in place)


def _fitted(pixels: Array, place: Array, radius: int, sigma: float) -> _Bead:
    grid = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    distances, values = np.hypot(*grid), pixels[_cutout(place, radius)].ravel()
    inside, rim = distances <= radius + 0.5, np.abs(distances - radius) <= 0.75
    # The background is the plane through the rim.
    plane = np.c_[np.ones(values.size), grid.T]
    light = (values - plane @ np.linalg.lstsq(plane[rim], values[rim])[0])[inside]
    grid, scale = grid[:, inside], np.abs(light).max() or 1.0

    def residuals(guess: Array) -> Array:
        return guess[0] * _gaussian(grid - guess[1:3, None], guess[3]) - light / scale

    fit = optimize.least_squares(residuals, [1, 0, 0, sigma], method="lm")
    misfit = math.sqrt(np.mean(fit.fun**2)) / abs(fit.x[0])
    return _Bead(grid - fit.x[1:3, None], light, fit.x[0] * scale, abs(fit.x[3]), misfit)


def _gaussian(offsets: Array, sigma: float) -> Array:
    return np.exp(-0.5 * np.sum(offsets**2, axis=0) / sigma**2)


def _alike(beads: list[_Bead]) -> list[_Bead]:
    """Without clumps, which are wider or less round than the majority, and hot pixels, which are narrower."""
    beads = [bead for bead in beads if bead.height > 0]
    if not beads:
        return []
    sigma = np.quantile([bead.sigma for bead in beads], 0.4, method="lower")
    misfit = np.median([bead.misfit for bead in beads])
    return [bead for bead in beads if 0.8 < bead.sigma / sigma < 1.1 and bead.misfit <= 2 * misfit + 0.005]


def _combined(beads: list[_Bead], radius: int, oversampling: int) -> Array:
    """A Gaussian plus a penalised cubic spline, fitted to the pixels of all beads. Its sum is 1."""
    sigma = float(np.median([bead.sigma for bead in beads]))
    shapes = [_gaussian(bead.offsets, sigma) for bead in beads]
    heights = np.array(
        [bead.light @ shape / (shape @ shape) for bead, shape in zip(beads, shapes, strict=True)]
    )
    rests = [bead.light / height - shape for bead, height, shape in zip(beads, heights, shapes, strict=True)]
    # A brighter bead has less noise, but one that outshines the rest may be a tight clump.
    weights = np.repeat(np.minimum(heights / np.median(heights), 1) ** 2, [len(rest) for rest in rests])

    step, count = sigma * 0.75, math.ceil((radius + 2) / (sigma * 0.75))
    knots = step * np.arange(-count - 3, count + 4)
    offsets = np.hstack([bead.offsets for bead in beads]).clip(knots[3], knots[-4])
    down, across = (interpolate.BSpline.design_matrix(part, knots, 3) for part in offsets)
    size = down.shape[1]
    each = np.arange(size)
    design = down[:, each.repeat(size)].multiply(across[:, np.tile(each, size)])
    curvature = sparse.csr_array(np.diff(np.eye(size), 2).T)
    penalty = SMOOTHING * sparse.kronsum(*[curvature.T @ curvature] * 2)
    weighted = design.T @ sparse.diags_array(weights)
    coefficients = spsolve((weighted @ design + penalty).tocsc(), weighted @ np.concatenate(rests))

    places = np.arange(-radius * oversampling, radius * oversampling + 1) / oversampling
    basis = interpolate.BSpline.design_matrix(places, knots, 3).toarray()
    grid = np.array(np.meshgrid(places, places))
    rest, distances = basis @ coefficients.reshape(size, size) @ basis.T, np.hypot(*grid) / radius
    kernel = _gaussian(grid, sigma) + rest * _significance(rest, distances)
    kernel *= np.clip(4 * (1 - distances), 0, 1)
    return kernel / kernel.sum()


def _significance(rest: Array, distances: Array) -> Array:
    """A Wiener weight for each ring, so that noise and faint neighbours do not pass for the PSF's wings.

    `distances` are 1 at the rim. Whatever is not round in the outer half counts as noise.
    """
    _, rings = np.unique(np.rint(RINGS * distances).ravel(), return_inverse=True)
    counts = np.bincount(rings)
    means, powers = (np.bincount(rings, rest.ravel() ** order)[rings] / counts[rings] for order in (1, 2))
    outer = (np.abs(distances - 0.75) < 0.25).ravel()
    noise = np.mean((rest.ravel() - means)[outer] ** 2)
    weights = np.clip(1 - 2 * noise / (powers + 1e-30), 0, 1).reshape(rest.shape)
    return ndimage.gaussian_filter(weights, len(rest) / (4 * RINGS))
