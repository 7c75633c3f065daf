import pickle
import struct

import av
import numpy as np
import pytest

from napari_subpixel import io
from napari_subpixel.io import video_reader
from napari_subpixel.io.video_reader import ACCURATE
from napari_subpixel.samples import simulate

SHIFTS = np.arange(30)[:, None] * [0.4, 0.9]
GREY = (255 * simulate(shape=(32, 48), shifts=SHIFTS, noise=0).stack).astype(np.uint8)
COLOUR = np.stack([GREY, GREY // 2, 255 - GREY], axis=-1)
FORMS = [
    ("a.mp4", "libx264"),
    ("a.MOV", "mpeg4"),
    ("a.mkv", "libx264"),
    ("a.avi", "mpeg4"),
    ("a.avi", "libx264"),
    ("a.avi", "mjpeg"),
    ("a.mts", "libx264"),
]


def record(path, codec, frames=COLOUR, source="rgb24", stored="yuv420p", times=range(30), rotation=0):
    options = {"movflags": "faststart"} if path.suffix.lower() in (".mp4", ".mov") else {}
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25, options={} if codec in ("mjpeg", "ffv1") else {"bf": "2"})
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt, stream.gop_size = "yuvj420p" if codec == "mjpeg" else stored, 7
        if rotation:
            stream.set_display_rotation(rotation)
        for time, pixels in zip(times, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, source)
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def played(path):
    with av.open(path) as container:
        frames = container.decode(video=0)
        return np.stack([one.to_ndarray(format="rgb24", interpolation=ACCURATE) for one in frames])


@pytest.mark.parametrize(("name", "codec"), FORMS)
def test_any_frame_equals_the_one_that_playing_gives(tmp_path, name, codec):
    path = record(tmp_path / name, codec)
    stack, expected = io.read_stack(path), played(path)
    assert (stack.data.shape, stack.axes) == (COLOUR.shape, ("time", "y", "x", "colour"))
    assert (stack.scale[0], stack.units[0]) == (pytest.approx(0.04), "s")
    for index in np.random.default_rng(0).permutation(30):
        np.testing.assert_array_equal(stack.data[index, 5:20], expected[index, 5:20])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack.data)), expected)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_dropped_frames_are_no_damage(tmp_path, name):
    path = record(tmp_path / name, "mjpeg", times=[*range(10), *range(25, 45)])
    np.testing.assert_array_equal(io.read_stack(path).data[::-1], played(path)[::-1])


def test_only_the_frames_after_a_keyframe_are_decoded(tmp_path, monkeypatch):
    decoded, decode = [], video_reader._Decoder._decode
    monkeypatch.setattr(
        video_reader._Decoder, "_decode", lambda *args: (decoded.append(f[0]) or f for f in decode(*args))
    )
    io.read_stack(record(tmp_path / "a.mp4", "libx264")).data[27:]
    assert decoded[-3:] == [27, 28, 29]
    assert len(decoded) <= 1 + 7 + 2


def test_a_phone_held_upright_gives_upright_frames(tmp_path):
    turned = io.read_stack(record(tmp_path / "a.mp4", "mpeg4", rotation=-90)).data[3]
    level = io.read_stack(record(tmp_path / "b.mp4", "mpeg4")).data[3]
    np.testing.assert_array_equal(turned, np.rot90(level, -1))


def test_sixteen_bit_grey_is_kept(tmp_path):
    deep = GREY.astype(np.uint16) * 251
    path = record(tmp_path / "a.mkv", "ffv1", deep, "gray16le", "gray16le")
    np.testing.assert_array_equal(io.read_stack(path).data, deep)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mpeg4"), ("a.avi", "mjpeg"), ("a.mkv", "mjpeg")])
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_cut_video_is_refused(tmp_path, name, codec, share):
    path = record(tmp_path / name, codec)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"Cannot read {name}: it "):
        io.read_stack(path)


def test_a_sixteen_bit_colour_mosaic_keeps_its_depth(tmp_path):
    red_first, depth = 8, 16
    header = struct.pack("<14s7i136x", b"LUCAM-RECORDER", 0, red_first, 0, 48, 32, depth, 5)
    (tmp_path / "a.ser").write_bytes(header + np.full((5, 32, 48), 1003, "<u2").tobytes())
    stack = io.read_stack(tmp_path / "a.ser")
    assert (stack.shape, stack.data.dtype, stack.cfa) == ((5, 32, 48), np.uint16, "RGGB")
    assert np.unique(stack.data).tolist() == [1003]
