"""Whether a scene shows bright things on a dark ground. It spares other scenes the tests for emission."""

from collections.abc import Sequence

import numpy as np

from ..base.arrays import Array
from ..model.blur import smoothed

DETAIL = 4.0  # sigma, in pixels, of the mean from which detail departs
LOPSIDED = 1.0  # the skewness of such a scene is above this, and that of a photograph seldom is


def is_lopsided(patches: Sequence[Array], whole: Array | None = None) -> bool:
    """Judged by patches of the scene, or by a thumbnail of it `whole`, since patches seek crowded places."""
    return skewness(patches) > LOPSIDED or (whole is not None and skewness([whole]) > LOPSIDED)


def skewness(pictures: Sequence[Array]) -> float:
    """Of the detail in pictures, (rows, columns), which are NaN where missing."""
    details = []
    for picture in pictures:
        known = np.isfinite(picture)
        sums, counts = smoothed(np.stack([np.where(known, picture, 0), known]), DETAIL)
        details.append(picture[known] - sums[known] / counts[known])
    detail = np.concatenate([*details, [0]], dtype=float)
    squares = detail * detail
    return float(np.mean(squares * detail) / (np.mean(squares) ** 1.5 + 1e-300))
