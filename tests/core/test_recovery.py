"""Known scenes, motions, optics and sensors are recovered."""

import numpy as np
import pytest
from scipy import fft, ndimage
from scoring import enlarged, loss, plain, plain_result, psnr, rms

from napari_subpixel import DiffractionPSF, GaussianPSF, MeasuredPSF, reconstruct
from napari_subpixel.samples import scenes, simulate

ROWS, COLUMNS = np.indices((64, 64))


@pytest.mark.parametrize(
    ("factor", "frames", "gain"), [(1, 16, 4), (2, 16, 4), (2, 3, 1.5), (3, 24, 4), (6, 40, 3)]
)
def test_defaults_beat_one_enlarged_frame_up_to_the_borders(factor, frames, gain):
    shot = simulate(shape=(48, 57), frames=frames, factor=factor, psf=0.25, seed=factor)
    result, single = reconstruct(shot.stack, factor), enlarged(shot.stack[0], factor)
    border = np.pad(np.zeros(np.array(single.shape) - 4, bool), 2, constant_values=True)
    assert psnr(result.image, shot.truth) > psnr(single, shot.truth) + gain
    assert psnr(result.image[border], shot.truth[border]) > psnr(single[border], shot.truth[border])
    assert rms(result.shifts - shot.shifts) < 0.01
    assert result.edge_weights.shape == (4, *single.shape)
    assert result.calibration.motion.kind == "translation"


def test_the_sign_of_the_shifts_is_that_of_scipy():
    scene = ndimage.gaussian_filter(plain().stack[0], 1)
    shifts = np.array([[0, 0], [1.3, -0.4], [-2.2, 0.7], [0.5, 2.5]])
    frames = np.stack([ndimage.shift(scene, shift)[6:-6, 6:-6] for shift in shifts])
    np.testing.assert_allclose(reconstruct(frames).shifts, shifts, atol=0.02)


def test_another_reference_sets_the_grid():
    result = reconstruct(plain().stack, psf=0.3, reference=5)
    np.testing.assert_allclose(result.shifts, plain().shifts - plain().shifts[5], atol=0.02)
    expected = ndimage.shift(plain_result().image, 2 * plain().shifts[5], order=5, mode="nearest")
    assert rms((result.image - expected)[8:-8, 8:-8]) < 0.03


def test_edge_weights_are_small_across_an_edge_and_not_along_it():
    step = ndimage.gaussian_filter1d((np.arange(640) > 320).astype(float), 3)
    shifts = plain().shifts.round(1)
    lines = [np.roll(step, round(10 * shift)).reshape(64, 10).mean(axis=1) for shift in shifts[:, 1]]
    frames = np.array(lines)[:, None, 8:-8] + np.random.default_rng(0).normal(0, 0.01, (16, 48, 48))
    across, along, *_ = np.median(reconstruct(frames, shifts=shifts, psf=0.3).edge_weights, axis=1)
    assert across[47] < along[47] / 20
    assert across[47] < across[10] / 20


def test_each_frames_noise_is_measured_and_sets_its_weight():
    noise = np.where(np.arange(16) % 4 == 1, 0.04, 0.01)
    result = reconstruct(simulate(noise=noise).stack, psf=0.3)
    np.testing.assert_allclose(result.noise, noise, rtol=0.2)
    assert result.frame_weights[1] < result.frame_weights[2] / 8


@pytest.mark.parametrize("sigma", [0.3, 0.6])
def test_the_psf_is_estimated_on_the_narrow_side(sigma):
    psf = reconstruct(simulate(shape=(96, 96), psf=sigma).stack).calibration.psf
    response, truth = (
        blur.transfer(np.array([0.3]), np.array([0.3]))[0, 0] for blur in (psf, GaussianPSF(sigma))
    )
    assert GaussianPSF(0.5 * sigma).transfer(np.array([0.3]), np.array([0.3])) > response > 0.9 * truth


def test_a_blur_along_one_axis_is_found_on_that_axis():
    smeared = ndimage.gaussian_filter1d(simulate(shape=(96, 96), noise=0).stack, 0.8, axis=2)
    rows, columns = reconstruct(
        smeared + np.random.default_rng(0).normal(0, 0.01, smeared.shape)
    ).calibration.psf.sigma
    assert columns > rows + 0.2


def test_each_frames_extra_blur_is_estimated_or_given():
    sigmas = np.where(np.arange(16) % 2, 0.7, 0.3)
    shot = simulate(psf=sigmas)
    estimated, given = reconstruct(shot.stack, psf=0.3), reconstruct(shot.stack, psf=sigmas)
    np.testing.assert_allclose(estimated.calibration.frame_blur, given.calibration.frame_blur, atol=0.08)
    assert psnr(estimated.image, shot.truth) > psnr(given.image, shot.truth) - 0.3


def test_a_measured_kernel_serves_like_the_psf_that_it_shows():
    line = np.convolve(np.exp(-0.5 * (np.arange(-12, 13) / 8 / 0.3) ** 2), np.ones(8))
    assert abs(loss(reconstruct(plain().stack, psf=MeasuredPSF(np.outer(line, line), oversampling=8)))) < 0.2


def test_a_diffraction_limited_lens_is_recognised_on_clean_edges():
    rows, columns = (np.indices((896, 896)) + 0.5) / 8
    scene = 1.0 * (np.sin(0.17 * rows + 0.05 * columns) * np.sin(0.16 * columns - 0.06 * rows) > 0)
    cycles = np.arange(896) / 2 / 896 * 8
    light = fft.idctn(fft.dctn(scene) * DiffractionPSF(0.9).transfer(cycles, cycles))
    corners = 64 - np.round(8 * plain().shifts).astype(int)
    frames = np.array([light[top : top + 768 : 8, left : left + 768 : 8] for top, left in corners])
    psf = reconstruct(frames + np.random.default_rng(0).normal(0, 0.005, frames.shape)).calibration.psf
    assert isinstance(psf, DiffractionPSF)
    assert 0.85 < psf.cutoff < 1.2


def test_a_cameras_own_sharpening_is_found_and_undone():
    frames = plain().stack + 0.6 * (plain().stack - ndimage.gaussian_filter(plain().stack, 0.8, axes=(1, 2)))
    result = reconstruct(frames)
    assert result.calibration.psf.sharpening == pytest.approx(0.6, abs=0.2)
    assert loss(result) < loss(reconstruct(frames, psf=0.3)) - 3


def test_a_lens_is_given_by_its_aperture_wavelength_and_pixel():
    assert DiffractionPSF.from_lens(1.4, 0.56, 0.2).cutoff == pytest.approx(1.0)


def test_rotation_is_found_to_be_affine():
    shot = simulate(rotation=3)
    result = reconstruct(shot.stack, psf=0.3)
    matrices = result.calibration.motion.matrices
    assert result.calibration.motion.kind == "affine"
    np.testing.assert_allclose(
        np.abs(np.degrees(np.arcsin(matrices[:, 0, 1]))), np.abs(shot.angles), atol=0.03
    )
    assert psnr(result.image, shot.truth) > psnr(enlarged(shot.stack[0]), shot.truth) + 4


def test_a_steady_turn_is_followed_far():
    shot = simulate(rotation=np.arange(16) * 3.0)
    result = reconstruct(shot.stack, psf=0.3)
    assert result.frame_weights.all()
    assert psnr(result.image, shot.truth) > psnr(enlarged(shot.stack[0]), shot.truth) + 4


def warped(displacement):
    """Frames whose pixel p shows the scene at `p + displacement(frame, p)`, and the truth."""
    scene = simulate(shape=(112, 112), frames=2, factor=4).truth
    optics, points = ndimage.gaussian_filter(scene, 1.2), (np.indices((320, 320)) + 0.5) / 4 - 0.5
    moved = [points + (frame > 0) * displacement(frame, *(points - 39.5)) for frame in range(16)]
    frames = np.array([ndimage.map_coordinates(optics, (place + 16.5) * 4 - 0.5) for place in moved])
    frames = frames.reshape(16, 80, 4, 80, 4).mean(axis=(2, 4)) + np.random.default_rng(0).normal(
        0, 0.01, (16, 80, 80)
    )
    return frames, scene[64:-64, 64:-64].reshape(160, 2, 160, 2).mean(axis=(1, 3))


@pytest.mark.parametrize(
    ("kind", "displacement"),
    [
        ("affine", lambda frame, y, x: 0.015 * frame * np.array([y, x]) + np.sin(frame)),
        (
            "projective",
            lambda frame, y, x: (
                np.array([y, x]) * (1 / (1 + 5e-4 * np.sin(frame) * y + 5e-4 * np.cos(frame) * x) - 1)
                + 0.37 * frame % 1
            ),
        ),
        (
            "dense",
            lambda frame, y, x: 0.6 * np.array([np.sin(x / 9 + frame), np.cos(y / 11 + x / 15 + 2 * frame)]),
        ),
    ],
)
def test_auto_picks_the_simplest_motion_that_fits(kind, displacement):
    frames, truth = warped(displacement)
    result = reconstruct(frames, psf=0.3)
    assert result.calibration.motion.kind == kind
    assert any(kind in note for note in result.notes)
    assert (
        psnr(result.image, truth) > psnr(reconstruct(frames, psf=0.3, motion="translation").image, truth) + 1
    )
    assert psnr(result.image, truth) > psnr(enlarged(frames[0]), truth) + 4


def test_hot_pixels_and_spikes_leave_no_trace():
    spoiled, rng = plain().stack.copy(), np.random.default_rng(0)
    spoiled[:, rng.random((64, 64)) < 0.004] = 3
    spoiled[rng.random(spoiled.shape) < 0.004] += 2
    assert loss(reconstruct(spoiled, psf=0.3)) < 0.3


def test_a_hot_pixel_is_removed_from_a_still_stack_with_soft_optics():
    shot = simulate(psf=0.8, reach=0)
    shot.stack[:, 30, 30] += 2
    assert np.abs(reconstruct(shot.stack, psf=0.8).image - shot.truth)[56:66, 56:66].max() < 0.4


@pytest.mark.parametrize("photons", [None, 100])
def test_stars_survive_with_their_flux(photons):
    shot = simulate(scenes.beads, (128, 128), psf=0.15, photons=photons, frames=24)
    image = reconstruct(shot.stack).image
    spots = ndimage.binary_dilation(shot.truth > shot.truth.max() / 4, iterations=4)
    assert image.mean() == pytest.approx(shot.truth.mean(), rel=0.01)
    assert image[spots].sum() == pytest.approx(shot.truth[spots].sum(), rel=0.01)


@pytest.mark.parametrize("in_reference", [False, True])
def test_a_moving_object_leaves_no_ghost_and_the_reference_keeps_it(in_reference):
    frames = plain().stack.copy()
    discs = [np.hypot(ROWS - 30, COLUMNS - 10 - 3.0 * frame) < 6 for frame in range(16)]
    for frame, disc in list(zip(frames, discs, strict=True))[not in_reference :]:
        frame[disc] = 1.5
    image = reconstruct(frames, psf=0.3).image
    assert rms((image - plain().truth)[46:76, 44:]) < 1.3 * rms(
        (plain_result().image - plain().truth)[46:76, 44:]
    )
    assert image[56:66, 16:26].mean() == pytest.approx(
        1.5 if in_reference else plain().truth[56:66, 16:26].mean(), abs=0.03
    )


def test_gains_and_offsets_are_undone_towards_the_reference():
    gains, offsets = (
        np.linspace(1, 0.4, 16),
        np.random.default_rng(0).uniform(0, 0.3, 16) * (np.arange(16) > 0),
    )
    result = reconstruct(plain().stack * gains[:, None, None] + offsets[:, None, None], psf=0.3)
    np.testing.assert_allclose(result.calibration.sensors[0].gains, gains, atol=0.01)
    assert loss(result) < 0.2


def test_dark_and_flat_frames_are_applied():
    rng = np.random.default_rng(0)
    dark, response = rng.uniform(0, 0.5, (64, 64)), rng.uniform(0.6, 1.4, (64, 64))
    response /= response.mean()
    assert (
        abs(loss(reconstruct(plain().stack * response + dark, psf=0.3, dark=dark, flat=3 * response + dark)))
        < 0.01
    )


def test_gamma_is_undone_and_redone():
    light = plain().stack + 0.1
    result = reconstruct(200 * light ** (1 / 2.2), psf=0.3, gamma=2.2)
    assert rms((result.image / 200).clip(0) ** 2.2 - 0.1 - plain_result().image) < 0.003
    assert np.median(result.noise) == pytest.approx(
        0.01 * 200 / 2.2 * light.mean() ** (1 / 2.2 - 1), rel=0.25
    )


def test_nonnegativity_removes_the_undershoot_and_helps():
    shot = simulate(scenes.beads, psf=0.5)
    floor = np.median(shot.truth)
    free, held = (reconstruct(shot.stack - floor, psf=0.5, nonnegative=flag).image for flag in (False, True))
    assert free.min() < 0 == held.min()
    assert psnr(held, shot.truth - floor) > psnr(free.clip(0), shot.truth - floor)


def test_pure_noise_stays_flat():
    frames = np.random.default_rng(0).normal(100, 5, (16, 64, 64))
    assert reconstruct(frames).image.std() < frames.mean(axis=0).std() / 2


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"frames": 3}, "of the 9 sub-pixel positions"),
        ({"psf": 1.2}, "not aliased"),
        ({"reach": 0}, "no finer sampling"),
    ],
)
def test_notes_say_what_limits_the_gain(options, phrase):
    def notes(**changes):
        return " ".join(reconstruct(simulate(**{"frames": 32} | changes).stack, 3).notes)

    assert phrase in notes(**options)
    assert phrase not in notes()  # the same run without the limit
