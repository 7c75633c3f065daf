"""Tang: the image, a motion field per frame and a weight per frame, by turns.

Starting from the reference frame enlarged bilinearly, each iteration lowers

    sum c_k |y_k - D B M(m_k) z|^2 + lambda_1 |z|^2 + lambda_2 sum |Laplacian m_k|^2

over the image `z`, then over each field `m_k`, and then sets `c_k = Q / |r_k|^2` from the residuals, with
`Q` such that the `c_k` sum to the number of frames.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from ...base.arrays import Array
from ...solve.conjugate_gradients import conjugate_gradients
from ...solve.differences import differences_power
from .circulant import CirculantModel
from .observations import Observations, ObservedChannel
from .warp import Warp, spline_coefficients

_MOST_HALVINGS = 5


@dataclass(frozen=True, eq=False)
class FrameView:
    """One frame's `D B M(m_k)`, acting on the image's spline coefficients."""

    model: CirculantModel
    """`D B`: a model of one frame and no shift."""
    start: Array
    """(2, fine rows, fine columns) where the frame's fine pixels lie in the image, before `field`."""
    field: Array
    """(2, fine rows, fine columns) what has been added to those places, in fine pixels."""

    @property
    def warp(self) -> Warp:
        return Warp(self.start + self.field)

    def project(self, coefficients: Array) -> Array:
        return self.model.project(self.warp(coefficients))[0]

    def roughness(self) -> float:
        return float(np.sum(field_laplacian(self.field) ** 2))


class Penalties(NamedTuple):
    image: Array
    """(channels,) lambda_1."""
    motion: float
    """lambda_2."""


@dataclass(frozen=True, eq=False)
class Joint:
    """The state after an iteration."""

    images: Array
    """(channels, fine rows, fine columns) `z`."""
    views: Sequence[FrameView]
    variances: Array
    """(channels, frames) the mean squared residuals, pooled if the frames are not weighted."""
    objective: float


def tang(
    observations: Observations,
    views: Sequence[FrameView],
    penalties: Penalties,
    *,
    weighted: bool,
    register: bool,
) -> Iterator[Joint]:
    """Iterate for as long as the caller asks."""
    channels, factor = observations.channels, views[0].model.aliasing.factor
    counts = np.stack([channel.counts for channel in channels])
    least = np.array([[channel.least_variance] for channel in channels])
    images = np.stack([channel.enlarged(observations.reference, factor) for channel in channels])
    c = np.ones(counts.shape)
    while True:
        unknowns = zip(channels, c, penalties.image, images, strict=True)
        images = np.stack([restored(channel, views, *terms) for channel, *terms in unknowns])
        splines = [spline_coefficients(image) for image in images]
        fits = [FieldObjective(channels, k, splines, c[:, k], penalties.motion) for k in range(len(views))]
        views = list(views)
        for frame in observations.moving if register else ():
            views[frame] = fits[frame].registered(views[frame])

        misfits = np.stack([fit.misfits(view) for fit, view in zip(fits, views, strict=True)], axis=1)
        pooled = np.broadcast_to((misfits.sum(axis=1) / counts.sum(axis=1))[:, None], counts.shape)
        variances = np.maximum(misfits / counts if weighted else pooled, least)
        c = frame_weights(variances)

        energy = penalties.image @ np.sum(images**2, axis=(1, 2))
        roughness = penalties.motion * sum(view.roughness() for view in views)
        yield Joint(images, views, variances, float(np.sum(c * misfits) + energy + roughness))


def frame_weights(variances: Array) -> Array:
    """The `c_k`, along the last axis."""
    return 1 / variances / np.mean(1 / variances, axis=-1, keepdims=True)


def restored(
    channel: ObservedChannel, views: Sequence[FrameView], c: Array, penalty: float, start: Array
) -> Array:
    """Solve `(sum c_k W_k'W_k + lambda_1) z = sum c_k W_k'y_k`, where `W_k = D B M(m_k)`."""
    aliasing = views[0].model.aliasing
    operators = [(view.model, view.warp) for view in views]

    def back_project(frames: Array) -> Array:
        spread = np.zeros(start.shape)
        for (model, warp), weighted in zip(operators, c[:, None, None] * channel.valid * frames, strict=True):
            spread += warp.adjoint(model.back_project(weighted[None]))
        return spline_coefficients(spread)

    def apply(image: Array) -> Array:
        spline = spline_coefficients(image)
        frames = np.concatenate([model.project(warp(spline)) for model, warp in operators])
        return back_project(frames) + penalty * image

    stationary = mean_response(views, c * channel.counts / channel.counts.max()) + penalty
    return conjugate_gradients(
        apply,
        back_project(channel.pixels),
        start,
        lambda image: aliasing.image(aliasing.spectrum(image) / stationary),
        iterations=8,  # the next iteration goes on from here
        tolerance=0.1,
    )


def mean_response(views: Sequence[FrameView], c: Array) -> Array:
    """The folded spectrum of `sum c_k W_k'W_k`, on average over all shifts."""
    powers = (weight * np.abs(view.model.blurs[0]) ** 2 for weight, view in zip(c, views, strict=True))
    return np.asarray(sum(powers)) / views[0].model.aliasing.factor ** 2


def field_laplacian(field: Array) -> Array:
    """Of each component, mirrored at the borders. This map is its own transpose."""
    return np.stack([ndimage.laplace(component, mode="reflect") for component in field])


class FieldObjective:
    """One frame's part of the objective as a function of its field, with the image held fixed."""

    def __init__(
        self, channels: Sequence[ObservedChannel], frame: int, splines: list[Array], c: Array, penalty: float
    ) -> None:
        self._measured = [(channel.pixels[frame], channel.valid[frame]) for channel in channels]
        self._splines, self._c, self._penalty = splines, c, penalty

    def residuals(self, view: FrameView) -> Array:
        """(channels, rows, columns) `r_k`."""
        pairs = zip(self._measured, self._splines, strict=True)
        return np.stack([(pixels - view.project(spline)) * valid for (pixels, valid), spline in pairs])

    def misfits(self, view: FrameView) -> Array:
        return np.sum(self.residuals(view) ** 2, axis=(1, 2))

    def energy(self, view: FrameView) -> float:
        return float(self._c @ self.misfits(view) + self._penalty * view.roughness())

    def registered(self, view: FrameView) -> FrameView:
        """The view after a Gauss-Newton step, halved until it lowers the energy."""
        step, energy = self.gauss_newton_step(view), self.energy(view)
        for halvings in range(_MOST_HALVINGS):
            trial = replace(view, field=view.field + step / 2**halvings)
            if self.energy(trial) <= energy:
                return trial
        return view

    def gauss_newton_step(self, view: FrameView, iterations: int = 5, tolerance: float = 0.1) -> Array:
        """The change of the field that is best where the warped image is linear in it."""
        model, warp = view.model, view.warp
        gradient = np.stack([warp.gradient(spline) for spline in self._splines])
        weights = self._c[:, None, None] * [valid for _, valid in self._measured]

        def right_hand_side(residuals: Array) -> Array:
            spread = [model.back_project(weighted[None]) for weighted in weights * residuals]
            return np.einsum("cahw,chw->ahw", gradient, spread)

        def stiffness(field: Array) -> Array:
            return self._penalty * field_laplacian(field_laplacian(field))

        def apply(step: Array) -> Array:
            changes = np.einsum("cahw,ahw->chw", gradient, step)
            predicted = np.concatenate([model.project(change) for change in changes])
            return right_hand_side(predicted) + stiffness(step)

        # The DCT diagonalises the mirrored Laplacian. The data's curvature is taken as uniform.
        frequencies = (np.arange(size) / (2 * size) for size in model.aliasing.fine_shape)
        stationary = self._penalty * differences_power(*frequencies)[:2].sum(axis=0) ** 2
        curvature = sum(
            np.sum(weight * model.project(derivative) ** 2)
            for weight, pair in zip(weights, gradient, strict=True)
            for derivative in pair
        )
        stationary += max(curvature / view.field.size, stationary[0, 1] * np.finfo(np.float32).eps)
        return conjugate_gradients(
            apply,
            right_hand_side(self.residuals(view)) - stiffness(view.field),
            np.zeros_like(view.field),
            lambda field: fft.idctn(fft.dctn(field, axes=(1, 2)) / stationary, axes=(1, 2)),
            iterations=iterations,
            tolerance=tolerance,
        )
