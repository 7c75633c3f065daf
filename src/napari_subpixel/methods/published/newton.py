"""Each frame's shift by Newton-Raphson in the DFT domain, with the image held fixed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from ...base.arrays import Array
from .circulant import Aliasing, CirculantModel
from .observations import Observations

# In input pixels. Beyond half of one, an aliased frame's misfit is far from a parabola.
_LONGEST_STEP = 0.5
_SHORTEST_STEP = 1e-4
_MOST_TRIALS = 20


@dataclass(frozen=True, eq=False)
class ShiftObjective:
    """`|R - Y|^2` of one frame as a function of its shift, scaled to equal the sum over its pixels."""

    aliasing: Aliasing
    blurred: Array
    """(channels, *folded) `H X`."""
    measured: Array
    """(channels, rows, columns // 2 + 1) `Y`."""

    def __call__(self, shift: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the 2 x 2 Hessian."""
        factor, (rows, columns) = self.aliasing.factor, self.aliasing.shape
        down, across = self.aliasing.ramps(shift)
        aliases = self.blurred.reshape(-1, factor, factor, *self.blurred.shape[2:])
        summed_across = np.einsum("cabhw,qbw->qcahw", aliases, across / factor**2)

        def predicted(by_row: int, by_column: int) -> Array:
            """`R`, the mean over the aliases, differentiated so many times."""
            return np.einsum("cahw,ah->chw", summed_across[by_column], down[by_row])

        error = predicted(0, 0) - self.measured
        firsts = [predicted(1, 0), predicted(0, 1)]
        terms = np.stack([error, *firsts, predicted(2, 0), predicted(1, 1), predicted(0, 2)])
        weighted = terms[:3] * (self.aliasing.multiplicity / (rows * columns))
        # Read as pairs of reals, complex numbers give the real part of their inner product.
        left, right = weighted.reshape(3, -1).view(float), terms.reshape(6, -1).view(float)
        products = np.einsum("in,jn->ij", left, right)
        return products[0, 0], 2 * products[0, 1:3], 2 * (products[1:, 1:3] + products[0, [[3, 4], [4, 5]]])


def newton_step(gradient: Array, hessian: Array) -> Array:
    """Newton's step near a minimum, and a bounded one downhill elsewhere."""
    curvatures, axes = np.linalg.eigh(hessian)
    along = gradient @ axes
    curvatures = np.maximum(np.abs(curvatures), np.abs(along) / _LONGEST_STEP + np.finfo(float).tiny)
    return -axes @ (along / curvatures)


def minimise(misfit: ShiftObjective, shift: Array) -> Array:
    """Descend from `shift`. A step that would raise the misfit is halved."""
    value, gradient, hessian = misfit(shift)
    step = newton_step(gradient, hessian)
    for _ in range(_MOST_TRIALS):
        if np.abs(step).max() < _SHORTEST_STEP:
            break
        trial, gradient, hessian = misfit(shift + step)
        if trial <= value:
            shift, value, step = shift + step, trial, newton_step(gradient, hessian)
        else:
            step = step / 2
    return shift


def registered(
    model: CirculantModel, observations: Observations, images: Array, precisions: Array
) -> CirculantModel:
    """The model, with better shifts. `precisions` is (channels, frames). The reference's shift stays."""
    # A missing pixel takes its predicted value. That only adds a term which is 0 at the present shift
    # and positive elsewhere, so what lowers this misfit also lowers that of the measured pixels.
    channels = zip(observations.channels, images, strict=True)
    measured = fft.rfft2([np.where(one.valid, one.pixels, model.project(image)) for one, image in channels])
    spectra = model.aliasing.spectrum(images)
    shifts = model.shifts.copy()
    for frame in observations.moving:
        weights = np.sqrt(precisions[:, frame, None, None])
        blurred = model.blurs[frame] * spectra * weights[:, None]
        misfit = ShiftObjective(model.aliasing, blurred, measured[:, frame] * weights)
        shifts[frame] = minimise(misfit, shifts[frame])
    return replace(model, shifts=shifts)
