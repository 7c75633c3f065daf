"""Light on a background: no dark rings, and photometry that holds."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage, special
from scoring import plain_result, psnr

from napari_subpixel import DiffractionPSF, GaussianPSF, assess, io, reconstruct
from napari_subpixel.calibrate.psf.lens import behind_lens
from napari_subpixel.data.lens import Lens
from napari_subpixel.data.stack import Stack
from napari_subpixel.samples import scenes, simulate

SIDE, OFFSET = 72, 100
RNG = np.random.default_rng(4)
PLACES = np.reshape(np.meshgrid(*[[12, 36, 60]] * 2), (2, -1)).T + RNG.uniform(-2, 2, (9, 2))
SHIFTS = np.vstack([[0, 0], RNG.uniform(-1.5, 1.5, (15, 2))])


def spots(fluxes, sigma, places=PLACES, shifts=SHIFTS):
    """(frames, SIDE, SIDE) photons."""
    edges = (np.arange(SIDE + 1) - 0.5 - (places + shifts[:, None])[..., None]) / sigma
    shares = np.diff(special.ndtr(edges))
    return np.einsum("k,fky,fkx->fyx", np.broadcast_to(fluxes, len(places)), shares[:, :, 0], shares[:, :, 1])


def recorded(photons, gain=1, seed=0):
    return gain * np.random.default_rng(seed).poisson(photons) + OFFSET


def fluxes_in(picture, places, factor=1):
    rows, columns = (np.indices(picture.shape) + 0.5) / factor - 0.5
    return np.array([picture[np.hypot(rows - y, columns - x) < 6].sum() / factor**2 for y, x in places])


@cache
def beads():
    stack = recorded(spots(2000, 0.45) + 10, gain=3)
    return stack, reconstruct(stack, reference=0)


def test_the_frames_decide_whether_a_scene_is_emission():
    stack, result = beads()
    assert result.calibration.priors[0].emission
    assert any("light on a background" in note for note in result.notes)
    assert not plain_result().calibration.priors[0].emission
    assert not reconstruct(-stack).calibration.priors[0].emission
    assert not reconstruct(stack, emission=False).calibration.priors[0].emission
    assert reconstruct(simulate(shape=(32, 32)).stack, emission=True).calibration.priors[0].emission


@pytest.mark.parametrize("method", ["adaptive", "thorough"])
@pytest.mark.parametrize("options", [{}, {"psf": True, "nonnegative": True}])
@pytest.mark.parametrize(
    "flux, sigma, ground", [(100, 0.45, 2), (3000, 1.1, 20), (1e5, 0.4, 20), (1e4, 0.5, 0)]
)
def test_spots_keep_their_flux_and_have_no_dark_rings(flux, sigma, ground, options, method):
    stack = recorded(spots(flux, sigma) + ground)
    options = options and options | {"psf": sigma}
    result = reconstruct(stack, reference=0, method=method, **options)
    light, frames = result.image - OFFSET - ground, stack - OFFSET - ground
    counted = np.mean([fluxes_in(frame, PLACES + shift) for frame, shift in zip(frames, SHIFTS, strict=True)])
    assert result.calibration.used.all()
    assert fluxes_in(light, PLACES, 2).mean() == pytest.approx(counted, rel=0.02)
    assert light.min() > -max(np.sqrt(ground), 2e-4 * light.max())
    assert light[44:52].mean() == pytest.approx(0, abs=0.15)


def test_an_uneven_background_is_kept_and_grows_no_rings():
    ground = 30 + 25 * np.sin(np.arange(SIDE) / 25 - SHIFTS[:, 1, None, None] / 25) * np.ones((SIDE, 1))
    result = reconstruct(recorded(spots(5000, 0.45) + ground), reference=0, psf=0.45)
    above = result.image - OFFSET - ndimage.zoom(ground[0], 2, order=1, grid_mode=True, mode="nearest")
    assert above.min() > -1e-3 * above.max()
    assert np.abs(above[44:52]).mean() < 0.7


def test_the_bound_beats_the_edge_prior_on_points():
    # Spots of sigma 0.3, behind optics of 0.6.
    stack, truth = recorded(spots(2000, np.hypot(0.3, 0.6)) + 10), np.zeros((2 * SIDE, 2 * SIDE))
    for place in 2 * PLACES + 0.5:
        truth += 8000 * np.outer(
            *np.diff(special.ndtr((np.arange(2 * SIDE + 1) - 0.5 - place[:, None]) / 0.6))
        )
    images = (
        reconstruct(stack, psf=0.6, reference=0, emission=on).image - OFFSET - 10 for on in (None, False)
    )
    bound, edges = (psnr(image, truth) for image in images)
    assert bound > edges + 2


def test_a_pair_of_points_is_split_and_a_blob_is_not():
    apart = np.array([0, 0.8])
    pairs = spots(1500, 0.45, np.vstack([PLACES[:5] - apart, PLACES[:5] + apart]))
    image = reconstruct(recorded(pairs + spots(3000, 0.9, PLACES[5:]) + 10), reference=0, psf=0.45).image
    middles, sides = (
        [ndimage.map_coordinates(image, (2 * (PLACES + way * apart) + 0.5).T, order=1) for way in ways]
        for ways in ([0], [-1, 1])
    )
    dips = middles[0] < np.min(sides, axis=0)
    assert dips.tolist() == [True] * 5 + [False] * 4


def test_pure_noise_stays_flat_under_the_bound():
    stack = recorded(np.full((16, SIDE, SIDE), 25))
    image = reconstruct(stack, shifts=SHIFTS, emission=True).image
    assert image[8:-8, 8:-8].std() < 0.3 * stack.mean(axis=0).std()
    assert image.mean() == pytest.approx(stack.mean(), abs=0.05)


def test_the_edge_maps_of_a_noisy_stack_show_its_spots():
    result = reconstruct(recorded(spots(40, 0.5) + 4), shifts=SHIFTS)
    at_spots = result.edge_weights[:, *np.rint(2 * PLACES + 0.5).astype(int).T]
    assert np.all(at_spots.max(axis=1) < 0.1 * np.median(result.edge_weights, axis=(1, 2)))


def test_the_cameras_gain_and_offset_are_reported_and_can_be_given():
    stack, result = beads()
    [sensor] = result.calibration.sensors
    assert sensor.photon_gain == pytest.approx(3, rel=0.3)
    assert sensor.black_level == pytest.approx(OFFSET, abs=12)
    assert any("gain and offset" in note for note in result.notes)
    dark = recorded(spots(2000, 0.45)) + np.random.default_rng(0).normal(0, 3, stack.shape)
    given = reconstruct(dark, gain=1, offset=OFFSET, nonnegative=True)
    assert given.calibration.sensors[0].photon_gain == pytest.approx(1, rel=0.05)
    assert given.image.min() == pytest.approx(OFFSET, abs=1e-3)


def test_the_intervals_hold_the_truth_of_an_emission_scene():
    shot = simulate(scenes.beads, (64, 64), psf=0.5, photons=500, noise=0.002)
    result = reconstruct(shot.stack, psf=0.5)
    held = np.abs(result.image - shot.truth) < 1.96 * result.uncertainty
    assert result.calibration.priors[0].emission
    assert 0.85 < held[shot.truth > 0.1 * shot.truth.max()].mean() < 0.995


def test_a_still_cameras_pattern_is_not_taken_for_detail():
    rng = np.random.default_rng(1)
    light = spots(1500, 1.6, shifts=0 * SHIFTS) + 20
    stack = recorded(light) + rng.normal(0, 2.5, (SIDE, SIDE))
    result = reconstruct(stack, 1)
    assert result.calibration.sensors[0].shared == pytest.approx(2.5, rel=0.25)
    assert result.image[21:28].std() < 0.3 * stack.mean(axis=0)[21:28].std()
    assert not reconstruct(simulate(reach=0).stack).calibration.sensors[0].shared


def behind(cutoff):
    """Points and a few lines, photographed through a lens."""
    rng, side = np.random.default_rng(2), 96
    frequencies = np.fft.fftfreq(2 * side, 0.5)
    lines = np.linspace(*rng.uniform(0, side, (2, 5, 2)), 150).reshape(-1, 2)
    places, fluxes = (
        np.vstack([rng.uniform(0, side, (40, 2)), lines]),
        np.repeat([4000, 300], [40, len(lines)]),
    )
    frames = []
    for shift in SHIFTS:
        rows, columns = np.exp(-2j * np.pi * (places + shift).T[..., None] * frequencies)
        spectrum = (fluxes * rows.T) @ columns * DiffractionPSF(cutoff).transfer(frequencies, frequencies)
        frames.append(4 * np.fft.ifft2(spectrum).real[::2, ::2])
    return recorded(np.maximum(frames, 0) + 20)


@pytest.mark.parametrize("cutoff, tolerance", [(0.35, 0.1), (0.5, 0.1), (0.9, 0.35)])
def test_the_lens_is_found(cutoff, tolerance):
    assert reconstruct(behind(cutoff)).calibration.psf.cutoff == pytest.approx(cutoff, rel=tolerance)


def test_the_files_lens_is_the_least_blur():
    lens = DiffractionPSF(0.5)
    assert behind_lens(GaussianPSF(0.2), 0.05, lens) == (lens, 0)
    assert 1 < behind_lens(GaussianPSF(1.5), 0.05, lens)[0].sigma < 1.5
    stack = Stack(
        beads()[0], ("time", "y", "x"), (1, 0.2, 0.2), ("s", "µm", "µm"), "", lenses=(Lens(1.25, 500),)
    )
    result = reconstruct(stack)
    assert result.calibration.psf.cutoff == pytest.approx(1)
    assert any("least blur" in note for note in result.notes)


@cache
def stains():
    line = np.column_stack([np.full(200, 24.0), np.linspace(0, SIDE, 200)])
    stack = recorded(
        np.stack([spots(5000, 0.35), spots(150, 0.9, line), spots(900, 0.5, PLACES + 7)], -1) + 15
    )
    return stack, reconstruct(stack, channel_axis=-1, reference=0)


def test_one_stain_does_not_print_into_another():
    _, result = stains()
    at_foci = ndimage.zoom(spots(5000, 0.35)[0], 2, order=0)[64:] > 20
    second = result.image[64:, :, 1]
    assert second[at_foci].std() < 1.5 * second[~at_foci].std()
    assert np.abs(result.shifts - SHIFTS).max() < 0.05


def test_each_stain_has_its_own_psf_maps_and_resolution(tmp_path):
    stack, result = stains()
    sharp, soft, _ = result.stains
    assert sharp.calibration.psf != soft.calibration.psf
    np.testing.assert_array_equal(soft.image, result.image[..., 1])
    on_line = [np.median(one.edge_weights[1, 46]) / np.median(one.edge_weights[1]) for one in (sharp, soft)]
    assert on_line[0] > 0.3 > 10 * on_line[1]
    assert assess.resolution(stack, sharp).after < assess.resolution(stack, soft).after
    assert soft.uncertainty.shape == soft.image.shape
    io.write_calibration(tmp_path / "c.npz", result.calibration)
    again = reconstruct(stack, channel_axis=-1, calibration=io.read_calibration(tmp_path / "c.npz"))
    np.testing.assert_array_equal(again.image, result.image)


def test_the_colours_of_one_picture_are_not_stains_unless_the_user_says_so():
    stack = simulate(shape=(48, 48), noise=0).stack[..., None] * [0.6, 1, 0.5]
    stack += np.random.default_rng(0).normal(0, 0.08, stack.shape)
    assert not reconstruct(stack, channel_axis=-1).stains
    assert len(reconstruct(stack, channel_axis=-1, stains=True).calibration.stain_psfs) == 3
