"""Solve a symmetric positive definite system that is given as a function."""

from collections.abc import Callable

import numpy as np

from ..base.arrays import Array

Operator = Callable[[Array], Array]


def conjugate_gradients(
    apply: Operator,
    right_hand_side: Array,
    start: Array,
    precondition: Operator,
    *,
    iterations: int,
    tolerance: float,
) -> Array:
    """A new array `x`, of any shape, with `apply(x)` close to `right_hand_side`.

    `precondition` approximates the inverse of `apply`. The search ends after `iterations` steps, or once
    the preconditioned residual's norm is `tolerance` times that of `start`. Each step lowers the
    system's quadratic energy, so stopping early never does worse than `start`.
    """
    solution = start.copy()
    residual = right_hand_side - apply(solution)
    direction = precondition(residual).copy()
    size = _dot(residual, direction)
    enough = tolerance**2 * size
    for remaining in reversed(range(iterations)):
        response = apply(direction)
        curvature = _dot(direction, response)
        if not curvature > 0:  # solved to rounding
            break
        length = size / curvature
        solution += length * direction
        if not remaining:
            break
        residual -= length * response
        preconditioned = precondition(residual)
        previous, size = size, _dot(residual, preconditioned)
        if size <= enough:
            break
        direction *= size / previous
        direction += preconditioned
    return solution


def _dot(first: Array, second: Array) -> float:
    # Not BLAS, whose sums depend on its number of threads.
    return float(np.einsum("i,i", first.ravel(), second.ravel()))
