"""Results that go to an OME-Zarr store, and the files that no export may replace."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from napari.layers._source import layer_source
from napari.utils import resize_dask_cache

import napari_subpixel as sp
from napari_subpixel import io
from napari_subpixel.base.steps import drain
from napari_subpixel.gui import reconstruct_layer
from napari_subpixel.gui.pending_run import PendingRun
from napari_subpixel.gui.pictures import DIAGNOSTICS
from napari_subpixel.io.layers import write_layer
from napari_subpixel.samples import simulate


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pyramid(monkeypatch):
    monkeypatch.setattr("napari_subpixel.io.zarr_writer.OVERVIEW_SIDE", 50)


def test_the_dock_writes_a_store_and_shows_its_pyramid(dock, viewer, source, shot, run, pyramid):
    dock.output.store.line_edit.value = "big"
    result = run(dock)
    np.testing.assert_array_equal(io.read_stack("big.ome.zarr").data[:], sp.reconstruct(shot.stack).image)
    image, edges = viewer.layers["stack x2"], viewer.layers["stack edge weights 90°"]
    assert image.data.shapes == edges.data.shapes == ((80, 96), (40, 48))
    np.testing.assert_array_equal(image.data[0], result.image)
    np.testing.assert_array_equal(edges.data[0], result.edge_weights[1])
    np.testing.assert_allclose(image.scale, source.scale[1:] / 2)


def test_a_rerun_replaces_the_store_only_if_asked(dock, viewer, source, run, wait, pyramid):
    dock.output.store.line_edit.value = "big"
    run(dock)
    dock.factor.value = 3
    dock.run()
    wait(dock)
    assert "exists already" in dock.message.value
    dock.output.overwrite.value = True
    run(dock)
    assert len(viewer.layers) == 7
    np.testing.assert_array_equal(viewer.layers["stack x3"].data[0], io.read_stack("big.ome.zarr").data[:])

    dock.reuse.keep.value = True
    dock.run()
    assert "Other layers show" in dock.message.value
    dock.reuse.keep.value, dock.output.store.line_edit.value = False, ""
    run(dock)
    assert not viewer.layers["stack x3"].multiscale


def test_a_replaced_store_is_not_shown_from_the_cache(viewer, source):
    with resize_dask_cache():
        first = np.asarray(reconstruct_layer(viewer, source, store="a.zarr").image)
        reconstruct_layer(viewer, source, store="a.zarr", overwrite=True, strength=9)
        shown = np.asarray(viewer.layers["stack x2"].data)
    np.testing.assert_array_equal(shown, io.read_stack("a.zarr").data[:])
    assert not np.array_equal(shown, first)


def test_previews_show_the_blocks_that_are_stored(dock, viewer, monkeypatch):
    monkeypatch.setattr("napari_subpixel.run.job.BLOCK_SIDE", 128)
    viewer.add_image(simulate(shape=(32, 135), frames=6).stack)
    dock.output.store.line_edit.value = "big"
    previews = []
    steps = PendingRun(viewer, dock.request(), None, keep=False).steps()
    run, _ = drain(steps, lambda step: step.preview and previews.append(step.preview()))
    np.testing.assert_array_equal(previews[-1][:, :256], run.series.image[:, :256])


def test_a_cancelled_preview_gives_the_pyramid_back(dock, viewer, source, run, pyramid, monkeypatch):
    monkeypatch.setattr("napari_subpixel.gui.pending_run.QUICK_RUN", 0)
    dock.output.store.line_edit.value = "big"
    result = run(dock)
    pending = PendingRun(viewer, dock.request(), dock.last_run, keep=False)
    pending.preview(np.zeros((80, 96), np.float32))
    pending.abandon()
    assert viewer.layers["stack x2"].multiscale
    assert viewer.layers["stack x2"].metadata["subpixel"] is result


@pytest.mark.parametrize("sliding", [None, sp.Sliding(5, step=5)])
def test_a_stored_result_can_be_inspected_and_exported(
    dock, inspector, viewer, source, wait, pyramid, sliding
):
    found = reconstruct_layer(viewer, source, store="a.zarr", sliding=sliding)
    for title in DIAGNOSTICS:
        inspector.add_diagnostic(title)
        wait(inspector)
        assert viewer.layers[-1].name == f"stack {title}", inspector.message.value
        assert np.isfinite(np.asarray(viewer.layers[-1].data)).any()
    for action in (inspector.edges.show_map, inspector.measure):
        action()
        wait(inspector)
        assert inspector.message.value == ""
    assert dock.last_run.edge_weights_at(source.data_to_world((0, 9, 9))).shape == (4,)
    dock.files.export("Image as OME-TIFF", "a.ome.tif")
    wait(dock)
    np.testing.assert_array_equal(io.read_stack("a.ome.tif").data, found.image)


def test_leaving_a_frame_out_updates_its_own_store(inspector, viewer, source, wait, pyramid):
    reconstruct_layer(viewer, source, store="a.zarr")
    inspector.go_to(6)
    inspector.toggle()
    wait(inspector)
    assert inspector.result.frame_weights[6] == 0, inspector.message.value
    np.testing.assert_array_equal(viewer.layers["stack x2"].data[0], io.read_stack("a.zarr").data[:])


def test_no_export_replaces_what_the_run_has_read(dock, viewer, shot, run, wait):
    Path("frames").mkdir()
    for number, frame in enumerate(shot.stack):
        tifffile.imwrite(f"frames/{number}.tif", frame)
    tifffile.imwrite("dark.tif", np.zeros((40, 48), np.uint8))
    tifffile.imwrite("psf.tif", np.outer([1, 4, 1], [1, 4, 1]).astype(np.uint8))
    Path("link.tif").symlink_to("dark.tif")
    io.write_shifts("shifts.csv", sp.reconstruct(shot.stack))
    dock.files.open("frames")
    wait(dock)
    with layer_source(path="dark.tif"):  # as another plugin's reader leaves it
        dock.camera.dark.value = viewer.add_image(tifffile.imread("dark.tif"))
    dock.files.open("psf.tif")
    wait(dock)
    dock.optics.kind.value, dock.optics.kernel.value = "from a layer", viewer.layers["psf"]
    dock.reuse.shifts.line_edit.value = "shifts.csv"
    run(dock)

    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for path in ("frames/3.tif", "dark.tif", "link.tif", "psf.tif", "shifts.csv"):
        dock.files.export("Shifts as CSV" if "csv" in path else "Image as OME-TIFF", path, overwrite=True)
        wait(dock)
        assert "would replace" in dock.message.value
        for name in ("frames x2", "frames edge weights 0°"):
            with pytest.raises(ValueError, match="would replace"):
                write_layer(path, *viewer.layers[name].as_layer_data_tuple()[:2])
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_the_store_is_never_the_source(dock, shot, wait):
    io.reconstruct_to_zarr("movie.zarr", io.Stack.plain(shot.stack, "tyx"), 1, sliding=sp.Sliding(3, step=3))
    dock.files.open("movie.zarr")
    wait(dock)
    dock.output.store.line_edit.value, dock.output.overwrite.value = "movie.zarr", True
    dock.run()
    wait(dock)
    assert "would replace the input" in dock.message.value


def test_a_half_typed_path_does_no_harm(dock, source):
    dock.output.store.line_edit.value = "~nobody-at-all"
    assert dock.size.value.startswith("Result")


def test_pictures_and_movies_are_exported_as_they_are_shown(dock, viewer, shot, run, wait):
    viewer.add_image(np.stack([shot.stack, shot.stack[:, ::-1]], 1), axis_labels=("time", "z", "y", "x"))
    dock.movie.wanted.value, dock.movie.step.value = True, 5
    series = run(dock)
    dock.last_run.layers.by_role["image"].contrast_limits = 0.2, 0.7
    viewer.dims.point = 5, 1, 0, 0
    for kind in ("Picture as PNG", "Picture as JPEG", "Movie as MP4"):
        dock.files.export(kind, "shown")
        wait(dock)
    expected = 255 * ((series.image[:, 1] - 0.2) / 0.5).clip(0, 1)
    np.testing.assert_allclose(io.read_stack("shown.png").data, expected[1], atol=0.51)
    assert np.abs(io.read_stack("shown.jpg").data - expected[1]).mean() < 4
    assert np.abs(io.read_stack("shown.mp4").data[..., 1] - expected).mean() < 4
