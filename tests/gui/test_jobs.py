"""The three tutorials, in a real window with the installed plugin."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtGui import QOpenGLContext

from napari_subpixel import io
from napari_subpixel.io.reading import STACK_SUFFIXES
from napari_subpixel.samples import SAMPLES, load_sample

PLUGIN = "napari-subpixel"


@pytest.fixture
def window(make_napari_viewer):
    """A viewer that knows the plugin, and its Reconstruct dock."""
    viewer = make_napari_viewer(show=True)
    return viewer, viewer.window.add_plugin_dock_widget(PLUGIN, "Reconstruct")[1]


def test_the_manifest_is_installed_and_valid():
    installed = files("napari_subpixel_manifest") / "napari.yaml"
    assert installed.read_text() == (Path(__file__).parents[2] / "napari.yaml").read_text(), "Reinstall."
    manifest = PluginManifest.from_distribution(PLUGIN)
    manifest.validate_imports()
    assert [sample.key for sample in manifest.contributions.sample_data] == list(SAMPLES)
    (reader,) = manifest.contributions.readers
    assert set(reader.filename_patterns) == {f"*{suffix}" for suffix in (*STACK_SUFFIXES, ".zarr")}


def test_a_hyperstack_to_ome_tiff(window, run, wait, tmp_path):
    viewer, dock = window
    io.write_stack(tmp_path / "in.ome.tif", load_sample("hyperstack"))
    dock.files.open(tmp_path / "in.ome.tif")
    wait(dock)
    dock.frames.shared_motion.value = True
    series = run(dock)
    dock.files.export("Image as OME-TIFF", tmp_path / "exported")
    wait(dock)
    viewer.layers.save(str(tmp_path / "saved.ome.tif"), selected=True, plugin=PLUGIN)

    for name in ("exported.ome.tif", "saved.ome.tif"):
        saved = io.read_stack(tmp_path / name)
        assert saved.axes == ("z", "channel", "y", "x")
        np.testing.assert_allclose(saved.scale, (0.5, 1, 0.1625, 0.1625))
        assert saved.units[-1] == "µm"
        np.testing.assert_array_equal(saved.data, np.moveaxis(series.image, -1, 1))


def test_a_region_of_a_video(window, run):
    viewer, dock = window
    [video] = viewer.open_sample(PLUGIN, "video")
    dock.region.draw.native.click()
    assert viewer.layers["region"].mode == "add_rectangle"
    viewer.layers["region"].add_rectangles([[20, 30], [59, 89]])
    dock.factor.value, dock.camera.gamma.value = 3, 2.2
    camera = (viewer.scene.camera.center, viewer.scene.camera.zoom)
    result = run(dock)

    layer = viewer.layers["video x3"]
    assert layer.rgb and layer.data.shape == (120, 180, 3)
    np.testing.assert_allclose(layer.data_to_world((1, 1)), (20, 30))
    binned = result.image.reshape(40, 3, 60, 3, 3).mean(axis=(1, 3))
    errors = {
        (top, left): np.abs(binned - video.data[result.reference, top : top + 40, left : left + 60]).mean()
        for top in (19, 20, 21)
        for left in (29, 30, 31)
    }
    assert errors.pop((20, 30)) < 0.7 * min(errors.values())
    light = np.mean(video.data[result.reference, 20:60, 30:90] ** 2.2)
    assert np.mean(result.image.clip(0) ** 2.2) == pytest.approx(light, rel=0.03)
    assert (viewer.scene.camera.center, viewer.scene.camera.zoom) == camera


def test_a_sliding_window_keeps_a_flash(window, run):
    viewer, dock = window
    [beads] = viewer.open_sample(PLUGIN, "beads")
    dock.movie.wanted.value = dock.movie.stabilise.value = True
    dock.movie.step.value = 4
    series = run(dock)

    movie = viewer.layers["beads x2"]
    bead = movie.data[:, 58:70, 58:70].sum(axis=(1, 2)) / 4
    assert series.layout.times[bead.argmax()] == 24
    recorded = beads.data.sum(axis=(1, 2), dtype=float)
    assert bead.max() - bead[0] == pytest.approx(recorded[24] - recorded[:8].mean(), rel=0.3)
    assert movie.data_to_world((6, 0, 0))[0] == 24 * 0.5


def test_the_docks_stay_narrow_and_the_console_gets_the_result(qtbot, window, run, monkeypatch):
    viewer, dock = window
    pushed = {}
    monkeypatch.setattr(type(viewer), "update_console", lambda _, variables: pushed.update(variables))
    viewer.open_sample(PLUGIN, "chart")[0].name = "a very long name " * 9
    dock.frames.last.value = 5
    assert run(dock) is pushed["subpixel_result"]
    dock.inspect_button.native.click()
    for one in (dock, viewer.window.dock_widgets[f"Inspect ({PLUGIN})"]):
        for fold in one.folds.values():
            fold.unfold()
        one.native.parent().raise_()
        qtbot.wait(50)
        assert one.native.parent().width() <= 350
        assert all(fold.native.width() < one.native.width() for fold in one.folds.values())


def test_a_layer_is_freed_in_the_canvas_own_context(qtbot, window):
    viewer, dock = window
    viewer.open_sample(PLUGIN, "beads")
    qtbot.wait(50)
    dock.native.repaint()
    contexts = []
    viewer.layers.events.removed.connect(lambda: contexts.append(QOpenGLContext.currentContext()))
    viewer.layers.pop()
    assert contexts == [viewer.window._qt_viewer.canvas.native.context()]
