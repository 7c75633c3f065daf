"""The engine's operators against dense matrices, the dot test and finite differences."""

import numpy as np
import pytest
from scipy import ndimage

from napari_subpixel import Calibration, DiffractionPSF, GaussianPSF, MeasuredPSF, Motion, Prior, Sensor
from napari_subpixel.base.arrays import Window
from napari_subpixel.data.frames import Frames
from napari_subpixel.data.stack import Stack
from napari_subpixel.model.blur import blur_groups, blurred, mirrored, smoothed
from napari_subpixel.model.camera import Camera
from napari_subpixel.model.prior import DIRECTIONS
from napari_subpixel.model.sampling import read_with_gradient, sample
from napari_subpixel.model.stencil import apply_stencil
from napari_subpixel.solve import edge_prior, robust
from napari_subpixel.solve.image_solver import solve_image

LOPSIDED = MeasuredPSF(np.array([[0, 1, 0, 0], [1, 6, 3, 0], [0, 2, 2, 1.0]]), oversampling=2)
PSFS = [GaussianPSF((0.2, 0.4)), GaussianPSF(0, aperture=0.5), DiffractionPSF(1.4), LOPSIDED]


def view(psf, factor, shape=(5, 7), frames=6, extras=((0, 0), (0.3, 0.1))):
    """A small grid, seen by frames that shift and turn, in two groups of blur."""
    rng = np.random.default_rng(0)
    matrices = Motion.from_shifts(rng.uniform(-1, 1, (frames, 2))).matrices
    matrices[:, :2, :2] += rng.normal(0, 0.03, (frames, 2, 2))
    motion, window = Motion("affine", matrices), Window(0, 0, *shape)
    frame_blur, sensor = np.resize(np.array(extras, float), (frames, 2)), Sensor.plain(np.ones(frames))
    calibration = Calibration(tuple(range(frames)), 0, shape, window, motion, psf, frame_blur, (sensor,), ())
    camera = Camera(calibration, factor)
    cutouts = camera.cut_out(Frames.of(Stack.plain(np.zeros((frames, *shape)))), window)
    grid = camera.grid(window)
    return grid, camera, camera.sampling(cutouts, grid), cutouts


def live_image(grid, seed):
    image = grid.zeros()
    image[grid.live_rows] = np.random.default_rng(seed).normal(size=image[grid.live_rows].shape)
    return image


@pytest.mark.parametrize("psf", PSFS)
@pytest.mark.parametrize("factor", [2, 3])
def test_the_right_side_is_the_adjoint_of_the_camera(psf, factor):
    grid, camera, sampling, _ = view(psf, factor)
    image = live_image(grid, 1)
    weights = (sampling.cells >= 0).astype(np.float32)
    values = np.random.default_rng(2).normal(size=weights.shape).astype(np.float32)
    equations = camera.normal_equations(sampling)
    equations.add(values, weights)
    recorded = camera.predict(image, sampling)
    forward = np.sum(weights * values * recorded, dtype=float)
    assert forward == pytest.approx(
        np.sum(image * equations.right_hand_side, dtype=float), rel=1e-4, abs=1e-4
    )


@pytest.mark.parametrize("psf", [PSFS[0], LOPSIDED])
def test_conjugate_gradients_reach_the_dense_solution(psf):
    grid, camera, sampling, _ = view(psf, 2, shape=(4, 5))
    rng = np.random.default_rng(3)
    weights = (rng.uniform(0.5, 2, sampling.cells.shape) * (sampling.cells >= 0)).astype(np.float32)
    values = rng.normal(size=weights.shape).astype(np.float32)
    precisions = rng.uniform(0.02, 0.2, (4, *grid.shape)).astype(np.float32)
    stencil = edge_prior.penalty(precisions, grid)

    live = np.zeros(grid.shape, bool)
    live[grid.live_rows] = True
    units = np.eye(live.size, dtype=np.float32)[live.ravel()].reshape(-1, *grid.shape)
    dense = np.array([camera.predict(unit, sampling).ravel() for unit in units]).T
    normal = dense.T @ (weights.reshape(-1, 1) * dense.astype(float))
    for plane, step in zip(precisions, edge_prior.FORWARDS, strict=True):
        first = units - np.roll(units, -step, axis=(1, 2))
        second = first - np.roll(first, -step, axis=(1, 2))
        bends = edge_prior.SECOND_DIFFERENCE_SHARE * np.minimum(plane, np.roll(plane, -step, axis=(0, 1)))
        for operator, scale in ((first, plane), (second, bends)):
            normal += (operator * scale).reshape(len(units), -1) @ operator.reshape(len(units), -1).T
    expected = np.linalg.solve(normal, dense.T @ (weights * values).ravel())

    equations, image = camera.normal_equations(sampling), grid.zeros()
    equations.add(values, weights)
    solve_image(equations, image, stencil, tolerance=1e-6, most=400)
    np.testing.assert_allclose(image[live], expected, atol=2e-3)
    assert not image[~live].any()


@pytest.mark.parametrize("psf", PSFS)
def test_a_wave_is_recorded_with_the_response_of_the_psf(psf):
    factor, frequency = 3, np.array([0.21, 0.33])
    grid, camera, sampling, cutouts = view(psf, factor, (9, 11), extras=[(0, 0)])
    fine = (np.indices(grid.shape) + grid.extent.corner[:, None, None] + 0.5) / factor - 0.5
    image = np.cos(2 * np.pi * np.tensordot(frequency, fine, 1)) * np.prod(np.sinc(frequency / factor))
    pixels = np.indices(cutouts.pixels.shape[2:]).reshape(2, -1) + cutouts.corners[..., None]
    response = psf.transfer(frequency[:1], frequency[1:])[0, 0]
    expected = np.real(
        response * np.exp(2j * np.pi * frequency @ camera.calibration.motion.to_reference(pixels))
    )
    recorded = camera.predict(image.astype(np.float32), sampling)
    assert np.abs(recorded - expected)[sampling.cells >= 0].max() < 0.015


def test_the_mirrored_blur_is_the_adjoint():
    grid, camera, *_ = view(LOPSIDED, 2)
    image, other = live_image(grid, 1), grid.zeros()
    grid.crop(other)[:] = grid.crop(live_image(grid, 2))
    forward, backward = camera.blur(image)[1], blurred(other, mirrored(camera.filters))[1]
    assert np.sum(forward * other) == pytest.approx(np.sum(image * backward), abs=1e-4)


def test_slopes_match_finite_differences():
    rng = np.random.default_rng(0)
    spline = rng.normal(size=(1, 12, 13)).astype(np.float32)
    places = rng.uniform(2, 9, (1, 2, 50)).astype(np.float32)
    light, *slopes = np.zeros((3, 50), np.float32)
    read_with_gradient(spline[0], places[0], light, *slopes)
    np.testing.assert_allclose(
        light, ndimage.map_coordinates(spline[0], places[0], order=2, prefilter=False), atol=1e-5
    )
    for slope, step in zip(slopes, np.eye(2, dtype=np.float32)[..., None] / 256, strict=True):
        ahead, behind = (sample(spline, np.zeros(1, np.intp), places + sign * step)[0] for sign in (1, -1))
        np.testing.assert_allclose(slope, (ahead - behind) * 128, atol=0.01)


def test_a_constant_costs_nothing_and_nothing_links_opposite_borders():
    grid, *_ = view(PSFS[0], 2)
    stencil = edge_prior.penalty(np.ones((4, *grid.shape), np.float32), grid)
    image, pushed = grid.zeros(2)
    image[grid.live_rows] = 1
    apply_stencil(*stencil, image.ravel(), pushed.ravel())
    assert np.abs(pushed).max() < 1e-5
    image[:, 1:] = 0
    apply_stencil(*stencil, image.ravel(), pushed.ravel())
    assert pushed[:, :3].any() and not pushed[:, 3:].any()


@pytest.mark.parametrize("direction", range(4))
def test_each_published_map_is_least_where_its_own_difference_is_largest(direction):
    grid, *_ = view(PSFS[0], 2)
    image, spot = grid.zeros(1), np.array(grid.shape) // 2
    image[0, *spot], image[0, *(spot + DIRECTIONS[direction])] = 1, -1
    prior = Prior(1, 1, 0.75)
    weights = edge_prior.as_published(
        edge_prior.edge_weights(edge_prior.roughness(image, [prior], grid), prior, grid)
    )
    assert np.unravel_index(weights[direction].argmin(), grid.shape) == tuple(spot)


def test_smoothing_matches_scipy():
    images = np.random.default_rng(0).normal(size=(3, 17, 22)).astype(np.float32)
    expected = ndimage.gaussian_filter(images, 1.5, mode="constant", radius=4, axes=(1, 2))
    np.testing.assert_allclose(smoothed(images, 1.5), expected, atol=1e-5)


def test_the_consensus_is_the_median_of_the_frames_that_are_there():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(11, 300)).astype(np.float32)
    values[3:][rng.random((8, 300)) < 0.3] = np.nan
    median, _ = robust.consensus(values, np.tile(np.arange(300, dtype=np.int32), (11, 1)), (15, 20))
    np.testing.assert_allclose(median.ravel(), np.nanmedian(values, axis=0), atol=1e-6)


def test_frames_of_like_blur_share_a_group():
    labels, sigmas = blur_groups(np.array([[0, 0], [0.6, 0.2], [0.02, 0], [0.61, 0.2]]))
    assert labels[0] == labels[2] != labels[1] == labels[3]
    np.testing.assert_allclose(sigmas[labels[1]], [0.605, 0.2], atol=1e-3)


@pytest.mark.parametrize("dense", [False, True])
def test_motion_inverts_and_changes_its_reference(dense):
    rng = np.random.default_rng(0)
    matrices = np.eye(3) + rng.normal(size=(3, 3, 3)) * [[0.02, 0.02, 2], [0.02, 0.02, 2], [1e-4, 1e-4, 0]]
    field = ndimage.gaussian_filter(rng.normal(0, 3, (3, 2, 14, 14)), 2, axes=(2, 3)).astype(np.float32)
    motion = Motion("dense", matrices, field, (-20, -20), 8) if dense else Motion("projective", matrices)
    points = rng.uniform(10, 50, (2, 20))
    np.testing.assert_allclose(motion.to_reference(motion.to_frames(points)), [points] * 3, atol=1e-3)
    expected = motion.select(np.array([1, 1, 1])).to_frames(motion.to_reference(points))
    np.testing.assert_allclose(motion.relative_to(1).to_reference(points), expected, atol=0.03)
