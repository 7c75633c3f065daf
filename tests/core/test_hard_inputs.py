"""Awkward stacks, and their right results."""

import os
import subprocess
import sys
import threading

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy.special import ndtr
from scoring import enlarged, loss, plain, plain_result, psnr, rms

from napari_subpixel import reconstruct
from napari_subpixel.data import spool
from napari_subpixel.samples import scenes, simulate


def counts():
    return np.round(plain().stack.clip(0, 1) * 200)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i2", "f8"])
def test_every_type_gives_the_same_result(dtype):
    expected, result = reconstruct(counts()), reconstruct(counts().astype(dtype))
    assert result.image.dtype == np.float32
    np.testing.assert_array_equal(result.image, expected.image)
    np.testing.assert_array_equal(result.shifts, expected.shifts)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_result_is_in_the_units_of_the_input(unit):
    expected, result = reconstruct(counts()), reconstruct(counts() * np.float32(unit))
    assert rms(result.image / unit - expected.image) < 0.1
    np.testing.assert_allclose(result.shifts, expected.shifts, atol=1e-3)
    np.testing.assert_allclose(result.noise / unit, expected.noise, rtol=0.01)


@pytest.mark.parametrize("unit", [1e-20, 1e25])
def test_values_too_extreme_to_square_are_refused(unit):
    with pytest.raises(ValueError, match="Change their unit"):
        reconstruct(counts() * np.float32(unit))


def test_a_strided_read_only_stack_is_read_and_left_alone():
    wide = np.repeat(plain().stack, 2, axis=2)
    wide.setflags(write=False)
    np.testing.assert_array_equal(reconstruct(wide[:, :, ::2], psf=0.3).image, plain_result().image)


@pytest.mark.parametrize("overexposure", [1.2, 3])
def test_a_clipped_square_has_no_dark_ring(overexposure):
    shifts = plain().shifts
    centres = np.arange(64) - shifts[..., None]
    inside = ndtr((centres - 20.3) / 0.45) - ndtr((centres - 43.6) / 0.45)
    light = overexposure * inside[:, 0, :, None] * inside[:, 1, None, :]
    light += np.random.default_rng(0).normal(0, 0.01, light.shape)
    result = reconstruct((light.clip(0, 1) * 65535).astype(np.uint16))
    assert result.image.min() > -0.04 * 65535
    assert result.image.max() < 1.04 * 65535
    assert result.image[46:82, 46:82].min() > 0.97 * 65535
    assert any("clipped" in note for note in result.notes)


@pytest.mark.parametrize("form", ["values", "masked array", "mask", "lazy masked array"])
def test_missing_values_count_as_missing(form):
    spoiled = plain().stack.copy()
    spoiled[0, 30, 30], spoiled[5, 10, 40] = np.nan, np.inf
    spoiled[9, :6] = spoiled[9, :, -5:] = np.nan
    valid = np.isfinite(spoiled)
    hidden = np.ma.masked_array(np.where(valid, spoiled, 0.9), ~valid)
    given = {
        "values": spoiled,
        "masked array": hidden,
        "mask": hidden.data,
        "lazy masked array": da.from_array(hidden),
    }
    result = reconstruct(given[form], psf=0.3, mask=valid if form == "mask" else None)
    assert np.isfinite(result.image).all()
    assert np.abs(result.shifts - plain().shifts).max() < 0.05
    assert loss(result) < 0.2


def test_a_mask_of_one_frame_hides_a_blemish_on_the_sensor():
    spoiled, valid = plain().stack.copy(), np.ones((64, 64), bool)
    spoiled[:, 20:23, 30:33], valid[20:23, 30:33] = 5, False
    assert loss(reconstruct(spoiled, psf=0.3, mask=valid)) < 0.3


def test_blank_frames_are_left_out_and_named():
    spoiled = plain().stack.copy()
    spoiled[0], spoiled[7] = 0, 0.4
    spoiled[11] = np.random.default_rng(0).normal(0.5, 0.2, (64, 64))
    result = reconstruct(spoiled)
    assert np.flatnonzero(result.frame_weights == 0).tolist() == [0, 7, 11]
    assert result.reference == 1
    assert "Frames 0, 7 left out: blank." in result.notes
    assert any(note.startswith("Frame 11 left out") for note in result.notes)
    assert np.nanmax(np.abs(result.shifts - (plain().shifts - plain().shifts[1]))) < 0.05
    with pytest.raises(ValueError, match="Frame 0 cannot be the reference"):
        reconstruct(spoiled, reference=0)


def test_a_first_frame_of_noise_is_not_the_reference():
    spoiled = plain().stack.copy()
    spoiled[0] = np.random.default_rng(0).normal(0.5, 0.2, (64, 64))
    result = reconstruct(spoiled)
    assert (result.reference, result.frame_weights[0]) == (1, 0)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_stack_is_refused(value):
    with pytest.raises(ValueError, match=r"No frame is left.*blank"):
        reconstruct(np.full((8, 32, 32), value))


def test_copies_add_no_evidence():
    result = reconstruct(np.repeat(plain().stack, 3, axis=0), psf=0.3)
    assert np.count_nonzero(result.frame_weights) == 16
    np.testing.assert_allclose(result.noise, 0.01, rtol=0.25)
    np.testing.assert_array_equal(result.shifts[3], result.shifts[5])
    assert abs(loss(result)) < 0.1


def test_one_frame_repeated_is_no_worse_than_enlarging_it():
    result = reconstruct(np.repeat(plain().stack[:1], 4, axis=0))
    assert psnr(result.image, plain().truth) > psnr(enlarged(plain().stack[0]), plain().truth) - 0.1


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((1, 64, 64), {}, "At least two frames"),
        ((0, 64, 64), {}, "At least two frames"),
        ((64, 64), {}, "one picture"),
        ((64, 64, 3), {}, "one picture"),
        ((64, 64, 3), {"channel_axis": -1}, "one picture"),
        ((16, 4, 4, 1), {"channel_axis": -1}, "too small"),
        ((16, 4, 4), {}, "too small"),
        ((16, 64, 64, 3), {}, "channel_axis"),
        ((8, 32, 32), {"factor": 0}, "whole number from 1 to 8"),
        ((8, 32, 32), {"factor": 2.5}, "whole number from 1 to 8"),
        ((8, 32, 32), {"factor": 100}, "whole number from 1 to 8"),
        ((8, 32, 32), {"frame_axis": 3}, "frame_axis"),
        ((8, 32, 32), {"reference": 8}, "frames 0 to 7"),
        ((8, 32, 32), {"reference": 0, "frames": slice(2, 6)}, "not among the chosen"),
        ((8, 32, 32), {"mask": np.ones((5, 5))}, "mask must have"),
        ((8, 32, 32), {"dark": np.ones((5, 5))}, "dark must be one picture"),
        ((8, 32, 32), {"psf": -1}, "sigma"),
        ((8, 32, 32), {"psf": np.ones((5, 5))}, "MeasuredPSF"),
        ((8, 32, 32), {"shifts": np.zeros((3, 2))}, "each of the 8 frames"),
        ((8, 32, 32), {"region": np.s_[40:50, :]}, "holds no pixel"),
        ((8, 32, 32), {"motion": "wavy"}, "motion must be one of"),
        ((8, 32, 32), {"out": np.zeros((64, 64), np.uint8)}, "floating-point"),
        ((8, 32, 32), {"exclude": range(8)}, "excluded"),
    ],
)
def test_bad_input_names_its_cause(shape, options, message):
    with pytest.raises(ValueError, match=message):
        reconstruct(np.random.default_rng(0).random(shape), **options)


def test_no_kernel_reads_out_of_bounds(tmp_path):
    script = """
import numpy as np
from napari_subpixel import reconstruct
from napari_subpixel.samples import simulate
cases = [((8, 9), 2, 1, "auto"), ((9, 31), 3, 8, "dense"), ((40, 33), 5, 3, "projective")]
for shape, frames, factor, motion in cases:
    stack = simulate(shape=shape, frames=frames, reach=1).stack
    stack[1, :2] = np.nan
    assert np.isfinite(reconstruct(stack, factor, motion=motion).image).all()
"""
    strict = {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NUMBA_THREADING_LAYER": "workqueue",
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | strict, check=True)


@pytest.mark.parametrize("axis", [1, 2, -1])
@pytest.mark.parametrize("lazy", [False, True])
def test_the_frames_may_lie_along_any_axis(axis, lazy):
    moved = np.moveaxis(plain().stack, 0, axis)
    result = reconstruct(da.from_array(moved, 12) if lazy else moved, psf=0.3, frame_axis=axis)
    np.testing.assert_array_equal(result.image, plain_result().image)


@pytest.mark.parametrize("alpha", [False, True])
def test_colour_shares_one_motion_and_has_no_fringes(alpha):
    shot = simulate(scenes.colour_leaves)
    grey = simulate(scenes.leaves).stack[..., None] * [1, 0.8, 0.6]
    grey += np.random.default_rng(1).normal(0, 0.01, grey.shape)
    colour, tinted = (
        np.concatenate([given, np.ones((16, 64, 64, int(alpha)))], axis=-1) for given in (shot.stack, grey)
    )
    result = reconstruct(colour, channel_axis=-1)
    assert (result.image.shape, result.noise.shape) == ((128, 128, 3 + alpha), (16, 3 + alpha))
    assert np.abs(result.shifts - shot.shifts).max() < 0.02
    single = np.dstack([enlarged(plane) for plane in np.moveaxis(shot.stack[0], -1, 0)])
    assert psnr(result.image[..., :3], shot.truth) > psnr(single, shot.truth) + 4
    np.testing.assert_allclose(result.image[..., 3:], 1, atol=1e-4)
    image = reconstruct(np.moveaxis(tinted, -1, 1), channel_axis=1).image
    assert rms(image[..., 2] - 0.6 * image[..., 0]) < 0.015


def test_three_grey_frames_are_not_taken_for_colour():
    result = reconstruct(plain().stack[:3])
    assert (result.image.shape, result.shifts.shape) == ((128, 128), (3, 2))


def test_a_long_drift_is_followed_until_the_view_is_gone():
    shifts = np.arange(30)[:, None] * [0, 3.0] + np.random.default_rng(0).uniform(-0.5, 0.5, (30, 2))
    shifts[0] = 0
    result = reconstruct(simulate(shifts=shifts).stack)
    np.testing.assert_allclose(result.shifts[:16], shifts[:16], atol=0.05)
    assert not result.frame_weights[22:].any()
    assert np.nanmax(np.abs(result.shifts - shifts)) < 0.2
    assert any("to 29 left out: no" in note for note in result.notes)


@pytest.mark.parametrize("reach", [0, 4])
def test_a_fixed_pattern_does_not_hold_the_shifts_at_zero(reach):
    shot, rng = simulate(reach=reach, noise=0.05), np.random.default_rng(0)
    pattern = shot.stack.std() * (rng.normal(size=(64, 64)) + rng.normal(size=64))
    result = reconstruct(shot.stack + pattern)
    assert np.abs(result.shifts - shot.shifts).max() < (0.15 if reach else 0.05)
    assert any(("fixed pattern" if reach else "no finer sampling") in note for note in result.notes)


def test_only_the_chosen_chunks_of_a_huge_lazy_stack_are_read():
    read = set()

    def chunk(block_id=None):
        read.add(block_id)
        return np.tile(plain().stack[block_id[0] % 16], (1, 4, 4))

    huge = da.map_blocks(
        chunk, chunks=((1,) * 5000, (256,) * 8, (256,) * 8), meta=np.empty((0, 0, 0), np.float32)
    )
    result = reconstruct(huge, frames=slice(32, 48), region=np.s_[320:384, 320:384])
    assert read == {(frame, 1, 1) for frame in range(32, 48)}
    assert result.image.shape == (128, 128)
    read.clear()
    with pytest.raises(ValueError, match=r"needs \d+\.\d GB"):
        reconstruct(da.zeros((16, 200_000, 200_000), chunks=(1, 20_000, 20_000)), 8)


def test_a_pyramid_gives_its_finest_level():
    levels = [plain().stack, plain().stack[:, ::2, ::2]]
    np.testing.assert_array_equal(reconstruct(levels, psf=0.3).image, plain_result().image)


class WholeFrames:
    """Like a video reader."""

    def __init__(self):
        self.reads = 0

    def __len__(self):
        return 16

    def __getitem__(self, index):
        if not isinstance(index, int):
            raise NotImplementedError
        self.reads += 1
        return plain().stack[index]


@pytest.mark.parametrize(
    "source", [list, lambda data: zarr.array(data, chunks=(5, 20, 64)), lambda _: WholeFrames()]
)
@pytest.mark.parametrize("held", [0, 2**20])
def test_any_source_of_frames_serves_in_memory_or_spooled(source, held, monkeypatch):
    monkeypatch.setattr(spool, "LARGEST_IN_MEMORY", held)
    monkeypatch.setattr(spool, "BYTES_PER_READ", 1 if held else 2**20)
    np.testing.assert_array_equal(reconstruct(source(plain().stack), psf=0.3).image, plain_result().image)


def test_two_runs_at_once_do_not_disturb_each_other():
    images = []
    runs = [
        threading.Thread(target=lambda: images.append(reconstruct(plain().stack, psf=0.3).image))
        for _ in "ab"
    ]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    np.testing.assert_array_equal(images, [plain_result().image] * 2)


@pytest.mark.parametrize("photons", [None, 300])
def test_a_few_beads_on_a_black_background_are_kept(photons):
    places = np.random.default_rng(0).uniform(8, 56, (4, 1, 2, 1)) + plain().shifts[..., None]
    profiles = np.exp(-0.5 * ((np.arange(64) - places) / 0.8) ** 2)
    light = np.einsum("bfy,bfx->fyx", profiles[:, :, 0], profiles[:, :, 1])
    frames = np.random.default_rng(1).poisson(light * photons) / photons if photons else light
    result = reconstruct(frames)
    assert result.image.mean() == pytest.approx(light.mean(), rel=0.02)
    assert result.frame_weights.all()
    assert np.abs(result.shifts - plain().shifts).max() < 0.08


@pytest.mark.parametrize("useless", [np.nan, 0.0, 100.0])
def test_a_useless_channel_does_not_spoil_another(useless):
    other = useless * np.random.default_rng(0).normal(size=plain().stack.shape)
    result = reconstruct(np.stack([other, plain().stack], axis=-1), channel_axis=-1, psf=0.3)
    assert psnr(result.image[..., 1], plain().truth) > psnr(plain_result().image, plain().truth) - 0.5
    assert not any("clipped" in note for note in result.notes)


def test_a_binary_stack_is_not_taken_for_a_clipped_one():
    shot = simulate(noise=0)
    result = reconstruct(shot.stack > 0.5)
    assert rms(result.shifts - shot.shifts) < 0.1
    assert psnr(result.image, shot.truth > 0.5) > psnr(
        enlarged(1.0 * (shot.stack[0] > 0.5)), shot.truth > 0.5
    )
    assert not any("clipped" in note for note in result.notes)


@pytest.mark.parametrize("share", [0.4, 0.8])
def test_scattered_missing_pixels_do_not_stop_the_registration(share):
    valid = np.random.default_rng(0).random(plain().stack.shape) > share
    result = reconstruct(plain().stack, mask=valid)
    assert np.abs(result.shifts - plain().shifts).max() < 0.05
    assert not any("pattern" in note for note in result.notes)


def test_a_flash_is_used_but_a_clipped_one_is_not_the_reference():
    frames = plain().stack.copy()
    frames[0], frames[5] = np.minimum(frames[0] * 25, 6), frames[5] * 5
    result = reconstruct(frames, psf=0.3)
    assert result.reference == 1
    assert result.frame_weights[5] == pytest.approx(result.frame_weights[6], rel=0.3)


def test_a_flash_can_be_the_reference():
    frames = plain().stack.copy()
    frames[5] *= 5
    expected = reconstruct(plain().stack, psf=0.3, reference=5).image
    assert rms(reconstruct(frames, psf=0.3, reference=5).image / 5 - expected) < 0.005


def test_a_nearly_dark_first_frame_is_not_the_reference():
    frames = plain().stack.copy()
    frames[0] = 0.02 * frames[0] + np.random.default_rng(0).normal(0, 0.01, (64, 64))
    result = reconstruct(frames)
    assert result.reference == 1 and result.frame_weights[1:].all()


def test_opposite_stains_do_not_cancel():
    result = reconstruct(np.stack([plain().stack, 1 - plain().stack], axis=-1), channel_axis=-1)
    assert np.abs(result.shifts - plain().shifts).max() < 0.02


def test_a_grating_along_an_axis_is_registered_across_it():
    shifts = plain().shifts[:, 1]
    frames = np.sin(0.9 * (np.arange(64) - shifts[:, None, None])) + np.random.default_rng(0).normal(
        0, 0.02, (16, 64, 64)
    )
    assert rms(reconstruct(frames, psf=0).image - np.sin(0.9 * (np.arange(128) / 2 - 0.25))) < 0.04


def test_letterbox_bars_do_not_drag_on_the_motion():
    boxed = plain().stack.copy()
    boxed[:, :9] = boxed[:, -9:] = 0
    result = reconstruct(boxed, psf=0.3)
    assert result.calibration.motion.kind == "translation"
    assert np.abs(result.shifts - plain().shifts).max() < 0.02
    assert np.abs(result.image[:12]).max() < 0.05
