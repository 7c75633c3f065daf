"""How the optics and the pixel blur the scene. Lengths are in input pixels."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..base.arrays import Array
from ..data.indexing import backing_files, read_from

WIDEST_SIGMA = 16.0
WIDEST_SHARPENING = 4.0


@dataclass(frozen=True)
class GaussianPSF:
    """Gaussian optics in front of a square pixel.

    Attributes
    ----------
    sigma : float or (row, column)
        Of the optics alone, in input pixels.
    aperture : float
        Side of the pixel's sensitive square, in input pixels. 0 samples at a point.
    sharpening : float
        The amount of an unsharp mask that the camera applied to its own pixels.
    sharpening_radius : float
        That mask's Gaussian sigma, in input pixels.
    """

    sigma: float | tuple[float, float] = 0.0
    aperture: float = 1.0
    sharpening: float = 0.0
    sharpening_radius: float = 0.8

    def __post_init__(self) -> None:
        sigma = np.asarray(self.sigma, dtype=float)
        if sigma.shape not in {(), (2,)} or not np.all((sigma >= 0) & (sigma <= WIDEST_SIGMA)):
            raise ValueError(
                f"The PSF's sigma must be one number or two, from 0 to {WIDEST_SIGMA:g} input pixels, "
                f"got {self.sigma}. Divide a physical width by the pixel size."
            )
        if not (0 <= self.sharpening <= 4 and 0 < self.sharpening_radius <= WIDEST_SHARPENING):
            raise ValueError(
                f"The PSF's sharpening must be from 0 to 4, and its radius above 0 and at most "
                f"{WIDEST_SHARPENING:g} input pixels, got {self.sharpening} and {self.sharpening_radius}."
            )
        _check_aperture(self.aperture)
        object.__setattr__(self, "sigma", tuple(sigma.tolist()) if sigma.ndim else float(sigma))

    @property
    def reach(self) -> float:
        """The radius that holds nearly all of the light."""
        halo = 2.5 * self.sharpening_radius if self.sharpening else 0
        return self.aperture / 2 + 3 * float(np.max(self.sigma)) + halo

    def transfer(self, rows: Array, columns: Array) -> Array:
        """The response, (len(rows), len(columns)), at frequencies in cycles per input pixel."""
        row_sigma, column_sigma = np.broadcast_to(self.sigma, 2)
        optics = np.outer(gaussian_transfer(rows, row_sigma), gaussian_transfer(columns, column_sigma))
        if self.sharpening:  # the mask acts on whole pixels, so its response repeats
            places = np.arange(-3 * WIDEST_SHARPENING, 3 * WIDEST_SHARPENING + 1)
            mask = np.exp(-0.5 * (places / self.sharpening_radius) ** 2)
            waves = (
                np.cos(2 * np.pi * np.outer(part, places)) @ mask / mask.sum() for part in (rows, columns)
            )
            optics *= 1 + self.sharpening * (1 - np.outer(*waves))
        return optics * _pixel_transfer(rows, columns, self.aperture)


@dataclass(frozen=True)
class DiffractionPSF:
    """A round lens in front of a square pixel.

    Attributes
    ----------
    cutoff : float
        The highest frequency that the lens passes, in cycles per input pixel.
    aperture : float
        Side of the pixel's sensitive square, in input pixels.
    sigma : float
        Of a Gaussian that stands for the lens's aberrations, in input pixels. 0 for a perfect lens.

    Examples
    --------
    >>> DiffractionPSF.from_lens(1.25, wavelength=500, pixel_size=100)
    DiffractionPSF(cutoff=0.5, aperture=1.0, sigma=0.0)
    """

    cutoff: float
    aperture: float = 1.0
    sigma: float = 0.0

    def __post_init__(self) -> None:
        if not 0.02 <= self.cutoff < math.inf:
            raise ValueError(
                f"The lens's cutoff must be at least 0.02 cycles per pixel, got {self.cutoff:g}. "
                "Give the wavelength and the pixel size in the same unit."
            )
        GaussianPSF(self.sigma, self.aperture)  # checks their ranges

    @classmethod
    def from_lens(cls, numerical_aperture: float, wavelength: float, pixel_size: float) -> "DiffractionPSF":
        """`wavelength` (emitted) and `pixel_size` (in the specimen) share a unit."""
        if not (0 < numerical_aperture < 2 and wavelength > 0 and pixel_size > 0):
            raise ValueError(
                "The numerical aperture must lie between 0 and 2, and the wavelength and pixel size "
                f"above 0, got {numerical_aperture}, {wavelength} and {pixel_size}."
            )
        return cls(2 * numerical_aperture * pixel_size / wavelength)

    @property
    def reach(self) -> float:
        """The radius that holds nearly all of the light."""
        return self.aperture / 2 + math.hypot(4 / self.cutoff, 3 * self.sigma)

    def transfer(self, rows: Array, columns: Array) -> Array:
        """The response, (len(rows), len(columns)), at frequencies in cycles per input pixel."""
        share = np.minimum(np.hypot(rows[:, None], columns) / self.cutoff, 1)
        lens = 2 / np.pi * (np.arccos(share) - share * np.sqrt(1 - share**2))
        return lens * GaussianPSF(self.sigma, self.aperture).transfer(rows, columns)


@dataclass(frozen=True, eq=False)
class MeasuredPSF:
    """The picture of a point, such as a bead, with its background removed and the pixel's blur included.

    Attributes
    ----------
    kernel : ndarray, (rows, columns)
        In any unit. Its centre of mass counts as its centre, so it does not move the result.
    oversampling : int
        Kernel pixels per input pixel.
    """

    kernel: Array
    oversampling: int = 1

    def __post_init__(self) -> None:
        kernel = np.asarray(self.kernel, dtype=float)
        if kernel.ndim != 2 or not np.isfinite(kernel).all() or not kernel.sum() > 0:
            raise ValueError(
                f"A measured PSF must be one finite 2-D picture with a positive sum, "
                f"got shape {kernel.shape}."
            )
        if self.oversampling < 1 or max(kernel.shape) > 8 * WIDEST_SIGMA * self.oversampling:
            raise ValueError(
                f"A measured PSF needs an oversampling of at least 1 and spans at most {8 * WIDEST_SIGMA:g} "
                f"input pixels, got {self.oversampling} and shape {kernel.shape}. Crop it to one spot."
            )
        # A converted kernel is a new array, which must still know its file.
        object.__setattr__(self, "kernel", read_from(backing_files(self.kernel), kernel))

    @property
    def reach(self) -> float:
        """The radius that holds nearly all of the light."""
        return max(self.kernel.shape) / 2 / self.oversampling + 1

    def transfer(self, rows: Array, columns: Array) -> Array:
        """The complex response, (len(rows), len(columns)), at frequencies in cycles per input pixel."""
        kernel = self.kernel / self.kernel.sum()
        waves = []
        for frequencies, profile in ((rows, kernel.sum(axis=1)), (columns, kernel.sum(axis=0))):
            places = np.arange(len(profile))
            cycles = frequencies / self.oversampling
            # Samples say nothing beyond their own Nyquist frequency: fade out the spectrum's repeats.
            fade = np.cos(np.pi / 2 * np.clip((np.abs(cycles) - 0.35) / 0.3, 0, 1)) ** 2
            waves.append(fade[:, None] * np.exp(-2j * np.pi * np.outer(cycles, places - places @ profile)))
        return waves[0] @ kernel @ waves[1].T


PSF = GaussianPSF | DiffractionPSF | MeasuredPSF


@lru_cache(maxsize=32)
def width_of(psf: PSF) -> float:
    """The sigma of the Gaussian whose response falls to a half where the PSF's does."""
    frequencies = np.geomspace(0.005, 2, 100)
    response = (
        np.abs(psf.transfer(frequencies, np.zeros(1))[:, 0] + psf.transfer(np.zeros(1), frequencies)[0]) / 2
    )
    return (
        math.sqrt(math.log(2) / 2)
        / math.pi
        / float(frequencies[np.argmax(np.append(response[:-1], 0) < 0.5)])
    )


def gaussian_transfer(frequencies: Array, sigma: float) -> Array:
    return np.exp(-2 * (np.pi * sigma * frequencies) ** 2)


def fine_transfer(psf: PSF, rows: Array, columns: Array, factor: int, extra: Array | None = None) -> Array:
    """The blur that acts on the result, whose pixels are already means over their own squares.

    `rows` and `columns` are in cycles per fine pixel; `extra` is one frame's own Gaussian sigma,
    (row, column), in input pixels.
    """
    transfer = psf.transfer(rows * factor, columns * factor)
    # A camera pixel that is narrower than a fine one must not turn the blur into a sharpening.
    own_square = 1.0 if isinstance(psf, MeasuredPSF) else min(psf.aperture * factor, 1.0)
    transfer = transfer / _pixel_transfer(rows, columns, own_square)
    if extra is None:
        return transfer
    row_blur, column_blur = (
        gaussian_transfer(rows * factor, extra[0]),
        gaussian_transfer(columns * factor, extra[1]),
    )
    return transfer * np.outer(row_blur, column_blur)


def _pixel_transfer(rows: Array, columns: Array, aperture: float) -> Array:
    return np.outer(np.sinc(rows * aperture), np.sinc(columns * aperture))


def _check_aperture(aperture: float) -> None:
    if not 0 <= aperture <= 2:
        raise ValueError(f"The pixel's aperture must be from 0 to 2 input pixels, got {aperture}.")
