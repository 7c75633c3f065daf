"""The levels at which the result of a mosaic is shown, in the viewer and in pictures alike."""

import numpy as np

from ..base.arrays import evenly_spaced
from ..data.frames import Frames
from ..data.gamma import white_of
from ..data.levels import Levels
from ..run.result import Result
from .placement import Found

WHITE_PERCENTILE = 99.99
SAMPLED_FRAMES = 3
SAMPLED_SIDE = 1024


def levels_of(found: Found) -> Levels | None:
    first = found if isinstance(found, Result) else next(iter(found.results.values()))
    return shown_levels(first.source)


def shown_levels(frames: Frames) -> Levels | None:
    """The file's levels, completed from the frames. None unless they are linear mosaics."""
    if not frames.cfa or frames.gamma != 1:
        return None
    stated = frames.stack.levels or Levels()
    black = stated.black if frames.dark is None else Levels.black  # a dark frame has taken it off
    white = stated.white or (255 if white_of(frames.stack.data) == 255 else None)
    white = white and white - (max(stated.black) - max(black))
    if white and stated.balance:
        return Levels(black, white, stated.balance)
    positions = evenly_spaced(len(frames), SAMPLED_FRAMES)
    step = max(frames.bounds.shape) // SAMPLED_SIDE | 1  # odd, to meet every colour
    light = np.stack([frames.read(position)[:, ::step, ::step].copy() for position in positions], axis=1)
    colours = [one[np.isfinite(one)] - level for one, level in zip(light, black, strict=True)]
    means = np.array([one.sum(dtype=float) / max(one.size, 1) for one in colours])
    if not (means > 0).all():
        return Levels(black, white or max(black) + 1, (1.0, 1.0, 1.0))
    balance = stated.balance or tuple((means.max() / means).tolist())  # the grey-world assumption
    tops = [np.percentile(one, WHITE_PERCENTILE) * gain for one, gain in zip(colours, balance, strict=True)]
    return Levels(black, white or max(black) + float(max(*tops, *means)) / min(balance), balance)
