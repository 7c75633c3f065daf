from functools import cache
from importlib.resources import files

import numpy as np
import pytest
from scipy import ndimage

from napari_subpixel import reconstruct
from napari_subpixel.samples import scenes, simulate
from napari_subpixel.solve import network
from napari_subpixel.solve.convolution import convolved
from napari_subpixel.solve.differences import differences
from napari_subpixel.solve.edge_prior import FORWARDS


def psnr(image, truth):
    return -10 * np.log10(np.mean((image - truth) ** 2))


def both(taken, factor=2, psf=0.3, **options):
    default = reconstruct(taken.stack, factor, psf=psf, shifts=taken.shifts, **options)
    options |= {"calibration": default.calibration, "method": "thorough"}
    return default, reconstruct(taken.stack, factor, **options)


@cache
def leaves():
    taken = simulate(shape=(40, 44), frames=10)
    return taken, *both(taken)


def spots(places, fluxes, sigma):
    """A scene of Gaussian spots on an even ground. Fluxes are in light times square camera pixels."""

    def scene(canvas, _):
        light = np.zeros(canvas.extent * canvas.oversampling)
        fine = np.rint((np.array(places) + canvas.margin) * canvas.oversampling).astype(int)
        light[*fine.T] = np.multiply(fluxes, canvas.oversampling**2)
        return 0.1 + ndimage.gaussian_filter(light, sigma * canvas.oversampling)

    return scene


def test_convolution_matches_scipy():
    rng = np.random.default_rng(0)
    planes, kernels = rng.standard_normal((4, 37, 41), "f"), rng.standard_normal((6, 4, 3, 3), "f")
    planes = np.pad(planes, ((0, 0), (1, 1), (1, 1)))
    expected = [sum(map(ndimage.correlate, planes, kernel))[1:-1, 1:-1] for kernel in kernels]
    expected = np.pad(expected, ((0, 0), (1, 1), (1, 1)))
    np.testing.assert_allclose(convolved(planes, kernels), expected, atol=1e-4)


@pytest.mark.parametrize("turns", range(4))
def test_turned_maps_return_to_their_own_differences(turns):
    def sizes(image):
        return np.stack([np.abs(image - np.roll(image, -step, (0, 1))) for step in FORWARDS])

    image = np.random.default_rng(0).random((6, 9))
    turned_back = np.rot90(sizes(np.rot90(image, turns)), -turns, (1, 2))
    np.testing.assert_array_equal(network._sorted_by_direction(turned_back, turns), sizes(image))


@pytest.mark.parametrize("name", ["pictures", "emission"])
def test_weights_take_under_a_megabyte(name):
    assert len((files("napari_subpixel.solve") / f"{name}.npz").read_bytes()) < 1_000_000


@pytest.mark.parametrize(
    ("factor", "shot"),
    [
        (1, {"noise": 0.03}),
        (2, {"frames": 4}),
        (2, {"psf": 0.7}),
        (2, {"noise": 0.002}),
        (3, {"psf": 0.2}),
        (4, {"psf": 0.15}),
        (7, {}),
    ],
)
def test_beats_the_default(factor, shot):
    taken = simulate(shape=(31, 33), factor=factor, **shot)
    default, thorough = both(taken, factor, shot.get("psf", 0.3))
    assert psnr(thorough.image, taken.truth) > psnr(default.image, taken.truth) + 0.1


def test_is_no_worse_than_the_default_on_average_at_four_photons():
    """Single small scenes go either way there, by up to 0.2 dB."""
    gains = []
    for seed in range(8):
        taken = simulate(shape=(31, 33), photons=4, seed=seed)
        default, thorough = both(taken)
        gains.append(psnr(thorough.image, taken.truth) - psnr(default.image, taken.truth))
    assert np.mean(gains) > 0


def test_beats_the_default_in_colour():
    taken = simulate(scenes.colour_leaves, (32, 32))
    default, thorough = both(taken, channel_axis=-1)
    assert thorough.edge_weights.shape == (4, 64, 64)
    assert psnr(thorough.image, taken.truth) > psnr(default.image, taken.truth) + 0.1


@pytest.mark.parametrize(("gain", "offset"), [(60_000, 2000), (1e-9, 0), (3, -50)])
def test_gain_and_offset_do_not_matter(gain, offset):
    taken, _, thorough = leaves()
    scaled = reconstruct(taken.stack * gain + offset, psf=0.3, shifts=taken.shifts, method="thorough")
    assert psnr((scaled.image - offset) / gain, thorough.image) > psnr(thorough.image, taken.truth) + 25


def test_strength_smooths():
    taken, default, _ = leaves()
    images = (
        reconstruct(taken.stack, calibration=default.calibration, method="thorough", strength=strength).image
        for strength in (0.3, 1, 3, 30)
    )
    roughness = [np.abs(ndimage.laplace(image)).mean() for image in images]
    assert np.all(np.diff(roughness) < 0)


def test_a_region_is_part_of_the_whole():
    taken = simulate(shape=(40, 44), factor=3, psf=0.2)
    _, whole = both(taken, 3, 0.2)
    part = reconstruct(
        taken.stack, 3, calibration=whole.calibration, method="thorough", region=np.s_[11:30, 8:27]
    )
    assert psnr(part.image, whole.image[33:90, 24:81]) > psnr(whole.image, taken.truth) + 15


def test_edge_weights_are_low_at_edges():
    taken, _, thorough = leaves()
    for weights, steps in zip(thorough.edge_weights, np.abs(differences(taken.truth)), strict=True):
        assert np.median(weights[steps > 0.1]) < np.median(weights[steps < 0.01]) / 1.5


@pytest.mark.parametrize("factor", [2, 4])
def test_pure_noise_stays_featureless(factor):
    taken = simulate(spots([(0, 0)], 0, 1), (48, 48), factor=factor, noise=0.05)
    image = both(taken, factor)[1].image[4 * factor : -4 * factor, 4 * factor : -4 * factor]
    noise_of_the_mean = 0.05 / np.sqrt(16)
    assert image.std() < 0.2 * noise_of_the_mean
    assert np.abs(image - image.mean()).max() < noise_of_the_mean


@pytest.mark.parametrize("flux", [0.3, 1.0])
def test_faint_spots_keep_their_flux(flux):
    places = np.mgrid[8:64:12, 8:64:12].reshape(2, -1).T
    taken = simulate(spots(places, flux, 0.5), noise=0.04)
    image = both(taken)[1].image
    near = np.zeros(image.shape, bool)
    for row, column in 2 * places:
        near[row - 6 : row + 6, column - 6 : column + 6] = True
    found = np.sum(image[near] - image[~near].mean()) / 4 / len(places)
    assert 0.8 * flux < found < 1.1 * flux


def test_two_points_stay_two_and_one_blob_stays_one():
    centres = np.mgrid[8:48:10, 8:48:10].reshape(2, -1).T + 0.125
    pairs = spots(np.concatenate([np.add(centres, (0, side)) for side in (-0.75, 0.75)]), 0.5, 0.15)

    def blobs(canvas, rng):  # as bright, and as wide along the pair
        single = spots(centres, 1, 0.15)(canvas, rng)
        return ndimage.gaussian_filter1d(single, 0.75 * canvas.oversampling)

    dips = []
    for scene in (pairs, blobs):
        image = both(simulate(scene, (48, 48), factor=4, psf=0.4), 4, 0.4)[1].image - 0.1
        profiles = [image[y - 2 : y + 3, x - 3 : x + 4].sum(axis=0) for y, x in (4 * centres).astype(int)]
        dips.append([profile[3] / profile[[0, 6]].mean() for profile in profiles])
    assert max(dips[0]) < 0.7
    assert min(dips[1]) > 1.1
