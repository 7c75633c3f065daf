"""One round of IRLS for one channel: from its samples and the image so far to their robust weights."""

import numpy as np

from ..base.arrays import Array, binned
from ..model.blur import without_gaps
from . import model_error, robust
from .channel import Channel, RobustWeights

# A share of the local contrast. It is doubled under dense motion, whose errors the frames do not share.
SINGLE_FRAME_ERROR = 0.15


def weights_from_values(channel: Channel) -> RobustWeights:
    """These reject only gross outliers: without an image, aliasing still looks like disagreement."""
    median, spread = robust.consensus(channel.values, channel.cells, channel.shape)
    expected = channel.expected_variance(median, spread)
    expected = expected.plus(robust.aliasing_variance(median, robust.RAW_ALIASING))
    scores = robust.scores(channel.values, channel.cells, median, expected)
    return RobustWeights(
        robust.robust_weights(scores, channel.equations.sampling.width, False), expected, None
    )


def weights_from_residuals(
    channel: Channel, image: Array, predicted: Array, reference: int | None, allowance: float
) -> RobustWeights:
    """`predicted` is the image's, and `reference` the position of the frame whose moment it shows.

    `allowance` is the local mean square, in variances, that a frame may have beyond its noise at full weight.
    Dense motion has none: its error is always measured, and other model error only if the residuals show it.
    """
    cells, width, grid = channel.cells, channel.equations.sampling.width, channel.equations.grid
    light, residuals = binned(grid.crop(image), grid.factor), channel.recorded - predicted
    centre, expected = _reference_moment(channel, light, residuals, reference)
    scores = robust.scores(residuals, cells, centre, expected)
    flowing = not allowance
    suspect = flowing or channel.values is not channel.recorded
    if not (suspect or model_error.shows_model_error(scores, width)):
        return RobustWeights(robust.robust_weights(scores, width, True), expected, residuals)

    by_row = len(cells), -1, width
    _remove_local_offsets(
        channel, np.where(cells >= 0, residuals - centre.ravel()[cells], np.nan), expected, reference
    )
    np.subtract(channel.values, predicted, out=residuals)
    # The reference alone errs by its aliases, so a frame that is off by less than those still helps.
    gross = robust.scores(
        residuals,
        cells,
        centre,
        expected.plus(robust.aliasing_variance(light, SINGLE_FRAME_ERROR * (1 + flowing))),
    )
    plain = robust.scores(residuals, cells, 0 * centre, expected._replace(extra=0 * expected.extra))
    # Local mean squares take a gap for 0.
    crowding = np.float32(np.isfinite(channel.recorded).mean() ** -0.5 if channel.sparse else 1)
    shared = model_error.shared_error_weights(crowding * gross.reshape(by_row)).reshape(cells.shape)
    own = model_error.own_error_weights(crowding * plain.reshape(by_row), allowance).reshape(cells.shape)
    if reference is not None:
        shared[reference] = 1
    # Its own motion is exact. In a mosaic it must also anchor the image where outliers outvote the rest.
    if reference is not None and (flowing or channel.sparse):
        own[reference] = 1
    agreement = robust.robust_weights(gross, width, True) * shared
    return RobustWeights(np.minimum(agreement, own), expected, residuals, agreement)


def _reference_moment(
    channel: Channel, light: Array, residuals: Array, reference: int | None
) -> tuple[Array, robust.ExpectedVariance]:
    """The residual that a frame should have in each cell, and how far a good one may miss it."""
    centre, _ = robust.consensus(residuals, channel.cells, channel.shape)
    expected = channel.expected_variance(light).plus(robust.aliasing_variance(centre, robust.ALIASING))
    if reference is None:
        return centre, expected
    noise = expected.frames[reference] * expected.growth
    own = robust.own_values(residuals, channel.cells, channel.shape, reference)
    difference = own - centre
    if channel.sparse:
        difference = without_gaps(np.where(np.isfinite(difference), difference, np.nan))
    departure, share = model_error.reference_departure(difference, noise + expected.extra)
    return centre + departure, expected.plus(share * noise)


def _remove_local_offsets(
    channel: Channel, differences: Array, expected: robust.ExpectedVariance, reference: int | None
) -> None:
    """`differences` are the samples', from the reference's moment."""
    cells, width = channel.cells, channel.equations.sampling.width
    offsets = model_error.local_offsets(differences.reshape(len(cells), -1, width), expected.frames).reshape(
        cells.shape
    )
    if reference is not None:
        # Skewed noise, as of few photons, lifts every frame above the median. That light must stay.
        own = robust.own_values(offsets, cells, channel.shape, reference).ravel()
        offsets -= np.where(np.isfinite(own), own, 0)[cells]
        offsets[reference] = 0
    channel.set_offsets(offsets)
