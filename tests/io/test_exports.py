from dataclasses import replace

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from scipy import ndimage

import napari_subpixel as sp
from napari_subpixel import io
from napari_subpixel.io import layers
from napari_subpixel.samples import SAMPLES, load_sample, scenes, simulate
from napari_subpixel.series import Sliding, reconstruct_series

SHOT = simulate(shape=(32, 36), frames=8)
SOURCE = io.Stack(SHOT.stack, ("time", "y", "x"), (2, 0.2, 0.3), ("s", "µm", "µm"), "leaves", (0, 10, -5))


@pytest.fixture(scope="module")
def result():
    return sp.reconstruct(SHOT.stack, 2, psf=0.3, exclude=[5])


def world_centre(stack, picture):
    weights = np.clip(picture - 0.1 * picture.max(), 0, None)
    return np.array(ndimage.center_of_mass(weights)) * stack.scale[-2:] + stack.translate[-2:]


def test_a_spot_keeps_its_place_in_the_world(tmp_path):
    def spot(canvas, rng):
        sheet = canvas.sheet()
        sheet.disc((17.3, 20.6), 2.5, 1.0)
        return sheet.pixels

    shot = simulate(spot, (32, 36), frames=8, psf=1, noise=0.002)
    found = sp.reconstruct(shot.stack, 3, psf=0.8, shifts=shot.shifts, region=np.s_[6:30, 9:33])
    io.write_image(tmp_path / "a.ome.tif", found, SOURCE)
    saved = io.read_stack(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(saved.data, found.image)
    assert (saved.scale, saved.units) == (pytest.approx((0.2 / 3, 0.1)), ("µm", "µm"))
    np.testing.assert_allclose(
        world_centre(saved, saved.data), world_centre(SOURCE, shot.stack[0]), atol=0.01
    )


def test_the_file_records_the_settings(tmp_path, result):
    io.write_image(tmp_path / "a.tif", result)
    image = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "a.tif"))["OME"]["Image"]
    assert {"factor = 2", "psf = 0.3", "exclude = [5]", *result.notes} <= set(
        image["Description"].splitlines()
    )


def test_edge_weights_are_four_named_channels(tmp_path, result):
    io.write_edge_weights(tmp_path / "a.tif", result, SOURCE)
    saved = io.read_stack(tmp_path / "a.tif")
    np.testing.assert_array_equal(saved.data, np.asarray(result.edge_weights))
    assert saved.channel_names == ("0 degrees", "90 degrees", "45 degrees", "135 degrees")
    assert saved.scale[1:] == (0.1, 0.15)


def test_shifts_come_back_from_their_table(tmp_path, result):
    io.write_shifts(tmp_path / "a.csv", result)
    np.testing.assert_allclose(io.read_shifts(tmp_path / "a.csv"), result.shifts, atol=1e-6)
    assert result.calibration.left_out[5] in (tmp_path / "a.csv").read_text()


def test_a_movie_keeps_its_times(tmp_path):
    movie = reconstruct_series(SHOT.stack, frames=slice(2, 8), sliding=Sliding(4, step=3))
    io.write_image(tmp_path / "a.tif", movie, SOURCE)
    saved = io.read_stack(tmp_path / "a.tif")
    assert (saved.axes[0], saved.scale[0], saved.units[0], saved.translate[0]) == ("time", 6, "s", 4)
    np.testing.assert_array_equal(saved.data, movie.image)


def test_integers_are_rounded_and_clipped(tmp_path):
    pixels = np.array([[-3.2, 0.6, 1.4, 65535.4, 7e4, np.nan]], np.float32)
    io.write_stack(tmp_path / "a.tif", io.Stack.plain(pixels, "yx"), dtype="uint16")
    assert tifffile.imread(tmp_path / "a.tif").tolist() == [[0, 1, 1, 65535, 65535, 0]]


@pytest.mark.parametrize(
    "axes",
    [
        "z y x channel",
        "time y x colour",
        "position time z y x channel",
        "time position z channel y x",
        "channel time position z y x",
        "channel plane y x",
        "one other y x",
        "position y x",
        "position one time other y x",
        "channel position time y x",
    ],
)
def test_any_axes_can_be_written(tmp_path, axes):
    names = axes.split()
    shape = [3 if name == "colour" else 4 + axis for axis, name in enumerate(names)]
    pixels = np.random.default_rng(0).random(shape, np.float32)
    io.write_stack(tmp_path / "a.tif", io.Stack.plain(pixels, names))
    saved = io.read_stack(tmp_path / "a.tif")
    order = [shape.index(size) for size in saved.data.shape]
    np.testing.assert_array_equal(saved.data, pixels.transpose(order))
    for axis, name in zip(order, saved.axes, strict=True):
        assert name == names[axis] or names[axis] in ("plane", "one", "other")


def test_names_stay_text(tmp_path):
    names = ('<a> & "b" {0}', "488 µm\x01")
    stack = replace(io.Stack.plain(np.zeros((2, 4, 5)), ["channel", "y", "x"], names[0]), channel_names=names)
    io.write_stack(tmp_path / "a.tif", stack, description="</Description>")
    assert io.read_stack(tmp_path / "a.tif").channel_names == (names[0], "488 µm ")


@pytest.mark.parametrize("writer", ["write_image", "write_edge_weights", "write_shifts", "write_calibration"])
def test_nothing_is_replaced_unasked(tmp_path, result, writer):
    path, value = tmp_path / "precious", result.calibration if writer == "write_calibration" else result
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="precious exists already"):
        getattr(io, writer)(path, value)
    assert path.read_text() == "mine"
    getattr(io, writer)(path, value, overwrite=True)
    assert path.read_bytes() != b"mine"
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    class Interrupted:
        shape, dtype = SHOT.stack.shape, SHOT.stack.dtype

        def __getitem__(self, key):
            if key[0] == 3:
                raise KeyboardInterrupt
            return SHOT.stack[key]

    (tmp_path / "a.tif").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        io.write_stack(tmp_path / "a.tif", replace(SOURCE, data=Interrupted()), overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "settings",
    [
        {"frames": slice(1, None), "region": np.s_[2:30, np.int64(4) :], "strength": np.float64(1.3)},
        {"shifts": np.vstack([SHOT.shifts[:-1], [np.nan, np.nan]]), "psf": np.full(8, 0.3), "exclude": (2,)},
        {"method": sp.Sar(iterations=2), "psf": sp.GaussianPSF((0.3, 0.4)), "factor": 1},
        {"sliding": Sliding(4, step=4), "mask": SHOT.stack[0] > 0.2},
    ],
)
def test_the_script_repeats_the_run(tmp_path, settings):
    path = tmp_path / "it's 5 µm.tif"
    io.write_stack(path, SOURCE)
    stack = io.read_stack(path)
    found = reconstruct_series(stack.data, **settings)
    exec(io.python_script(found, io.source_expression(stack)), names := {})
    np.testing.assert_array_equal(names["result"].image, found.image)


def test_the_script_names_what_it_cannot_spell_out():
    frames = simulate(scenes.cells, (70, 70), frames=4).stack
    found = sp.reconstruct(frames, dark=np.full((70, 70), 0.01), mask=np.ones((70, 70), bool))
    script = io.python_script(found, "frames", arrays={"mask": "np.ones((70, 70), bool)"})
    assert len(script) < 500
    exec(script, names := {"frames": frames, "previous": found})
    np.testing.assert_array_equal(names["result"].image, found.image)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_layer_keeps_its_calibration_through_napari(tmp_path, name):
    sample = load_sample(name)
    ((data, state, _),) = layers.layer_data(sample)
    layer = ViewerModel().add_image(data, **state)
    (path,) = layers.write_layer(str(tmp_path / "a.ome.tif"), *layer.as_layer_data_tuple()[:2])
    ((data, saved, _),) = layers.get_reader(path)(path)
    np.testing.assert_array_equal(data, sample.data)
    assert all(saved[key] == state[key] for key in ("scale", "units", "rgb"))
    assert saved["metadata"]["channel_names"] == sample.channel_names


def test_the_reader_declines_what_is_not_ours(tmp_path):
    (tmp_path / "points.csv").touch()
    assert layers.get_reader(str(tmp_path / "points.csv")) is None
    assert layers.get_reader(str(tmp_path)) is None


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float16", ">u2"])
def test_types_that_ome_lacks_are_saved_without_loss(tmp_path, dtype):
    pixels = (np.abs(SHOT.stack) * 1000).astype(dtype)
    io.write_stack(tmp_path / "a.ome.tif", replace(SOURCE, data=pixels))
    np.testing.assert_array_equal(io.read_stack(tmp_path / "a.ome.tif").data, pixels)
