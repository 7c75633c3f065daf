import imagecodecs
import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
import zarr
from napari.components import ViewerModel
from napari.layers import Layer

from napari_subpixel import io
from napari_subpixel.data import lazy
from napari_subpixel.io import layers

FRAMES = np.random.default_rng(0).integers(0, 256, (11, 12, 14), np.uint8)


@pytest.fixture
def folder(tmp_path):
    for number, frame in enumerate(FRAMES):
        imageio.imwrite(tmp_path / (f"Shot {number}.PNG" if number % 2 else f"shot {number}.png"), frame)
    return tmp_path


def test_a_folder_is_read_in_natural_order_without_its_clutter(folder):
    for clutter in ("._shot 1.png", "notes.txt", "Thumbs.db"):
        (folder / clutter).write_text("not a picture")
    stack = io.read_stack(folder)
    assert stack.axes == ("frame", "y", "x")
    np.testing.assert_array_equal(stack.data, FRAMES)


def test_a_large_folder_reads_only_the_files_asked_for(folder, monkeypatch):
    monkeypatch.setattr(lazy, "SMALL_BYTES", 0)
    (folder / "shot 4.png").write_bytes(b"damaged")
    data = io.read_stack(folder).data
    np.testing.assert_array_equal(data[5:, 2:6], FRAMES[5:, 2:6])
    with pytest.raises(ValueError, match=r"shot 4\.png is damaged"):
        data[4]


@pytest.mark.parametrize(("name", "message"), [("thumb.png", r"thumb\.png is \(6, 7\)"), ("a.jpg", "mixes")])
def test_a_stray_picture_is_named(folder, name, message):
    imageio.imwrite(folder / name, FRAMES[0, ::2, ::2])
    with pytest.raises(ValueError, match=message):
        io.read_stack(folder)


def test_sixteen_bit_colour_pictures_keep_their_depth(tmp_path):
    deep = np.random.default_rng(0).integers(0, 65536, (2, 8, 9, 3), np.uint16)
    for number, frame in enumerate(deep):
        (tmp_path / f"{number}.png").write_bytes(imagecodecs.png_encode(frame))
    np.testing.assert_array_equal(io.read_stack(tmp_path).data, deep)


def test_a_folder_of_stacks_leaves_the_frame_axis_open(tmp_path):
    for number in range(2):
        tifffile.imwrite(
            tmp_path / f"{number}.tif", FRAMES, resolution=(1e5, 1e5), resolutionunit="CENTIMETER"
        )
    stack = io.read_stack(tmp_path)
    assert (stack.data.shape, stack.scale[-1]) == ((2, *FRAMES.shape), pytest.approx(0.1))
    assert io.guess_axes(stack.axes) == (None, None)


def test_gifs_are_grey_or_colour_as_they_look(tmp_path):
    colour = np.stack([FRAMES // 64 * 80, FRAMES // 128 * 200, 0 * FRAMES], axis=-1)
    for frames in (FRAMES, colour):
        imageio.imwrite(tmp_path / "a.gif", frames, is_batch=True)
        np.testing.assert_array_equal(io.read_stack(tmp_path / "a.gif").data, frames)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_gives_its_finest_level_without_padding_axes(tmp_path, zarr_format):
    group = zarr.open_group(tmp_path / "a.ome.zarr", mode="w", zarr_format=zarr_format).create_group("0")
    group.create_array("fine", data=FRAMES[:, None, None])
    group.create_array("coarse", data=FRAMES[:, None, None, ::2, ::2])
    space = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    steps = [
        {"type": "scale", "scale": [1, 1, 1, 90, 80]},
        {"type": "translation", "translation": [0, 0, 0, 5, 6]},
    ]
    pyramid = {
        "axes": [{"name": "t", "type": "time", "unit": "second"}, {"name": "c", "type": "channel"}, *space],
        "datasets": [{"path": "fine", "coordinateTransformations": steps}, {"path": "coarse"}],
        "coordinateTransformations": [{"type": "scale", "scale": [0.5, 1, 1, 1, 1]}],
    }
    group.attrs.update(
        {"multiscales": [pyramid]} if zarr_format == 2 else {"ome": {"multiscales": [pyramid]}}
    )
    stack = io.read_stack(tmp_path / "a.ome.zarr")
    assert (stack.name, stack.axes, stack.units) == ("a", ("time", "y", "x"), ("s", "nm", "nm"))
    assert (stack.scale, stack.translate) == ((0.5, 90, 80), (0, 5, 6))
    for key in np.s_[3:5, 2:, :9], np.s_[..., 4], np.s_[[1, 3]], np.s_[-1], np.s_[...]:
        np.testing.assert_array_equal(stack.data[key], FRAMES[key])
    assert ViewerModel().add_layer(Layer.create(*layers.layer_data(stack)[0])).multiscale


def test_plain_zarr_uses_its_dimension_names(tmp_path):
    zarr.create_array(tmp_path / "named", data=FRAMES, dimension_names=["y", "x", "t"])
    zarr.create_array(tmp_path / "bare.zarr", data=FRAMES)
    assert io.guess_axes(io.read_stack(tmp_path / "named").axes) == (2, None)
    assert io.guess_axes(io.read_stack(tmp_path / "bare.zarr").axes) == (0, None)


def test_a_zarr_group_of_several_images_lists_them(tmp_path):
    zarr.save_group(tmp_path / "a.zarr", left=FRAMES, right=FRAMES)
    with pytest.raises(ValueError, match="left, right"):
        io.read_stack(tmp_path / "a.zarr")


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.jpg", "a.mp4", "a.docx"])
def test_a_foreign_file_gets_one_line(tmp_path, name):
    (tmp_path / name).write_text("Dear colleague,\nthe stack is attached.\n" * 20)
    with pytest.raises(ValueError, match=rf"\ACannot read {name}: it [^\n]*\.\Z"):
        io.read_stack(tmp_path / name)


def test_a_stack_of_dark_frames_gives_its_mean_with_channels_last(tmp_path):
    darks = np.stack([FRAMES, FRAMES // 2], axis=1)
    tifffile.imwrite(tmp_path / "dark.tif", darks, imagej=True, metadata={"axes": "TCYX"})
    np.testing.assert_allclose(io.read_frame(tmp_path / "dark.tif"), darks.mean(0).transpose(1, 2, 0), 1e-6)
