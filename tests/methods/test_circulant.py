import numpy as np
import pytest
from methods.dense import difference_matrices, matrix_of, small_case
from numpy.testing import assert_allclose
from scipy import fft

from napari_subpixel import MeasuredPSF
from napari_subpixel.methods.published.circulant import Aliasing, CirculantModel
from napari_subpixel.methods.published.newton import ShiftObjective, minimise, newton_step, registered
from napari_subpixel.solve.conjugate_gradients import conjugate_gradients
from napari_subpixel.solve.differences import differences, differences_adjoint, differences_power

GRIDS = [((5, 6), 1), ((5, 6), 2), ((4, 5), 2), ((5, 3), 3)]


@pytest.mark.parametrize(("shape", "factor"), GRIDS)
def test_the_model_equals_its_matrices(shape, factor):
    _, model, matrices = small_case(shape, factor)
    assert_allclose(matrix_of(model.project, model.aliasing.fine_shape), np.vstack(matrices), atol=1e-12)
    assert_allclose(matrix_of(model.back_project, (5, *shape)), np.vstack(matrices).T, atol=1e-12)


def test_the_model_with_a_lopsided_psf_passes_the_dot_test():
    rng, aliasing = np.random.default_rng(0), Aliasing((6, 8), 2)
    blurs = aliasing.blurs(MeasuredPSF(rng.random((5, 4)), oversampling=4), np.zeros((3, 2)))
    model = CirculantModel(aliasing, blurs, rng.normal(size=(3, 2)))
    image, frames = rng.normal(size=(12, 16)), rng.normal(size=(3, 6, 8))
    assert np.vdot(model.project(image), frames) == pytest.approx(np.vdot(image, model.back_project(frames)))


def test_differences_equal_their_matrices():
    matrices = difference_matrices((4, 5))
    assert_allclose(matrix_of(differences, (4, 5)), np.vstack(matrices))
    assert_allclose(matrix_of(differences_adjoint, (4, 4, 5)), np.vstack(matrices).T)
    responses = fft.fft2([matrix[:, 0].reshape(4, 5) for matrix in matrices])
    assert_allclose(differences_power(fft.fftfreq(4), fft.fftfreq(5)), np.abs(responses) ** 2, atol=1e-12)


def test_conjugate_gradients_end_after_as_many_steps_as_unknowns():
    rng = np.random.default_rng(0)
    root, right_hand_side, start = rng.normal(size=(12, 6)), rng.normal(size=6), np.ones(6)
    matrix = root.T @ root
    for precondition in (lambda x: x, lambda x: x / matrix.diagonal()):
        found = conjugate_gradients(
            matrix.dot, right_hand_side, start, precondition, iterations=6, tolerance=0
        )
        assert_allclose(found, np.linalg.solve(matrix, right_hand_side))
    assert_allclose(start, 1)
    solved = conjugate_gradients(matrix.dot, matrix @ start, start, np.copy, iterations=6, tolerance=0)
    assert_allclose(solved, start)


def noisy_misfit(shape, factor):
    observations, model, matrices = small_case(shape, factor)
    pixels = observations.channels[0].pixels
    stacked = np.vstack(matrices)
    image = np.linalg.solve(stacked.T @ stacked + 0.01 * np.eye(stacked.shape[1]), stacked.T @ pixels.ravel())
    blurred = model.blurs[1] * model.aliasing.spectrum(image.reshape(model.aliasing.fine_shape))
    misfit = ShiftObjective(model.aliasing, blurred[None], fft.rfft2(pixels[1:2]))
    return misfit, model.shifts[1], np.sum((matrices[1] @ image - pixels[1].ravel()) ** 2)


@pytest.mark.parametrize(("shape", "factor"), GRIDS)
def test_misfit_and_its_derivatives(shape, factor):
    misfit, shift, in_space = noisy_misfit(shape, factor)
    assert misfit(shift)[0] == pytest.approx(in_space)
    shift = shift + np.array([0.2, -0.1])
    _, gradient, hessian = misfit(shift)
    for axis, nudge in enumerate(1e-5 * np.eye(2)):
        above, below = misfit(shift + nudge), misfit(shift - nudge)
        assert (above[0] - below[0]) / 2e-5 == pytest.approx(gradient[axis], rel=1e-6)
        assert_allclose((above[1] - below[1]) / 2e-5, hessian[axis], rtol=1e-6)


def test_newton_converges_quadratically():
    misfit, shift, _ = noisy_misfit((5, 6), 2)
    path = [shift + np.array([0.1, -0.08])]
    for _ in range(8):
        path.append(path[-1] + newton_step(*misfit(path[-1])[1:]))
    errors = np.linalg.norm(path[:5] - path[-1], axis=1)
    assert errors[0] > 0.05
    gains = np.diff(np.log(errors))
    assert_allclose(gains[2:] / gains[1:-1], 2, atol=0.1)  # each step wins twice the digits of the last


def test_newton_never_climbs_from_a_poor_start():
    misfit, shift, _ = noisy_misfit((5, 6), 2)
    for start in shift + np.random.default_rng(0).uniform(-3, 3, (20, 2)):
        assert misfit(minimise(misfit, start))[0] < misfit(start)[0]


def test_registration_finds_the_shifts_despite_gaps_and_keeps_the_reference():
    observations, model, _ = small_case((12, 11), missing=0.2)
    image = np.random.default_rng(0).normal(size=(1, 24, 22))
    channel = observations.channels[0]
    channel.pixels[:] = model.project(image[0]) * channel.valid
    found = CirculantModel(model.aliasing, model.blurs, model.shifts + 0.15)
    for _ in range(8):
        found = registered(found, observations, image, np.ones((1, 5)))
    assert_allclose(found.shifts[1:], model.shifts[1:], atol=2e-4)
    assert_allclose(found.shifts[0], model.shifts[0] + 0.15)
