import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile

from napari_subpixel import io
from napari_subpixel.data import lazy
from napari_subpixel.io import tiff_reader

HYPERSTACK = np.random.default_rng(0).integers(0, 60000, (5, 3, 2, 34, 40), np.uint16)
FRAMES = HYPERSTACK[:, 0, 0]


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(tiff_reader, "SMALL_BYTES", 0)
    return request.param


@pytest.mark.parametrize("unit", ["micron", "um", "\\u00B5m", "Microns"])
def test_imagej_keeps_axes_and_pixel_size(tmp_path, unit):
    metadata = {"axes": "TZCYX", "unit": unit, "spacing": 0.5, "finterval": 2.5, "tunit": "min"}
    tifffile.imwrite(tmp_path / "A.TIF", HYPERSTACK, imagej=True, resolution=(5, 4), metadata=metadata)
    stack = io.read_stack(tmp_path / "A.TIF")
    assert (stack.name, stack.axes) == ("A", ("time", "z", "channel", "y", "x"))
    assert stack.scale == pytest.approx((2.5, 0.5, 1, 0.25, 0.2))
    assert stack.units == ("min", "µm", "pixel", "µm", "µm")


def test_ome_sizes_are_micrometres_unless_they_say_otherwise(tmp_path):
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.3, "PhysicalSizeZ": 400, "PhysicalSizeZUnit": "nm"}
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["GFP", "RFP"]}, **sizes}
    tifffile.imwrite(tmp_path / "a.ome.tif", HYPERSTACK, metadata=metadata)
    stack = io.read_stack(tmp_path / "a.ome.tif")
    assert (stack.name, stack.channel_names) == ("a", ("GFP", "RFP"))
    assert stack.scale == (1, 400, 1, 0.3, 0.2)
    assert stack.units == ("pixel", "nm", "pixel", "µm", "µm")


@pytest.mark.parametrize(("unit", "density", "step"), [("INCH", 72, 1), ("CENTIMETER", 20000, 0.5)])
def test_dots_per_inch_are_no_pixel_size(tmp_path, unit, density, step):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES, resolution=(density, density), resolutionunit=unit)
    assert io.read_stack(tmp_path / "a.tif").scale == pytest.approx((1, step, step))


LAYOUTS = {
    "imagej": {"imagej": True, "byteorder": ">", "metadata": {"axes": "TZCYX"}},
    "imagej beyond 4 GB": {"imagej": True, "truncate": True, "metadata": {"axes": "TZCYX"}},
    "ome": {"ome": True, "bigtiff": True, "metadata": {"axes": "TZCYX"}},
    "lzw": {"compression": "lzw", "rowsperstrip": 8, "photometric": "minisblack"},
    "tiled": {"tile": (16, 16), "compression": "zlib", "photometric": "minisblack"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pixels_to_threads_and_processes(tmp_path, layout, size):
    tifffile.imwrite(tmp_path / "a.tif", HYPERSTACK, **LAYOUTS[layout])
    data = io.read_stack(tmp_path / "a.tif").data
    assert isinstance(data, lazy.LazyArray) == (size == "large")
    keys = [(2, 1, 0, slice(3, 20), slice(17, 35)), (..., 7), -1, (slice(None, None, -2), 0), ([4, 1],)]
    with ThreadPoolExecutor(4) as pool:
        for key, pixels in zip(keys * 3, pool.map(data.__getitem__, keys * 3), strict=True):
            np.testing.assert_array_equal(pixels, HYPERSTACK[key])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data)), HYPERSTACK)


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"compression": "zlib"}])
def test_frames_that_were_appended_one_by_one_form_a_stack(tmp_path, options, size):
    for frame in FRAMES:
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True, **options)
    stack = io.read_stack(tmp_path / "a.tif")
    assert stack.axes == ("frame", "y", "x")
    np.testing.assert_array_equal(stack.data, FRAMES)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
@pytest.mark.parametrize("parts", [[FRAMES[:, None]], [FRAMES[..., None]], FRAMES[:, None]])
def test_axes_of_length_one_are_dropped(tmp_path, parts, options, size):
    for part in parts:
        tifffile.imwrite(tmp_path / "a.tif", part, append=True, **options)
    stack = io.read_stack(tmp_path / "a.tif")
    assert stack.axes == ("frame", "y", "x")
    np.testing.assert_array_equal(stack.data, FRAMES)


def test_positions_are_all_kept_and_a_thumbnail_is_not(tmp_path, size):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(FRAMES[0, ::4, ::4])
        for position in range(2):
            tiff.write(HYPERSTACK[:, position, 0], metadata={"axes": "TYX", "PhysicalSizeX": 0.1})
    stack = io.read_stack(tmp_path / "a.ome.tif")
    assert (stack.axes, stack.scale[-1]) == (("position", "time", "y", "x"), 0.1)
    np.testing.assert_array_equal(stack.data[1], HYPERSTACK[:, 1, 0])


def test_three_grey_frames_are_not_colour(tmp_path, size):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES[:3], photometric="rgb", planarconfig="separate")
    stack = io.read_stack(tmp_path / "a.tif")
    assert io.guess_axes(stack.axes) == (0, None)
    np.testing.assert_array_equal(stack.data[1], FRAMES[1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_cut_anywhere_is_refused_or_whole(tmp_path, layout, size):
    tifffile.imwrite(tmp_path / "whole.tif", HYPERSTACK, **LAYOUTS[layout])
    content, refused = (tmp_path / "whole.tif").read_bytes(), 0
    for length in [0, 5, 8, 100, *np.linspace(300, len(content) - 300, 12, dtype=int), len(content) - 20]:
        (tmp_path / "cut.tif").write_bytes(content[:length])
        try:
            data = io.read_stack(tmp_path / "cut.tif").data
        except ValueError as error:
            assert str(error).startswith("Cannot read cut.tif: it ") and "\n" not in str(error)
            refused += 1
        else:
            np.testing.assert_array_equal(data, HYPERSTACK)
    assert refused >= 16


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("TZCYX", (0, 2)),
        ("ZTYX", (1, None)),
        ("CZYX", (1, 0)),
        ("YXT", (2, None)),
        ("CYX", (None, 0)),
        (["-3", "-2", "-1", "colour"], (0, 3)),
        (["0", "1", "2", "3"], (None, None)),
        (["y", "x", "colour"], (None, 2)),
    ],
)
def test_axes_are_guessed_only_where_there_is_no_choice(labels, expected):
    assert io.guess_axes(labels) == expected


def test_a_named_frame_axis_is_not_taken_for_channels():
    assert io.guess_axes("CYX", frame_axis=0) == (0, None)


def test_an_ome_tiff_in_several_files_is_one_stack(tmp_path, size):
    planes = "".join(
        f'<TiffData FirstT="{time}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{time}.ome.tif">urn:uuid:{time}</UUID></TiffData>'
        for time in range(5)
    )
    for time, frame in enumerate(FRAMES):
        description = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{time}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" '
            f'SizeX="40" SizeY="34" SizeC="1" SizeZ="1" SizeT="5">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{time}.ome.tif", frame, description=description, metadata=None)
    for path in (tmp_path, tmp_path / "2.ome.tif"):
        np.testing.assert_array_equal(io.read_stack(path).data, FRAMES)
