from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from qtpy.QtWidgets import QApplication

import napari_subpixel as sp
from napari_subpixel.gui import reconstruct_layer
from napari_subpixel.gui.inputs import LayerSnapshot
from napari_subpixel.gui.pending_run import PendingRun
from napari_subpixel.gui.pictures import DIAGNOSTICS, diagnostic, edge_view
from napari_subpixel.gui.plots import CAPTIONS
from napari_subpixel.io.layers import write_layer


@pytest.fixture(scope="module")
def raw():
    sample = sp.samples.load_sample("raw")
    return replace(sample, data=sample.data[:10, 16:56, 30:78].copy())


@pytest.fixture
def layer(dock, raw):
    dock.files.add(raw)
    return dock.layer.value


def test_the_result_is_shown_in_natural_colours_and_stays_linear(
    dock, inspector, viewer, layer, raw, run, wait, tmp_path
):
    assert dock.camera.cfa.current_choice == "automatic (RGGB)" and "96 \u00d7 3" in dock.size.value
    result, shown = run(dock), viewer.layers["raw x2"]
    assert shown.rgb and list(shown.contrast_limits) == [0, 1] and result.image.mean() > 256
    np.testing.assert_array_equal(shown.data, raw.levels.natural(result.image))

    dock.files.export("Picture as PNG", tmp_path / "a.png")
    wait(dock)
    np.testing.assert_allclose(Image.open(tmp_path / "a.png"), 255 * np.asarray(shown.data), atol=0.51)
    write_layer(str(tmp_path / "a.ome.tif"), *shown.as_layer_data_tuple()[:2])
    np.testing.assert_array_equal(sp.io.read_stack(tmp_path / "a.ome.tif").data, result.image)
    dock.files.copy_script()
    assert "cfa='RGGB'" in QApplication.clipboard().text()

    last = dock.last_run
    for title in DIAGNOSTICS.keys() - {"stain edges"}:
        made = last.show(viewer, diagnostic(last.request, last.series, title=title, index=()))
        assert made.rgb == (DIAGNOSTICS[title].scale == "source")
        assert np.isfinite(made.data).mean() > 0.3, title
    last.show(viewer, edge_view(last.request, last.series, variance=False, direction=None))
    for title in CAPTIONS:
        inspector.plot_choice.value = title

    dock.camera.cfa.value = False
    assert run(dock).image.ndim == 2 and not viewer.layers["raw x2"].rgb


def test_a_preview_is_in_colour(dock, viewer, layer):
    pending = PendingRun(viewer, dock.request(), None, keep=False)
    steps = pending.steps()
    pending.preview(next(step for step in steps if step.preview).preview())
    steps.close()
    assert viewer.layers["raw x2"].rgb and 0.1 < np.mean(viewer.layers["raw x2"].data) < 0.9


def test_a_layer_that_was_cut_loses_its_order(layer):
    assert LayerSnapshot.of(layer).stack.cfa == "RGGB"
    layer.data = layer.data[:, 1:]
    assert LayerSnapshot.of(layer).stack.cfa is None


@pytest.mark.parametrize("store", [None, "movie.zarr"])
def test_a_movie_of_a_region(dock, viewer, layer, wait, tmp_path, store):
    options = {"sliding": sp.Sliding(7, step=5), "region": np.s_[3:35, 5:41]}
    movie = reconstruct_layer(viewer, layer, store=store and tmp_path / store, **options)
    assert viewer.layers["raw x2"].data.shape == movie.image.shape == (2, 64, 72, 3)
    for kind in ("Movie as MP4", "Picture as JPEG", "Image as OME-TIFF", "Edge maps as OME-TIFF"):
        dock.files.export(kind, tmp_path / kind)
        wait(dock)
        assert dock.message.value.startswith("Wrote")
    assert sp.io.read_stack(tmp_path / "Image as OME-TIFF.ome.tif").axes == ("time", "y", "x", "colour")


def test_a_mask_a_dark_frame_and_the_resolution(dock, viewer, layer, raw, run):
    paint = np.zeros(raw.shape, np.uint8)
    paint[3, :9] = 1
    labels, dark = viewer.add_labels(paint), viewer.add_image(np.full(raw.shape[1:], 256))
    dock.refresh()
    dock.region.mask.value, dock.camera.dark.value = labels, dark
    result = run(dock)
    np.testing.assert_allclose(
        viewer.layers["raw x2"].data, raw.levels.natural(result.image + 256), atol=1e-4
    )
    assert sp.assess.resolution(dock.last_run.series.stacks[()], result).after < 3
