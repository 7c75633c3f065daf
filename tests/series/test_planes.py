import numpy as np
import pytest
import zarr

from napari_subpixel import Settings, assess, io, reconstruct
from napari_subpixel.samples import simulate
from napari_subpixel.series import Sliding, reconstruct_series, series_layout

QUICK = {"psf": 0.3, "motion": "translation"}
SHIFTS = np.vstack([(0, 0), np.random.default_rng(0).uniform(-1.5, 1.5, (7, 2))])


def shoot(seed, **options):
    return simulate(shape=(32, 40), seed=seed, **{"shifts": SHIFTS, **options})


def error(image, truth):
    return np.sqrt(np.mean((image - truth)[4:-4, 4:-4] ** 2))


class Reader:
    """Yields one item of its first axis at a time, as a video reader does."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.read = data, data.shape, data.dtype, []

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        self.read.append(int(index))
        return self.data[int(index)]


@pytest.fixture(scope="module")
def hyperstack():
    """(time, z, rows, columns), with another scene in each plane."""
    return np.stack([shoot(seed).stack for seed in range(3)], axis=1)


@pytest.fixture(scope="module")
def series(hyperstack):
    return reconstruct_series(hyperstack, **QUICK)


def test_a_plain_stack_gives_what_reconstruct_gives(hyperstack):
    plain = reconstruct_series(hyperstack[:, 0], **QUICK)
    result = reconstruct(hyperstack[:, 0], **QUICK)
    np.testing.assert_array_equal(plain.image, result.image)
    assert list(plain.results) == [()]
    assert plain.notes == result.notes
    assert plain.layout.shape == result.image.shape


def test_each_plane_is_its_own_reconstruction(hyperstack, series):
    assert series.image.shape == (3, 64, 80)
    assert series.edge_weights.shape == (4, 3, 64, 80)
    alone = reconstruct(hyperstack[:, 2], **QUICK)
    np.testing.assert_allclose(series.image[2], alone.image, atol=1e-3)
    np.testing.assert_array_equal(series.edge_weights[:, 1], series.results[1,].edge_weights)
    assert np.shares_memory(series.results[1,].image, series.image)
    assert error(assess.aligned_mean(series.stacks[1,], series.results[1,]), series.image[1]) < 0.1


@pytest.mark.parametrize("frame_axis", [1, 2, -1])
def test_the_frame_axis_may_lie_anywhere(hyperstack, series, frame_axis):
    moved = reconstruct_series(np.moveaxis(hyperstack, 0, frame_axis), frame_axis=frame_axis, **QUICK)
    np.testing.assert_allclose(moved.image, series.image, atol=1e-5)


def test_channels_come_last_and_kept_axes_stay_in_order():
    stack = np.broadcast_to(np.float32(0), (2, 30, 3, 5, 20, 24))
    layout = series_layout(stack, Settings(3, frame_axis=1, channel_axis=2), sliding=Sliding(5, step=4))
    assert layout.axes == (0, 1, 3, 4, 5, 2)
    assert layout.shape == (2, 8, 5, 60, 72, 3)
    assert layout.times == tuple(range(0, 30, 4))


def test_a_reader_is_asked_only_for_the_chosen_frames(hyperstack):
    reader = Reader(hyperstack)
    series_layout(reader, Settings())
    assert not reader.read
    found = reconstruct_series(reader, frames=slice(1, 6), **QUICK)
    assert set(reader.read) == {1, 2, 3, 4, 5}
    np.testing.assert_allclose(found.image, reconstruct_series(hyperstack[1:6], **QUICK).image, atol=1e-5)


def test_overlapping_windows_do_not_decode_frames_again(hyperstack):
    reader = Reader(hyperstack[:, 0])
    movie = reconstruct_series(reader, sliding=Sliding(5), **QUICK)
    assert sorted(reader.read) == sorted(2 * list(range(8)))  # once to calibrate, and once to solve
    np.testing.assert_array_equal(
        movie.image, reconstruct_series(reader.data, sliding=Sliding(5), **QUICK).image
    )


def test_large_edge_maps_wait_on_disk(hyperstack, series, monkeypatch):
    monkeypatch.setattr("napari_subpixel.data.lazy.LARGEST_SCRATCH_IN_MEMORY", 0)
    found = reconstruct_series(hyperstack, earlier=series, **QUICK)
    assert not isinstance(found.results[1,].edge_weights, np.ndarray)
    np.testing.assert_array_equal(found.edge_weights, series.edge_weights)


def test_a_faint_plane_takes_its_motion_from_the_clear_one():
    faint, clear = shoot(1, noise=0.15), shoot(2)
    stack = np.stack([faint.stack, clear.stack], axis=1)
    shared = reconstruct_series(stack, shared_motion=True, **QUICK)
    np.testing.assert_allclose(shared.results[0,].shifts, SHIFTS, atol=0.03)
    np.testing.assert_array_equal(shared.results[0,].shifts, shared.results[1,].shifts)
    assert np.median(shared.results[0,].noise) == pytest.approx(0.15, rel=0.25)


def test_siblings_share_the_motion_and_keep_their_units():
    first, second = shoot(1), shoot(2)
    found = reconstruct_series(first.stack, siblings=[1000 * second.stack], shared_motion=True, **QUICK)
    (sibling,) = found.siblings
    np.testing.assert_array_equal(found.results[()].shifts, sibling.results[()].shifts)
    assert error(found.image, first.truth) < 0.05
    assert error(sibling.image / 1000, second.truth) < 0.05


def test_planes_move_on_their_own_unless_told_otherwise():
    stack = np.stack([shoot(1).stack, shoot(2, shifts=-SHIFTS).stack], axis=1)
    found = reconstruct_series(stack, **QUICK)
    np.testing.assert_allclose(found.results[1,].shifts, -SHIFTS, atol=0.05)


def test_a_plane_whose_reference_is_blank_stays_on_the_shared_grid():
    clear, other = shoot(1, noise=0.003), shoot(2, noise=0.02)
    stack = np.stack([clear.stack, other.stack], axis=1)
    stack[0, 1] = 0
    found = reconstruct_series(stack, shared_motion=True, **QUICK)
    assert error(found.image[1], other.truth) < 0.05


@pytest.mark.parametrize("shared_motion", [False, True])
def test_a_blank_plane_is_kept_and_named(hyperstack, shared_motion):
    stack = hyperstack.copy()
    stack[:, 0] = 7
    found = reconstruct_series(stack, shared_motion=shared_motion, **QUICK)
    np.testing.assert_allclose(found.image[0], 7, rtol=1e-5)
    assert set(found.results) == {(1,), (2,)}
    assert any(note.startswith("Plane 0: ") for note in found.notes)


def test_all_planes_blank_is_one_error():
    with pytest.raises(ValueError, match="blank"):
        reconstruct_series(np.zeros((8, 2, 32, 32)))


def test_a_mask_of_the_stacks_shape_is_cut_into_planes(hyperstack):
    spoiled, valid = hyperstack.copy(), np.ones(hyperstack.shape, bool)
    spoiled[:5, 1, 10:16, 10:16], valid[:5, 1, 10:16, 10:16] = 50, False
    assert reconstruct_series(spoiled, mask=valid, **QUICK).image.max() < 2


def test_a_store_receives_the_image(hyperstack, series):
    out = zarr.zeros(series.image.shape, dtype="float32")
    found = reconstruct_series(hyperstack, out=out, **QUICK)
    assert found.image is out
    np.testing.assert_array_equal(found.results[2,].image, series.image[2])


def test_a_new_strength_reuses_the_calibrations(hyperstack, series):
    firmer = reconstruct_series(hyperstack, strength=8, earlier=series, **QUICK)
    assert firmer.calibrations[1,][0] is series.calibrations[1,][0]
    assert np.abs(np.diff(firmer.image)).mean() < 0.98 * np.abs(np.diff(series.image)).mean()
    np.testing.assert_array_equal(reconstruct_series(hyperstack, earlier=firmer, **QUICK).image, series.image)


def test_strength_does_not_pile_up_on_a_single_picture(hyperstack):
    firmer = reconstruct_series(hyperstack[:, 0], strength=8, **QUICK)
    again = reconstruct_series(hyperstack[:, 0], earlier=firmer, **QUICK)
    np.testing.assert_allclose(again.image, reconstruct(hyperstack[:, 0], **QUICK).image, atol=1e-3)


def test_other_frames_are_calibrated_anew(hyperstack, series):
    found = reconstruct_series(hyperstack, frames=slice(2, 8), earlier=series, **QUICK)
    assert found.results[0,].frames == (2, 3, 4, 5, 6, 7)


def test_progress_rises_and_previews_fill_the_image(hyperstack):
    fractions, filled = [], set()

    def watch(step):
        fractions.append(step.fraction)
        if step.preview is not None:
            filled.add(int(step.preview().any(axis=(1, 2)).sum()))

    reconstruct_series(hyperstack, progress=watch, **QUICK)
    assert np.diff(fractions).min() > -1e-9
    assert 0.8 < fractions[-1] <= 1
    assert {1, 2} <= filled


def test_a_series_too_large_for_memory_is_refused_before_reading():
    reader = Reader(np.broadcast_to(np.uint16(0), (5000, 500, 2048, 2048)))
    with pytest.raises(ValueError, match="5000 x 500 x 4096 x 4096"):
        reconstruct_series(reader, sliding=Sliding())
    assert not reader.read


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((8, 32, 32, 3), {}, "channel_axis"),
        ((8, 2, 32, 32), {"frame_axis": 4}, "frame_axis"),
        ((8, 0, 32, 32), {}, "empty"),
        ((8, 32, 32), {"siblings": [np.zeros((8, 32, 30))]}, "sibling"),
        ((8, 2, 32, 32), {"out": np.zeros((64, 64))}, r"\(2, 64, 64\)"),
    ],
)
def test_bad_input_names_its_cause(shape, options, words):
    with pytest.raises(ValueError, match=words):
        reconstruct_series(np.zeros(shape), **options)


@pytest.mark.parametrize(("before", "now"), [(8, 6), (6, 8)])
def test_an_earlier_series_of_another_length_is_not_reused(before, now):
    stack = simulate(shape=(32, 36), frames=8).stack
    series = reconstruct_series(stack[:now], earlier=reconstruct_series(stack[:before]))
    assert len(series.results[()].frames) == now


@pytest.mark.parametrize("function", [reconstruct, reconstruct_series])
def test_a_stack_gives_what_its_data_gives(function):
    data = simulate(shape=(32, 32), frames=4).stack
    np.testing.assert_array_equal(function(io.Stack.plain(data)).image, function(data).image)
