"""A file's transfer curve is followed, and a scientific camera's counts are left alone."""

import struct
from dataclasses import replace

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

import napari_subpixel as sp
from napari_subpixel import io
from napari_subpixel.data.gamma import curve_for, decoded, encoded
from napari_subpixel.io.video_reader import ACCURATE
from napari_subpixel.samples import simulate

ROWS, COLUMNS = np.mgrid[:32, :48]
COLOUR = np.stack([60 + 3 * COLUMNS, 200 - 4 * ROWS, 128 + 60 * np.sin(COLUMNS / 4)], -1).astype(np.uint8)
GREY = COLOUR[..., :1].repeat(3, axis=-1)
TINTED = GREY * np.uint8([0, 1, 0])


def chunk(name, content):
    info = PngImagePlugin.PngInfo()
    info.add(name, content)
    return {"pnginfo": info}


def profile(gamma):
    primaries = (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)
    return imagecodecs.cms_profile("rgb", whitepoint=(0.3127, 0.329, 1), primaries=primaries, gamma=gamma)


@pytest.mark.parametrize(
    ("name", "pixels", "options", "expected"),
    [
        ("a.png", GREY[..., 0], {}, 1),
        ("a.png", COLOUR, {}, 1),
        ("a.bmp", COLOUR, {}, 1),
        ("a.png", COLOUR, chunk(b"sRGB", b"\0"), "srgb"),
        ("a.png", GREY[..., 0], chunk(b"gAMA", struct.pack(">I", 45455)), 2.2),
        ("a.png", COLOUR, chunk(b"gAMA", struct.pack(">I", 0)), 1),
        ("a.png", COLOUR, {"icc_profile": profile(1.8)}, 1.8),
        ("a.jpg", COLOUR, {}, "srgb"),
        ("a.jpg", COLOUR, {"icc_profile": profile(1.0)}, 1),
        ("a.jpg", COLOUR, {"icc_profile": b"damaged"}, "srgb"),
        ("a.jpg", GREY, {}, 1),
        ("a.jpg", TINTED, {}, 1),
        ("a.gif", COLOUR, {}, "srgb"),
        ("a.tif", COLOUR, {}, 1),
        ("a.tif", COLOUR, {"icc_profile": imagecodecs.cms_profile("srgb")}, "srgb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_picture_and_its_folder(tmp_path, name, pixels, options, expected):
    for prefix in "12":
        Image.fromarray(pixels).save(tmp_path / f"{prefix}{name}", **options)
    assert io.read_stack(tmp_path / f"1{name}").gamma == expected
    assert name == "a.gif" or io.read_stack(tmp_path).gamma == expected


def record(path, pixels, code=2, codec="libx264"):
    with av.open(path, "w") as container:
        lossless = {"qp": "0", "x264-params": "chromaloc=1"}  # where `reformat` puts the chroma
        stream = container.add_stream(codec, 25, options=lossless if codec == "libx264" else {})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt, context.color_trc = *pixels.shape[:2], "yuv420p", code
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p", interpolation=ACCURATE)
        container.mux([*stream.encode(frame), *stream.encode()])
    return io.read_stack(path)


@pytest.mark.parametrize(
    ("name", "pixels", "options", "expected"),
    [
        ("a.mp4", COLOUR, {}, "bt709"),
        ("a.mp4", GREY, {}, 1),
        ("a.mp4", TINTED, {}, 1),
        ("a.mp4", GREY, {"code": 1}, "bt709"),
        ("a.mp4", COLOUR, {"code": 13}, "srgb"),
        ("a.mp4", COLOUR, {"code": 8}, 1),
        ("a.avi", COLOUR, {"codec": "mpeg4"}, 1),
        ("a.mkv", COLOUR, {"codec": "ffv1"}, 1),
    ],
)
def test_a_video(tmp_path, name, pixels, options, expected):
    assert record(tmp_path / name, pixels, **options).gamma == expected


def test_video_is_decoded_with_smooth_chroma_and_no_bias(tmp_path):
    error = record(tmp_path / "a.mp4", COLOUR).data[0] - COLOUR.astype(float)
    assert abs(error.mean()) < 0.2 and error.std() < 1


def test_a_gif_has_its_frame_rate(tmp_path):
    first, *others = (Image.fromarray(np.roll(COLOUR, shift, 1)) for shift in range(3))
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, duration=[900, 50, 50])
    stack = io.read_stack(tmp_path / "a.gif")
    assert (stack.scale[0], stack.units[0]) == (0.05, "s")


@pytest.mark.parametrize(("name", "middle"), [("srgb", 0.2140), ("bt709", 0.2597)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_curves_are_the_standards_and_invert(name, middle, dtype):
    curve, white = curve_for(name, np.zeros(1, dtype)), np.iinfo(dtype).max
    assert decoded(np.array([0, 0.5, 1]) * white, curve) / white == pytest.approx([0, middle, 1], abs=1e-4)
    values = np.linspace(-0.1, 1.2, 999) * white
    np.testing.assert_allclose(encoded(decoded(values, curve), curve), values, atol=1e-5 * white)


def test_a_run_follows_the_file_unless_told_otherwise(tmp_path):
    shot = simulate(shape=(32, 32), frames=8, noise=0.002)
    pixels = np.rint(255 * shot.stack.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
    io.write_stack(tmp_path / "a.tif", replace(io.Stack.plain(pixels, ("time", "y", "x")), gamma="srgb"))
    stack = io.read_stack(tmp_path / "a.tif")
    found, linear = sp.reconstruct(stack), sp.reconstruct(stack, gamma=1)
    assert any("sRGB" in note for note in found.notes) and not any("sRGB" in note for note in linear.notes)
    np.testing.assert_array_equal(found.image, sp.reconstruct(pixels, gamma="srgb").image)
    np.testing.assert_array_equal(linear.image, sp.reconstruct(pixels).image)
    assert "gamma='srgb'" in io.python_script(found, "pixels")
    assert np.isfinite(found.uncertainty).all()
    io.write_image(tmp_path / "b.tif", found, stack)
    assert "gamma = 'srgb'" in tifffile.tiffcomment(tmp_path / "b.tif")


@pytest.mark.parametrize("gamma", ["srgb", "rec2020"])
def test_a_curve_that_cannot_be_applied_is_refused(gamma):
    with pytest.raises(ValueError, match="gamma"):
        sp.reconstruct(np.zeros((4, 16, 16)), gamma=gamma)
