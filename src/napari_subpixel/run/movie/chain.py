"""Motions measured against different reference frames, brought onto one grid."""

from dataclasses import replace
from typing import get_args

import numpy as np

from ...base.arrays import Array
from ...model.calibration import Calibration
from ...model.motion import Motion, MotionKind


def chained(new: Calibration, old: Calibration) -> Calibration | None:
    """`new` with its motion on the grid of `old`, by way of the frames that both use, if any."""
    shared = sorted(set(new.used_frames) & set(old.used_frames))
    if not shared:
        return None
    before, after = old.select(shared).motion, new.select(shared).motion
    link = (before.matrices @ np.linalg.inv(after.matrices)).mean(axis=0)
    matrices = link @ new.motion.matrices
    matrices /= matrices[:, 2:, 2:]
    kind = max(before.kind, after.kind, key=get_args(MotionKind).index)
    nodes = after if before.field is None else before
    if nodes.field is None:
        return replace(new, motion=Motion(kind, matrices))

    grid = np.indices(nodes.field.shape[2:]).reshape(2, -1) * nodes.spacing + np.array(nodes.origin)[:, None]
    in_new = new.motion.to_reference(Motion(kind, matrices).to_frames(grid))
    in_old: Array = np.stack([before.to_reference(after.to_frames(points)).mean(axis=0) for points in in_new])
    field = np.nan_to_num(in_old - grid).reshape(-1, *nodes.field.shape[1:]).astype(np.float32)
    return replace(new, motion=replace(nodes, kind=kind, matrices=matrices, field=field))


def cut_between(first: Calibration, second: Calibration) -> bool:
    """Whether they studied some of the same frames, yet none of those shows the scene of both."""
    overlap = set(first.frames) & set(second.frames)
    return bool(overlap) and set(first.used_frames).isdisjoint(second.used_frames)
