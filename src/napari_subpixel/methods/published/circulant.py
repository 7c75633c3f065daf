"""The frames' model `B_i = D S(d_i) H_i` in the DFT domain, where it splits by input frequency.

Decimation folds `factor**2` fine frequencies onto each input frequency. A folded spectrum has the shape
(..., factor**2, rows, columns // 2 + 1): the aliases first, then the input frequencies of a real DFT.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from ...base.arrays import Array
from ...model.psf import PSF, fine_transfer


@dataclass(frozen=True, eq=False)
class Aliasing:
    """Frames of `shape`, and an image that is `factor` times as fine."""

    shape: tuple[int, int]
    factor: int

    @property
    def fine_shape(self) -> tuple[int, int]:
        return self.factor * self.shape[0], self.factor * self.shape[1]

    @property
    def frequencies(self) -> tuple[Array, Array]:
        """Of the image's rows and columns, in cycles per fine pixel."""
        return fft.fftfreq(self.fine_shape[0]), fft.fftfreq(self.fine_shape[1])

    @cached_property
    def multiplicity(self) -> Array:
        """How many columns of a frame's whole spectrum each kept column stands for: 1 or 2."""
        columns = np.arange(self.shape[1] // 2 + 1)
        return np.where(2 * columns % self.shape[1], 2.0, 1.0)

    def fold(self, spectrum: Array) -> Array:
        """Sort a whole fine spectrum, (..., fine rows, fine columns), by input frequency."""
        (rows, columns), kept, leading = self.shape, len(self.multiplicity), spectrum.shape[:-2]
        split = spectrum.reshape(*leading, self.factor, rows, self.factor, columns)[..., :kept]
        return split.swapaxes(-3, -2).reshape(*leading, -1, rows, kept)

    def spectrum(self, image: Array) -> Array:
        return self.fold(fft.fft2(image))

    def image(self, folded: Array) -> Array:
        """The inverse of `spectrum`, for one image."""
        (rows, columns), kept = self.shape, len(self.multiplicity)
        split = np.zeros((self.factor, rows, self.factor, columns), complex)
        # Doubling a column and keeping the real part supplies its mirror image.
        doubled = folded * self.multiplicity
        split[..., :kept] = doubled.reshape(self.factor, self.factor, rows, kept).swapaxes(1, 2)
        return fft.ifft2(split.reshape(self.fine_shape), overwrite_x=True).real

    def blurs(self, psf: PSF, frame_blur: Array) -> Array:
        """Each frame's `H_i`, folded. `frame_blur` is as in a calibration."""
        transfers = (fine_transfer(psf, *self.frequencies, self.factor, extra) for extra in frame_blur)
        # A lopsided PSF's response at the Nyquist frequency must be made that of a real kernel.
        return np.stack([self.spectrum(fft.ifft2(transfer).real) for transfer in transfers])

    def ramps(self, shift: Array) -> tuple[Array, Array]:
        """The factors of `S`, each with its first and second derivative by the shift, in input pixels.

        They are (3, factor, rows) and (3, factor, columns // 2 + 1).
        """
        ramps = []
        for frequencies, distance in zip(self.frequencies, shift, strict=True):
            # An input pixel's centre lies (factor - 1) / 2 beyond that of its first fine pixel.
            place = (self.factor - 1) / 2 - self.factor * distance
            rate = -2j * np.pi * self.factor * frequencies
            ramp = np.exp(2j * np.pi * frequencies * place) * rate ** np.arange(3)[:, None]
            if len(frequencies) % 2 == 0:  # the Nyquist frequency is its own mirror image
                ramp.imag[:, len(frequencies) // 2] = 0
            ramps.append(ramp.reshape(3, self.factor, -1))
        return ramps[0], ramps[1][..., : len(self.multiplicity)]


@dataclass(frozen=True, eq=False)
class CirculantModel:
    """Blurs, shifts and decimates one periodic image into each of its frames."""

    aliasing: Aliasing
    blurs: Array
    """(frames, *folded)"""
    shifts: Array
    """(frames, 2) in input pixels."""

    @cached_property
    def transfers(self) -> Array:
        """(frames, *folded) each frame's `S H`."""
        transfers = self.blurs.copy()
        for transfer, shift in zip(transfers, self.shifts, strict=True):
            down, across = self.aliasing.ramps(shift)
            transfer *= (down[0][:, None, :, None] * across[0][:, None, :]).reshape(transfer.shape)
        return transfers

    def project(self, image: Array) -> Array:
        """`B_i x` for every frame: (frames, rows, columns)."""
        folded = self.aliasing.spectrum(image) / self.aliasing.factor**2
        return fft.irfft2(np.einsum("kahw,ahw->khw", self.transfers, folded), self.aliasing.shape)

    def back_project(self, frames: Array) -> Array:
        """The sum of `B_i' y_i`."""
        folded = np.einsum("kahw,khw->ahw", self.transfers, fft.rfft2(frames).conj()).conj()
        return self.aliasing.image(folded)


class Covariance:
    """The inverse `V` of `sum beta_i B_i'B_i + P` for a circulant `P`, one block per input frequency."""

    def __init__(self, model: CirculantModel, precisions: Array, prior: Array) -> None:
        """`precisions` are the beta_i, and `prior` is the whole fine spectrum of `P`."""
        self._aliasing = aliasing = model.aliasing
        self._transfers = np.moveaxis(model.transfers, (0, 1), (2, 3))
        aliases = np.arange(aliasing.factor**2)
        weighted = self._transfers.conj() * (precisions[:, None] / len(aliases))
        self._inverse = weighted.swapaxes(2, 3) @ self._transfers
        self._inverse[..., aliases, aliases] += np.moveaxis(aliasing.fold(prior), 0, -1)
        self._blocks = np.linalg.inv(self._inverse)

    def __call__(self, image: Array) -> Array:
        return self._aliasing.image(np.einsum("hwab,bhw->ahw", self._blocks, self._aliasing.spectrum(image)))

    def frame_traces(self) -> Array:
        """(frames,) `tr B_i V B_i'`."""
        variances = np.vecdot(self._transfers, self._transfers @ self._blocks).real
        return self._aliasing.multiplicity @ variances.sum(axis=0) / self._aliasing.factor**2

    def log_determinant(self) -> float:
        return -float(np.sum(np.linalg.slogdet(self._inverse).logabsdet * self._aliasing.multiplicity))
