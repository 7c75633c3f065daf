"""Whether a calibration that the user gave belongs to the frames."""

from functools import partial

import numpy as np

from ..base.arrays import Window
from ..base.steps import Steps, part
from ..base.workers import Workers
from ..data.frames import Frames
from ..model.calibration import Calibration
from .patches import Patches
from .registration.parametric import explained_by_shift
from .residuals import BLOCK_CHI, all_blocks, residual_sums, sample_counts
from .thumbnails import read_thumbnails

TESTED_FRAMES, TESTED_PATCHES = 12, 2
MOVED = 0.25  # share of a frame's squared residuals that one shift explains, from which it is misplaced
NOISIER = 25.0  # times the calibration's variance, from which the frames are others


def verify(frames: Frames, region: Window, calibration: Calibration, workers: Workers) -> Steps[None]:
    """Raise a ValueError unless the calibration explains a few of its frames on patches of the region."""
    used, region = calibration.used_frames, region.clipped(calibration.window)
    if len(used) < 2 or min(region.shape) < 16:
        return
    tested = calibration.select(used[:: -(-len(used) // TESTED_FRAMES)]).channel(0)
    frames = yield from part(frames.only(tested.frames).spooled(region), 0, 0.5)
    thumbnails = yield from part(read_thumbnails(frames.channel(0), workers), 0.5, 1)
    patches = Patches.of(thumbnails, 0, 2, workers)
    work = partial(residual_sums, frames.channel(0), tested, patches.factor, patches.block)
    patch_sums = list(workers.map(work, patches.windows[:TESTED_PATCHES]))

    sums, counts = all_blocks(patch_sums).sum(axis=1), sample_counts(patch_sums)
    squares = sums[:, BLOCK_CHI]
    moved = np.median(explained_by_shift(sums) / np.maximum(squares, 2 * counts))
    if moved > MOVED or np.median(squares / counts) > NOISIER:
        raise ValueError(
            "The calibration does not fit these frames: they moved otherwise, or are in other units. Run "
            "without it. To take over only a part, give its psf, priors or motion."
        )
