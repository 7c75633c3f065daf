import pickle
from dataclasses import replace

import numpy as np
import pytest
import zarr

from napari_subpixel import io
from napari_subpixel.io import layers, zarr_writer
from napari_subpixel.io.zarr_output import ZarrOutput
from napari_subpixel.samples import load_sample, simulate
from napari_subpixel.series import Sliding, reconstruct_series

NOISE = 0.01
SHOT = simulate(shape=(75, 135), frames=8, noise=NOISE)
SOURCE = io.Stack(SHOT.stack, ("time", "y", "x"), (2, 0.2, 0.3), ("s", "µm", "µm"), "leaves")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("napari_subpixel.run.job.BLOCK_SIDE", 128)
    monkeypatch.setattr(zarr_writer, "OVERVIEW_SIDE", 100)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "out.ome.zarr"


def interrupt(store, source=SOURCE, **settings):
    def stop_after_two_blocks(step):
        if len(list(store.glob("unfinished/block*"))) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        io.reconstruct_to_zarr(store, source, progress=stop_after_two_blocks, **settings)


def test_blocks_join_into_the_result_that_memory_would_hold(store):
    region = np.s_[3:, 2:]
    stored = io.reconstruct_to_zarr(store, SOURCE, region=region, edge_weights=True)
    whole = reconstruct_series(SHOT.stack, region=region)
    saved, expected = io.read_stack(store), io.image_stack(whole, SOURCE)
    assert np.std(saved.data[:] - whole.image) < 0.2 * NOISE
    assert (saved.scale, saved.translate, saved.units) == (expected.scale, expected.translate, expected.units)
    np.testing.assert_array_equal(stored.image, saved.data[:])
    np.testing.assert_array_equal(stored.results[()].shifts, whole.results[()].shifts)
    edges = io.read_stack(store / "edge_weights").data[:]
    assert np.median(np.abs(np.log(edges / np.asarray(whole.edge_weights)))) < 0.05
    assert not (store / "unfinished").exists()


def test_coarser_levels_are_means_that_lie_in_the_same_place(store):
    io.reconstruct_to_zarr(store, SOURCE)
    ((levels, state, _),) = layers.layer_data(io.read_stack(store))
    assert state["multiscale"] and [level.shape for level in levels] == [(150, 270), (75, 135), (37, 67)]
    np.testing.assert_allclose(levels[2], levels[0][:148, :268].reshape(37, 4, 67, 4).mean((1, 3)), atol=1e-6)
    scale, translation = zarr.open(store).attrs["ome"]["multiscales"][0]["datasets"][1][
        "coordinateTransformations"
    ]
    assert (scale["scale"], translation["translation"]) == ([0.2, 0.3], [0, 0])


@pytest.mark.parametrize("sliding", [None, Sliding(4, step=4)])
def test_an_interrupted_run_does_only_what_is_left(store, tmp_path, monkeypatch, sliding):
    straight = io.reconstruct_to_zarr(tmp_path / "straight.zarr", SOURCE, sliding=sliding)
    interrupt(store, sliding=sliding)
    with pytest.raises(ValueError, match="unfinished"):
        io.read_stack(store)
    recorded, record = [], ZarrOutput.write
    monkeypatch.setattr(ZarrOutput, "write", lambda *args: recorded.append(record(*args)))
    monkeypatch.delattr("napari_subpixel.run.plan.calibrate")
    resumed = io.reconstruct_to_zarr(store, SOURCE, sliding=sliding, threads=1)
    assert len(recorded) == 6 * len(straight.results) - 2
    np.testing.assert_array_equal(resumed.image, straight.image)
    assert resumed.notes == straight.notes


def test_another_run_cannot_continue_the_store(store):
    interrupt(store)
    touched = SHOT.stack.copy()
    touched[5, 70, 130] += 0.1
    for source, settings, cause in [
        (SOURCE, {"strength": 2}, "strength"),
        (SOURCE, {"dtype": "uint8"}, "dtype"),
        (SOURCE, {"mask": SHOT.stack[0] < 0.8}, "the pixels"),
        (replace(SOURCE, data=touched), {}, "the pixels"),
    ]:
        with pytest.raises(FileExistsError, match=f"differs in: {cause}\\."):
            io.reconstruct_to_zarr(store, source, **settings)
    assert io.reconstruct_to_zarr(store, SOURCE, 1, overwrite=True).image.shape == (75, 135)
    with pytest.raises(FileExistsError, match="exists already"):
        io.reconstruct_to_zarr(store, SOURCE, 1)


def test_overwriting_spares_other_folders_and_the_source(store, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(IsADirectoryError):
        io.reconstruct_to_zarr(tmp_path, SOURCE, overwrite=True)
    zarr.save_group(store, raw=SHOT.stack)
    with pytest.raises(ValueError, match="would replace the input"):
        io.reconstruct_to_zarr(store, io.read_stack(store / "raw"), overwrite=True)


def test_a_hyperstack_takes_the_order_of_axes_that_ome_demands(store):
    sample = load_sample("hyperstack")
    source = replace(sample, data=sample.data[:6, :2, :, :40, :40])
    stored = io.reconstruct_to_zarr(store, source, shared_motion=True, dtype="uint16")
    whole = reconstruct_series(source.data, channel_axis=2, shared_motion=True)
    saved = io.read_stack(store)
    assert (saved.axes, saved.channel_names) == (("channel", "z", "y", "x"), sample.channel_names)
    assert (saved.data.dtype, saved.data.metadata.dimension_names) == (np.uint16, tuple("czyx"))
    np.testing.assert_allclose(stored.image, whole.image.clip(0), atol=0.51)
    np.testing.assert_array_equal(np.moveaxis(saved.data[:], 0, -1), stored.image)


def test_a_movie_in_a_store_pickles(tmp_path):
    source = io.Stack.plain(simulate(shape=(32, 36), frames=6).stack, ("time", "y", "x"))
    movie = io.reconstruct_to_zarr(tmp_path / "a.zarr", source, sliding=Sliding(4, 3), edge_weights=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(movie)).edge_weights, movie.edge_weights)
