"""Frames that are several grids of samples: colour mosaics, and odd and even rows."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scoring import plain, psnr, rms

from napari_subpixel import Sliding, assess, reconstruct, reconstruct_series
from napari_subpixel.data.mosaic import ORDERS, filters
from napari_subpixel.samples import scenes, simulate

SHAPE = (48, 56)


def painted(canvas, rng):
    """Sharp in brightness and smoother in colour, behind a sensor's own white balance."""
    grey = scenes.leaves(canvas, rng)
    tints = ndimage.gaussian_filter(rng.standard_normal((*grey.shape, 3)), (25, 25, 0))
    return grey[..., None] * np.exp(0.3 * tints / tints.std()) * [0.5, 0.9, 0.6]


@cache
def colour_shot(**options):
    return simulate(painted, SHAPE, **{"reach": 3, "noise": 0.005, "psf": 0.3} | options)


def mosaic(stack, cfa="RGGB"):
    return np.sum(stack * np.moveaxis(filters(cfa, stack.shape[1:3]), 0, -1), axis=-1)


def interpolated(frame, cfa="RGGB"):
    """One mosaic, demosaiced bilinearly and enlarged."""
    sites = filters(cfa, frame.shape).astype(float)
    sums, counts = (ndimage.gaussian_filter(part, (0, 0.6, 0.6)) for part in (sites * frame, sites))
    return ndimage.zoom(np.moveaxis(sums / counts, 0, -1), (2, 2, 1), mode="nearest", grid_mode=True)


@pytest.mark.parametrize("cfa", ORDERS)
def test_a_mosaic_goes_straight_to_colour(cfa):
    shot = colour_shot()
    frames = mosaic(shot.stack, cfa)
    result = reconstruct(frames, cfa=cfa.lower(), reference=0)
    assert result.image.shape == shot.truth.shape
    assert rms(result.shifts - shot.shifts) < 0.03
    assert psnr(result.image, shot.truth) > psnr(interpolated(frames[0], cfa), shot.truth) + 6
    np.testing.assert_allclose(result.image.mean(axis=(0, 1)), shot.truth.mean(axis=(0, 1)), rtol=0.01)
    assert result.uncertainty.shape == result.image.shape
    assert assess.aligned_mean(frames, result).shape == result.image.shape


def test_the_colours_share_their_edges_without_fringes():
    shot = simulate(scenes.chart, SHAPE, frames=8, reach=3, noise=0.004)
    balance = np.array([0.5, 0.9, 0.6])
    frames = mosaic(shot.stack[..., None] * balance)
    tints = [
        (reconstruct(frames, cfa="RGGB", psf=0.3, stains=apart).image / balance).std(axis=-1).mean()
        for apart in (False, True)
    ]
    assert tints[0] < 0.6 * tints[1]


@pytest.mark.parametrize(
    "options", [{"method": "thorough"}, {"motion": "dense"}, {"region": np.s_[7:40, 9:41]}]
)
def test_a_turning_mosaic_takes_the_other_settings(options):
    shot = colour_shot(rotation=1.5)
    result = reconstruct(mosaic(shot.stack), cfa="RGGB", reference=0, **options)
    part = result.window.scaled(2).slices
    single = psnr(interpolated(mosaic(shot.stack)[0])[part], shot.truth[part])
    assert psnr(result.image, shot.truth[part]) > single + 5


def test_a_thing_that_crosses_a_mosaic_leaves_no_coloured_ghost():
    shot = colour_shot()
    stack = shot.stack.copy()
    for index in range(1, 16):
        stack[index, 16:28, 3 * index : 3 * index + 10] = [0.9, 0.1, 0.1]
    clean, crossed = (
        reconstruct(mosaic(one), cfa="RGGB", reference=0, psf=0.3).image for one in (shot.stack, stack)
    )
    assert np.abs((crossed - clean)[32:56].mean(axis=(0, 1))).max() < 0.005
    assert (crossed - clean)[32:56].std() < 0.016  # neither a smear nor dots
    assert psnr(crossed, shot.truth) > psnr(clean, shot.truth) - 4


def test_a_movie_of_mosaics_is_in_colour():
    shot = colour_shot()
    movie = reconstruct_series(mosaic(shot.stack), cfa="RGGB", sliding=Sliding(9, 8)).image
    assert psnr(movie[0], shot.truth) > psnr(interpolated(mosaic(shot.stack)[0]), shot.truth) + 4


@pytest.mark.parametrize("cfa, named", [("BGGR", "RGGB or BGGR"), ("GRBG", "GRBG or GBRG")])
def test_a_mosaic_that_nobody_named_is_recognised(cfa, named):
    frames = mosaic(colour_shot().stack, cfa)
    with pytest.raises(ValueError, match=f"{named}.*cfa"):
        reconstruct(frames)
    assert reconstruct(frames, cfa=False).image.ndim == 2
    with pytest.raises(ValueError, match="cfa must be one of"):
        reconstruct(frames, cfa="RGBG")


def combed(offsets):
    """The result, and the decibels that it loses beside the same frames without the offsets."""
    shifts = plain().shifts
    shot = simulate(shifts=np.vstack([shifts, shifts + offsets]))
    stack = shot.stack[:16].copy()
    stack[:, 1::2] = shot.stack[16:, 1::2]
    result, clean = (reconstruct(one, psf=0.3, reference=0) for one in (stack, shot.stack[:16]))
    return result, psnr(clean.image, shot.truth) - psnr(result.image, shot.truth)


@pytest.mark.parametrize("offset", [0.2, -0.7, 3.4])
def test_a_scanners_odd_rows_are_put_in_place(offset):
    result, loss = combed([0, offset])
    assert np.abs(result.calibration.line_offsets - [0, offset]).max() < 0.03
    assert loss < 0.4
    assert any("odd rows" in note for note in result.notes)


def test_each_field_of_interlaced_video_has_its_own_moment():
    offsets = np.random.default_rng(0).uniform(-1, 1, (16, 2)) * [0.6, 1.5]
    result, loss = combed(offsets)
    assert rms(result.calibration.line_offsets - offsets) < 0.05
    assert loss < 1
    assert any("interlaced" in note for note in result.notes)


@pytest.mark.parametrize("scene", [scenes.leaves, scenes.chart, scenes.cells, scenes.beads])
def test_clean_rows_are_left_alone(scene):
    assert reconstruct(simulate(scene, frames=6).stack, psf=0.3).calibration.line_offsets is None
