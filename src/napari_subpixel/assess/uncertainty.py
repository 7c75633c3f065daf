"""How far each pixel can be relied on: its standard deviation, and the frames' support for it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..base.arrays import Array, Window
from ..base.steps import drain
from ..data.lazy import scratch_array
from ..methods.adaptive import Adaptive
from ..methods.protocol import Method, Problem
from ..methods.tiled import frames_for
from .estimate import Estimate, encoded_deviation


def support(result: Estimate, problem: Problem) -> Array:
    """(rows, columns) as the default method finds it, whichever made the result."""
    frames = drain(frames_for(result.source, result.calibration, result.window))
    with result.workers() as workers:
        return Adaptive().support(replace(problem, frames=frames), workers)


def edge_weights(result: Estimate, method: Method, problem: Problem) -> Array:
    """(4, rows, columns) by solving again."""
    frames = drain(frames_for(result.source, result.calibration, result.window))
    with result.workers() as workers:
        return drain(method.solve(replace(problem, frames=frames), workers)).edge_weights


def pixel_errors(
    result: Estimate, method: Method, problem: Problem, blocks: list[Window], *, in_memory: bool
) -> Any:
    """Shaped as `result.image`, and in its units. `blocks` are those in which `problem` was solved."""
    source, factor = result.source, result.factor
    shape = (source.channels, *result.image.shape[:2])
    errors = scratch_array(shape, in_memory=in_memory)
    frames = drain(frames_for(source, result.calibration, result.window))
    with result.workers() as workers:
        for block in blocks:
            place = block.scaled(factor).within(result.window.scaled(factor))
            light = source.to_light(result.image[place])
            deviations = method.deviations(replace(problem, frames=frames, window=block), light, workers)
            errors[:, *place] = encoded_deviation(light, deviations, source.gamma)
    if not isinstance(errors, np.ndarray):
        import dask.array  # slow to import, and only a result on disk needs it

        errors = dask.array.asarray(errors)
    return source.channels_last(errors)
