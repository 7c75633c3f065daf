"""A small network that proposes a guide, and how far each of its differences may be trusted.

It sees only differences, in units of their likely error, so gain and offset cannot matter to it.
It works at half the resolution, on 2 x 2 pixels at a time. `training/train.py` makes its weights.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ..base.arrays import Array, binned
from .convolution import convolved
from .edge_prior import FORWARDS
from .guided import USUAL_SPREAD, Guided, gradient

STAGES, BLOCKS = 3, 2


class Proposal(NamedTuple):
    guide: Array
    """(rows, columns) as a correction to `Guided.picture`."""
    spreads: Array
    """(4, rows, columns) each forward difference's deviation from the guide's, over `Guided.scale`."""
    error: Array
    """(rows, columns) the mean absolute error that the last stage expects of the image."""


class Network:
    """One run through the stages, which hand their features on.

    It sees the picture after `turns` quarter turns, and turns its proposals back.
    """

    def __init__(self, guided: Guided, turns: int = 0) -> None:
        self._guided, self._turns, self._shape = guided, turns, guided.scale.shape
        top, left = guided.grid.window.scaled(guided.grid.factor)[:2]
        # Pixels pair up in the same way in every tile.
        self._padding = (top % 2, (top + self._shape[0]) % 2), (left % 2, (left + self._shape[1]) % 2)
        self._scale, self._conditions = self._seen(guided.scale), binned(self._seen(guided.conditions), 2)
        self._stages = iter(range(STAGES))
        self._state: Array | float = 0.0

    def _seen(self, planes: Array) -> Array:
        padded = np.pad(planes, ((0, 0),) * (planes.ndim - 2) + self._padding, mode="edge")
        return np.rot90(padded, self._turns, (-2, -1))

    def propose(self, correction: Array, guide: Array) -> Proposal:
        """The next stage's answer to the correction that the frames made of the last guide."""
        image, change, scale = self._guided.picture + correction, correction - guide, self._guided.scale
        weights, stage = learned_weights(), next(self._stages)
        fine = np.stack([*(0.5 * gradient(self._seen(image))), 5 * self._seen(change)]) / self._scale
        features = np.concatenate([_folded(fine), self._conditions])
        state = convolved(np.pad(features, ((0, 0), (1, 1), (1, 1))), weights[f"{stage}.enter.weight"])
        state += self._state
        for block in range(BLOCKS):
            first, second = (weights[f"{stage}.inner.{2 * block + layer}.weight"] for layer in range(2))
            hidden = convolved(state, first)
            state += convolved(np.maximum(hidden, 0, out=hidden), second)
        self._state = state
        outputs = _unfolded(convolved(state, weights[f"{stage}.leave.weight"])[:, 1:-1, 1:-1])
        (top, _), (left, _) = self._padding
        outputs = np.rot90(outputs, -self._turns, (1, 2))[:, top:, left:][
            :, : self._shape[0], : self._shape[1]
        ]
        return Proposal(
            correction + 0.3 * scale * outputs[0],
            USUAL_SPREAD * np.exp(2 * np.tanh(_sorted_by_direction(outputs[1:5], self._turns) / 4)),
            0.6 * scale * np.exp(3 * np.tanh(outputs[5] / 6)),
        )


@cache
def learned_weights() -> dict[str, Array]:
    with (files(__package__) / "network.npz").open("rb") as file:
        return {name: np.ascontiguousarray(array, np.float32) for name, array in np.load(file).items()}


def _folded(planes: Array) -> Array:
    """Four planes of half the size for each one."""
    count, rows, columns = planes.shape
    blocks = planes.reshape(count, rows // 2, 2, columns // 2, 2)
    return blocks.transpose(0, 2, 4, 1, 3).reshape(-1, rows // 2, columns // 2)


def _unfolded(planes: Array) -> Array:
    _, rows, columns = planes.shape
    return planes.reshape(-1, 2, 2, rows, columns).transpose(0, 3, 1, 4, 2).reshape(-1, 2 * rows, 2 * columns)


def _sorted_by_direction(planes: Array, turns: int) -> Array:
    """Maps of forward differences were turned back, and so now belong to other directions."""
    forwards, maps = [tuple(step) for step in FORWARDS.tolist()], np.empty_like(planes)
    for plane, (down, across) in zip(planes, forwards, strict=True):
        for _ in range(turns):
            down, across = across, -down
        if (down, across) in forwards:
            maps[forwards.index((down, across))] = plane
        else:  # the same pair of pixels, from its other end
            maps[forwards.index((-down, -across))] = np.roll(plane, (down, across), (0, 1))
    return maps
