import numpy as np
import pytest
from qtpy.QtCore import QPointF, Qt

from napari_subpixel import assess
from napari_subpixel.gui import reconstruct_layer
from napari_subpixel.gui.pictures import DIAGNOSTICS
from napari_subpixel.gui.plots import CAPTIONS
from napari_subpixel.series import Sliding


@pytest.fixture
def result(viewer, source, inspector):
    return reconstruct_layer(viewer, source)


def curves(inspector):
    return [
        np.transpose(item.getData()) for item in inspector.plot.listDataItems()[1:] if len(item.scatter.data)
    ]


def test_it_waits_for_a_result(inspector, viewer, source):
    assert "nothing to inspect" in inspector.heading.value
    reconstruct_layer(viewer, source)
    assert "10 of 10 frames" in inspector.heading.value
    viewer.layers.clear()
    assert "nothing to inspect" in inspector.heading.value


def test_the_plots_show_the_result(inspector, result):
    drawn = {}
    for title in CAPTIONS:
        inspector.plot_choice.value = title
        drawn[title] = curves(inspector)
    np.testing.assert_allclose(np.c_[drawn["Drift"][0][:, 1], drawn["Drift"][1][:, 1]], result.shifts)
    np.testing.assert_allclose(drawn["Sub-pixel positions"][0][:, ::-1], assess.subpixel_positions(result))
    np.testing.assert_allclose(drawn["Frame weights"][0][:, 1], result.frame_weights)
    np.testing.assert_allclose(drawn["Blur"][1][:, 1], result.calibration.frame_blur[:, 1])
    inspector.folds["Table of frames"].unfold()
    np.testing.assert_allclose(
        np.array(inspector.table.data.to_list(), float)[:, :2], result.shifts, atol=1e-3
    )


def test_a_click_on_a_frame_moves_the_slider(qtbot, inspector, viewer, source):
    source.scale, source.translate = (0.5, 1, 1), (4, 0, 0)
    result = reconstruct_layer(viewer, source)
    with qtbot.waitExposed(inspector.native):
        inspector.native.show()
    qtbot.wait(50)
    plot = inspector.plot
    place = plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(7, result.shifts[7, 0])))
    qtbot.mouseClick(plot.viewport(), Qt.MouseButton.LeftButton, pos=place)
    assert viewer.dims.point[0] == 7.5
    assert "frame 7" in inspector.exclude_button.text


def test_a_frame_can_be_left_out_and_taken_back(dock, inspector, viewer, result, wait):
    inspector.go_to(6)
    for text, used in [("6", False), ("", True)]:
        inspector.exclude_button.native.click()
        wait(inspector)
        assert (inspector.result.frame_weights[6] > 0) == used
        assert dock.frames.exclude.value == text
        assert len(viewer.layers) == 7


def test_one_click_for_each_diagnostic(inspector, viewer, source, result, wait):
    for title, button in inspector.layer_buttons.items():
        button.native.click()
        wait(inspector)
        assert viewer.layers[-1].name == f"stack {title}", inspector.message.value
        np.testing.assert_array_equal(viewer.layers[-1].data, DIAGNOSTICS[title].compute(source.data, result))
    assert viewer.dims.nsteps[0] == 10


def test_diagnostics_follow_a_rerun(inspector, viewer, source, result, wait):
    inspector.add_diagnostic("residuals")
    wait(inspector)
    smoother = reconstruct_layer(viewer, source, strength=20)
    np.testing.assert_array_equal(
        viewer.layers["stack residuals"].data, assess.residuals(source.data, smoother)
    )


def test_a_diagnostic_belongs_to_the_plane_on_the_sliders(inspector, viewer, shot, wait):
    data = np.stack([shot.stack[:, :24, :24] + level for level in (0, 10, 20)], axis=1)
    source = viewer.add_image(data, name="a", axis_labels=tuple("tzyx"), scale=(1, 0.5, 1, 1))
    reconstruct_layer(viewer, source, sliding=Sliding(5, step=4))
    viewer.dims.set_point((0, 1), (4, 1.0))
    assert inspector.heading.value.startswith("a, t 4, z 2")
    inspector.add_diagnostic("aligned mean")
    wait(inspector)
    layer = viewer.layers["a aligned mean"]
    assert layer.data_to_world((0, 0, 0, 0))[:2] == (4, 1.0)
    assert np.nanmean(layer.data) == pytest.approx(20.5, abs=0.5)


def test_edge_maps_on_a_log_scale_and_by_orientation(inspector, viewer, result, wait):
    edges, weights = inspector.edges, np.asarray(result.edge_weights)
    edges.direction.value = 2
    wait(inspector)
    np.testing.assert_allclose(
        viewer.layers["stack log10 edge weights 45°"].data, np.log10(weights[2]), atol=1e-5
    )
    edges.variance.value = True
    wait(inspector)
    np.testing.assert_allclose(
        viewer.layers["stack log10 edge variance 45°"].data, -np.log10(weights[2]), atol=1e-5
    )
    edges.direction.value = None
    wait(inspector)
    assert viewer.layers["stack edge orientation"].rgb
    assert len(viewer.layers) == 8


def test_the_values_under_the_cursor(inspector, viewer, result):
    inspector.native.show()
    inspector.folds["Edge maps"].unfold()
    viewer.cursor.position = (0, *viewer.layers["stack x2"].data_to_world((31, 12)))
    assert all(f"{value:.3g}" in inspector.edges.values.value for value in result.edge_weights[:, 31, 12])
    viewer.cursor.position = (0, -100, -100)
    assert "Point at" in inspector.edges.values.value


def test_resolution_is_in_the_layers_units(inspector, source, result, wait):
    inspector.resolution_button.native.click()
    wait(inspector)
    assert inspector.resolution.value == assess.resolution(source.data, result, (0.2, 0.3)).summary("µm")
    assert inspector.plot_choice.value == "Resolution"
