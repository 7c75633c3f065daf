from itertools import islice

import numpy as np
import pytest
from methods.dense import difference_matrices, laplacian_matrix, normal_equations, repeated, small_case
from numpy.testing import assert_allclose

from napari_subpixel import Chantas
from napari_subpixel.methods.published.chantas import HyperPrior, chantas, restored
from napari_subpixel.methods.published.sar import Posterior, sar

BETA, A = np.array([20.0, 50, 10, 30, 80]), 0.7


def posterior_of(channel, model):
    start = Posterior(channel, model, BETA, A, np.zeros(model.aliasing.fine_shape))
    return repeated(lambda last: Posterior(channel, model, BETA, A, last.mean), start)


@pytest.mark.parametrize(("shape", "factor"), [((5, 6), 2), ((4, 3), 3), ((6, 5), 1)])
def test_an_em_step_equals_the_dense_one(shape, factor):
    observations, model, matrices = small_case(shape, factor)
    (channel,), laplacian = observations.channels, laplacian_matrix(model.aliasing.fine_shape)
    normal, right_hand_side = normal_equations(matrices, channel, BETA)
    covariance = np.linalg.inv(normal + A * laplacian.T @ laplacian)
    mean = covariance @ right_hand_side
    misfits = np.array(
        [np.sum((y.ravel() - b @ mean) ** 2) for y, b in zip(channel.pixels, matrices, strict=True)]
    )
    traces = [np.trace(b @ covariance @ b.T) for b in matrices]
    roughness, pixels = np.sum((laplacian @ mean) ** 2), np.prod(shape)

    posterior = posterior_of(channel, model)
    beta, a = posterior.maximised()
    assert_allclose(posterior.mean.ravel(), mean, atol=1e-9)
    assert_allclose(beta, pixels / (misfits + traces))
    assert a == pytest.approx((len(mean) - 1) / (roughness + np.trace(laplacian @ covariance @ laplacian.T)))
    logarithms = np.linalg.slogdet(covariance)[1] + pixels * np.log(BETA).sum() + (len(mean) - 1) * np.log(A)
    assert posterior.objective() == pytest.approx((BETA @ misfits + A * roughness - logarithms) / 2)


def test_the_posterior_mean_leaves_missing_pixels_out():
    observations, model, matrices = small_case(missing=0.3)
    (channel,), laplacian = observations.channels, laplacian_matrix((10, 12))
    normal, right_hand_side = normal_equations(matrices, channel, BETA)
    expected = np.linalg.solve(normal + A * laplacian.T @ laplacian, right_hand_side)
    assert_allclose(posterior_of(channel, model).mean.ravel(), expected, atol=1e-8)


def test_em_never_lowers_the_evidence():
    observations, model, _ = small_case()
    objective = [state.objective for state in islice(sar(observations, model, register=False), 20)]
    assert np.all(np.diff(objective) < 0)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_image_step_equals_the_dense_solution(missing):
    observations, model, matrices = small_case(missing=missing)
    (channel,), a = observations.channels, np.random.default_rng(0).lognormal(size=(4, 10, 12))
    normal, right_hand_side = normal_equations(matrices, channel, BETA)
    for weights, q in zip(a, difference_matrices((10, 12)), strict=True):
        normal += q.T @ np.diag(weights.ravel()) @ q
    found = repeated(lambda image: restored(channel, model, BETA, a, image), np.zeros((10, 12)))
    assert_allclose(found.ravel(), np.linalg.solve(normal, right_hand_side), atol=1e-8)


@pytest.mark.parametrize("options", [Chantas(), Chantas(l=(2.1, 3, 4, 9), m=(0.1, 0.2, 0.3, 0.4))])
def test_the_weights_and_the_objective_are_the_printed_ones(options):
    observations, model, matrices = small_case()
    start = next(sar(observations, model, register=False))
    hyper_prior = HyperPrior.of(options.l, options.m, start.shared_precision)
    state = next(chantas(observations, start, hyper_prior, strength=1, register=False))
    excess = np.reshape(options.l, (-1, 1)) - 2
    m = np.reshape(options.m or 1 / (2 * start.prior_precisions[0]), (-1, 1))
    before, after = (np.stack(difference_matrices((10, 12))) @ x.images.ravel() for x in (start, state))

    a = (1 / 8 + excess / 2) / (before**2 / 2 + m * excess)
    assert_allclose(state.edge_weights.reshape(4, -1), a)
    residuals = np.stack(matrices) @ state.images.ravel() - observations.channels[0].pixels.reshape(5, -1)
    misfit = start.frame_precisions[0] @ np.sum(residuals**2, axis=1) / 2
    prior = np.sum(a * after**2 / 2 - (1 / 8 + excess / 2) * np.log(a) + m * excess * a)
    assert state.objective == pytest.approx(misfit + prior)


def test_the_closed_form_minimises_the_energy():
    hyper_prior, squares = HyperPrior.of(Chantas.l, None, 3.0), np.random.default_rng(0).random((4, 3, 3))
    best = hyper_prior.best_weights(squares)
    assert all(
        hyper_prior.energy(best * by, squares) > hyper_prior.energy(best, squares) for by in (0.99, 1.01)
    )
