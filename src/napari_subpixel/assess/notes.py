"""What the user should know about a result, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from ..base.arrays import Array
from ..model.calibration import Calibration
from ..model.psf import DiffractionPSF

FAINT_RESPONSE = 0.08  # of the PSF, below which a frequency carries nothing that noise leaves intact
MOTIONS = {
    "affine": "The frames also turn or change scale, so the motion is affine.",
    "projective": "The frames also change perspective, so the motion is projective.",
    "dense": "The frames also warp, so each has a dense motion field.",
    "translation": "The motion is a translation.",
}
WIDESPREAD = 0.05  # share of the area in which the frames disagree, from which the scene is taken to change
CHANGING = "The scene changes between the frames. To follow it, make a movie with a sliding window."


def check(calibration: Calibration, unsupported: float | None) -> str:
    """What a run gained and where it did not, in one sentence. `unsupported` is as in a `Solution`."""
    parts = []
    if (error := calibration.held_out_error) is not None:
        gain = f"with {1 - error:.0%} less error than" if error < 0.97 else "no better than"
        solver = "the default method" if unsupported is None else "it"
        parts.append(f"{solver} predicts held-out frames {gain} the reference frame alone does")
    if unsupported is None:
        parts.append("this method does not measure where the frames disagree")
    elif unsupported < 0.005:
        parts.append("the frames agree nearly everywhere")
    else:
        parts.append(
            f"in {unsupported:.0%} of the area most frames disagree, so it falls back on the reference"
        )
    return f"Check of the result: {'; '.join(parts)}.".replace("%", " %")


def lens_note(lenses: Sequence[DiffractionPSF | None]) -> str:
    cutoffs = ", ".join(f"{lens.cutoff:.2f}" for lens in lenses if lens)
    return f"The file's lens, with a cut-off of {cutoffs} cycles a pixel, was taken as the least blur."


def notes(calibration: Calibration, factor: int, *, chose_motion: bool) -> Iterator[str]:
    by_reason = defaultdict(list)
    for index, reason in sorted(calibration.left_out.items()):
        by_reason[reason].append(index)
    for reason, indices in by_reason.items():
        yield f"{'Frame' if len(indices) == 1 else 'Frames'} {_ranges(indices)} left out: {reason}."
    if calibration.featureless:
        yield (
            "The frames match each other no better than noise does, so the shifts are unsure "
            "and the result is little more than their smoothed mean."
        )
    elif chose_motion:
        yield MOTIONS[calibration.motion.kind]

    positions = _distinct_positions(calibration, factor)
    if factor > 1 and positions == 1:
        yield (
            "The frames do not move by fractions of a pixel, so no finer sampling was possible: "
            "the result is denoised and deblurred only."
        )
    elif positions < 0.7 * factor**2:
        yield (
            f"The frames cover only {positions} of the {factor**2} sub-pixel positions that factor "
            f"{factor} needs, so the finest detail is interpolated. More frames would help."
        )
    response = np.abs(calibration.psf.transfer(np.array([0, 0.5]), np.array([0, 0.5])))
    if factor > 1 and max(response[0, 1], response[1, 0]) < FAINT_RESPONSE:
        yield (
            "The stack is not aliased: the blur leaves no detail finer than its pixels, "
            "so the gain comes from denoising and deblurring."
        )
    if calibration.line_offsets is not None:
        yield _lines_note(calibration.line_offsets[calibration.used])
    if calibration.stain_psfs:
        yield "The channels were taken for separate stains: they share the motion, and nothing else."
    glowing = [
        sensor
        for sensor, prior in zip(calibration.sensors, calibration.priors, strict=True)
        if prior.emission
    ]
    if glowing:
        yield "The scene was taken for light on a background, and does not fall below that."
    if cameras := [f"{one.photon_gain:.2g} and {one.black_level:.0f}" for one in glowing if one.shot]:
        yield f"The noise fits a camera whose gain and offset are {'; '.join(cameras)}."
    if any(sensor.shared for sensor in calibration.sensors):
        yield "The frames share a pattern finer than the optics pass. It was taken for the sensor's."
    if any(sensor.pattern is not None for sensor in calibration.sensors):
        yield "The sensor's fixed pattern was estimated and removed."
    if any(np.isfinite(sensor.ceiling) for sensor in calibration.sensors):
        yield "Some pixels are clipped at the top of the range. Those areas keep the clipped value."


def _lines_note(offsets: Array) -> str:
    if np.ptp(offsets, axis=0).max() > 0.2:
        return (
            "The odd and the even rows show different moments, as in interlaced video. Each was placed apart."
        )
    return (
        f"The odd rows lie {offsets[:, 1].mean():+.2f} pixels beside the even ones. They were put in place."
    )


def _distinct_positions(calibration: Calibration, factor: int) -> int:
    """How many of a pixel's fine pixels the frames sample, at a typical place."""
    top, left, bottom, right = calibration.window
    places = np.array(np.meshgrid(np.linspace(top, bottom - 1, 5), np.linspace(left, right - 1, 5))).reshape(
        2, -1
    )
    moved = (calibration.motion.to_frames(places) - places)[calibration.used]
    phases = np.round(moved * factor).astype(int) % factor
    return int(np.median([len(np.unique(cells)) for cells in (phases[:, 0] * factor + phases[:, 1]).T]))


def _ranges(indices: list[int]) -> str:
    runs = [
        [index for _, index in run] for _, run in groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    ]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
