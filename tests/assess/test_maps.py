from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

from napari_subpixel import GaussianPSF, assess, reconstruct
from napari_subpixel.samples import scenes, simulate

INSIDE = np.s_[8:-8, 8:-8]


def size(values):
    return np.sqrt(np.nanmean(np.square(values)))


@pytest.fixture(scope="module")
def shot():
    return simulate(shape=(40, 48), frames=12, reach=3)


@pytest.fixture(scope="module")
def result(shot):
    return reconstruct(shot.stack, psf=0.3, motion="translation")


def test_the_enlarged_reference_passes_through_the_frames_pixels(shot):
    found = reconstruct(
        shot.stack, 3, psf=0.3, shifts=shot.shifts - shot.shifts[4], reference=4, region=np.s_[5:30, 0:21]
    )
    enlarged = assess.enlarged_reference(shot.stack, found)
    assert enlarged.shape == found.image.shape
    np.testing.assert_allclose(enlarged[1::3, 1::3], shot.stack[4, 5:30, :21], atol=1e-4)


def test_the_aligned_mean_lies_between_one_frame_and_the_result(shot, result):
    pictures = (
        assess.enlarged_reference(shot.stack, result),
        assess.aligned_mean(shot.stack, result),
        result.image,
    )
    single, mean, ours = (size((picture - shot.truth)[INSIDE]) for picture in pictures)
    assert single > mean > ours


def test_the_aligned_stack_is_still_levelled_and_missing_where_unseen():
    shot = simulate(
        shape=(40, 48), psf=1.0, noise=0.002, shifts=[(0, 0), (5.3, 0), (0.4, -2.7), (1, 1.5)] * 2
    )
    stack = shot.stack.copy()
    stack[2] = 1.5 * stack[2] + 0.1
    stack[3, 20, 20] = np.nan
    aligned = assess.aligned_stack(stack, reconstruct(stack, psf=1.0, motion="translation"))
    assert isinstance(aligned, da.Array)
    aligned = aligned.compute()
    assert max(size(frame - aligned[0]) for frame in aligned) < 0.006
    assert np.isnan(aligned[1, -10:]).all()
    assert np.isfinite(aligned[1, :-11]).all()
    assert np.isnan(aligned[3][INSIDE]).sum() == 4


def test_residuals_are_noise_and_show_an_intruder_where_it_is(shot, result):
    stack = shot.stack.copy()
    stack[5, 20:23, 30:33] += 1
    residuals = assess.residuals(stack, result).compute()
    assert residuals.shape == stack.shape
    assert residuals[5, 20:23, 30:33].mean() == pytest.approx(1, abs=0.03)
    assert 0.007 < size(np.delete(residuals, 5, axis=0)) < 0.0115
    assert 0.7 < np.isfinite(residuals).mean() < 0.95


def test_the_residual_mean_shows_detail_that_was_lost(shot, result):
    smooth = reconstruct(shot.stack, calibration=result.calibration, strength=300)
    lost = assess.residual_mean(shot.stack, smooth)[INSIDE]
    assert size(lost) > 2 * size(assess.residual_mean(shot.stack, result)[INSIDE])
    assert np.corrcoef(lost.ravel(), (shot.truth - smooth.image)[INSIDE].ravel())[0, 1] > 0.5


def test_a_wrong_psf_shows_in_the_residuals(shot, result):
    wrong = replace(result, calibration=replace(result.calibration, psf=GaussianPSF(0.8)))
    assert size(assess.residuals(shot.stack, wrong).compute()) > 0.015


def test_colour_gamma_and_rotation_are_followed():
    shot = simulate(scenes.colour_leaves, (40, 48), frames=8, rotation=3, noise=0.003)
    stack = np.moveaxis(255 * np.maximum(shot.stack, 0) ** (1 / 2.2), -1, 1)
    found = reconstruct(stack, channel_axis=1, gamma=2.2, psf=0.3, motion="affine")
    mean = assess.aligned_mean(stack, found)
    assert mean.shape == found.image.shape
    np.testing.assert_allclose(mean.mean(axis=(0, 1)), found.image.mean(axis=(0, 1)), rtol=0.02)
    residuals = assess.residuals(stack, found).compute()
    assert residuals.shape == (8, 40, 48, 3)
    assert 0.2 < size(residuals) < 3


def test_coverage_counts_the_samples_in_each_fine_pixel():
    shifts = [(0, 0), (0, 0), (1 / 3, 0), (0, -1 / 3), (1 / 3, 1 / 3)]
    stack = simulate(shape=(32, 32), shifts=shifts).stack
    stack[1, 10, 10] = np.nan
    found = reconstruct(stack, 3, psf=0.3, shifts=np.array(shifts), exclude=[4])
    counts = assess.coverage(stack, found)
    np.testing.assert_array_equal(counts[15:18, 15:18], [[0, 1, 0], [0, 2, 1], [0, 0, 0]])
    assert counts[31, 31] == 1
    assert counts.sum() == 4 * 32 * 32 - 1


def test_subpixel_positions_drop_whole_pixels():
    shifts = np.array([(0, 0), (2.25, -0.75), (-1.4, 0.6), (1, 1)])
    found = reconstruct(simulate(shape=(32, 32), shifts=shifts).stack, psf=0.3, shifts=shifts, exclude=[3])
    expected = [(0, 0), (0.25, 0.25), (-0.4, -0.4), (np.nan, np.nan)]
    np.testing.assert_allclose(assess.subpixel_positions(found), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("normal", "colour"),
    [((0, 1), (1, 0, 0)), ((1, 0), (0, 1, 1)), ((1, 1), (0.5, 1, 0)), ((-1, 1), (0.5, 0, 1))],
)
def test_an_edge_is_coloured_by_its_orientation(normal, colour):
    def half_plane(canvas, rng):
        places = np.indices(scenes.leaves(canvas, rng).shape)
        return 0.2 + 0.6 * (np.tensordot(normal, places - places.mean(axis=(1, 2), keepdims=True), 1) > 0)

    shot = simulate(half_plane, (24, 24), frames=8)
    weights = reconstruct(shot.stack, psf=0.3, shifts=shot.shifts).edge_weights
    picture = assess.edge_orientation(weights)
    centre = picture[22:26, 22:26].mean(axis=(0, 1))
    np.testing.assert_allclose(centre / centre.max(), colour, atol=0.3)
    assert np.median(picture) < 0.1
    variance = assess.edge_variance(weights)
    assert variance[:, 22:26, 22:26].mean() > 3 * np.median(variance)


def test_the_maps_of_a_series_stay_lazy():
    weights = np.random.default_rng(0).uniform(1, 9, (4, 3, 8, 8)).astype(np.float32)
    lazy = da.from_array(weights)
    assert isinstance(assess.edge_variance(lazy), da.Array)
    np.testing.assert_array_equal(assess.edge_orientation(lazy)[1], assess.edge_orientation(weights[:, 1]))
