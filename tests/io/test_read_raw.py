import pickle
import struct

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

import napari_subpixel as sp
from napari_subpixel import io
from napari_subpixel.data.mosaic import ORDERS, filters
from napari_subpixel.io.layers import get_reader

SHAPE = 48, 64
COLOUR = np.array([900, 2000, 1300], np.uint16)


def mosaic(cfa, shape=SHAPE):
    return np.tensordot(COLOUR, filters(cfa, shape), 1).astype(np.uint16)


def write_dng(path, pixels, pattern, orientation=1, neutral=(1, 2, 1, 1, 5, 8)):
    side = round(len(pattern) ** 0.5)
    tags = [
        (274, "H", 1, orientation),
        (33421, "H", 2, (side, side)),
        (33422, "B", len(pattern), bytes(map("RGB".index, pattern))),
        (50706, "B", 4, bytes([1, 4, 0, 0])),
        (50714, "H", 1, 256),
        (50717, "H", 1, 4000),
        *([(50728, "2I", 3, neutral)] if neutral else []),
    ]
    tifffile.imwrite(path, pixels, photometric="cfa", extratags=tags, metadata=None, subfiletype=0)
    return path


def write_fits(path, pixels, **cards):
    fits.writeto(path, pixels, fits.Header(cards))
    return path


def write_ser(path, pixels, colour, bits=12):
    count, rows, columns = pixels.shape[:3]
    flag = pixels.dtype.byteorder == ">"
    header = struct.pack("<14s7i136x", b"LUCAM-RECORDER", 0, colour, flag, columns, rows, bits, count)
    path.write_bytes(header + pixels.tobytes())
    return path


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("cfa", ORDERS)
def test_a_dng_is_an_upright_mosaic_with_its_levels(tmp_path, cfa, orientation):
    stack = io.read_stack(write_dng(tmp_path / "a.DNG", mosaic(cfa), cfa, orientation))
    assert stack.shape == (SHAPE if orientation < 5 else SHAPE[::-1])
    np.testing.assert_array_equal(stack.data, mosaic(stack.cfa, stack.shape))
    assert (stack.levels.black, stack.levels.white) == ((256, 256, 256), 4000)
    assert stack.levels.balance == pytest.approx((2, 1, 1.6))


def test_a_dng_may_lack_a_balance(tmp_path):
    path = write_dng(tmp_path / "a.dng", mosaic("RGGB"), "RGGB", neutral=None)
    assert io.read_stack(path).levels.balance == ()


def test_other_sensors_are_refused(tmp_path):
    x_trans = "GGRGGB GGBGGR BRGRBG GGBGGR GGRGGB RBGBRG".replace(" ", "")
    for path in (
        write_dng(tmp_path / "a.dng", mosaic("RGGB"), x_trans),
        write_fits(tmp_path / "a.fits", mosaic("RGGB"), BAYERPAT="CYGM"),
        write_ser(tmp_path / "a.ser", mosaic("RGGB")[None], colour=16),
    ):
        with pytest.raises(ValueError, match="not a Bayer mosaic"):
            io.read_stack(path)


@pytest.mark.parametrize("rows", [47, 48])
@pytest.mark.parametrize(("down", "across"), list(np.ndindex(2, 2)))
@pytest.mark.parametrize("order", ["TOP-DOWN", "BOTTOM-UP"])
def test_a_fits_header_gives_the_order(tmp_path, order, down, across, rows):
    upright = mosaic("GRBG", (rows + down, 64))[down:, across:]
    stored = upright[::-1] if order == "BOTTOM-UP" else upright
    cards = {"BAYERPAT": "GRBG", "XBAYROFF": across, "YBAYROFF": down, "ROWORDER": order}
    stack = io.read_stack(write_fits(tmp_path / "a.fit", stored, **cards))
    np.testing.assert_array_equal(stack.data, upright, strict=True)
    np.testing.assert_array_equal(stack.data, mosaic(stack.cfa, stack.shape))


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
def test_grey_fits_and_ser(tmp_path, dtype):
    frames = np.random.default_rng(0).integers(0, 250, (5, *SHAPE)).astype(dtype)
    ser = write_ser(tmp_path / "a.ser", frames, colour=0, bits=8 * frames.itemsize)
    for stack in map(io.read_stack, (ser, write_fits(tmp_path / "a.fits", frames))):
        assert stack.cfa is None and stack.data.dtype.isnative and io.guess_axes(stack.axes) == (0, None)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(stack.data))[1:, 3:9], frames[1:, 3:9])


def test_a_ser_header_gives_the_colours(tmp_path):
    for colour, cfa in enumerate(["RGGB", "GRBG", "GBRG", "BGGR"], 8):
        stack = io.read_stack(write_ser(tmp_path / "a.ser", mosaic(cfa)[None], colour))
        assert (stack.cfa, stack.levels.white) == (cfa, 4095)
    blue_first = np.tile(COLOUR[::-1], (2, *SHAPE, 1))
    stack = io.read_stack(write_ser(tmp_path / "b.ser", blue_first, colour=101))
    assert stack.rgb and stack.data[1, 2, 3].tolist() == COLOUR.tolist()


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize("name", ["a.dng", "a.fits", "a.ser"])
def test_a_file_that_is_cut_short(tmp_path, name):
    write_dng(tmp_path / "a.dng", mosaic("RGGB"), "RGGB")
    write_fits(tmp_path / "a.fits", mosaic("RGGB"))
    write_ser(tmp_path / "a.ser", mosaic("RGGB")[None], colour=8)
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(ValueError, match=f"Cannot read {name}: it "):
        io.read_stack(path)


@pytest.mark.parametrize("suffix", [".dng", ".FITS"])
def test_a_folder_opens_in_napari(tmp_path, suffix):
    for number in range(3):
        path, pixels = tmp_path / f"{number}{suffix}", mosaic("BGGR") + np.uint16(number)
        write_dng(path, pixels, "BGGR") if suffix == ".dng" else write_fits(path, pixels, BAYERPAT="BGGR")
    assert get_reader(str(path))
    [(data, state, _)] = get_reader(str(tmp_path))(str(tmp_path))
    assert data[:, 0, 0].tolist() == [1300, 1301, 1302] and state["metadata"]["subpixel_cfa"] == "BGGR"


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_subpixel.io.picture_reader.find_spec", lambda _: None)
    for name in ("a.nef", "a.fits"):
        (tmp_path / name).touch()
        with pytest.raises(ValueError, match=r"napari-subpixel\[raw\]"):
            io.read_stack(tmp_path / name)


def test_a_saved_mosaic_keeps_its_order_and_levels(tmp_path):
    io.write_stack(tmp_path / "a.ome.tif", raw := sp.samples.load_sample("raw"))
    stack = io.read_stack(tmp_path / "a.ome.tif")
    assert (stack.cfa, stack.levels) == (raw.cfa, raw.levels)
    assert stack.at({1: 0}).cfa is None


@pytest.mark.parametrize("levels", [sp.Levels((100,) * 3, 4095, (2, 1, 1.6)), sp.Levels((100,) * 3, 4095)])
def test_a_grey_scene_is_shown_grey_and_saved_linear(tmp_path, levels):
    shot = sp.samples.simulate(shape=(32, 40), frames=12, reach=2.5, noise=0.002)
    response = np.tensordot([0.5, 1, 0.625], filters("GBRG", (32, 40)), 1)
    counts = np.rint(100 + 3995 * shot.stack * response).astype(np.uint16)
    plain = io.Stack.plain(counts, ("time", "y", "x"))
    stack = io.Stack(counts, plain.axes, plain.scale, plain.units, "grey", cfa="GBRG", levels=levels)
    result = sp.reconstruct(stack)
    io.write_image(tmp_path / "a.png", result, stack)
    io.write_image(tmp_path / "a.ome.tif", result, stack)
    srgb = 255 * (1.055 * shot.truth.clip(0.01, 1) ** (1 / 2.4) - 0.055)
    shown = np.asarray(Image.open(tmp_path / "a.png"))
    np.testing.assert_allclose(shown.mean(axis=(0, 1)), srgb.mean(), atol=3)
    saved = io.read_stack(tmp_path / "a.ome.tif")
    assert saved.rgb and saved.cfa is None and b"cfa = " in (tmp_path / "a.ome.tif").read_bytes()
    np.testing.assert_array_equal(saved.data, result.image)
