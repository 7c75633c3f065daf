"""Coarse registration of the thumbnails: which frames show the reference's scene, and roughly where."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from ...base.arrays import Array, evenly_spaced
from ...base.steps import Step, Steps
from ...model.blur import smoothed
from ...model.motion import Motion
from ..thumbnails import Thumbnails
from .lucas_kanade import SMALLEST_OVERLAP, AffineFit, Template, correlate, spectra, warp
from .reference import first_in_agreement

FINE_SIGMA, COARSE_SIGMA = 0.7, 4.0  # sigmas of the band that is registered, in thumbnail pixels
RELATED_SHARE = 0.5  # share of the typical correlation below which a frame shows something else
GOOD_CORRELATION = 0.9  # correlation above which no second starting point is tried
NOISY_CORRELATION = 0.7  # below which one frame is too noisy to serve as the template
AMPLE_OVERLAP = 0.7  # below which a frame must match nearly as well as the typical one
SAME_MATCH = 2.5  # ratio by which aliases and borders make the errors at a lattice's periods differ
SAME_PERIOD = 1.5  # thumbnail pixels within which two matches are one: no period is under 2
STRONG = 4  # an object's contrast over the typical one
TAPER = 0.35  # share of a side
ALIASED_DEFORMATION = 0.8  # input pixels by which aliasing alone can move a corner


@dataclass(frozen=True, eq=False)
class CoarseRegistration:
    motion: Motion
    reference: int
    """A position among the frames."""
    lost: dict[int, str]
    """Why frames could not be placed, by position."""
    gains: Array
    """(frames,) each frame's contrast over the reference's, roughly."""
    featureless: bool = False
    correlation: float = 0.0
    """The median frame's match."""


class BandPassed(NamedTuple):
    """The thumbnails as they are registered."""

    images: dict[int, Array]
    """By position."""
    contrasts: Array
    neighbour_correlation: float
    """The median normalised cross-correlation of consecutive frames."""


def coarse_registration(
    thumbnails: Thumbnails, candidates: Array, reference: int | None
) -> Steps[CoarseRegistration]:
    """Place the frames at the positions `candidates`. The default `reference` is the first usable one."""
    if len(candidates) == 1:
        alone = np.where(np.arange(len(thumbnails.images))[:, None] == candidates, [0.0, 0.0], np.nan)
        return CoarseRegistration(Motion.from_shifts(alone), int(candidates[0]), {}, np.ones(len(alone)))
    found = yield from _registration(thumbnails, candidates, reference)
    if 2 * len(found.lost) > len(candidates):  # a strong object that crosses the view may hide a faint scene
        other = yield from _registration(
            _without_intruders(thumbnails, found.reference), candidates, reference
        )
        if other.correlation > max(2 * found.correlation, RELATED_SHARE):
            return other
    return found


def _without_intruders(thumbnails: Thumbnails, reference: int) -> Thumbnails:
    """Whatever is strong in the reference is its scene, and stays: other frames must match that."""
    power = smoothed(without_shading(thumbnails.images) ** 2, COARSE_SIGMA / 2)
    strong = power > STRONG**2 * np.median(power, axis=(1, 2), keepdims=True)
    strong[reference] = False
    filled = [ndimage.binary_fill_holes(places) for places in strong]
    return replace(thumbnails, images=np.where(filled, np.nan, thumbnails.images))


def _registration(
    thumbnails: Thumbnails, candidates: Array, reference: int | None
) -> Steps[CoarseRegistration]:
    # The highest correlation that two pictures of noise reach by chance.
    chance = 5 * math.sqrt(2 * math.pi * FINE_SIGMA**2 / thumbnails.images[0].size)
    filtered = _band_passed(thumbnails, candidates, stripes=False)
    if filtered.neighbour_correlation < 2 * chance:  # stripes along an axis may be all that the scene has
        striped = _band_passed(thumbnails, candidates, stripes=True)
        filtered = striped if striped.neighbour_correlation > NOISY_CORRELATION else filtered
    images, contrasts, neighbour_correlation = filtered
    order = list(images)
    threshold = RELATED_SHARE * neighbour_correlation if neighbour_correlation > 1.5 * chance else 0.0
    usable: list[int] = []
    if reference is None:
        exposed = thumbnails.clipped[candidates] < np.median(thumbnails.clipped[candidates]) + 0.2
        usable = candidates[exposed & (contrasts > np.median(contrasts) / 4)].tolist() or order
        reference = _first_matching({position: images[position] for position in usable}, 1.5 * threshold)

    fits = {position: AffineFit(np.eye(3), 0.0, 1.0) for position in order}
    if neighbour_correlation > chance:
        fits = yield from _register_in_sequence(images, reference, max(threshold, chance))
    typical = max(neighbour_correlation, float(np.median([fit.correlation for fit in fits.values()])))
    if typical < NOISY_CORRELATION:
        fits = yield from _register_to_mean(images, fits, threshold)
    # A bright object that moves can make neighbours match better than any frame matches the reference.
    best = max(fit.correlation for position, fit in fits.items() if position != reference)
    threshold = float(np.clip(RELATED_SHARE * best, 0.8 * threshold, threshold))

    correlation = float(np.median([fit.correlation for fit in fits.values()]))
    enlarge = thumbnails.enlargement
    fits = _translations_if_enough(fits, threshold, thumbnails)
    matrices, lost = np.full((len(thumbnails.images), 3, 3), np.nan), {}
    for position, fit in fits.items():
        # The smaller the overlap, the more easily something else matches.
        needed = threshold + math.sqrt(max(1 - fit.overlap / AMPLE_OVERLAP, 0)) * (0.95 * typical - threshold)
        if position == reference or not threshold or fit.correlation >= needed:
            matrices[position] = enlarge @ np.linalg.inv(enlarge @ fit.matrix)
        else:
            outside = fit.overlap < SMALLEST_OVERLAP
            lost[position] = "no overlap with the reference" if outside else "no match with the reference"
    if placed := [position for position in usable if position not in lost]:
        related = {position: fit.matrix for position, fit in fits.items() if position not in lost}
        reference = first_in_agreement(thumbnails.images, related, placed[placed.index(reference) :])
    gains = np.ones(len(matrices))
    if threshold:  # otherwise the contrast is only that of the noise
        gains[candidates] = contrasts / contrasts[order.index(reference)]
    motion = Motion("affine", matrices).relative_to(reference)
    return CoarseRegistration(motion, reference, lost, gains, correlation < 0.6 * chance, correlation)


def _translations_if_enough(
    fits: dict[int, AffineFit], threshold: float, thumbnails: Thumbnails
) -> dict[int, AffineFit]:
    """Drop the linear parts if aliasing can explain them, since the refinement would not undo them."""
    centre = (np.array(thumbnails.images.shape[1:]) - 1) / 2
    sizes, translations = [], {}
    for position, fit in fits.items():
        linear = fit.matrix[:2, :2] - np.eye(2)
        if fit.correlation >= threshold:
            sizes.append((np.abs(linear) @ centre).max())
        matrix = np.eye(3)
        matrix[:2, 2] = fit.matrix[:2, 2] + linear @ centre
        translations[position] = fit._replace(matrix=matrix)
    return (
        translations
        if sizes and np.quantile(sizes, 0.9) <= max(ALIASED_DEFORMATION / thumbnails.binning, 0.15)
        else fits
    )


def without_shading(thumbnails: Array) -> Array:
    """Each thumbnail less its local mean, and 0 where it is missing."""
    valid = np.isfinite(thumbnails)
    images, masks = np.where(valid, thumbnails, 0), valid[:1] if (valid == valid[0]).all() else valid
    if masks.all():  # a local mean is biased at the borders, where vignetting is steepest
        down, across = (_polynomials(size) for size in images.shape[1:])
        images = images - down @ (down.T @ images @ across) @ across.T
    local_means = smoothed(images, COARSE_SIGMA) / (smoothed(masks, COARSE_SIGMA) + np.float32(1e-6))
    return (images - local_means) * masks


@cache
def _polynomials(size: int) -> Array:
    """(size, terms) an orthonormal basis of those that are smoother than the registered band."""
    degree = min(size // 10, 6)
    return np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, size), degree)).Q.astype(
        np.float32
    )


def _band_passed(thumbnails: Thumbnails, positions: Array, *, stripes: bool) -> BandPassed:
    """The thumbnails without their shading, their finest noise, or the sensor's own pattern."""
    valid = np.isfinite(thumbnails.images[positions])
    masks = valid[:1] if (valid == valid[0]).all() else valid
    images = without_shading(thumbnails.images[positions])
    for axis in () if stripes else (1, 2):  # offsets by column and by row
        counts = np.maximum(masks.sum(axis, keepdims=True, dtype=np.float32), 1)
        images -= images.sum(axis, keepdims=True) / counts * masks
    images -= _white_pattern(images.mean(axis=0), thumbnails, positions) * masks
    cover = smoothed(masks, FINE_SIGMA)
    images = smoothed(images, FINE_SIGMA) / np.maximum(cover, 0.05)  # which also fills small holes
    # Compress the range, so that one bright object cannot dominate the correlation.
    scales = np.abs(images).mean(axis=(1, 2), keepdims=True) * 8 + np.float32(1e-30)
    images = np.where(cover > 0.01, np.arcsinh(images / scales), np.nan)
    probes = evenly_spaced(len(images) - 1, 7)
    peaks = [_peak_correlation(images[probe], images[probe + 1]) for probe in probes]
    contrasts = scales.ravel() / (np.mean(cover > 0.01, axis=(1, 2)) + 1e-9)
    return BandPassed(dict(zip(positions.tolist(), images, strict=True)), contrasts, float(np.median(peaks)))


def _white_pattern(mean: Array, thumbnails: Thumbnails, positions: Array) -> Array:
    """The part of the mean thumbnail that may be fixed pixel offsets, which bias the shifts towards zero.

    A Wiener filter: offsets have a white spectrum, which no blurred scene has. Their variance is the
    covariance of the mixed differences in the even and in the odd frames.
    """
    crops = thumbnails.grey_crops[positions]
    fine = np.nan_to_num(np.diff(np.diff(crops, axis=1), axis=2) / 2)
    first, second = fine[::2].mean(axis=0), fine[1::2].mean(axis=0)
    variance = (np.median(np.abs(first + second)) ** 2 - np.median(np.abs(first - second)) ** 2) * 1.48**2 / 4
    spectrum = fft.dctn(mean, norm="ortho")
    power = smoothed(spectrum**2, 2.0) / smoothed(np.ones_like(spectrum), 2.0) + np.float32(1e-30)
    share = np.minimum(1.3 * max(variance, 0) / thumbnails.binning**2, power) / power
    return fft.idctn(spectrum * share, norm="ortho")


def _peak_correlation(first: Array, second: Array) -> float:
    return correlate(spectra(first), spectra(second))[1]


def _first_matching(images: dict[int, Array], threshold: float) -> int:
    """The first frame that correlates with one of the next four."""
    order = list(images)
    for place, position in enumerate(order):
        following = order[place + 1 : place + 5]
        if any(_peak_correlation(images[position], images[other]) >= threshold for other in following):
            return position
    return order[0]


def _register_in_sequence(
    images: dict[int, Array], reference: int, threshold: float
) -> Steps[dict[int, AffineFit]]:
    """Work outwards from the reference. Each frame starts from its own correlation, or from its neighbour."""
    template = Template(images[reference])
    whitened = None if template.whitened is None else Template(_tapered(images[reference])).whitened
    fits = {reference: AffineFit(np.eye(3), 1.0, 1.0)}
    for side in ([i for i in images if i > reference], [i for i in reversed(images) if i < reference]):
        last_matrix, last_spectrum = np.eye(3), template.spectrum
        for position in side:
            image, spectrum = images[position], spectra(images[position])
            direct, _ = correlate(template.spectrum, spectrum)
            fit, peak = template.fit(image, direct), 1.0
            if fit.correlation < GOOD_CORRELATION or fit.overlap < 0.8:
                step, peak = correlate(last_spectrum, spectrum)
                other = template.fit(image, step @ last_matrix)
                # In a periodic scene, a view that has drifted away would match the wrong period.
                left_view = other.overlap < SMALLEST_OVERLAP and peak > fit.correlation
                fit = other if left_view or other.correlation > fit.correlation else fit
            if whitened is not None:  # a lattice matches at every period, so what else is there decides
                start, _ = correlate(whitened, spectra(_tapered(image)))
                if np.abs((start - fit.matrix) @ [*template.centre, 1]).max() > SAME_PERIOD:
                    other = template.fit(image, start)
                    fit = other if 1 - other.correlation < SAME_MATCH * (1 - fit.correlation) else fit
            if fit.correlation >= threshold or (fit.overlap < SMALLEST_OVERLAP and peak >= threshold):
                last_matrix, last_spectrum = fit.matrix, spectrum
            fits[position] = fit
            if len(fits) % 16 == 0:
                yield Step("Following the motion", len(fits) / len(images))
    return fits


def _tapered(image: Array) -> Array:
    """A lattice that ends abruptly leaks into all frequencies, and would hide what else is there."""
    ramps = (
        np.sin(np.pi / 2 * np.minimum((1 - np.abs(np.linspace(-1, 1, n))) / TAPER, 1)) ** 2
        for n in image.shape
    )
    return image * np.outer(*ramps).astype(np.float32)


def _register_to_mean(
    images: dict[int, Array], fits: dict[int, AffineFit], threshold: float
) -> Steps[dict[int, AffineFit]]:
    """Match noisy frames again, each with the mean of others, which is far cleaner than one reference."""
    order = sorted(fits)
    folds = min(len(order), 4)
    sums, counts = np.zeros((2, folds, *images[order[0]].shape), np.float32)
    for place, position in enumerate(order):
        if fits[position].correlation >= threshold:
            aligned = warp(images[position], fits[position].matrix, 1)
            sums[place % folds] += np.nan_to_num(aligned)
            counts[place % folds] += np.isfinite(aligned)
    better = {}
    for fold in range(folds):
        total, count = sums.sum(axis=0) - sums[fold], counts.sum(axis=0) - counts[fold]
        template = Template(total / np.where(count > 0, count, np.nan))
        for position in order[fold::folds]:
            better[position] = template.fit(images[position], fits[position].matrix)
            yield Step("Following the motion", 1.0)
    return better
