"""Coarse registration of the thumbnails: which frames show the reference's scene, and roughly where."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...base.arrays import Array
from ...base.steps import Step, Steps
from ...model.blur import smoothed
from ...model.motion import Motion
from ..thumbnails import Thumbnails
from .lucas_kanade import SMALLEST_OVERLAP, Match, Template, correlate, spectra, warp

FINEST, COARSEST = 0.7, 4.0  # sigmas of the band that is registered, in thumbnail pixels
RELATED = 0.4  # share of the typical correlation below which a frame shows something else
CLEAR = 0.9  # correlation above which a match needs no second opinion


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


class View(NamedTuple):
    images: dict[int, Array]
    """By position."""
    contrasts: Array
    typical: float
    """The correlation between neighbouring frames."""


def coarse_registration(
    thumbnails: Thumbnails, candidates: Array, reference: int | None
) -> Steps[CoarseRegistration]:
    """Place the frames at the positions `candidates`. Without a `reference`, the first sound one is taken."""
    if len(candidates) == 1:
        alone = np.where(np.arange(len(thumbnails.images))[:, None] == candidates, [0.0, 0.0], np.nan)
        return CoarseRegistration(Motion.from_shifts(alone), int(candidates[0]), {}, np.ones(len(alone)))
    # The highest correlation that two pictures of noise reach by chance.
    chance = 5 * math.sqrt(2 * math.pi * FINEST**2 / thumbnails.images[0].size)
    view = _view(thumbnails, candidates, stripes=False)
    if view.typical < 2 * chance:  # stripes along an axis may be all that the scene has
        striped = _view(thumbnails, candidates, stripes=True)
        view = striped if striped.typical > 0.7 else view
    images, contrasts, typical = view
    order = list(images)
    lowest = RELATED * typical if typical > 1.5 * chance else 0.0
    if reference is None:
        exposed = thumbnails.clipped[candidates] < np.median(thumbnails.clipped[candidates]) + 0.2
        sound = candidates[exposed & (contrasts > np.median(contrasts) / 4)].tolist() or order
        reference = _first_related({position: images[position] for position in sound}, 1.5 * lowest)

    matches = {position: Match(np.eye(3), 0.0, 1.0) for position in order}
    if typical > chance:
        matches = yield from _follow(images, reference, max(lowest, chance))
    for _ in range(2):
        if np.median([match.correlation for match in matches.values()]) < 0.7:
            matches = yield from _match_to_mean(images, matches, lowest, chance)

    if matches[reference].correlation < lowest / 2:  # the others match their mean, but not the reference
        matches = {position: match._replace(correlation=0.0) for position, match in matches.items()}

    featureless = bool(np.median([match.correlation for match in matches.values()]) < 0.6 * chance)
    enlarge = thumbnails.enlargement
    matches = _simplified(matches, lowest, thumbnails.images.shape[1:])
    matrices, lost = np.full((len(thumbnails.images), 3, 3), np.nan), {}
    for position, match in matches.items():
        if position == reference or not lowest or match.correlation >= lowest:
            matrices[position] = enlarge @ np.linalg.inv(enlarge @ match.matrix)
        else:
            outside = match.overlap < SMALLEST_OVERLAP
            lost[position] = "no overlap with the reference" if outside else "no match with the reference"
    gains = np.ones(len(matrices))
    if lowest:  # noise adds contrast, but takes as much from the correlation
        correlations = np.array([matches[position].correlation for position in order])
        shown = contrasts * np.clip(correlations / max(float(np.median(correlations)), lowest), 0.1, 1)
        gains[candidates] = shown / shown[order.index(reference)]
    return CoarseRegistration(
        Motion("affine", matrices).relative_to(reference), reference, lost, gains, featureless
    )


def _simplified(matches: dict[int, Match], lowest: float, shape: tuple[int, ...]) -> dict[int, Match]:
    """Only the shifts, if the rest is within what aliasing causes. The image would absorb and keep that."""
    centre = (np.array(shape) - 1) / 2
    bends = {position: match.matrix[:2, :2] - np.eye(2) for position, match in matches.items()}
    sizes = [
        (np.abs(bends[position]) @ centre).max()
        for position, match in matches.items()
        if match.correlation >= lowest
    ]
    if not sizes or np.quantile(sizes, 0.9) > 0.15:
        return matches
    return {
        position: match._replace(
            matrix=Motion.from_shifts(-(match.matrix[None, :2, 2] + bends[position] @ centre)).matrices[0]
        )
        for position, match in matches.items()
    }


def without_shading(thumbnails: Array) -> Array:
    """Each thumbnail less its local mean, and 0 where it is missing."""
    valid = np.isfinite(thumbnails)
    images, masks = np.where(valid, thumbnails, 0), valid[:1] if (valid == valid[0]).all() else valid
    return (images - smoothed(images, COARSEST) / (smoothed(masks, COARSEST) + np.float32(1e-6))) * masks


def _view(thumbnails: Thumbnails, positions: Array, *, stripes: bool) -> View:
    """The thumbnails without their shading, their finest noise, or the sensor's own pattern."""
    valid, tiny = np.isfinite(thumbnails.images[positions]), np.float32(1e-6)
    masks = valid[:1] if (valid == valid[0]).all() else valid
    images = without_shading(thumbnails.images[positions])
    for axis in () if stripes else (1, 2):  # offsets by column and by row
        images -= (
            images.sum(axis, keepdims=True)
            / (masks.sum(axis, keepdims=True, dtype=np.float32) + tiny)
            * masks
        )
    images -= _white_pattern(images.mean(axis=0), thumbnails, positions) * masks
    cover = smoothed(masks, FINEST)
    images = smoothed(images, FINEST) / np.maximum(cover, 0.05)  # which also fills small holes
    # No bright object may outvote the rest of the picture.
    scales = np.abs(images).mean(axis=(1, 2), keepdims=True) * 8 + np.float32(1e-30)
    images = np.where(cover > 0.01, np.arcsinh(images / scales), np.nan)
    probes = np.unique(np.linspace(0, len(images) - 2, 7).astype(int))
    typical = float(np.median([_likeness(images[probe], images[probe + 1]) for probe in probes]))
    contrasts = scales.ravel() / (np.mean(cover > 0.01, axis=(1, 2)) + 1e-9)
    return View(dict(zip(positions.tolist(), images, strict=True)), contrasts, typical)


def _white_pattern(mean: Array, thumbnails: Thumbnails, positions: Array) -> Array:
    """The part of the mean thumbnail that may be fixed pixel offsets, which would pull every shift to zero.

    Offsets are as strong from one pixel to the next as at any scale. No scene is, after the blur.
    """
    crops = thumbnails.grey_crops[positions]
    fine = np.nan_to_num(np.diff(np.diff(crops, axis=1), axis=2) / 2)
    first, second = fine[::2].mean(axis=0), fine[1::2].mean(axis=0)
    variance = (np.median(np.abs(first + second)) ** 2 - np.median(np.abs(first - second)) ** 2) * 1.48**2 / 4
    waves = fft.dctn(mean, norm="ortho")
    power = smoothed(waves**2, 2.0) / smoothed(np.ones_like(waves), 2.0) + np.float32(1e-30)
    share = np.minimum(1.3 * max(variance, 0) / thumbnails.binning**2, power) / power
    return fft.idctn(waves * share, norm="ortho")


def _likeness(first: Array, second: Array) -> float:
    return correlate(spectra(first), spectra(second))[1]


def _first_related(images: dict[int, Array], lowest: float) -> int:
    order = list(images)
    for place, position in enumerate(order):
        if any(
            _likeness(images[position], images[other]) >= lowest for other in order[place + 1 : place + 5]
        ):
            return position
    return order[0]


def _follow(images: dict[int, Array], reference: int, lowest: float) -> Steps[dict[int, Match]]:
    """Work outwards from the reference. Each frame starts from its own correlation, or from its neighbour."""
    template = Template(images[reference])
    matches = {reference: Match(np.eye(3), 1.0, 1.0)}
    for side in ([i for i in images if i > reference], [i for i in reversed(images) if i < reference]):
        last_matrix, last_spectrum = np.eye(3), template.spectrum
        for position in side:
            image, spectrum = images[position], spectra(images[position])
            direct, _ = correlate(template.spectrum, spectrum)
            match, likeness = template.fit(image, direct), 1.0
            if match.correlation < CLEAR or match.overlap < 0.8:
                link, likeness = correlate(last_spectrum, spectrum)
                other = template.fit(image, link @ last_matrix)
                # A wall's next brick must not stand in for a view that has drifted away.
                gone = other.overlap < SMALLEST_OVERLAP and likeness > match.correlation
                match = other if gone or other.evidence > match.evidence else match
            if match.correlation >= lowest or (match.overlap < SMALLEST_OVERLAP and likeness >= lowest):
                last_matrix, last_spectrum = match.matrix, spectrum
            else:
                match = match._replace(matrix=last_matrix)
            matches[position] = match
            if len(matches) % 16 == 0:
                yield Step("Following the motion", len(matches) / len(images))
    return matches


def _match_to_mean(
    images: dict[int, Array], matches: dict[int, Match], lowest: float, chance: float
) -> Steps[dict[int, Match]]:
    """Match noisy frames again, each with the mean of others, which is far cleaner than one reference."""
    order = sorted(matches)
    folds = min(len(order), 4)
    sums, counts = np.zeros((2, folds, *images[order[0]].shape), np.float32)
    for place, position in enumerate(order):
        if matches[position].correlation >= lowest:
            aligned = warp(images[position], matches[position].matrix, 1)
            sums[place % folds] += np.nan_to_num(aligned)
            counts[place % folds] += np.isfinite(aligned)
    better = dict(matches)
    for fold in range(folds):
        total, count = sums.sum(axis=0) - sums[fold], counts.sum(axis=0) - counts[fold]
        template = Template(total / np.where(count > 0, count, np.nan))
        for position in order[fold::folds]:
            image, old = images[position], matches[position]
            if old.overlap < SMALLEST_OVERLAP:
                continue
            best = template.fit(image, old.matrix)
            direct, likeness = correlate(template.spectrum, spectra(image))
            if likeness > chance and np.abs(direct - best.matrix).max() > 1:
                best = max(best, template.fit(image, direct), key=lambda match: match.evidence)
            better[position] = (
                best if best.correlation > 0.6 * chance else old._replace(correlation=best.correlation)
            )
            yield Step("Following the motion", 1.0)
    return better
