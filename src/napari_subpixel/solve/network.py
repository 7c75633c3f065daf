"""A small network that proposes a guide, and how far each of its differences may be trusted.

It sees only differences, in units of their likely error, so gain and offset cannot matter to it.
It works at half the resolution, on 2 x 2 pixels at a time. `training/train.py` makes its two sets of
weights, one for emission and one for other pictures.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Array, binned
from .convolution import convolved
from .edge_prior import FORWARDS
from .guided import USUAL_SPREAD, Guided

STAGES, BLOCKS = 3, 2


class Proposal(NamedTuple):
    guide: Array
    """(rows, columns) as a correction to `Guided.picture`."""
    spreads: Array
    """(4, rows, columns) each forward difference's deviation from the guide's, over `Guided.scale`."""
    error: Array
    """(rows, columns) the mean absolute error that the last stage expects of the image."""


def run_stage(
    xp: Any, convolve: Callable[[Any, str], Any], stage: int, inputs: tuple[Any, ...], state: Any
) -> tuple[Proposal, Any]:
    """One stage, and the features that it hands on. This is the network's only definition.

    `xp` is NumPy, or PyTorch in training, and `convolve` applies the 3 x 3 kernels of a name. The inputs
    are the picture, the frames' correction, the last guide, the scale and the binned conditions, each
    (..., planes, rows, columns), as are the proposal's arrays.
    """
    picture, correction, guide, scale, conditions = inputs
    image = picture + correction
    down = xp.concatenate([image[..., 1:, :], image[..., -1:, :]], axis=-2) - image
    across = xp.concatenate([image[..., 1:], image[..., -1:]], axis=-1) - image
    fine = xp.concatenate([0.5 * down, 0.5 * across, 5 * (correction - guide)], axis=-3) / scale
    state = state + convolve(xp.concatenate([_space_to_depth(fine), conditions], axis=-3), f"{stage}.enter")
    for block in range(BLOCKS):
        hidden = convolve(state, f"{stage}.inner.{2 * block}").clip(0)
        state = state + convolve(hidden, f"{stage}.inner.{2 * block + 1}")
    outputs = _depth_to_space(convolve(state, f"{stage}.leave"))
    return Proposal(
        correction + 0.3 * scale * outputs[..., :1, :, :],
        USUAL_SPREAD * xp.exp(2 * xp.tanh(outputs[..., 1:5, :, :] / 4)),
        0.6 * scale * xp.exp(3 * xp.tanh(outputs[..., 5:, :, :] / 6)),
    ), state


class Network:
    """One run through the stages. It sees the picture after `turns` quarter turns."""

    def __init__(self, guided: Guided, turns: int = 0) -> None:
        self._turns, (rows, columns) = turns, guided.scale.shape
        self._convolve = partial(_convolve, _weights("emission" if guided.glows else "pictures"))
        top, left = (edge % 2 for edge in guided.grid.window.scaled(guided.grid.factor)[:2])
        # Pixels pair up in the same way in every tile.
        self._padding = (0, 0), (top, (top + rows) % 2), (left, (left + columns) % 2)
        self._inside = np.s_[:, top : top + rows, left : left + columns]
        self._picture, self._scale = self._turned(guided.picture[None]), self._turned(guided.scale[None])
        self._conditions, self._stages, self._state = binned(self._turned(guided.conditions), 2), count(), 0.0

    def propose(self, correction: Array, guide: Array) -> Proposal:
        """The next stage's answer to the correction that the frames made of the last guide."""
        correction, guide = self._turned(correction[None]), self._turned(guide[None])
        inputs = self._picture, correction, guide, self._scale, self._conditions
        proposal, self._state = run_stage(np, self._convolve, next(self._stages), inputs, self._state)
        guide, spreads, error = (np.rot90(part, -self._turns, (1, 2))[self._inside] for part in proposal)
        return Proposal(guide[0], _sorted_by_direction(spreads, self._turns), error[0])

    def _turned(self, planes: Array) -> Array:
        return np.rot90(np.pad(planes, self._padding, mode="edge"), self._turns, (1, 2))


def _convolve(weights: dict[str, Array], planes: Array, name: str) -> Array:
    return convolved(np.pad(planes, ((0, 0), (1, 1), (1, 1))), weights[f"{name}.weight"])[:, 1:-1, 1:-1]


@cache
def _weights(name: str) -> dict[str, Array]:
    with (files(__package__) / f"{name}.npz").open("rb") as file:
        return {name: np.ascontiguousarray(array, np.float32) for name, array in np.load(file).items()}


def _space_to_depth(planes: Any) -> Any:
    """Four planes of half the size for each one."""
    *batch, _, rows, columns = planes.shape
    blocks = planes.reshape(*batch, -1, rows // 2, 2, columns // 2, 2)
    return (
        blocks.swapaxes(-4, -3).swapaxes(-3, -1).swapaxes(-2, -1).reshape(*batch, -1, rows // 2, columns // 2)
    )


def _depth_to_space(planes: Any) -> Any:
    *batch, _, rows, columns = planes.shape
    blocks = planes.reshape(*batch, -1, 2, 2, rows, columns)
    return (
        blocks.swapaxes(-2, -1).swapaxes(-3, -1).swapaxes(-4, -3).reshape(*batch, -1, 2 * rows, 2 * columns)
    )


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
