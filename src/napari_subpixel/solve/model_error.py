"""Model error, measured where it is: for each frame and place.

Dust, glow, parallax or a living specimen make frames differ by more than noise, and unlike noise, smoothly
from one pixel to the next. Between frames at different sub-pixel positions only a checkerboard could explain
such a difference. So what is very smooth, such as glow, is subtracted from a frame, and the rest counts as
its noise.

Frames are compared with the reference frame's moment: their median, unless the reference departs from it.
"""

import numpy as np

from ..base.arrays import Array, around, binned
from ..base.compiled import kernel
from ..model.blur import smoothed
from .robust import POINT_LIMIT

# Scales are Gaussian sigmas, in input pixels.
DEPARTURE_SCALES, OFFSET_SCALE, LOCALITY, OWN_LOCALITY = (3.0, 1.0), 5.0, 1.5, 1.0
SIGNIFICANT = 5.0  # times the power that noise gives a local mean, from which that mean is believed
NOISE_LIKE = 1.7  # the most that noise alone makes of a local mean square, in variances
SHARED = 0.3  # the share of the frames that is taken to have an error in common, so it does not average out
CORRELATED = 5.0  # standard errors of the correlation between pixels, from which a frame has model error


def reference_departure(difference: Array, variance: Array) -> tuple[Array, Array]:
    """From the reference less the frames' median, (rows, columns), the part that is not its noise.

    Also returns the share of the noise's `variance` that has come along with that part.
    """
    known = np.isfinite(difference) & np.isfinite(variance)
    rest, variance = np.where(known, difference, 0), np.where(known, variance, np.float32(1e30))
    # Fewer than four outliers in 3 x 3 cells are a spike or a line of spikes, not an area.
    gross = around(around((rest**2 > 9 * variance).astype(np.int8), np.add) >= 4, np.logical_or)
    departure, smooth = np.zeros_like(rest), despiked(rest)
    for scale in DEPARTURE_SCALES:
        departure += _significant_mean(smooth - departure, variance, known, scale)
    rest -= departure
    power = smoothed(np.minimum(rest**2 / variance, 6), LOCALITY)
    gain = np.maximum(1 - NOISE_LIKE / np.maximum(power, 1), gross) * known  # a local Wiener filter
    return departure + gain * rest, gain**2


def local_offsets(differences: Array, variances: Array) -> Array:
    """The very smooth part of differences, (frames, rows, columns), beyond each frame's noise."""
    rows, columns = differences.shape[1:]
    differences = np.pad(differences, ((0, 0), (0, rows % 2), (0, columns % 2)), "edge")
    halved = binned(differences, 2)
    known = np.isfinite(halved)
    halved, variances = despiked(np.where(known, halved, 0)), variances[:, None, None] / 4
    offsets = _significant_mean(halved, variances, known, OFFSET_SCALE / 2)
    # A moving object spreads into the mean round it, where the frame fits better as it is.
    before, after = (np.minimum(rest**2 / variances, POINT_LIMIT) for rest in (halved, halved - offsets))
    offsets *= smoothed(before - after, 1.0) > -NOISE_LIKE
    return offsets.repeat(2, axis=1).repeat(2, axis=2)[:, :rows, :columns]


def own_error_weights(scores: Array, allowance: float) -> Array:
    """The noise's variance over the local mean square less `allowance`, from scores, (frames, rows, columns).

    It takes each frame's error, such as that of its motion, to be its own. Where the image is wrong all
    frames lose weight, and the prior takes over before the error is amplified.
    """
    power = smoothed(np.nan_to_num(scores) ** 2, OWN_LOCALITY)
    return 1 / np.maximum(power - np.float32(allowance), 1)


def shared_error_weights(scores: Array) -> Array:
    """As `own_error_weights`, for gross errors, which many frames may have in common."""
    power = smoothed(np.minimum(np.nan_to_num(scores) ** 2, POINT_LIMIT), LOCALITY)
    return 1 / (1 + np.float32(max(SHARED * len(scores), 3)) * np.maximum(power - np.float32(NOISE_LIKE), 0))


def _significant_mean(values: Array, variance: Array, known: Array, scale: float) -> Array:
    """The local mean over the last two axes, shrunk to 0 where noise of `variance` would explain it."""
    mean = smoothed(values, scale) / np.maximum(smoothed(known, scale), np.float32(0.05))
    power = smoothed(mean**2 / variance, scale) * np.float32(4 * np.pi * scale**2)
    return mean * (1 - SIGNIFICANT / np.maximum(power, SIGNIFICANT))


def despiked(images: Array) -> Array:
    """The median of three pixels along each of the last two axes in turn. Far faster than SciPy's of nine."""
    for _ in range(2):
        before, after, images = images[..., :-2], images[..., 2:], images.copy(order="K")
        inner = images[..., 1:-1]
        np.minimum(np.maximum(inner, np.minimum(before, after)), np.maximum(before, after), out=inner)
        images = images.swapaxes(-1, -2)
    return images


@kernel
def shows_model_error(scores: Array, width: int) -> bool:
    """Whether the scores, (frames, samples), of any frame correlate two pixels apart, as noise does not."""
    size, limit = scores.shape[1], np.float32(3)
    bounded, two, below = np.zeros(size + 2 * width, np.float32), np.uint64(2), np.uint64(2 * width)
    for frame in range(len(scores)):
        for i in range(size):
            score = scores[frame, i]
            bounded[i] = (
                limit if score > limit else -limit if score < -limit else score if score == score else 0
            )
        total = np.float32(0)
        for i in range(np.uint64(size)):
            total += bounded[i] * (bounded[i + two] + bounded[i + below])
        if total > CORRELATED * np.sqrt(2 * size):
            return True
    return False
