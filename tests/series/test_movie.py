from dataclasses import replace

import numpy as np
import pytest

from napari_subpixel import Calibration, GaussianPSF, Motion, Prior, reconstruct
from napari_subpixel.model.sensor import Sensor
from napari_subpixel.run.movie.chain import chained
from napari_subpixel.run.movie.transients import significant
from napari_subpixel.samples import simulate
from napari_subpixel.series import Sliding, reconstruct_series

QUICK = {"psf": 0.3, "motion": "translation"}
SIDE = 40


def film(count, speed=(0.0, 0.0), seed=0, scene_seed=0):
    """A shaky pan, and the sharp picture that overlays each of its frames."""
    shifts = np.arange(count)[:, None] * speed + np.random.default_rng(seed).uniform(-0.6, 0.6, (count, 2))
    shifts -= shifts[0]
    shot = simulate(shape=(SIDE, SIDE), shifts=shifts, seed=scene_seed)
    return shot.stack, shot.truth, shifts


def error(image, truth):
    return np.sqrt(np.mean((image - truth)[..., 4:-4, 4:-4] ** 2, axis=(-2, -1)))


def binned(image):
    return image.reshape(*image.shape[:-2], SIDE, 2, SIDE, 2).mean(axis=(-3, -1))


def enlarged(frame):
    return frame.repeat(2, axis=-2).repeat(2, axis=-1)


def stretches(series):
    return set(series.calibrations[()].values())


@pytest.fixture(scope="module")
def shaky():
    return film(14)


def test_a_stabilised_movie_is_sharp_and_still(shaky):
    stack, truth, _ = shaky
    movie = reconstruct_series(stack, sliding=Sliding(7, stabilise=True), **QUICK)
    assert movie.image.shape == (14, 80, 80)
    assert error(movie.image, truth).max() < 0.6 * error(enlarged(stack[0]), truth)
    assert [movie.results[t,].frames[0] for t in (0, 3, 4, 13)] == [0, 0, 1, 7]
    assert len(stretches(movie)) == 1


def test_a_movie_follows_a_pan_far_beyond_the_first_view():
    stack, _, shifts = film(36, speed=(0.4, 2.6))
    assert shifts[-1, 1] > 2 * SIDE
    movie = reconstruct_series(stack, sliding=Sliding(5), **QUICK)
    assert error(binned(movie.image), stack).max() < 0.25 * error(stack[1:], stack[:-1]).min()
    for t, result in movie.results.items():
        assert result.frame_weights.all()
        np.testing.assert_allclose(result.shifts, shifts[list(result.frames)] - shifts[t], atol=0.1)


def test_a_held_view_stays_put_across_stretches_and_is_0_where_unseen():
    stack, truth, shifts = film(44, speed=(0, 1.2))
    movie = reconstruct_series(stack, sliding=Sliding(5, stabilise=True), **QUICK)
    assert len(stretches(movie)) > 2
    np.testing.assert_allclose(movie.results[22,].shifts, shifts[20:25], atol=0.1)
    assert error(movie.image[22, :, :26], truth[:, :26]) < 0.05
    assert not movie.image[22, :, 40:].any()
    assert not movie.image[-1].any()


def test_a_held_region_is_followed_both_ways_from_the_reference():
    stack, _, shifts = film(21, speed=(0, 0.9))
    region = (slice(8, 32), slice(10, 30))
    movie = reconstruct_series(
        stack, sliding=Sliding(5, stabilise=True), reference=10, region=region, **QUICK
    )
    assert error(movie.image, movie.image[10]).max() < 0.05
    np.testing.assert_allclose(movie.results[0,].shifts, shifts[:5] - shifts[10], atol=0.1)


def test_all_windows_share_one_psf_and_strength_and_their_calibrations():
    stack, _, _ = film(100)
    movie = reconstruct_series(stack, sliding=Sliding(7, step=7), motion="translation")
    calibrations = [result.calibration for result in movie.results.values()]
    assert 1 < len(stretches(movie)) < 5
    assert sum(len(stretch.frames) for stretch in stretches(movie)) < 130
    assert len({each.psf for each in calibrations}) == 1
    assert len({(each.priors[0].strength, each.priors[0].sparsity) for each in calibrations}) == 1


@pytest.mark.parametrize("stabilise", [False, True])
def test_a_flash_survives_in_its_own_frame_alone(shaky, stabilise):
    stack = shaky[0].copy()
    stack[6] *= 2
    movie = reconstruct_series(stack, sliding=Sliding(7, stabilise=stabilise), **QUICK)
    means = movie.image[:, 8:-8, 8:-8].mean(axis=(1, 2))
    np.testing.assert_allclose(means / np.median(means), 1 + (np.arange(14) == 6), rtol=0.03)


@pytest.mark.parametrize("height", [0.05, 0.5, 3])
def test_a_spark_survives_in_its_own_frame_alone(shaky, height):
    stack = shaky[0].copy()
    spark = height * np.exp(-((np.indices((SIDE, SIDE)) - 20.0) ** 2).sum(axis=0) / (2 * 2.0**2))
    stack[6] += spark
    plain, lit = (reconstruct_series(each, sliding=Sliding(7), **QUICK).image for each in (shaky[0], stack))
    flux = binned(lit - plain)[:, 13:28, 13:28].sum(axis=(1, 2)) / spark.sum()
    np.testing.assert_allclose(flux, np.arange(14) == 6, atol=0.2)


def test_noise_and_hot_pixels_are_not_taken_for_events():
    residual = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    residual[20, 20] = 200
    assert np.abs(significant(residual, 1.0)).max() < 0.1
    residual[40:44, 40:44] += 4
    assert significant(residual, 1.0)[38:46, 38:46].sum() == pytest.approx(64, rel=0.3)


def test_the_shot_noise_of_bright_spots_is_not_taken_for_events():
    light = np.zeros((64, 64), np.float32)
    light[16:28, 16:28] = 400
    residual = (np.random.default_rng(0).poisson(light) - light).astype(np.float32)
    noise = np.sqrt(light + 1)
    assert not significant(residual, noise).any()
    residual[20:24, 20:24] += 100
    assert significant(residual, noise)[18:26, 18:26].sum() == pytest.approx(1600, rel=0.3)


def test_blank_and_excluded_frames_are_filled_and_noise_is_shown_as_recorded(shaky):
    stack, truth = shaky[0].copy(), shaky[1]
    stack[0], stack[5], stack[11] = 0, np.nan, stack[11, ::-1]
    stack[8] = np.random.default_rng(0).normal(5, 0.2, (SIDE, SIDE))
    stack[1] = shaky[0][0]
    movie = reconstruct_series(stack, sliding=Sliding(7, stabilise=True), exclude=[11], **QUICK)
    assert np.delete(error(movie.image, truth), 8).max() < 0.05
    assert movie.image[8, 4:-4, 4:-4].mean() == pytest.approx(5, abs=0.05)
    assert any(note.startswith("Frames 0, 5, 11: ") for note in movie.notes)
    assert any(note.startswith("Frame 8: ") for note in movie.notes)


def test_a_held_view_is_found_again_after_a_long_darkness():
    stack, truth, _ = film(60, speed=(0.05, 0))
    stack[10:50] = 0
    movie = reconstruct_series(stack, sliding=Sliding(5, stabilise=True), **QUICK)
    assert not movie.image[13:47].any()
    assert error(movie.image[50:, :-8], truth[:-8]).max() < 0.05


def test_a_cut_to_another_scene_mixes_nothing():
    stack = np.concatenate([film(10)[0], film(10, seed=1, scene_seed=5)[0]])
    movie = reconstruct_series(stack, sliding=Sliding(7), **QUICK)
    assert len(movie.results) == 20
    assert error(binned(movie.image), stack).max() < 0.04


def test_a_new_strength_reuses_the_stretches(shaky):
    first = reconstruct_series(shaky[0], sliding=Sliding(5, step=4), **QUICK)
    second = reconstruct_series(shaky[0], sliding=Sliding(5, step=4), strength=8, earlier=first, **QUICK)
    assert stretches(second) == stretches(first)
    assert np.abs(np.diff(second.image)).mean() < 0.98 * np.abs(np.diff(first.image)).mean()


def test_the_number_of_threads_changes_nothing(shaky):
    one, three = (
        reconstruct_series(shaky[0], sliding=Sliding(5, step=2), threads=count, **QUICK) for count in (1, 3)
    )
    np.testing.assert_array_equal(one.image, three.image)


def test_values_given_frame_by_frame_follow_each_window(shaky):
    stack, _, shifts = shaky
    sliding = Sliding(5, step=5)
    movie = reconstruct_series(stack, sliding=sliding, frames=slice(2, 14), shifts=shifts[2:], psf=[0.3] * 12)
    assert movie.layout.times == (2, 7, 12)
    np.testing.assert_allclose(movie.results[1,].shifts, shifts[5:10] - shifts[7], atol=1e-6)


def test_movies_of_several_planes_share_one_motion(shaky):
    other = simulate(shape=(SIDE, SIDE), shifts=shaky[2], noise=0.03, seed=3)
    stack = np.stack([other.stack, shaky[0]])
    sliding = Sliding(7, step=6, stabilise=True)
    movie = reconstruct_series(stack, frame_axis=1, sliding=sliding, shared_motion=True, **QUICK)
    assert movie.image.shape == (2, 3, 80, 80)
    np.testing.assert_array_equal(movie.results[0, 2].shifts, movie.results[1, 2].shifts)
    assert error(movie.image[0], other.truth).max() < 0.06


@pytest.mark.parametrize("dense", [False, True])
def test_chained_motion_continues_the_old_one(dense):
    rng = np.random.default_rng(0)
    matrices = np.tile(np.eye(3), (6, 1, 1))
    matrices[1:, :2] += rng.normal(0, (0.01, 0.01, 1), (5, 2, 3))
    field = rng.normal(0, 0.3, (6, 2, 1, 1)) * np.sin(np.arange(12) / 4) * np.ones((12, 1))
    whole = (
        Motion("dense", matrices, field.astype(np.float32), (-12, -12), 6)
        if dense
        else Motion("affine", matrices)
    )
    calibration = Calibration(
        tuple(range(6)),
        0,
        (40, 40),
        None,
        whole,
        GaussianPSF(),
        np.zeros((6, 2)),
        (Sensor.plain(np.ones(6)),),
        (Prior(1, 1, 0),),
    )
    old, new = calibration.select([0, 1, 2, 3]), calibration.select([2, 3, 4, 5]).with_reference(4)
    points = rng.uniform(5, 35, (2, 20))
    np.testing.assert_allclose(
        chained(new, old).motion.to_reference(points), whole.to_reference(points)[2:], atol=0.02
    )
    assert chained(new, replace(old, left_out={2: "", 3: ""})) is None


@pytest.mark.parametrize("options", [{"length": 1}, {"length": 2.5}, {"step": 0}])
def test_a_bad_window_is_refused(options):
    with pytest.raises(ValueError, match="whole number"):
        Sliding(**options)


def test_a_bare_length_is_refused():
    with pytest.raises(ValueError, match=r"Sliding\(length="):
        reconstruct_series(film(4)[0], sliding=3)


def test_copies_of_one_frame_are_named_as_the_cause():
    with pytest.raises(ValueError, match="copies"):
        reconstruct_series(film(2)[0][[0] * 6], sliding=Sliding(3), **QUICK)


@pytest.mark.parametrize("brightness", [8, 1 / 8])
def test_a_scene_after_a_cut_gets_its_own_prior(brightness):
    after, truth, _ = film(8, seed=1, scene_seed=3)
    stack = np.concatenate([film(8)[0], brightness * after])
    movie = reconstruct_series(stack, siblings=[stack / 2], shared_motion=True, sliding=Sliding(7), **QUICK)
    alone = reconstruct_series(after, sliding=Sliding(7), **QUICK)
    for image in (movie.image, 2 * movie.siblings[0].image):
        assert error(image[8] / brightness, truth) < 1.25 * error(alone.image[0], truth)


def test_a_calibration_serves_a_movie_of_some_of_its_frames():
    stack = film(8)[0]
    options = {"sliding": Sliding(3), "calibration": reconstruct(stack, **QUICK).calibration}
    whole, some = (
        reconstruct_series(stack, **options),
        reconstruct_series(stack, frames=slice(2, 7), **options),
    )
    assert some.layout.times == (2, 3, 4, 5, 6)
    np.testing.assert_allclose(some.image[2], whole.image[4], atol=1e-4)
