"""Marks that are fixed to the camera while the scene moves: a caption, dust, the rim of a black surround.

They are often far stronger than the scene, and would hold every shift at zero. So the motion is first put to
a vote in which each place counts the same. A mark is where that motion makes the frames agree less.
"""

import numpy as np
from scipy import ndimage

from ...base.arrays import Array, around, evenly_spaced
from ...model.blur import smoothed
from .coarse import FINE_SIGMA, RELATED_SHARE, without_shading
from .lucas_kanade import Template, correlate, spectra, warp

VOTERS = 5  # frames
LOCALITY = 1.5  # sigma, in thumbnail pixels
CLEARLY = 4  # ratio of two mean squares
HARMFUL = 0.05  # the marks' pull on the motion, over the scene's, below which they are left to the robust fit


def fixed_to_camera(thumbnails: Array) -> Array:
    """(rows, columns) bool, from (frames, rows, columns). Nowhere, unless more of the picture moves."""
    voters = evenly_spaced(len(thumbnails), VOTERS)
    images = smoothed(without_shading(thumbnails[voters]), FINE_SIGMA)
    power = smoothed(images**2, LOCALITY)
    votes = images / np.sqrt(power + np.median(power[0]) + 1e-3 * power.mean() + np.float32(1e-30))
    template, first = Template(votes[0]), warp(images[0], np.eye(3), 1)
    sums = np.zeros((3, *first.shape), np.float32)
    fits = [template.fit(vote, correlate(template.spectrum, spectra(vote))[0]) for vote in votes[1:]]
    for image, fit in zip(images[1:], fits, strict=True):
        if fit.correlation < RELATED_SHARE * max(other.correlation for other in fits):
            continue
        squares = (
            np.array([first - warp(image, fit.matrix, 1), first - warp(image, np.eye(3), 1), first]) ** 2
        )
        sums += np.where(np.isfinite(squares).all(axis=0), squares, 0)
    moved, still, own = smoothed(sums, LOCALITY)
    moving = still > CLEARLY * moved
    if not moving.any():
        return moving
    fixed = (moved > np.maximum(still, CLEARLY * np.median(moved[moving]))) & (own > CLEARLY * still)
    harmful = np.sum((moved - still)[fixed]) > HARMFUL * np.sum((still - moved)[moving])
    if not harmful or np.count_nonzero(fixed) > 2 * np.count_nonzero(moving):
        return np.zeros_like(fixed)
    # A mark is faint where its edge runs along the motion, and inside.
    return around(
        ndimage.binary_propagation(fixed, mask=(moved > 0.8 * still) & (own > still)), np.logical_or
    )
