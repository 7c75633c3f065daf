import math
from dataclasses import replace

import numpy as np
import pytest

from napari_subpixel import Motion, assess, reconstruct
from napari_subpixel.assess.rings import Rings, correlation
from napari_subpixel.assess.separation import separation
from napari_subpixel.base.arrays import Window
from napari_subpixel.samples import simulate

SIDE = 111  # the taper blurs a sharp band limit by about four cycles per side


def scattered(count=24, seed=0):
    return np.vstack([(0, 0), np.random.default_rng(seed).uniform(-1.5, 1.5, (count - 1, 2))])


def band_limited(limit, shifts, noise=0.02, seed=0):
    """Frames of a scene that holds nothing above `limit` cycles per pixel, seen by square pixels."""
    rng = np.random.default_rng(seed)
    rows, columns = np.meshgrid(*[np.fft.fftfreq(4 * (SIDE + 17), 1 / 4)] * 2, indexing="ij")
    radii = np.hypot(rows, columns)
    spectrum = np.fft.fft2(rng.standard_normal(radii.shape)) * (radii < limit) / (radii + 0.05)
    spectrum *= np.sinc(rows) * np.sinc(columns)
    frames = [np.fft.ifft2(spectrum * np.exp(-2j * np.pi * (rows * y + columns * x))).real for y, x in shifts]
    stack = np.array(frames)[:, : 4 * SIDE : 4, : 4 * SIDE : 4]
    return stack / stack.std() + rng.normal(0, noise, stack.shape)


def measured(stack, factor=2, pixel_size=1.0, **settings):
    return assess.resolution(stack, reconstruct(stack, factor, psf=0, **settings), pixel_size)


@pytest.mark.parametrize(("limit", "factor"), [(0.25, 2), (0.4, 3), (0.6, 2), (0.75, 3)])
def test_a_known_band_limit_is_found(limit, factor):
    found = measured(band_limited(limit, scattered()), factor, motion="translation")
    assert 1 / found.after == pytest.approx(limit, abs=0.05)
    assert 1 / found.before == pytest.approx(min(limit, 0.5), abs=0.05)


@pytest.mark.parametrize("strength", [0.1, 30])
def test_the_prior_does_not_inflate_it(strength):
    stack = band_limited(0.6, scattered())
    assert 1 / measured(stack, motion="translation", strength=strength, nonnegative=True).after < 0.65


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_resolves_nothing(seed):
    stack = band_limited(0.6, scattered())
    result = reconstruct(stack, psf=0, shifts=scattered())
    noise = np.random.default_rng(seed).normal(0, 0.02, stack.shape)
    found = assess.resolution(noise, result)
    assert found.before == found.after == math.inf
    assert abs(found.after_curve.mean()) < 0.05
    assert "nothing" in found.summary()


def test_noise_does_not_count_although_a_motion_was_fitted_to_it():
    noise = np.random.default_rng(0).standard_normal((200, 32, 32))
    spectra = np.fft.fft2(noise)
    matches = np.fft.fftshift(np.fft.ifft2(spectra * spectra[0].conj()).real, axes=(1, 2))[:, 14:19, 14:19]
    shifts = np.transpose(np.unravel_index(matches.reshape(200, -1).argmax(axis=1), (5, 5))) - 2.0
    found = assess.resolution(noise, reconstruct(noise, psf=0, shifts=shifts))
    assert found.after_curve[:8].mean() > found.threshold
    assert found.after == math.inf


@pytest.mark.parametrize("moves", [(0, 0), (0.02, 0.02), (1, 0)])
def test_aliases_do_not_count_where_the_positions_cannot_separate_them(moves):
    found = measured(band_limited(0.5, scattered() * moves), shifts=scattered() * moves)
    assert 1 / found.after < 0.56


def test_errors_in_the_shifts_of_a_still_scene_reveal_no_finer_detail():
    found = measured(band_limited(0.5, np.zeros((60, 2))), shifts=0.15 * scattered(60))
    assert 1 / found.after < 0.6


def test_more_noise_resolves_less_and_the_stack_more_than_a_frame():
    clean, noisy = (
        measured(simulate(noise=noise, psf=0.6).stack, motion="translation") for noise in (0.01, 0.08)
    )
    assert clean.after < noisy.after < noisy.before
    assert clean.after < clean.before


def test_periods_are_in_the_unit_of_the_pixel_size():
    stack = band_limited(0.7, scattered())
    result = reconstruct(stack, psf=0, shifts=scattered())
    in_pixels, in_microns = assess.resolution(stack, result), assess.resolution(stack, result, 0.2)
    assert in_microns.after == pytest.approx(0.2 * in_pixels.after)
    assert in_microns.summary("µm").count("µm") == 2


def test_rings_are_round_in_physical_units():
    rings = Rings((64, 32), 1, (0.1, 0.2))
    down, across = np.indices((64, 32)) * np.array([0.1, 0.2])[:, None, None]
    peaks = [
        rings.sums(*[rings.spectrum(np.cos(2 * np.pi * 1.4 * way))] * 2)[1].argmax() for way in (down, across)
    ]
    assert peaks[0] == peaks[1] == np.abs(rings.frequencies - 1.4).argmin()


def test_shared_borders_do_not_correlate():
    rings, rng = Rings((48, 48), 2, 1.0), np.random.default_rng(0)
    slope = 1000 * np.sin(np.indices((96, 96)).sum(axis=0) / 70)
    curve = correlation(rings.sums(*(rings.spectrum(slope + rng.standard_normal((96, 96))) for _ in "ab")))
    assert abs(curve[6:].mean()) < 0.05


def test_separation_is_full_on_a_lattice_and_none_across_a_line():
    lattice = Motion.from_shifts(np.array([(0, 0), (0, 0.5), (0.5, 0), (0.5, 0.5)]))
    line = replace(lattice, matrices=lattice.matrices[[0, 1, 0, 1]])
    frequencies, window = np.array([(0.1, 0.3), (0.1, 0.7), (0.7, 0.1)]), Window(0, 0, 8, 8)
    np.testing.assert_allclose(separation(lattice, np.ones(4), window, frequencies), 1, atol=1e-4)
    np.testing.assert_allclose(separation(line, np.ones(4), window, frequencies), [1, 1, 0], atol=1e-4)


def test_too_few_frames_are_refused():
    with pytest.raises(ValueError, match="at least 4"):
        measured(band_limited(0.6, scattered(3)), shifts=scattered(3))
