"""A PSF measured on beads has the transfer function that made them."""

import numpy as np
import pytest
import tifffile

import napari_subpixel as sp
from napari_subpixel.calibrate.beads import shows_beads
from napari_subpixel.cli import main
from napari_subpixel.samples import simulate

SIDE = 192
FREQUENCIES = np.linspace(-1, 1, 41)


def beads(psf, count=25, seed=0, partner=None, photons=20_000):
    """On a sloping background. Every fourth bead has a `partner` at that distance."""
    rng = np.random.default_rng(seed)
    places = (20 + 38 * np.indices((5, 5)).reshape(2, -1).T + rng.uniform(-3, 3, (25, 2)))[-count:]
    places = np.r_[places, places[::4] + np.array([0, partner])] if partner else places
    frequencies = np.fft.fftfreq(4 * SIDE, 1 / 4)
    down, across = (np.exp(-2j * np.pi * np.outer(frequencies, part)) for part in places.T)
    spectrum = down * rng.uniform(0.6, 1.4, len(places)) @ across.T * psf.transfer(frequencies, frequencies)
    light = 16 * photons * np.fft.ifft2(spectrum).real[::4, ::4]
    return 100 + rng.poisson(light + 20 + 0.2 * np.arange(SIDE)).astype(np.uint16)


def error(found, true):
    return np.abs(found.transfer(FREQUENCIES, FREQUENCIES) - true.transfer(FREQUENCIES, FREQUENCIES)).max()


@pytest.mark.parametrize(
    ("psf", "most"),
    [
        (sp.GaussianPSF(0.35), 0.04),
        (sp.GaussianPSF(0.6), 0.02),
        (sp.GaussianPSF((0.7, 1.2)), 0.02),
        (sp.GaussianPSF(2.0), 0.03),
        # A lens scatters a tenth of the light beyond any cutout, where it passes for background.
        (sp.DiffractionPSF(0.4), 0.09),
        (sp.DiffractionPSF(0.9), 0.09),
    ],
    ids=str,
)
def test_the_transfer_function_is_found(psf, most):
    assert shows_beads(picture := beads(psf))
    assert error(sp.psf_from_beads(picture), psf) < most


@pytest.mark.parametrize("partner", [1.5, 3, 5])
def test_clumps_are_left_out(partner):
    psf = sp.GaussianPSF(0.8)
    assert error(sp.psf_from_beads(beads(psf, partner=partner)), psf) < 0.02


def test_clipped_beads_hot_pixels_and_gaps_are_left_out():
    picture = beads(psf := sp.GaussianPSF(0.8)).clip(0, 3500).astype(float)
    picture[[39, 77, 115], 39], picture[18:22, 18:22] = 3000, np.nan
    assert error(sp.psf_from_beads(picture), psf) < 0.02


def test_one_bead_on_a_background_will_do():
    assert shows_beads(picture := beads(psf := sp.GaussianPSF(1.0), count=1)[150:, 150:])
    assert error(sp.psf_from_beads(picture), psf) < 0.06


@pytest.mark.parametrize(
    "psf", [sp.GaussianPSF(1.5), sp.DiffractionPSF(0.15), sp.DiffractionPSF(0.5)], ids=str
)
@pytest.mark.parametrize("side", [15, 63])
def test_a_kernel_is_taken_as_it_is(psf, side):
    frequencies = np.fft.fftfreq(side)
    assert not shows_beads(np.fft.fftshift(np.fft.ifft2(psf.transfer(frequencies, frequencies)).real))


def test_pictures_without_a_good_bead_are_refused():
    noise, clipped = np.random.default_rng(0).normal(size=(64, 64)), beads(sp.GaussianPSF(1)).clip(0, 600)
    for picture in (noise, np.ones((32, 32)), clipped):
        with pytest.raises(ValueError, match="Record sparser beads"):
            sp.psf_from_beads(picture)
    with pytest.raises(ValueError, match="2-D"):
        sp.psf_from_beads(np.ones((3, 32, 32)))


def test_the_command_takes_beads_and_its_script_repeats_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stack = simulate(shape=(32, 32), frames=8, psf=0.6).stack
    tifffile.imwrite("a.tif", stack)
    tifffile.imwrite("beads.tif", beads(sp.GaussianPSF(0.6)))
    assert main(["reconstruct", "a.tif", "--psf-file", "beads.tif", "-o", "b.tif", "--save", "script"]) == 0
    exec((tmp_path / "b_script.py").read_text(), names := {})
    np.testing.assert_array_equal(tifffile.imread("b.tif"), names["result"].image)
    np.testing.assert_allclose(names["result"].image, sp.reconstruct(stack, psf=0.6).image, atol=0.05)
    with pytest.raises(ValueError, match="would replace the input"):
        sp.io.write_image("beads.tif", names["result"], overwrite=True)
