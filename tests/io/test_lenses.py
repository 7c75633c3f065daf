"""What the user and the file say of the scene, the camera and the lens reaches the core."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
import zarr
from napari.layers import Layer

import napari_subpixel as sp
from napari_subpixel.cli.arguments import Arguments
from napari_subpixel.cli.parser import build_parser
from napari_subpixel.io.layers import layer_data, stack_from_layer
from napari_subpixel.io.script import source_expression, stack_expression
from napari_subpixel.run.job import Job
from napari_subpixel.run.reuse import reusable_calibrations
from napari_subpixel.samples import simulate

PIXELS = np.zeros((4, 2, 16, 16), np.uint16)
GREEN, RED = 'EmissionWavelength="500"', 'EmissionWavelength="0.625" EmissionWavelengthUnit="&#181;m"'


def ome_xml(aperture="1.25", first=GREEN, size='PhysicalSizeX="0.1" PhysicalSizeY="0.1"'):
    return f"""<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">
    <Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="0.3"/>
    <Objective ID="Objective:1" LensNA="{aperture}"/></Instrument>
    <Image ID="Image:0"><ObjectiveSettings ID="Objective:1"/><Pixels ID="Pixels:0" DimensionOrder="XYCZT"
    Type="uint16" SizeX="16" SizeY="16" SizeC="2" SizeZ="1" SizeT="4" {size}>
    <Channel ID="Channel:0:0" {first}/><Channel ID="Channel:0:1" {RED}/><TiffData/></Pixels></Image></OME>"""


@pytest.fixture
def recorded(tmp_path):
    def read(**changes):
        path = tmp_path / "in.ome.tif"
        tifffile.imwrite(path, PIXELS, description=ome_xml(**changes), metadata=None)
        return sp.io.read_stack(path)

    return read


def cutoffs(stack, siblings=(), channel_axis=1, **settings):
    """Of each plane."""
    job = Job(stack, sp.Settings(channel_axis=channel_axis, **settings), siblings=siblings)
    lenses = [job.known_of(plane).lenses for plane in job.planes]
    return [own and [lens and round(lens.cutoff, 6) for lens in own] for own in lenses]


def test_each_channel_plane_and_sibling_has_its_lens(recorded):
    stack = recorded()
    assert cutoffs(stack) == [[0.5, 0.4]]
    assert cutoffs(stack, channel_axis=None) == [[0.5], [0.4]]
    assert cutoffs(stack.at({1: 1}), [stack.at({1: 0})], None) == [[0.4], [0.5]]
    assert cutoffs(stack, psf=0.5) == [None]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        *(({"aperture": text}, None) for text in ("0", "-1", "63", "NaN", "n/a")),
        *(({"first": f'EmissionWavelength="{text}"'}, [None, 0.4]) for text in ("0", "0.5", "")),
        ({"first": f'{GREEN} AcquisitionMode="STED"'}, [None, 0.4]),
        ({"first": f'{GREEN} AcquisitionMode="SpinningDiskConfocal"'}, [1.0, 0.4]),
        ({"size": ""}, None),
        ({"size": 'PhysicalSizeX="1e-7" PhysicalSizeY="1e-7"'}, None),
    ],
)
def test_only_a_lens_that_limits_the_detail_counts(recorded, changes, expected):
    assert cutoffs(recorded(**changes)) == [expected]


def test_a_layer_keeps_the_lenses_and_its_script_does_too(recorded):
    layer = Layer.create(*layer_data(read := recorded())[0])
    layer.scale = 1, 1, 0.2, 0.2
    stack = stack_from_layer(*layer.as_layer_data_tuple()[:2])
    repeated = eval(stack_expression(source_expression(read), stack))
    assert cutoffs(stack) == cutoffs(repeated) == [[1.0, 0.8]]


def test_a_converted_store_has_its_lenses(recorded, tmp_path):
    image = zarr.create_group(store := tmp_path / "in.zarr").create_group("0")
    image.create_array("0", data=PIXELS)
    axes = [{"name": "t"}, {"name": "c"}, *({"name": name, "unit": "nanometer"} for name in "yx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 100, 100]}]}
    image.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    zarr.create_group(store / "OME")
    (store / "OME" / "METADATA.ome.xml").write_text(ome_xml())
    assert cutoffs(sp.io.read_stack(store)) == cutoffs(sp.io.read_stack(store / "0")) == [[0.5, 0.4]]
    (store / "OME" / "METADATA.ome.xml").write_text(ome_xml()[:99])
    assert sp.io.read_stack(store).lenses == ()


def test_a_zeiss_file_has_a_confocal_lens_and_its_pixel_size(tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "in.lsm", PIXELS, metadata={"axes": "TCYX"})
    lsm = {"ScanInformation": {"Objective": "Plan-Neofluar 40x/1.25 Oil"}, "VoxelSizeX": 1e-7}
    lsm |= {"VoxelSizeY": 1e-7, "ChannelWavelength": np.array([[4.9e-7, 5.1e-7], [0, 0]])}
    monkeypatch.setattr(tifffile.TiffFile, "lsm_metadata", lsm)
    assert cutoffs(sp.io.read_stack(path)) == [[1.0, None]]


@pytest.mark.parametrize(
    ("name", "count", "asked", "expected"),
    [("channel", 3, None, True), ("colour", 3, None, None), ("q", 4, None, None), ("q", 2, None, True),
     ("channel", 3, False, False), ("colour", 3, True, True)],
)  # fmt: skip
def test_stains_follow_the_name_and_the_count(name, count, asked, expected):
    stack = sp.io.Stack.plain(np.zeros((5, 16, 16, count)), ("time", "y", "x", name))
    assert Job(stack, sp.Settings(channel_axis=-1, stains=asked)).known.stains is expected


def test_colours_stored_as_planes_are_not_taken_for_stains(tmp_path):
    pixels = np.zeros((5, 3, 16, 16), np.uint8)
    tifffile.imwrite(path := tmp_path / "in.tif", pixels, photometric="rgb", planarconfig="separate")
    assert Job(sp.io.read_stack(path), sp.Settings(channel_axis=1)).known.stains is None


def test_the_command_passes_on_the_scene_and_the_camera(recorded):
    words = ["reconstruct", "in.tif", "--emission", "--no-stains", "--offset", "100", "--gain", "2.5"]
    known = Arguments(build_parser().parse_args(words)).job_for(recorded()).known
    assert (known.emission, known.stains, known.offset, known.gain) == (True, False, 100, 2.5)


@pytest.mark.parametrize(
    "bad",
    [
        {"emission": "yes"},
        {"stains": 2},
        {"gain": 0},
        {"offset": np.nan},
        {"offset": 1, "dark": PIXELS},
    ],
)
def test_bad_values_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sp.Settings(**bad)


def test_a_calibration_is_not_reused_for_another_scene_camera_or_lens():
    pixels = simulate(shape=(24, 24), frames=6).stack
    stack = sp.io.Stack(pixels, ("time", "y", "x"), (1, 300, 300), ("s", "nm", "nm"), "in")
    earlier = sp.reconstruct_series(stack)
    assert reusable_calibrations(earlier, Job(stack, sp.Settings()))
    for change in ({"emission": True}, {"stains": False}, {"offset": 1}, {"gain": 2}):
        assert not reusable_calibrations(earlier, Job(stack, sp.Settings(**change)))
    assert not reusable_calibrations(earlier, Job(replace(stack, lenses=(sp.Lens(1, 500),)), sp.Settings()))
