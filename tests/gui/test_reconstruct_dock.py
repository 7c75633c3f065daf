"""The main dock, driven through its widgets and its real worker."""

from dataclasses import fields

import numpy as np
import pytest
from qtpy.QtWidgets import QApplication

import napari_subpixel as sp
from napari_subpixel import io


def test_the_defaults_are_those_of_the_function(dock, source):
    settings = dock.request().settings
    assert all(getattr(settings, field.name) == field.default for field in fields(sp.Settings))


def test_run_matches_the_function(dock, source, shot, run):
    dock.factor.value = 3
    assert "120 \N{MULTIPLICATION SIGN} 144" in dock.size.value
    np.testing.assert_array_equal(run(dock).image, sp.reconstruct(shot.stack, 3).image)
    assert dock.layer.choices == (source,)
    assert dock.message.value == ""


def test_with_no_stack_it_says_what_to_do(dock, viewer):
    viewer.add_image(np.zeros((32, 32)))
    assert not dock.run_button.enabled
    assert "Open a stack" in dock.size.value


def test_the_choices_survive_renaming_and_other_layers(dock, viewer, source):
    second = viewer.add_image(source.data, name="second", units=source.units)
    dock.layer.value = second
    dock.frames.last.value = 6
    second.name = "<b>renamed</b>"
    viewer.layers.remove(source)
    assert dock.layer.value is second
    assert dock.layer.current_choice == "<b>renamed</b>"
    assert dock.request().settings.frames == slice(0, 7)


def test_axes_are_guessed_from_their_names_or_asked_for(dock, viewer):
    layer = viewer.add_image(np.zeros((3, 8, 2, 32, 32)))
    assert "Choose it under Frames" in dock.size.value
    layer.axis_labels = ("Z", "T", "C", "Y", "X")
    settings = dock.request().settings
    assert (settings.frame_axis, settings.channel_axis, dock.frames.last.value) == (1, 2, 7)


def test_frames_reference_and_exclusions(dock, viewer, source, run):
    dock.frames.first.value, dock.frames.reference.value, dock.frames.exclude.value = 1, "4", "2, 7 - 8"
    result = run(dock)
    assert (result.frames, result.reference) == (tuple(range(1, 10)), 4)
    viewer.dims.set_point(0, 9)
    dock.reference_button.native.click()
    assert viewer.dims.point[0] == 4
    assert {2, 7, 8} == {
        frame for frame, weight in zip(result.frames, result.frame_weights, strict=True) if not weight
    }


@pytest.mark.parametrize("text", ["x", "3-", "5-2", "10", "0-999999999999"])
def test_bad_frame_numbers_get_a_sentence(dock, source, text):
    dock.frames.exclude.value = text
    dock.run()
    assert not dock.busy
    assert "from 0 to 9" in dock.message.value


def test_a_rerun_reuses_the_calibration_and_updates_in_place(dock, viewer, source, run):
    first = run(dock)
    layers, calibrations = list(viewer.layers), dock.last_run.series.calibrations
    viewer.dims.set_point(0, 7)
    layers[1].contrast_limits = (0.2, 0.5)

    dock.method.strength.value = 8
    dock.optics.kind.value, dock.optics.sigma.value = "Gaussian", 0.2
    second = run(dock)

    assert dock.last_run.series.calibrations[()][0] is calibrations[()][0]
    np.testing.assert_array_equal(second.shifts, first.shifts)
    assert np.abs(np.diff(second.image)).mean() < np.abs(np.diff(first.image)).mean()
    assert list(viewer.layers) == layers
    np.testing.assert_array_equal(layers[1].data, second.image)
    assert (viewer.dims.point[0], layers[1].contrast_limits) == (7, [0.2, 0.5])

    dock.method.strength.value, dock.optics.kind.value = 1, "estimate"
    np.testing.assert_allclose(run(dock).image, first.image, atol=0.01)


def test_what_was_never_estimated_is_not_reused(dock, source, run):
    dock.optics.kind.value, dock.optics.sigma.value, dock.frames.exclude.value = "Gaussian", 1.0, "3"
    given = run(dock)
    dock.optics.kind.value, dock.frames.exclude.value = "estimate", ""
    estimated = run(dock)
    assert estimated.calibration.psf != given.calibration.psf
    assert estimated.frame_weights[3] > 0


def test_a_new_factor_moves_and_renames_the_layers(dock, viewer, source, run):
    run(dock)
    dock.factor.value = 3
    run(dock)
    assert len(viewer.layers) == 7
    np.testing.assert_allclose(viewer.layers["stack x3"].scale, source.scale[1:] / 3)


def test_earlier_results_can_be_kept(dock, viewer, source, run):
    first = run(dock)
    dock.reuse.keep.value, dock.method.strength.value = True, 4
    second = run(dock)
    np.testing.assert_array_equal(viewer.layers["stack x2"].data, first.image)
    np.testing.assert_array_equal(viewer.layers["stack x2 [1]"].data, second.image)


def test_a_region_is_read_in_world_coordinates(dock, viewer, source):
    shapes = viewer.add_shapes(ndim=2, units=("um", "um"))
    dock.region.region.value = shapes
    assert "Draw a rectangle" in dock.size.value
    shapes.add_rectangles([[10.9, -2.1], [15.1, 100]])
    assert dock.request().settings.region == np.s_[5:26, 10:48]
    assert "42 \N{MULTIPLICATION SIGN} 76" in dock.size.value
    shapes.add_rectangles([[0, 0], [1, 1]])
    assert "covers no part" in dock.size.value


def test_a_mask_may_be_painted_over_the_result(dock, viewer, source, run):
    run(dock)
    over = viewer.layers["stack x2"]
    paint = np.zeros((80, 96), np.uint8)
    paint[20:30, 40:60] = 3
    dock.region.mask.value = viewer.add_labels(
        paint, scale=over.scale, translate=over.translate, units=over.units
    )
    valid = np.ones((40, 48), bool)
    valid[10:15, 20:30] = False
    np.testing.assert_array_equal(dock.request().loaded().settings.mask, valid)
    dock.region.paint.value = True
    np.testing.assert_array_equal(dock.request().loaded().settings.mask, ~valid)


def test_layers_serve_as_psf_dark_and_flat(dock, viewer, source, run):
    kernel = np.outer([1, 6, 1], [1, 6, 1]).astype(float)
    units = source.units
    dock.optics.kind.value = "from a layer"
    dock.optics.kernel.value = viewer.add_image(kernel, units=units[1:])
    dock.camera.dark.value = viewer.add_image(np.ones((3, 40, 48)) * [[[-1]], [[-2]], [[-3]]], units=units)
    dock.camera.flat.value = viewer.add_image(np.ones((40, 48)), units=units[1:])
    result = run(dock)
    np.testing.assert_array_equal(result.calibration.psf.kernel, kernel)
    assert result.image.mean() == pytest.approx(source.data[0].mean() + 2, abs=0.02)


def test_the_lens_takes_the_pixel_size_from_the_layer(dock, source):
    dock.optics.kind.value, dock.optics.aperture.value, dock.optics.wavelength.value = (
        "from the lens",
        0.5,
        600,
    )
    assert dock.request().settings.psf.cutoff == pytest.approx(2 * 0.5 * 300 / 600)


def test_the_papers_options(dock, source):
    dock.method.method.value = "chantas"
    assert dock.request().settings.method == sp.Chantas()
    options = dock.method.paper_options["chantas"]
    options["l"].value, options["m"].value = "4", "1, 2, 3, 4e-3"
    assert dock.request().settings.method == sp.Chantas(l=4, m=(1, 2, 3, 0.004))
    assert "hyper-prior" in options["l"].tooltip
    assert all(widget.tooltip for row in dock.method.paper_options.values() for widget in row.values())
    options["l"].value = "four"
    dock.run()
    assert "takes numbers" in dock.message.value


def test_a_job_that_cannot_fit_is_refused_with_its_size(dock, viewer, wait):
    viewer.add_image(np.broadcast_to(np.uint8(1), (9, 10**6, 10**6)), contrast_limits=(0, 1), visible=False)
    assert "GB" in dock.size.value
    dock.run()
    wait(dock)
    assert "memory" in dock.message.value
    assert len(viewer.layers) == 1


def test_the_copied_script_repeats_the_run(dock, viewer, source, run):
    paint = np.zeros((40, 48), np.uint8)
    paint[5:9, 5:9] = 1
    geometry = {"scale": source.scale[1:], "translate": source.translate[1:], "units": source.units[1:]}
    dock.region.mask.value = viewer.add_labels(paint, **geometry)
    source.name, dock.frames.last.value, dock.method.strength.value = "it's", 8, 2
    result = run(dock)
    dock.files.copy_button.native.click()
    namespace = {"viewer": viewer}
    exec(QApplication.clipboard().text(), namespace)
    np.testing.assert_array_equal(namespace["result"].image, result.image)


def test_exported_shifts_and_calibration_come_back_in(dock, source, run, wait, tmp_path):
    first = run(dock)
    for kind in ("Shifts as CSV", "Calibration", "Edge maps as OME-TIFF"):
        dock.files.export(kind, tmp_path / "out")
        wait(dock)
    np.testing.assert_array_equal(
        io.read_stack(tmp_path / "out.ome.tif").data, np.asarray(first.edge_weights)
    )

    dock.reuse.shifts.value = tmp_path / "out.csv"
    np.testing.assert_allclose(run(dock).settings.shifts, first.shifts, atol=1e-5)
    dock.reuse.shifts.line_edit.value, dock.reuse.calibration.value = "", tmp_path / "out.npz"
    np.testing.assert_allclose(run(dock).image, first.image, atol=0.01)


def test_an_export_replaces_no_file_that_the_dialog_did_not_name(dock, source, run, wait, tmp_path):
    run(dock)
    (tmp_path / "out.csv").write_text("precious")
    dock.files.export("Shifts as CSV", tmp_path / "out", overwrite=True)
    wait(dock)
    assert (tmp_path / "out.csv").read_text() == "precious"
    assert "out.csv" in dock.message.value


def test_a_foreign_file_gets_a_sentence(dock, viewer, wait, tmp_path):
    (tmp_path / "letter.tif").write_text("Dear reader")
    dock.files.open(tmp_path / "letter.tif")
    wait(dock)
    assert "letter.tif" in dock.message.value
    assert not viewer.layers


def test_a_mask_on_one_frame_of_a_colour_stack(dock, viewer, shot, run):
    colour = np.repeat(shot.stack[..., None], 3, axis=-1)
    viewer.add_image(colour, rgb=True)
    paint = np.zeros(shot.stack.shape, np.uint8)
    paint[3] = 1
    dock.region.mask.value = viewer.add_labels(paint)
    assert np.flatnonzero(run(dock).frame_weights == 0).tolist() == [3]


def test_channel_layers_share_a_motion_and_export_one_by_one(dock, viewer, shot, run, wait, tmp_path):
    _, dim = viewer.add_image(np.stack([shot.stack, shot.stack / 10]), channel_axis=0, name=["bright", "dim"])
    dock.frames.siblings.value, dock.frames.shared_motion.value = [dim], True
    series = run(dock)
    np.testing.assert_allclose(series.siblings[0].results[()].shifts, series.results[()].shifts, atol=1e-6)
    viewer.layers.selection.active = viewer.layers["dim x2"]
    dock.files.export("Image as OME-TIFF", tmp_path / "dim.ome.tif")
    wait(dock)
    np.testing.assert_array_equal(io.read_stack(tmp_path / "dim.ome.tif").data, series.siblings[0].image)


def test_a_picture_becomes_a_movie_and_back(dock, viewer, source, run):
    for wanted, ndim in [(False, 2), (True, 3), (False, 2)]:
        dock.movie.wanted.value, dock.movie.step.value = wanted, 5
        run(dock)
        assert [layer.ndim for layer in viewer.layers] == [3, *[ndim] * 5, 3]
        assert viewer.layers[1].name == "stack x2"


def test_a_new_region_gets_its_own_motion(dock, viewer, shot, run):

    halves = np.concatenate([shot.stack, shot.stack[::-1]], axis=2)
    viewer.add_image(halves)
    run(dock)
    dock.region.region.value = viewer.add_shapes([[[4, 60], [35, 91]]])
    np.testing.assert_array_equal(run(dock).image, sp.reconstruct(halves, region=np.s_[4:36, 60:92]).image)


def test_no_folded_setting_carries_over_to_the_next_file(dock, viewer, source):
    untouched = vars(dock.request().settings)
    dock.camera.gamma.value, dock.camera.gain.value, dock.camera.dark.value = 1.8, "2", source
    dock.optics.kind.value, dock.method.strength.value, dock.method.emission.value = "Gaussian", 3, True
    dock.movie.wanted.value = True
    asked = dock.request().settings
    assert (asked.gamma, asked.gain, asked.emission) == (1.8, 2, True)
    dock.files.add(sp.samples.load_sample("video"))
    request = dock.request()
    assert vars(request.settings) == untouched | {"channel_axis": 3}
    assert not request.loaders and request.sliding is None
    assert request.job().settings.gamma == 2.2 and "2.2" in dock.camera.gamma.native.text()


def test_a_region_belongs_to_the_frame_on_which_it_was_drawn(dock, viewer, source, run):
    source.scale = 0.5, 0.2, 0.3
    dock.draw_region()
    shapes = viewer.layers["region"]
    for frame in (2, 7):
        viewer.dims.set_current_step(0, frame)
        shapes.add_rectangles([[4, frame], [30, 40]])
    viewer.dims.set_current_step(0, 0)
    assert "on frame 7" in dock.size.value
    assert run(dock).reference == 7
    shapes.selected_data = {0}
    assert dock.request().settings.reference == 2
    dock.frames.exclude.value = "1-2"
    assert dock.request().settings.reference == 3
    dock.frames.first.value = 4
    assert "drawn on frame 2" in dock.size.value
    dock.frames.reference.value = "5"
    assert dock.request().settings.reference == 5


def test_a_shape_with_a_frame_axis_names_its_own_frame(dock, viewer, shot):
    viewer.add_image(shot.stack)
    dock.region.region.value = viewer.add_shapes([[[6, 4, 4], [6, 4, 30], [6, 30, 30], [6, 30, 4]]])
    assert dock.request().settings.reference == 6


def test_a_layer_of_beads_serves_as_the_psf(dock, viewer, source):
    picture = sp.samples.load_sample("beads").data[0]
    dock.optics.kind.value = "from a layer"
    dock.optics.kernel.value = viewer.add_image(picture, units=source.units[1:])
    request = dock.request()
    np.testing.assert_array_equal(request.settings.psf.kernel, sp.psf_from_beads(picture).kernel)
    np.testing.assert_array_equal(eval(request.expressions["psf"]), request.settings.psf.kernel)
