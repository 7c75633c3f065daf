"""The automatic reference: the first frame that agrees with the majority.

The result shows the reference frame's moment, so a streak or a cloud that only it holds would end up there.
"""

import numpy as np

from ...base.arrays import Array, evenly_spaced
from ...model.blur import smoothed
from .lucas_kanade import warp

VOTERS = 7  # frames whose median stands for the majority
LOCALITY = 2.0  # sigma, in thumbnail pixels, of the area over which a frame's disagreement is averaged
MISPLACEMENT = 0.3  # thumbnail pixels by which the coarse registration may be wrong
ALIASES = 1.0  # sigma that takes most of the aliases out of a difference
TOLERATED = 2.5  # times the typical voter's worst disagreement


def first_in_agreement(thumbnails: Array, matrices: dict[int, Array], candidates: list[int]) -> int:
    """`matrices` lay one scene's thumbnails, by position, on one grid. Returns one of the `candidates`."""
    positions = sorted(matrices)
    if len(positions) < 4:
        return candidates[0]
    voters = [positions[at] for at in evenly_spaced(len(positions), VOTERS)]
    aligned = {position: warp(thumbnails[position], matrices[position], 1) for position in voters}
    pictures = np.sort([_standardised(picture) for picture in aligned.values()], axis=0)  # NaN sorts last
    counts = np.isfinite(pictures).sum(axis=0, keepdims=True)
    majority = np.where(2 * counts > len(voters), np.take_along_axis(pictures, counts // 2, 0), np.nan)[0]

    def disagreement(picture: Array) -> Array:
        shared = np.isfinite(picture + majority)
        if np.count_nonzero(shared) < 16:
            return np.zeros_like(majority)
        own, others = (np.where(shared, one - one[shared].mean(), 0) for one in (picture, majority))
        gain = np.sum(own * others) / (np.sum(others**2) + 1e-30)
        return smoothed(smoothed(own / max(gain, 1e-12) - others, ALIASES) ** 2, LOCALITY)

    # Every frame disagrees at bright spots and sharp edges, by its noise, aliases and misplacement.
    maps = np.array([disagreement(picture) for picture in aligned.values()])
    usual = np.sort(maps, axis=0)[len(voters) // 2]
    slopes = np.nan_to_num(np.square(np.gradient(majority)).sum(axis=0))
    usual += usual.mean() + MISPLACEMENT**2 * smoothed(slopes, LOCALITY) + np.float32(1e-12)
    limit = TOLERATED * max(np.median((maps / usual).max(axis=(1, 2))), 1)
    for position in candidates:
        if (disagreement(warp(thumbnails[position], matrices[position], 1)) / usual).max() <= limit:
            return position
    return candidates[0]


def _standardised(picture: Array) -> Array:
    known = picture[np.isfinite(picture)]
    return (picture - known.mean()) / (known.std() + np.float32(1e-30)) if known.size else picture
