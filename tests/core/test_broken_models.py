"""Recordings that break the model: nothing may be invented, and nothing erased."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scoring import enlarged, plain, plain_result, psnr, rms

from napari_subpixel import DiffractionPSF, assess, reconstruct
from napari_subpixel.calibrate.registration.overlay import fixed_to_camera
from napari_subpixel.samples import scenes, simulate

SIDE = 96
ROWS, COLUMNS = np.indices((SIDE, SIDE))


@cache
def shot(scene=scenes.leaves, **options):
    return simulate(scene, (SIDE, SIDE), **{"reach": 2.5, "seed": 5} | options)


def spot(row, column, sigma):
    return np.exp(-((ROWS - row) ** 2 + (COLUMNS - column) ** 2) / (2 * sigma**2))


def shift_error(result, shifts):
    return rms(result.shifts - (shifts - shifts[result.reference]))


def caption(stack):
    letters = np.kron(np.random.default_rng(0).random((6, 40)) < 0.45, np.ones((2, 2), bool))
    stack[:, 6:18, 8:88] = 4 * letters
    return stack


def surround(stack):
    return stack * (np.hypot(ROWS - 47.5, COLUMNS - 47.5) < 42)


def glow(stack):
    return stack + 5 * spot(20, 70, 3)


def dust(stack):
    return stack * (1 - 0.6 * (spot(25, 30, 2) + spot(70, 60, 3) + spot(40, 75, 1.5)))


def vignette(stack):
    return stack * spot(48, 48, 35)


MARKS = [caption, surround, glow, dust, vignette]


@pytest.mark.parametrize("scene", [scenes.leaves, scenes.cells])
@pytest.mark.parametrize("mark", MARKS)
def test_what_is_fixed_to_the_camera_is_not_motion_and_grows_no_pattern(scene, mark):
    taken = shot(scene)
    stack = mark(taken.stack.copy())
    result = reconstruct(stack, reference=0)
    assert result.calibration.motion.kind == "translation"
    assert shift_error(result, taken.shifts) < 0.04
    # The result may show the reference's mark or the scene under it, but nothing else.
    marked = taken.truth + enlarged(stack[0] - taken.stack[0])
    errors = [ndimage.uniform_filter((result.image - one) ** 2, 8) for one in (taken.truth, marked)]
    single = ndimage.uniform_filter((enlarged(stack[0]) - marked) ** 2, 8)
    assert np.median(np.minimum(*errors)) < np.median(single)
    assert np.ptp(result.image) < 1.6 * np.ptp(stack)


@pytest.mark.parametrize("scene", [scenes.leaves, scenes.cells, scenes.chart, scenes.beads])
@pytest.mark.parametrize("reach", [0, 0.3, 2.5, 12])
def test_a_clean_scene_has_no_marks(scene, reach):
    assert not fixed_to_camera(shot(scene, reach=reach).stack.astype(np.float32)).any()


def test_a_changing_specimen_keeps_the_reference_moment_and_a_note_points_to_movies():
    taken, rng = shot(scenes.cells), np.random.default_rng(0)
    flashes = np.array([spot(*rng.uniform(8, 88, 2), 4) for _ in range(25)])
    activity = np.tensordot(rng.uniform(0, 0.4, (16, 25)), flashes, 1)
    result = reconstruct(taken.stack + activity, reference=0)
    truth = taken.truth + enlarged(activity[0])
    assert psnr(result.image, truth) > psnr(enlarged(taken.stack[0] + activity[0]), truth)
    assert any("sliding window" in note for note in result.notes)


def test_skewed_noise_that_neighbours_share_costs_no_light():
    light = 0.3 + shot(scenes.cells).stack.clip(0)
    counts = np.random.default_rng(0).poisson(light)
    stack = ndimage.uniform_filter1d(counts.astype(float), 3, axis=2)
    assert reconstruct(stack, reference=0).image.mean() == pytest.approx(stack.mean(), rel=0.012)


def test_a_streak_in_the_first_frame_does_not_make_it_the_reference():
    stack = shot(scenes.beads).stack.copy()
    stack[0] += 0.5 * np.exp(-((ROWS - 0.6 * COLUMNS - 15) ** 2))
    assert reconstruct(stack).reference == 1


def test_another_field_of_a_sparse_scene_is_left_out():
    stack = shot(scenes.beads).stack.copy()
    stack[10:] = shot(scenes.beads, seed=6).stack[10:]
    assert tuple(reconstruct(stack).calibration.left_out) == tuple(range(10, 16))


def test_a_lattice_that_drifts_past_its_period_keeps_its_frames_and_its_contrast():
    def lattice(canvas, rng):
        light = scenes.leaves(canvas, rng)
        phases = 2 * np.pi * np.indices(light.shape) / (5.3 * canvas.oversampling)
        return 0.4 + 0.12 * np.cos(phases).sum(axis=0) + 0.15 * light

    taken = simulate(lattice, (SIDE, SIDE), shifts=np.arange(16)[:, None] * [0.37, 0.83])
    result = reconstruct(taken.stack, reference=0)
    assert result.calibration.used.all()
    assert shift_error(result, taken.shifts) < 0.05
    assert result.image.std() == pytest.approx(taken.truth.std(), rel=0.15)


def test_the_faint_scene_under_a_fine_lattice_decides_the_period():
    def lattice(canvas, rng):
        light = ndimage.gaussian_filter(scenes.leaves(canvas, rng), canvas.oversampling)
        down, across = 2 * np.pi * np.indices(light.shape) / (3.3 * canvas.oversampling)
        return (
            0.4
            + 0.15 * (np.sin(0.9 * down + 0.4 * across) + np.sin(0.9 * across - 0.4 * down))
            + 0.05 * light
        )

    taken = simulate(lattice, (56, 56), reach=2.5, noise=0.005)
    result = reconstruct(taken.stack, reference=0)
    assert shift_error(result, taken.shifts) < 0.05
    assert not result.calibration.frame_blur.any()


def test_a_strong_intruder_does_not_hide_a_faint_scene():
    taken = shot(noise=0)
    stack = 0.06 * taken.stack + np.random.default_rng(0).normal(0, 0.005, taken.stack.shape)
    for index in range(1, len(stack)):
        stack[index] += (spot(30 + 2 * index, 6 * index, 10) > 0.5) * (
            0.5 + 0.3 * np.sin(ROWS + COLUMNS + index)
        )
    result = reconstruct(stack, reference=0)
    assert result.calibration.used.all()
    assert shift_error(result, taken.shifts) < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_few_faint_stars_keep_their_motion_and_get_no_blur(seed):
    def stars(canvas, rng):
        points = np.zeros(scenes.leaves(canvas, rng).shape)
        points[*rng.integers(0, len(points), (2, 25))] = rng.uniform(0.3, 1, 25)
        return ndimage.gaussian_filter(points, 0.13 * canvas.oversampling)

    taken = simulate(stars, (52, 52), factor=3, frames=10, psf=0.25, noise=0, seed=seed)
    stack = taken.stack / taken.stack.max() + np.random.default_rng(seed).normal(0, 0.05, taken.stack.shape)
    result = reconstruct(stack, 3, reference=0, psf=0.3)
    assert shift_error(result, taken.shifts) < 0.12
    assert not result.calibration.frame_blur.any()


@pytest.mark.parametrize("sigma", [1.2, 2.5])
def test_a_scene_without_edges_is_not_sharpened(sigma):
    def mist(canvas, rng):
        field = ndimage.gaussian_filter(
            rng.normal(size=scenes.leaves(canvas, rng).shape), sigma * canvas.oversampling
        )
        return 0.5 + 0.1 * field / field.std()

    taken = shot(mist)
    result = reconstruct(taken.stack)
    assert psnr(result.image, taken.truth) > psnr(enlarged(taken.stack[0]), taken.truth) + 2
    assert result.calibration.psf_spread > reconstruct(shot().stack).calibration.psf_spread


@pytest.mark.parametrize("radius", [0.8, 1.8])
def test_sharpening_is_undone_at_any_usual_radius(radius):
    taken = shot()
    stack = 2 * taken.stack - ndimage.gaussian_filter(taken.stack, (0, radius, radius))
    result = reconstruct(stack)
    assert result.calibration.psf.sharpening_radius == pytest.approx(radius, abs=0.45)
    assert psnr(result.image, taken.truth) > psnr(enlarged(taken.stack[0]), taken.truth) + 2


def test_the_check_and_the_support_say_where_the_frames_disagree():
    clean = plain_result()
    assert "less error" in clean.check
    assert "agree nearly everywhere" in clean.check
    assert clean.support.min() > 0.8

    stack = plain().stack.copy()
    stack[0, 20:40, 20:40] = stack[0, 20:40, 20:40].T[::-1] + 0.3
    result = reconstruct(stack, reference=0, psf=0.3)
    assert "falls back on the reference" in result.check
    assert result.support.shape == result.image.shape
    assert result.support[50:70, 50:70].mean() < 0.2
    assert result.support[95:, 95:].mean() > 0.9


@pytest.mark.parametrize("other", [lambda: simulate(reach=2.5, seed=1).stack, lambda: 100 * plain().stack])
def test_the_calibration_of_another_stack_is_refused(other):
    with pytest.raises(ValueError, match="does not fit these frames"):
        reconstruct(other(), calibration=plain_result().calibration)


@pytest.mark.parametrize("told", [False, True])
def test_the_resolution_of_bright_beads_stays_within_the_cut_off(told):
    rng, waves, lens = np.random.default_rng(1), np.fft.fftfreq(SIDE), DiffractionPSF(0.3, 0)
    beads, shifts = rng.uniform(20, 76, (4, 2)), rng.uniform(-2, 2, (12, 2))
    ramps = np.exp(-2j * np.pi * (beads + shifts[:, None])[..., None] * waves)
    spectra = np.einsum("fbi,fbj->fij", ramps[:, :, 0], ramps[:, :, 1]) * lens.transfer(waves, waves)
    stack = rng.poisson(1e5 * np.fft.ifft2(spectra).real.clip(0) + 10)
    result = reconstruct(stack, psf=lens if told else None)
    assert 0.87 < 0.3 * assess.resolution(stack, result).after < 1.2
