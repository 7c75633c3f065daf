"""What the frames say about their blur, as numbers that depend on neither their units nor their size.

The frames fix only the blurred scene. So the blur has to be read from what is sharp in it, its strongest
edges and points, and from how its power falls with frequency. A camera's sharpening also shows in its noise.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from ...base.arrays import Array, Window, around
from ...model.blur import smoothed
from ...model.calibration import Calibration
from ...model.psf import GaussianPSF
from ...model.sampling import sample
from ...solve.tile import Tile

FACTOR = 2  # of the grid on which the scene is looked at, whatever the result's
NO_BLUR = GaussianPSF(0.15, aperture=0.5)  # passes every frequency that a camera might
PIXELS_PER_EDGE = 64
# Where an edge is sampled, in input pixels: closely for the optics, and far out for a sharpening's halo.
_OUTWARDS = np.array([0.3, 0.6, 0.9, 1.25, 1.65, 2.1, 2.7, 3.5, 4.5, 6])
ACROSS, ALONG = np.concatenate([-_OUTWARDS[::-1], [0], _OUTWARDS]), np.array([0, -1, 1, -2.5, 2.5])
SCENE_BANDS = np.array(
    [0.02, 0.06, 0.1, 0.15, 0.2, 0.26, 0.33, 0.41, 0.5, 0.6, 0.72, 0.85, 1.0]
)  # cycles/pixel
NOISE_BANDS = np.array([0.02, 0.08, 0.15, 0.24, 0.35, 0.5, 0.71])
NOISE_FRAMES = 6


class PatchEvidence(NamedTuple):
    """Light is in standard deviations of the frames' weighted mean."""

    profiles: Array
    """(edges, len(ALONG), len(ACROSS)) the blurred scene round the peaks of its gradient, rising across."""
    gradients: Array
    """(edges, 2) there."""
    scene_power: Array
    """(2, 2 * bands) each band's power and number of frequencies, near the rows' axis and the columns'."""
    noise_power: Array
    """The same of the residuals."""
    area: int
    scene: Array
    """The blurred scene's spline coefficients."""


class Evidence(NamedTuple):
    edges: Array
    """(edges, features) float32"""
    summary: Array
    """(features,) float32"""


def patch_evidence(tile: Tile, core: Window) -> PatchEvidence:
    """From a tile of one channel at FACTOR, solved with NO_BLUR under a prior that is the same everywhere."""
    [channel], [image], frames = tile.channels, tile.images, slice(NOISE_FRAMES)
    residuals = (channel.values[frames] - tile.predict(image, frames)) * np.sqrt(channel.weights[frames])
    residuals = np.nan_to_num(residuals).clip(-3, 3).reshape(len(residuals), -1, tile.sampling.width)
    # The sharpest frames' view: the other groups' own blur has been undone.
    blurred = tile.camera.blur(image)[np.argmin(tile.camera.extra_blur.sum(axis=1))]
    scene = np.ascontiguousarray(tile.grid.crop(blurred) * np.sqrt(np.sum(1 / channel.variances)))
    inside = core.scaled(FACTOR).within(tile.grid.window.scaled(FACTOR))
    return PatchEvidence(
        *_edges(scene, inside, 2 * core.area // PIXELS_PER_EDGE + 1),
        _band_power(scene[inside], FACTOR, tuple(SCENE_BANDS)),
        _band_power(residuals, 1, tuple(NOISE_BANDS)),
        core.area,
        scene[inside],
    )


def joint_evidence(patches: Sequence[PatchEvidence], calibration: Calibration, factor: int) -> Evidence:
    """The strongest edges of all patches, and their spectra beside how the frames sample the scene."""
    profiles, gradients = (np.concatenate([patch[part] for patch in patches]) for part in (0, 1))
    area, steepness = sum(patch.area for patch in patches), np.hypot(*gradients.T) + 1e-3
    strongest = np.argsort(-steepness, kind="stable")[: area // PIXELS_PER_EDGE + 1]
    profiles, normals = profiles[strongest], gradients[strongest] / steepness[strongest, None]
    profiles -= profiles[:, :1, len(ACROSS) // 2, None]
    contrasts = profiles[:, 0, np.abs(ACROSS) < 2.5].std(axis=1) + 0.1
    profiles /= 2 * contrasts[:, None, None]
    # Neither side of an edge is special, so each pair of outer cuts counts by its mean and its distance.
    one, other = profiles[:, 1::2], profiles[:, 2::2]
    shapes = np.hstack([profiles[:, :1], (one + other) / 2, np.abs(one - other)])
    relative = np.log(contrasts / contrasts.max(initial=0.1))
    columns = [np.log(contrasts) / 3, relative, normals[:, 0] ** 2 - normals[:, 1] ** 2]
    edges = np.column_stack([np.arcsinh(shapes).reshape(len(shapes), len(ALONG) * len(ACROSS)), *columns])

    scene, noise = (
        np.log(total / np.maximum(count, 1) + 1e-4)
        for total, count in (
            np.sum(powers, axis=0)
            for powers in ([p.scene_power for p in patches], [p.noise_power for p in patches])
        )
    )
    [sensor], [prior] = calibration.sensors, calibration.priors
    signal = prior.slope * np.sqrt(np.sum(1 / sensor.light_variances))
    sizes = np.log([min(len(calibration.frames), 64) / 16, factor / 2, min(area, 96**2) / 96**2, signal / 30])
    falls = np.diff(scene.reshape(2, -1)).ravel()
    summary = np.concatenate([scene / 5, falls, 2 * (noise - noise.mean()), calibration.aliasing, sizes])
    return Evidence(edges.astype(np.float32), summary.astype(np.float32))


def transposed(edges: Any, summary: Any) -> tuple[Any, Any]:
    """The evidence of the same frames with rows and columns exchanged. Arrays may have a batch in front."""
    edges = edges * 1
    edges[..., -1] *= -1
    order, start = np.arange(summary.shape[-1]), 0
    for count in (len(SCENE_BANDS) - 1, len(SCENE_BANDS) - 2, len(NOISE_BANDS) - 1, 1):
        order[start : start + 2 * count] = np.roll(order[start : start + 2 * count], count)
        start += 2 * count
    return edges, summary[..., order]


def _edges(scene: Array, inside: tuple[slice, slice], most: int) -> tuple[Array, Array]:
    gradient = np.array(np.gradient(smoothed(scene, 0.4 * FACTOR)))
    squares, wanted = gradient[0] ** 2 + gradient[1] ** 2, np.zeros(scene.shape, bool)
    wanted[inside] = True
    peaks = np.argwhere((squares == around(squares, np.maximum)) & (squares > 0) & wanted)
    peaks = peaks[np.argsort(-squares[*peaks.T])[:most]].T
    normal = gradient[:, *peaks] / np.sqrt(squares[*peaks])
    steps = (
        normal[..., None, None] * ACROSS + np.array([normal[1], -normal[0]])[..., None, None] * ALONG[:, None]
    )
    places = (peaks[..., None, None] + FACTOR * steps).reshape(2, -1)
    places = np.clip(places, 1, np.array(scene.shape)[:, None] - 2).astype(np.float32)
    values = sample(scene[None], np.zeros(1, np.intp), places[None])
    return values.reshape(-1, len(ALONG), len(ACROSS)), gradient[:, *peaks].T


def _band_power(images: Array, factor: int, bands: tuple[float, ...]) -> Array:
    taper, size, labels = _bands(images.shape[-2:], factor, bands)
    spectra = fft.rfft2((images - images.mean(axis=(-2, -1), keepdims=True)) * taper, size)
    power = np.mean(np.abs(spectra).reshape(-1, labels.size) ** 2, axis=0, dtype=float)
    return np.array([np.bincount(labels, part, 2 * len(bands) - 1)[1:] for part in (power, None)])


@lru_cache(maxsize=32)
def _bands(shape: tuple[int, int], factor: int, bands: tuple[float, ...]) -> tuple[Array, list[int], Array]:
    """A taper that keeps white noise at 1, the transform's size, and each frequency's band from 1, or 0."""
    taper = np.outer(*(np.hanning(size + 2)[1:-1] for size in shape))
    size = [fft.next_fast_len(side, real=True) for side in shape]
    rows, columns = np.abs(fft.fftfreq(size[0], 1 / factor))[:, None], fft.rfftfreq(size[1], 1 / factor)
    band = np.searchsorted(bands, np.hypot(rows, columns))
    labels = np.where((band > 0) & (band < len(bands)), band + (len(bands) - 1) * (columns > rows), 0)
    return (taper / np.sqrt(np.sum(taper**2)) / factor).astype(np.float32), size, labels.ravel()
