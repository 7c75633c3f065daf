"""The papers' methods through `reconstruct`."""

from dataclasses import replace

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from napari_subpixel import Chantas, Motion, Sar, Tang, reconstruct
from napari_subpixel.samples import scenes, simulate
from napari_subpixel.solve.differences import differences

METHODS = [Sar(), Chantas(iterations=5), Tang(iterations=3)]
each_method = pytest.mark.parametrize("method", METHODS, ids=["sar", "chantas", "tang"])


@pytest.fixture(scope="module")
def shot():
    return simulate(shape=(36, 41), frames=10)


@pytest.fixture(scope="module")
def calibration(shot):
    return reconstruct(shot.stack, psf=0.3, motion="translation").calibration


def error(image, truth):
    return np.sqrt(np.mean((image - truth) ** 2))


def enlarged_error(shot):
    zoom = (2, 2, 1)[: shot.truth.ndim]
    return error(ndimage.zoom(shot.stack[0], zoom, order=3, mode="reflect", grid_mode=True), shot.truth)


@pytest.mark.parametrize(("name", "share"), [("sar", 0.7), ("chantas", 0.7), ("tang", 0.8)])
def test_the_defaults_recover_the_scene_the_shifts_and_the_noise(shot, name, share):
    steps = []
    result = reconstruct(shot.stack, psf=0.3, method=name, progress=steps.append)
    assert error(result.image, shot.truth) < share * enlarged_error(shot)
    assert result.image.mean() == pytest.approx(shot.truth.mean(), rel=0.01)
    assert_allclose(result.shifts, shot.shifts, atol=0.05)
    assert np.median(result.noise) == pytest.approx(0.01, rel=0.2)
    assert result.edge_weights.shape == (4, *result.image.shape)
    assert len(result.objective) > 1
    assert np.all(np.diff([step.fraction for step in steps]) >= 0)
    assert_allclose(steps[-1].preview(), result.image, atol=0.01)


@each_method
@pytest.mark.parametrize("given", ["shifts", "motion", "calibration"])
def test_motion_that_is_given_stays(shot, calibration, method, given):
    shifts = shot.shifts * 1.02
    motion = Motion.from_shifts(shifts)
    value = {"shifts": shifts, "motion": motion, "calibration": replace(calibration, motion=motion)}[given]
    result = reconstruct(shot.stack, psf=0.3, method=method, **{given: value})
    assert_allclose(result.shifts, shifts, atol=1e-9)


@each_method
def test_gaps_blank_frames_and_gains_are_no_part_of_the_image(shot, method):
    stack = shot.stack * np.linspace(1, 0.7, 10)[:, None, None]
    stack[3], stack[0, 10:14, 5:9], stack[5, :, :6] = 0, np.nan, np.inf
    result = reconstruct(stack, psf=0.3, method=method)
    assert error(result.image, shot.truth) < 0.75 * enlarged_error(shot)
    assert result.frame_weights[3] == 0


@each_method
def test_a_region_shows_that_part_of_the_whole(shot, calibration, method):
    whole, part = (
        reconstruct(shot.stack, calibration=calibration, method=method, region=region)
        for region in (None, np.s_[9:30, 14:41])
    )
    assert error(part.image, whole.image[18:60, 28:]) < 0.008


@each_method
def test_a_long_drift_needs_no_wrapping(method):
    shifts = np.linspace(0, 1, 12)[:, None] * [13.3, -9.1] + np.random.default_rng(0).uniform(0, 1, (12, 2))
    shot = simulate(shape=(48, 48), shifts=shifts - shifts[0])
    result = reconstruct(shot.stack, psf=0.3, method=method, shifts=shot.shifts)
    assert error(result.image, shot.truth) < 0.85 * enlarged_error(shot)


@each_method
def test_channels_keep_their_own_units_even_if_one_is_blank(method):
    shot = simulate(scenes.colour_leaves, (32, 32), frames=8)
    result = reconstruct(shot.stack * [1, 500, 0] + [0, 100, 7], channel_axis=-1, psf=0.3, method=method)
    light = (result.image[..., :2] - [0, 100]) / [1, 500]
    assert error(light, shot.truth[..., :2]) < 0.8 * enlarged_error(shot)
    assert_allclose(result.image[..., 2], 7, atol=1e-4)
    assert result.noise.shape == (8, 3)
    assert np.isfinite(result.edge_weights).all()


@each_method
def test_strength_smooths(shot, calibration, method):
    usual, strong = (
        reconstruct(shot.stack, calibration=calibration, method=method, strength=s) for s in (1, 10)
    )
    assert np.abs(np.diff(strong.image)).mean() < 0.9 * np.abs(np.diff(usual.image)).mean()


@pytest.mark.parametrize("factor", [1, 3])
@each_method
def test_other_factors(method, factor):
    shot = simulate(shape=(32, 32), frames=12, factor=factor)
    plain = ndimage.zoom(shot.stack[0], factor, order=3, mode="reflect", grid_mode=True)
    result = reconstruct(shot.stack, factor, psf=0.3, method=method)
    assert error(result.image, shot.truth) < 0.9 * error(plain, shot.truth)


@pytest.mark.parametrize("periodic", [False, True])
def test_the_objective_of_chantas_never_rises(shot, periodic):
    method = Chantas(iterations=12, tolerance=0, periodic=periodic)
    objective = reconstruct(shot.stack, psf=0.3, method=method).objective
    assert len(objective) == 12
    assert np.all(np.diff(objective) <= 0)


def test_chantas_stops_when_the_objective_settles(shot):
    objective = reconstruct(shot.stack, psf=0.3, method="chantas").objective
    assert len(objective) < Chantas().iterations
    assert objective[-2] - objective[-1] < Chantas().tolerance * shot.stack.size


def test_the_edge_weights_of_chantas_follow_from_its_previous_image(shot, calibration):
    first, second = (
        reconstruct(shot.stack, calibration=calibration, method=Chantas(l=3, m=1e-3, iterations=n))
        for n in (1, 2)
    )
    a = (1 / 8 + 1 / 2) / (differences(first.image) ** 2 / 2 + 1e-3)
    assert_allclose(np.asarray(second.edge_weights)[:, 1:-1, :-1], a[:, 1:-1, :-1], rtol=1e-4)


def test_a_large_l_gives_the_constant_weights_of_sar(shot, calibration):
    stationary, even, usual = (
        np.asarray(reconstruct(shot.stack, calibration=calibration, method=method).edge_weights)
        for method in (Sar(), Chantas(l=1e7), Chantas())
    )
    assert_allclose(even, stationary, rtol=1e-3)
    assert usual.max() > 20 * usual.min()


@pytest.mark.parametrize("method", ["sar", "tang"])
def test_a_noisy_frame_gets_a_small_weight(method):
    shot = simulate(shape=(36, 36), frames=8, noise=[0.01] * 7 + [0.04])
    weights = reconstruct(shot.stack, psf=0.3, method=method).frame_weights
    assert weights.sum() == pytest.approx(8)
    assert 0 < weights[7] < 0.2 < 0.5 < weights[:7].min()


def test_the_weights_of_tang_can_be_switched_off():
    shot = simulate(shape=(36, 36), frames=8, noise=[0.01] * 7 + [0.04])
    assert_allclose(reconstruct(shot.stack, psf=0.3, method=Tang(weighted=False)).frame_weights, 1)


def test_no_clean_frame_of_four_takes_all_the_weight():
    shot = simulate(shape=(40, 40), frames=4, psf=0.4, noise=0.002)
    assert reconstruct(shot.stack, psf=0.4, method="tang").frame_weights.max() < 3


@pytest.mark.parametrize(("start", "degrees"), [("translation", 1.0), ("affine", 8.0)])
def test_the_fields_of_tang_follow_a_rotation(start, degrees):
    angles = np.linspace(-degrees, degrees, 7)[[3, 0, 1, 2, 4, 5, 6]]
    shot = simulate(shape=(48, 48), frames=7, rotation=angles)
    result = reconstruct(shot.stack, psf=0.3, method="tang", motion=start)
    ends = result.calibration.motion.to_frames(np.array([[23.5, 23.5], [9.5, 37.5]]))
    down, across = (ends[..., 1] - ends[..., 0]).T
    assert result.calibration.motion.kind == "dense"
    assert_allclose(np.degrees(np.arctan2(-down, across)), angles, atol=0.3)
    assert error(result.image, shot.truth) < 0.85 * enlarged_error(shot)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "sar", "motion": "affine"}, "translation only"),
        ({"method": "chantas", "nonnegative": True}, "nonnegative"),
        ({"method": "tang", "scheduler": object()}, "scheduler"),
    ],
)
def test_what_a_paper_lacks_is_refused(shot, arguments, message):
    with pytest.raises(ValueError, match=message):
        reconstruct(shot.stack, **arguments)


def test_a_job_past_the_limit_is_refused_before_it_starts():
    steps = []
    with pytest.raises(ValueError, match="Choose a region"):
        reconstruct(dask.array.zeros((30, 2048, 2048)), method="chantas", progress=steps.append)
    assert not steps


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Chantas, "l", 2),
        (Chantas, "l", (3, 3)),
        (Chantas, "l", "3"),
        (Chantas, "m", float("nan")),
        (Sar, "iterations", 0),
        (Sar, "tolerance", -1),
        (Tang, "image_penalty", 0),
        (Tang, "motion_penalty", float("inf")),
    ],
)
def test_bad_options_are_named(kind, name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        kind(**{name: value})
