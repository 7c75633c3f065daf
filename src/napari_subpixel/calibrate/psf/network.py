"""The kind of the PSF, its numbers and how sure they are, read from the evidence by a small network.

`training/train_psf.py` makes its weights from simulations in which many scenes are soft by nature. Its loss
is the error that its answer would leave in the image. A PSF that is too wide costs far more than one that is
too narrow, so where nothing in the scene is known to be sharp, it answers narrow, and with a large spread.
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from ...base.arrays import Array
from ...model.psf import PSF, DiffractionPSF, GaussianPSF
from .evidence import Evidence, transposed

PLAIN, SHARPENED, LENS = range(3)
HEADS = 4  # ways of weighing the edges against each other
ROUND = 1.15  # ratio of the two axes' sigmas below which they are taken as one


class Answer(NamedTuple):
    """The best PSF of each kind. Arrays have any axes of a batch in front."""

    scores: Any
    """(3,) the kind with the highest is taken."""
    sigmas: Any
    """(2, 2) of PLAIN and of SHARPENED, (row, column), in input pixels."""
    apertures: Any
    """(3,)"""
    sharpening: Any
    radius: Any
    cutoff: Any
    spread: Any
    """How wrong the blur's variance may be, in square input pixels."""


def read_psf(evidence: Evidence) -> tuple[PSF, float]:
    """The PSF, and its spread as in `Calibration.psf_spread`."""
    # In small batches: one large product would wake BLAS's threads, which then spin on our cores.
    edges = np.pad(evidence.edges, ((0, 16 - len(evidence.edges) % 16), (0, 0)))
    present = np.arange(len(edges)) < len(evidence.edges)
    one, other = (
        run_network(np, _weights(), rows, present.astype(np.float32), summary)
        for rows, summary in ((edges, evidence.summary), transposed(edges, evidence.summary))
    )
    # The mean of both, so that neither axis is special.
    other = other._replace(sigmas=other.sigmas[:, ::-1])
    answer = Answer(*((first + second) / 2 for first, second in zip(one, other, strict=True)))
    kind, spread = int(answer.scores.argmax()), float(answer.spread)
    aperture = min(round(float(answer.apertures[kind]), 2), 1.0)
    if kind == LENS:
        return DiffractionPSF(round(float(answer.cutoff), 3), aperture), spread
    rows, columns = answer.sigmas[kind].astype(float).round(3).tolist()
    sigma = (
        (rows, columns) if max(rows, columns) > ROUND * min(rows, columns) else round((rows + columns) / 2, 3)
    )
    unsharp = (
        [round(float(part), 2) for part in (answer.sharpening, answer.radius)] if kind == SHARPENED else []
    )
    return GaussianPSF(sigma, aperture, *unsharp), spread


def run_network(xp: Any, weights: Mapping[str, Any], edges: Any, present: Any, summary: Any) -> Answer:
    """The network's only definition. `xp` is NumPy, or PyTorch in training.

    Each edge, (..., a multiple of 16, features), is read on its own. Those that are `present` are pooled
    by attention, so that a few sharp ones can outweigh many soft ones, and then read beside the summary.
    """

    def layers(values: Any, name: str, count: int) -> Any:
        for layer in range(count):
            values = values @ weights[f"{name}{layer}.weight"] + weights[f"{name}{layer}.bias"]
            values = values.clip(0) if layer < count - 1 else values
        return values

    batch = edges.shape[:-2]
    read = layers(edges.reshape(*batch, -1, 16, edges.shape[-1]), "edge", 3).reshape(
        *edges.shape[:-1], HEADS, -1
    )
    attention = xp.exp(6 * xp.tanh(read[..., :1] / 6)) * present[..., None, None]
    total = attention.sum(-3) + 1e-3
    pooled = (attention * read[..., 1:]).sum(-3) / total
    support = xp.log(total[..., 0] / (present.sum(-1)[..., None] + 1)) / 3
    out = layers(xp.concatenate([pooled.reshape(*batch, -1), support, summary], axis=-1), "head", 3)

    def between(low: float, high: float, values: Any) -> Any:
        """On a logarithmic scale."""
        return low * (high / low) ** (0.5 + 0.5 * xp.tanh(values / 2))

    return Answer(
        out[..., :3],
        between(0.04, 2.5, xp.stack([out[..., 3:5] + out[..., 5:7], out[..., 3:5] - out[..., 5:7]], axis=-1)),
        between(0.3, 1.1, out[..., 7:10] + 2).clip(0, 1),
        between(0.1, 2.0, out[..., 10]),
        between(0.5, 3.0, out[..., 11]),
        between(0.2, 3.0, out[..., 12]),
        between(0.002, 1.0, out[..., 13]),
    )


@cache
def _weights() -> dict[str, Array]:
    with (files(__package__) / "network.npz").open("rb") as file:
        return {name: array.astype(np.float32) for name, array in np.load(file).items()}
