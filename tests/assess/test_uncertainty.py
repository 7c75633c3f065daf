import pickle

import numpy as np
import pytest
from scipy import ndimage

from napari_subpixel import reconstruct
from napari_subpixel.data.gamma import encoded
from napari_subpixel.samples import scenes, simulate


def covered(result, truth):
    return np.abs(result.image - truth) <= 1.96 * np.asarray(result.uncertainty)


@pytest.mark.parametrize("method", ["adaptive", "thorough"])
def test_intervals_cover_flat_areas_and_edges(method):
    """Over a range of textures: even ground alone is covered too well, and grainy ground too little."""
    shares = []
    for seed, grain in enumerate([0.05, 0.1, 0.2, 0.3]):

        def textured(canvas, rng, grain=grain):
            return scenes.leaves(canvas, rng) + grain * canvas.clouds(0.5, rng)

        taken = simulate(textured, (48, 48), seed=seed)
        inside = covered(reconstruct(taken.stack, psf=0.3, method=method), taken.truth)
        slopes = ndimage.gaussian_gradient_magnitude(taken.truth, 1)
        gentle, steep = np.quantile(slopes, [0.4, 0.9])
        shares.append((inside[slopes < gentle].mean(), inside[slopes > steep].mean()))
    flat, edges = np.mean(shares, axis=0)
    assert 0.9 < flat < 0.98
    assert 0.9 < edges < 0.98


@pytest.mark.parametrize("method", ["adaptive", "thorough"])
def test_intervals_widen_where_frames_are_few(method):
    taken = simulate(frames=24, noise=0.03)
    stack = taken.stack.copy()
    stack[3:, :, 32:] = np.nan
    first = reconstruct(taken.stack, psf=0.3, method=method)
    whole, cut = (
        first.uncertainty,
        reconstruct(stack, calibration=first.calibration, method=method).uncertainty,
    )
    assert np.median((cut / whole)[:, 76:]) > 1.1
    assert np.median((cut / whole)[:, :52]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("options", [{"method": "sar"}, {"factor": 1}, {"factor": 1, "method": "thorough"}])
def test_other_methods_and_factor_one(options):
    taken = simulate(shape=(40, 40), factor=options.get("factor", 2))
    assert 0.9 < covered(reconstruct(taken.stack, psf=0.3, **options), taken.truth).mean() < 0.995


def test_follows_channels_region_and_gamma():
    taken = simulate(scenes.colour_leaves, (40, 40))
    stack, truth = (encoded(light * [255, 100, 20], 2.2) for light in (taken.stack, taken.truth))
    result = reconstruct(stack, psf=0.3, channel_axis=-1, gamma=2.2, region=np.s_[5:35, 2:30])
    assert result.uncertainty.shape == result.image.shape
    assert result.uncertainty.dtype == np.float32
    shares = covered(result, truth[10:70, 4:60]).mean(axis=(0, 1))
    assert np.all((shares > 0.88) & (shares < 0.995))


def test_is_found_once_and_only_when_read(monkeypatch):
    calls = []
    monkeypatch.setattr("napari_subpixel.run.result.pixel_errors", lambda *_, **__: calls.append(None))
    result = reconstruct(simulate(shape=(32, 32)).stack, psf=0.3)
    assert not calls
    assert result.uncertainty is result.uncertainty
    assert len(calls) == 1


def test_is_the_same_on_disk_on_other_threads_and_after_pickling(monkeypatch):
    stack = simulate(shape=(32, 32)).stack
    result = reconstruct(stack, psf=0.3, threads=1)
    monkeypatch.setattr("napari_subpixel.data.lazy.LARGEST_SCRATCH_IN_MEMORY", 0)
    stored = reconstruct(stack, psf=0.3, threads=2, out=np.empty((64, 64), np.float32)).uncertainty
    assert not isinstance(stored, np.ndarray)
    np.testing.assert_array_equal(stored, pickle.loads(pickle.dumps(result)).uncertainty)


def test_shift_errors_follow_the_frames():
    taken = simulate(shape=(48, 48), frames=8, noise=[0.02] * 7 + [0.08])
    errors = reconstruct(taken.stack, psf=0.3, reference=2, exclude=[4]).shift_errors
    assert np.all(errors[2] == 0)
    assert np.isnan(errors[4]).all()
    assert np.all(errors[7] > 1.5 * errors[0])
