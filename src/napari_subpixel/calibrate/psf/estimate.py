"""The PSF, from two readings of the same patches.

The network knows when a scene holds no evidence, and knows sharpening from halos. A direct measurement of
the edges is more exact where there is evidence, but takes every soft scene for a soft lens. So it counts
only if it is no wider than the network's spread allows.
"""

from collections.abc import Sequence

import numpy as np

from ...model.calibration import Calibration
from ...model.psf import PSF, GaussianPSF
from .evidence import PatchEvidence, joint_evidence
from .network import read_psf
from .widths import measure_psf

PIXEL = 1 / 12  # the variance of a full square pixel
NO_EVIDENCE = 0.22  # the spread from which nothing is measured
LEEWAY = 1.5  # spreads by which the measurement may be wider
TRUST = 0.6  # the measurement's share in the answer


def estimate_psf(
    patches: Sequence[PatchEvidence], calibration: Calibration, factor: int
) -> tuple[PSF, float]:
    """The PSF, and its spread as in `Calibration.psf_spread`."""
    psf, spread = read_psf(joint_evidence(patches, calibration, factor))
    if not isinstance(psf, GaussianPSF) or psf.sharpening or spread > NO_EVIDENCE:
        return psf, spread
    read = np.mean(np.square(psf.sigma)) + PIXEL * psf.aperture**2
    found = measure_psf([patch.scene for patch in patches])
    if found is None or found[0].mean() > read + LEEWAY * spread:
        return psf, spread
    measured, lens = found
    if lens:
        return lens, spread
    aperture = 1.0 if psf.aperture > 0.85 and measured.min() > PIXEL else psf.aperture
    variances = measured + (1 - TRUST) * (read - measured.mean()) - PIXEL * aperture**2
    rows, columns = np.sqrt(np.maximum(variances, 0.0025)).round(3).tolist()
    return GaussianPSF(rows if rows == columns else (rows, columns), aperture), spread
