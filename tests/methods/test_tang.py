from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from methods.dense import frame_matrix, matrix_of, normal_equations, repeated, small_case
from numpy.testing import assert_allclose
from scipy import ndimage

from napari_subpixel.methods.published.circulant import CirculantModel
from napari_subpixel.methods.published.tang import (
    FieldObjective,
    FrameView,
    Penalties,
    field_laplacian,
    restored,
    tang,
)
from napari_subpixel.methods.published.warp import Warp, spline_coefficients

FINE = (10, 12)
C = np.array([0.5, 1.5, 0.2, 1.8, 1.0])


@pytest.fixture
def case():
    """Observations, their views, and each view's matrix by SciPy's interpolation."""
    observations, model, _ = small_case(missing=0.2)
    rng, aliasing = np.random.default_rng(2), model.aliasing
    sigma = 0.3
    blur = aliasing.fold(np.outer(*(np.exp(-2 * (np.pi * 2 * sigma * f) ** 2) for f in aliasing.frequencies)))
    still = CirculantModel(aliasing, blur[None].astype(complex), np.zeros((1, 2)))
    start = 2 + 0.6 * np.indices(FINE)
    views = [FrameView(still, start, rng.uniform(-0.4, 0.4, (2, *FINE))) for _ in range(5)]
    matrices = [
        frame_matrix((5, 6), 2, sigma, (0, 0)) @ warp_matrix(view.start + view.field) for view in views
    ]
    return observations, views, matrices


def warp_matrix(places):
    return matrix_of(lambda image: ndimage.map_coordinates(image, places, order=2, mode="grid-wrap"), FINE)


def test_the_warp_interpolates_and_has_the_right_adjoint_and_gradient():
    rng = np.random.default_rng(0)
    places = rng.uniform(1, 8, (2, *FINE))
    warp = Warp(places)
    assert_allclose(matrix_of(lambda x: warp(spline_coefficients(x)), FINE), warp_matrix(places), atol=1e-6)

    places, spline = rng.uniform(-3, 14, (2, *FINE)), rng.normal(size=FINE)
    warp = Warp(places)
    assert_allclose(matrix_of(warp.adjoint, FINE), matrix_of(warp, FINE).T, atol=1e-6)
    for gradient, nudge in zip(warp.gradient(spline), 1e-3 * np.eye(2)[..., None, None], strict=True):
        assert_allclose(
            (Warp(places + nudge)(spline) - Warp(places - nudge)(spline)) / 2e-3, gradient, atol=3e-3
        )


def test_the_image_step_equals_the_dense_solution(case):
    observations, views, matrices = case
    (channel,) = observations.channels
    normal, right_hand_side = normal_equations(matrices, channel, C)
    found = repeated(lambda image: restored(channel, views, C, 0.05, image), np.zeros(FINE))
    assert_allclose(found.ravel(), np.linalg.solve(normal + 0.05 * np.eye(120), right_hand_side), atol=1e-4)


def test_the_motion_step_equals_dense_gauss_newton_by_finite_differences(case):
    observations, views, _ = case
    view, spline = views[1], np.random.default_rng(3).normal(size=FINE)
    fit = FieldObjective(observations.channels, 1, [spline], C[1:2], 0.4)

    def change(unit):
        above, below = (fit.residuals(replace(view, field=view.field + by * unit)) for by in (1e-3, -1e-3))
        return (above - below) / 2e-3

    jacobian, laplacian = matrix_of(change, (2, *FINE)), matrix_of(field_laplacian, (2, *FINE))
    stiffness = 0.4 * laplacian.T @ laplacian
    gradient = C[1] * jacobian.T @ fit.residuals(view).ravel() + stiffness @ view.field.ravel()
    expected = -np.linalg.solve(C[1] * jacobian.T @ jacobian + stiffness, gradient)
    assert_allclose(fit.gauss_newton_step(view, 200, 1e-9).ravel(), expected, atol=5e-3)
    assert fit.energy(fit.registered(view)) < fit.energy(view)


def test_the_objective_is_the_printed_energy_with_the_printed_weights(case):
    observations, views, matrices = case
    (channel,) = observations.channels
    channel.valid[:] = True
    state = next(tang(observations, views, Penalties(np.array([0.05]), 0.4), weighted=True, register=False))
    misfits = np.sum((np.stack(matrices) @ state.images.ravel() - channel.pixels.reshape(5, -1)) ** 2, axis=1)
    c = 5 / np.sum(1 / misfits) / misfits
    roughness = sum(np.sum(ndimage.laplace(component) ** 2) for view in views for component in view.field)
    assert state.objective == pytest.approx(
        c @ misfits + 0.05 * np.sum(state.images**2) + 0.4 * roughness, rel=1e-5
    )


def test_without_weights_the_objective_never_rises(case):
    observations, views, _ = case
    states = list(
        islice(tang(observations, views, Penalties(np.array([0.05]), 0.4), weighted=False, register=True), 6)
    )
    assert np.all(np.diff([state.objective for state in states]) < 0)
    assert np.array_equal(states[-1].views[0].field, views[0].field)
