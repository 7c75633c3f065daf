"""What a run puts in the viewer, and where."""

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Vectors
from scipy import ndimage

from napari_subpixel import Motion, Result, reconstruct
from napari_subpixel.gui import reconstruct_layer
from napari_subpixel.gui.pictures import DIAGNOSTICS, diagnostic
from napari_subpixel.gui.runs import latest_run
from napari_subpixel.samples import simulate
from napari_subpixel.series import Sliding

SPOT = np.array([17.3, 25.6])


@pytest.fixture(scope="module")
def spot_stack():
    rng = np.random.default_rng(0)
    shifts = np.vstack([[0, 0], rng.uniform(-1.5, 1.5, (9, 2))])
    rows, columns = np.indices((40, 48))
    frames = [np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 6) for y, x in SPOT + shifts]
    return (np.array(frames) + rng.normal(0, 0.002, (10, 40, 48))).astype(np.float32)


def world_centre(layer, picture):
    """Where the centre of the bright part of `picture`, a plane of `layer`, lies in the world."""
    centre = ndimage.center_of_mass(np.maximum(np.nan_to_num(picture) - 0.2 * np.nanmax(picture), 0))
    return np.array(layer.data_to_world((0, 0, *centre))[-2:])


def shown(layer, viewer):
    """The part of the layer's data that the sliders pick."""
    return np.asarray(layer.data)[tuple(np.rint(layer.world_to_data(viewer.dims.point)[:-2]).astype(int))]


def test_adds_the_result_its_edge_maps_and_its_shifts(viewer, source, shot):
    result = reconstruct_layer(viewer, source, 2)

    assert isinstance(result, Result)
    _, image, *maps, arrows = viewer.layers
    assert image.name == "stack x2"
    assert image.metadata["subpixel"] is result
    assert viewer.layers.selection.active is image
    np.testing.assert_array_equal(image.data, reconstruct(shot.stack, 2).image)
    assert (image.colormap.name, image.contrast_limits) == ("green", source.contrast_limits)
    assert [layer.name for layer in maps] == [f"stack edge weights {angle}°" for angle in (0, 90, 45, 135)]
    np.testing.assert_array_equal([layer.data for layer in maps], np.asarray(result.edge_weights))
    np.testing.assert_array_equal(arrows.data[:, 0, 0], range(10))
    np.testing.assert_allclose(arrows.data[:, 1, 1:], shot.shifts, atol=0.05)
    assert all(layer.units[-2:] == source.units[-2:] for layer in viewer.layers)
    assert viewer.dims.nsteps[0] == 10


def test_edge_maps_are_legible_for_any_range(viewer, shot):
    reconstruct_layer(viewer, viewer.add_image((shot.stack * 40000 + 5000).astype(np.uint16), name="a"))
    layer = viewer.layers["a edge weights 0°"]
    low, high = layer.contrast_limits
    colours = np.clip((layer.data - low) / (high - low), 0, 1) ** layer.gamma
    assert 0.3 < np.median(colours) < 0.9
    assert colours.std() > 0.1


@pytest.mark.parametrize(
    "geometry",
    [
        {"scale": (1, 0.2, 0.3), "translate": (0, 10, -5), "units": ("s", "um", "um")},
        {"scale": (2, -0.2, 0.3), "rotate": 30, "shear": (0, 0, 0.2)},
        {"affine": [[1, 0, 0, 0], [0, 0.5, 0.1, 7], [0, -0.2, 0.6, 3], [0, 0, 0, 1]]},
    ],
)
def test_a_spot_keeps_its_place_in_the_world(viewer, spot_stack, geometry):
    source = viewer.add_image(spot_stack, name="a", **geometry)
    reconstruct_layer(viewer, source, 3, region=np.s_[5:33, 9:45], motion="translation")
    run = latest_run(viewer)
    for title in DIAGNOSTICS:
        run.show(viewer, diagnostic(run.request, run.series, title=title, index=()))

    for title in ("x3", "enlarged reference", "aligned mean", "aligned stack"):
        layer = viewer.layers[f"a {title}"]
        centre = world_centre(layer, layer.data[-1] if layer.ndim == 3 else layer.data)
        np.testing.assert_allclose(source.world_to_data((0, *centre))[1:], SPOT, atol=0.05, err_msg=title)
    for layer in viewer.layers[1:]:
        assert layer.units[-2:] == source.units[-2:]
        if not isinstance(layer, Vectors):  # every picture tiles the region exactly
            corners = [(0, -0.5, -0.5), (0, *np.subtract(layer.data.shape[-2:], 0.5))]
            found = [source.world_to_data((0, *layer.data_to_world(one)[-2:]))[1:] for one in corners]
            np.testing.assert_allclose(found, [(4.5, 8.5), (32.5, 44.5)], atol=1e-6, err_msg=layer.name)
    start = viewer.layers["a shifts"].data_to_world(viewer.layers["a shifts"].data[0, 0])
    np.testing.assert_allclose(source.world_to_data(start), (0, 18.5, 26.5), atol=1e-6)


@pytest.mark.parametrize("labels", ["tzcyx", "ztcyx", "cztyx"])
def test_every_plane_follows_its_own_sliders(viewer, shot, labels):
    levels = 10.0 * np.arange(6).reshape(3, 2)
    data = shot.stack[:6, None, None, :24, :24] + levels[:, :, None, None]
    data = data.transpose(["tzcyx".index(label) for label in labels])
    source = viewer.add_image(data, name="a", axis_labels=tuple(labels))
    reconstruct_layer(viewer, source, shared_motion=True)

    assert viewer.dims.nsteps[:3] == data.shape[:3]
    for t, z, c in [(0, 0, 0), (5, 2, 0), (3, 1, 1)]:
        viewer.dims.set_point([labels.index(label) for label in "tzc"], (t, z, c))
        assert shown(viewer.layers["a x2"], viewer).mean() == pytest.approx(levels[z, c] + 0.5, abs=0.5)
        assert shown(viewer.layers["a edge weights 0°"], viewer).shape == (48, 48)
        starts = viewer.layers["a shifts"].data[:, 0, :3]
        assert (starts == viewer.dims.point[:3]).all(axis=1).sum() == 1


def test_frames_on_the_last_axis(viewer, shot):
    source = viewer.add_image(np.moveaxis(shot.stack, 0, -1), name="a", axis_labels=("y", "x", "t"))
    result = reconstruct_layer(viewer, source)
    np.testing.assert_array_equal(viewer.layers["a x2"].data[..., 7], result.image)
    np.testing.assert_allclose(viewer.layers["a x2"].scale, (0.5, 0.5, 1))


@pytest.mark.parametrize("channels", [3, 4])
def test_colour_in_is_colour_out(viewer, shot, channels):
    data = np.full((*shot.stack.shape, channels), 255, np.uint8)
    data[..., :3] = (shot.stack[..., None] * (250, 200, 100)).clip(0, 255)
    reconstruct_layer(viewer, viewer.add_image(data, rgb=True, name="a"))
    assert viewer.layers["a x2"].rgb
    assert viewer.layers["a x2"].contrast_limits == [0, 255]
    assert not viewer.layers["a edge weights 0°"].rgb


def test_a_pyramid_gives_its_finest_level(viewer, shot):
    source = viewer.add_image([shot.stack, shot.stack[:, ::2, ::2]], multiscale=True)
    assert reconstruct_layer(viewer, source).image.shape == (80, 96)


def test_a_huge_lazy_layer_is_read_only_where_chosen(viewer, shot):
    read = set()

    def chunk(block_id):
        read.add(block_id)
        return np.pad(shot.stack[block_id[0] % 10], ((0, 472), (0, 464)), mode="reflect")[None]

    chunks = ((1,) * 2000, (512,) * 4, (512,) * 4)
    data = da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.float32))
    source = viewer.add_image(data, contrast_limits=(0, 1), visible=False)
    read.clear()
    result = reconstruct_layer(viewer, source, frames=slice(20, 30), region=np.s_[4:36, 4:44])
    assert result.image.shape == (64, 80)
    assert read == {(frame, 0, 0) for frame in range(20, 30)}


def test_a_movie_lies_on_the_source_time_axis(viewer, shot):
    source = viewer.add_image(shot.stack, name="a", scale=(0.5, 1, 1), translate=(3, 0, 0))
    series = reconstruct_layer(viewer, source, sliding=Sliding(5, step=2), frames=slice(1, 10))
    movie = viewer.layers["a x2"]
    times = [movie.data_to_world((place, 0, 0))[0] for place in range(len(movie.data))]
    np.testing.assert_allclose(times, 3 + 0.5 * np.array(series.layout.times))
    assert viewer.dims.nsteps[0] == 10


def test_sibling_layers_each_get_a_result(viewer, source, shot):
    other = viewer.add_image(3 * shot.stack, name="other", colormap="magenta", blending="additive")
    other.scale, other.translate, other.units = source.scale, source.translate, source.units
    series = reconstruct_layer(viewer, source, siblings=[other], shared_motion=True)
    layer = viewer.layers["other x2"]
    assert (layer.colormap.name, layer.blending) == ("magenta", "additive")
    assert layer.data.mean() == pytest.approx(3 * series.image.mean(), rel=0.02)


def test_dense_motion_becomes_a_field_of_arrows(viewer, source, shot):
    field = np.zeros((10, 2, 4, 4), np.float32)
    field[:] = -shot.shifts[:, :, None, None]
    motion = Motion("dense", np.tile(np.eye(3), (10, 1, 1)), field, (-30.0, -30.0), 36.0)
    reconstruct_layer(viewer, source, motion=motion)
    arrows = viewer.layers["stack motion"].data
    assert len(arrows) > 10 * 50
    np.testing.assert_allclose(arrows[:, 1, 1:], shot.shifts[arrows[:, 0, 0].astype(int)], atol=1e-3)

    reconstruct_layer(viewer, source, motion="translation")
    assert "stack motion" not in viewer.layers


def test_tang_shows_its_fields(viewer, shot):
    reconstruct_layer(viewer, viewer.add_image(shot.stack[:4, :24, :24], name="a"), method="tang")
    assert viewer.layers["a motion"].visible


def test_unnamed_axes_must_be_chosen(viewer):
    with pytest.raises(ValueError, match="Give frame_axis"):
        reconstruct_layer(viewer, viewer.add_image(np.zeros((5, 6, 32, 32))))


def test_a_blank_layer_with_a_sibling_is_explained():
    viewer, stack = ViewerModel(), simulate(shape=(32, 36), frames=6).stack
    blank, sibling = viewer.add_image(0 * stack, name="dark"), viewer.add_image(stack)
    with pytest.raises(ValueError, match="dark is blank"):
        reconstruct_layer(viewer, blank, siblings=[sibling])
