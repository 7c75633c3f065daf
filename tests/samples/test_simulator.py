import numpy as np
import pytest
from scipy import ndimage

from napari_subpixel.samples import SAMPLES, load_sample, scenes, simulate


def dot_at(place):
    def scene(canvas, rng):
        sheet = canvas.sheet()
        sheet.box(np.subtract(place, 0.25), (0.5, 0.5), 1.0)
        return sheet.pixels

    return scene


def test_shifts_have_the_sign_of_scipy():
    shot = simulate(shape=(40, 51), shifts=[(0, 0), (2, -3), (0.3, 0.4)], psf=1.2, noise=0)
    for frame, shift in zip(shot.stack, shot.shifts, strict=True):
        expected = ndimage.shift(shot.stack[0], shift)
        np.testing.assert_allclose(frame[8:-8, 8:-8], expected[8:-8, 8:-8], atol=1e-3)


@pytest.mark.parametrize("factor", [1, 2, 3, 5])
def test_the_truth_tiles_the_first_frame(factor):
    shot = simulate(scenes.colour_leaves, (17, 22), frames=2, factor=factor, psf=0, noise=0)
    binned = shot.truth.reshape(17, factor, 22, factor, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(shot.stack[0], binned, atol=1e-5)


def test_a_dot_keeps_its_light_and_spreads_by_each_frames_blur():
    sigmas = np.array([0.8, 1.5])
    shot = simulate(dot_at((16.5, 12.5)), (32, 25), shifts=np.zeros((2, 2)), psf=sigmas, noise=0)
    np.testing.assert_allclose(shot.stack.sum(axis=(1, 2)), 0.25, rtol=1e-4)
    variance = shot.stack.sum(axis=2) @ (np.arange(32) - 16) ** 2 / 0.25
    np.testing.assert_allclose(variance, sigmas**2 + 1 / 12 + 0.5**2 / 12, rtol=1e-3)


def test_a_turn_is_anticlockwise_about_the_centre_and_comes_before_the_shift():
    shot = simulate(dot_at((16, 26)), (32, 32), shifts=[(0, 0), (1, 2)], rotation=[0, 90], psf=1, noise=0)
    np.testing.assert_allclose(ndimage.center_of_mass(shot.stack[1]), (5.5 + 1, 15.5 + 2), atol=0.01)


def test_noise_has_the_size_asked_for():
    clean = simulate(frames=2, noise=0).stack
    read = simulate(frames=2, noise=[0.01, 0.04]).stack - clean
    shot = simulate(frames=2, noise=0, photons=100).stack - clean
    np.testing.assert_allclose(read.std(axis=(1, 2)), [0.01, 0.04], rtol=0.05)
    assert (shot / np.sqrt(clean / 100)).std() == pytest.approx(1, rel=0.05)


def test_new_scenery_enters_and_nothing_wraps():
    first, moved = simulate(shifts=[(0, 0), (0, 12)], noise=0).stack
    assert moved[:, :12].std() > 0.05
    assert np.abs(moved[:, :12] - first[:, -12:]).mean() > 0.05


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_are_always_alike(name):
    sample = load_sample(name)
    assert sample.name == name
    assert not np.array_equal(sample.data[0], sample.data[1])
    np.testing.assert_array_equal(sample.data, load_sample(name).data)


def test_one_bead_flashes():
    light = load_sample("beads").data.sum(axis=(1, 2), dtype=float)
    peak = load_sample("beads").data[:, 27:42, 27:42].sum(axis=(1, 2), dtype=float)
    assert abs(peak.argmax() - 24) <= 3
    assert np.ptp(light) < 0.05 * light.mean()


def test_an_unknown_sample_lists_the_known_ones():
    with pytest.raises(ValueError, match="cells, chart"):
        load_sample("moon")
