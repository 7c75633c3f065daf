"""A lens's cut-off, found in the spectrum of the aligned frames.

A scene's power falls as a power of the frequency, and a Gaussian blur bends that curve gently. Only a lens
ends it at a cliff, beyond which lie the noise and the sensor's pattern. That shows if the frames are hardly
aliased, as a microscope's usually are.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, optimize

from ...base.arrays import Array, Window, evenly_spaced
from ...data.frames import Frames
from ...model.calibration import Calibration
from ...model.camera import Camera
from ...model.psf import DiffractionPSF, GaussianPSF

MOST_FRAMES = 32
RINGS = np.arange(0.03, 0.7, 0.015)  # their edges, in cycles per input pixel
CUTOFFS = np.geomspace(0.15, 0.66, 24)
ROUGHNESS = 0.1  # by which the logarithm of a scene's power departs from a smooth curve
CLEARLY = 4.0  # chi-square by which a lens must fit better than none


def find_lens(frames: Frames, calibration: Calibration, windows: Sequence[Window]) -> DiffractionPSF | None:
    """From the used frames of one channel. Of the cut-offs that fit about as well, it takes the highest."""
    sums = np.sum([_ring_sums(frames, calibration, window) for window in windows], axis=0)
    counts, (radii, pixel, power) = sums[0, sums[0] > 0], sums[1:, sums[0] > 0] / sums[0, sums[0] > 0]
    if len(counts) < len(RINGS) // 2 or not power.all():
        return None
    errors = np.hypot(ROUGHNESS, np.sqrt(8 / counts))  # the taper ties about four frequencies together
    terms = np.array([np.ones_like(radii), -np.log(radii), -(radii**2)])
    power = power / power.min()

    def misfit(cutoff: float) -> float:
        response = pixel * DiffractionPSF(cutoff, 0).transfer(np.zeros(1), radii)[0] ** 2

        def scores(fit: Array) -> Array:
            return np.log((np.exp(fit[1:] @ terms) * response + fit[0]) / power) / errors

        start, lowest = [1, np.log(power[3]), 0.1, 10], [0.01, -np.inf, 0, 0]
        return (
            2 * optimize.least_squares(scores, start, bounds=(lowest, np.inf), x_scale="jac", ftol=1e-3).cost
        )

    without = misfit(100)
    if misfit(CUTOFFS[-1]) > 2 * without + CLEARLY:  # there is detail beyond them all: spare the search
        return None
    misfits = np.array([misfit(cutoff) for cutoff in CUTOFFS])
    highest = CUTOFFS[misfits < misfits.min() + 1].max()
    found = without > misfits.min() + CLEARLY and highest < CUTOFFS[-2]  # or the cliff may lie beyond them
    return DiffractionPSF(round(float(highest), 3)) if found else None


def _ring_sums(frames: Frames, calibration: Calibration, window: Window) -> Array:
    """(4, rings) sums of 1, the radius, the pixel's squared response, and the power of the aligned mean."""
    positions = evenly_spaced(len(frames), MOST_FRAMES)
    centre = (window.corner + np.array(window.shape) / 2)[:, None]
    shifts = (calibration.motion.select(positions).to_frames(centre) - centre)[..., 0]
    whole = np.rint(shifts).astype(int)
    [pixels] = (
        Camera(calibration, 2).cut_out_at(frames, window.corner + whole, window.shape, positions).pixels
    )
    tapers, ramps, axes = [], [], [fft.fftfreq(size) for size in window.shape]
    for axis, rest in zip(axes, (shifts - whole).T[..., None], strict=True):
        tapers.append(np.sin(np.pi * (np.arange(len(axis)) + 0.5 - rest) / len(axis)) ** 2)
        ramps.append(np.exp(2j * np.pi * rest * axis))
    tapered = np.einsum("fyx,fy,fx->fyx", np.nan_to_num(pixels - np.median(np.nan_to_num(pixels))), *tapers)
    power = np.abs(np.einsum("fyx,fy,fx->yx", fft.fft2(tapered), *ramps)) ** 2
    radii = np.hypot(axes[0][:, None], axes[1])
    # Stripes of the sensor lie on the axes.
    labels = np.where(
        np.outer(*(np.abs(axis) > 0.01 for axis in axes)), np.searchsorted(RINGS, radii), 0
    ).ravel()
    parts = np.ones_like(radii), radii, GaussianPSF().transfer(*axes) ** 2, power
    return np.array([np.bincount(labels, part.ravel(), len(RINGS) + 1)[1:-1] for part in parts])
