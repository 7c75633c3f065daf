"""Cuts across the scene's strongest edges, and the blur that explains each as a step or a thin line."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...base.arrays import Array, around
from ...model.blur import smoothed
from ...model.psf import PSF
from ...model.sampling import sample

MOST_EDGES = 300
ACROSS = np.arange(-10, 11) / 4  # places along a cut, in input pixels
ALONG = np.array([-0.5, 0, 0.5])  # parallel cuts that are averaged
OFFSETS = np.linspace(-0.45, 0.45, 13)  # of an edge from where it was found


@dataclass(frozen=True, eq=False)
class Fits:
    choices: Array
    """For each edge, the index of the PSF that fits best."""
    misfits: Array
    """As a share of the cut's contrast."""
    contrasts: Array
    weights: Array
    """Larger for strong, well-explained steps. A line may be wide by nature, so it counts for less."""

    def score(self, tolerance: float) -> float:
        """Grows as the cuts are explained more closely, down to misfits of about `tolerance`."""
        return float(np.sum(self.contrasts / (self.misfits**2 + tolerance**2)))


def edge_cuts(recorded: Sequence[Array], factor: int) -> tuple[Array, Array]:
    """From spline coefficients: the rising cuts, (edges, len(ACROSS)), and their unit normals, (edges, 2)."""
    cuts, normals, slopes = [], [], []
    border = int(ACROSS[-1] * factor) + 3
    for spline in recorded:
        down, across = np.gradient(smoothed(spline, 0.4 * factor))
        slope = down**2 + across**2
        peaks = (
            np.argwhere(((slope == around(slope, np.maximum)) & (slope > 0))[border:-border, border:-border])
            + border
        )
        peaks = peaks[np.argsort(-slope[*peaks.T])[: 2 * MOST_EDGES // len(recorded)]].T
        normal = np.array([down[*peaks], across[*peaks]]) / np.sqrt(slope[*peaks])
        tangent = np.array([normal[1], -normal[0]])
        places = peaks[..., None, None] + factor * (
            normal[..., None, None] * ACROSS + tangent[..., None, None] * ALONG[:, None]
        )
        values = sample(
            spline[None], np.zeros(1, np.intp), np.ascontiguousarray(places.reshape(1, 2, -1), np.float32)
        )
        cuts.append(values.reshape(-1, len(ALONG), len(ACROSS)).mean(axis=1))
        normals.append(normal.T)
        slopes.append(slope[*peaks])
    strongest = np.argsort(-np.concatenate(slopes))[:MOST_EDGES]
    return np.concatenate(cuts)[strongest], np.concatenate(normals)[strongest]


def fit_cuts(cuts: Array, psfs: tuple[PSF, ...], reach: float) -> Fits:
    """Match the middle of each cut, out to `reach` input pixels, with the edges that each PSF makes."""
    cuts = cuts[:, np.abs(ACROSS) <= reach]
    cuts = cuts - cuts.mean(axis=1, keepdims=True)
    contrasts = np.linalg.norm(cuts, axis=1) + np.float32(1e-30)
    shapes = _edge_shapes(psfs, reach)
    # One product per PSF: a single large one would wake BLAS's threads, which then spin on our cores.
    likeness = np.hstack((cuts / contrasts[:, None]) @ shapes.swapaxes(1, 2))
    choices, shape = np.divmod(likeness.argmax(axis=1), shapes.shape[1])
    misfits = np.sqrt(np.maximum(1 - likeness.max(axis=1) ** 2, 0))
    return Fits(
        choices,
        misfits,
        contrasts,
        contrasts / (misfits + 0.03) * np.where(shape < len(OFFSETS), 1.2, 0.2),
    )


@lru_cache(maxsize=16)
def _edge_shapes(psfs: tuple[PSF, ...], reach: float) -> Array:
    """(psfs, 3 * offsets, places) unit vectors: steps, bright and dark lines, steepest near the middle."""
    frequencies, distances = np.arange(0, 3, 1 / 32), np.arange(-512, 513) / 64
    waves = np.cos(2 * np.pi * np.outer(frequencies, distances))
    waves[0] /= 2
    places = ACROSS[np.abs(ACROSS) <= reach] - OFFSETS[:, None]
    shapes = []
    for psf in psfs:
        line = psf.transfer(np.zeros(1), frequencies)[0] @ waves
        bright = np.interp(places + distances[np.gradient(line).argmax()], distances, line)
        shapes.append([*np.interp(places, distances, line.cumsum()), *bright, *-bright[:, ::-1]])
    centred = np.array(shapes) - np.mean(shapes, axis=2, keepdims=True)
    return (centred / np.linalg.norm(centred, axis=2, keepdims=True)).astype(np.float32)
