"""Inputs are never replaced, old results outlive cancelled runs, and failed writes explain themselves."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from zarr.storage import LocalStore

import napari_subpixel as sp
from napari_subpixel import io
from napari_subpixel.cli import main
from napari_subpixel.io.atomic import atomic
from napari_subpixel.samples import simulate

SHOT = simulate(shape=(32, 36), frames=6)
SOURCE = io.Stack.plain(SHOT.stack, ("time", "y", "x"), "a")


@pytest.fixture(scope="module")
def result():
    return sp.reconstruct(SHOT.stack)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch, result):
    monkeypatch.chdir(tmp_path)
    for name in ("a.tif", "b.tif"):
        io.write_stack(name, SOURCE)
    Path("frames").mkdir()
    for number, frame in enumerate(SHOT.stack):
        tifffile.imwrite(f"frames/{number}.tif", frame)
    for name, value in {"dark": 0, "flat": 1, "mask": 1}.items():
        tifffile.imwrite(f"{name}.tif", np.full((32, 36), value, np.uint8))
        zarr.save_array(f"{name}.zarr", np.full((32, 36), value, np.uint8))
    tifffile.imwrite("psf.tif", np.outer([1, 4, 1], [1, 4, 1]).astype(np.uint16))
    io.write_shifts("out_shifts.csv", result)
    io.write_calibration("out_calibration.npz", result.calibration)
    os.link("a.tif", "hard.tif")
    Path("soft.tif").symlink_to("a.tif")
    Path("linked").mkdir()
    for number in range(6):
        Path(f"linked/{number}.tif").symlink_to(tmp_path / f"frames/{number}.tif")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "frames -o frames/3.tif",
        "linked -o frames/3.tif",
        "a.tif -o soft.tif",
        "soft.tif -o a.tif",
        "a.tif -o hard.tif",
        "a.tif -o frames/../a.tif",
        "a.tif --dark dark.tif -o dark.tif",
        "a.tif --dark linked -o frames/3.tif",
        "a.tif --flat flat.tif -o flat.tif",
        "a.tif --mask mask.tif -o mask.tif",
        "a.tif --mask mask.zarr -o mask.zarr",
        "a.tif --psf-file psf.tif -o psf.tif",
        "a.tif --shifts out_shifts.csv --save shifts -o out.tif",
        "a.tif --calibration out_calibration.npz --save calibration -o out.tif",
        "a.tif --motion-from out_calibration.npz --save calibration -o out.zarr",
    ],
)
def test_the_command_refuses_to_replace_an_input_before_it_runs(arguments, capsys, monkeypatch):
    monkeypatch.delattr("napari_subpixel.cli.reconstruct.execute")
    before = contents()
    assert main(["reconstruct", *arguments.split(), "--overwrite"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "would replace" in line and "the input" in line
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "options"), [("a_x2.ome.tif", []), ("a_x2_edges.ome.tif", ["--save", "edges"])]
)
def test_a_batch_spares_its_other_inputs(name, options, capsys):
    before = Path("b.tif").rename(name).read_bytes()
    assert main(["reconstruct", "a.tif", name, "--overwrite", *options]) == 1
    assert "would replace the input" in capsys.readouterr().err
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("write", [io.write_image, io.write_edge_weights, io.write_shifts])
@pytest.mark.parametrize("reconstruct", [sp.reconstruct, sp.reconstruct_series])
def test_a_script_spares_what_it_has_read(write, reconstruct):
    found = reconstruct(
        io.read_stack("a.tif").data[:, :, :],
        dark=io.read_frame("dark.tif"),
        flat=io.read_frame("flat.tif"),
        mask=io.read_mask("mask.tif"),
        psf=sp.MeasuredPSF(io.read_stack("psf.tif").data),
        shifts=io.read_shifts("out_shifts.csv"),
        calibration=io.read_calibration("out_calibration.npz"),
    )
    before = contents()
    for path in [*Path().glob("out_*"), *(f"{n}.tif" for n in ("a", "soft", "dark", "flat", "mask", "psf"))]:
        with pytest.raises(ValueError, match="would replace the input"):
            write(path, found, overwrite=True)
    assert contents() == before
    write("b.tif", found, overwrite=True)


@pytest.mark.parametrize("write", [io.write_image, io.write_edge_weights, io.write_shifts])
def test_a_blank_stack_can_be_written_and_spares_its_sibling(write):
    series = sp.reconstruct_series(np.zeros_like(SHOT.stack), siblings=[io.read_stack("b.tif").data])
    write("blank.tif", series)
    with pytest.raises(ValueError, match="would replace the input"):
        write("b.tif", series, overwrite=True)


def test_a_frame_of_the_source_and_a_memory_map_are_spared(result):
    with pytest.raises(ValueError, match="a part of the input"):
        io.write_image("frames/0.tif", result, io.read_stack("frames"), overwrite=True)
    with pytest.raises(ValueError, match="would replace the input"):
        io.write_image("a.tif", sp.reconstruct(tifffile.memmap("a.tif", mode="r")), overwrite=True)


def test_a_store_replaces_no_input():
    before = contents()
    Path("link.zarr").symlink_to("dark.zarr", target_is_directory=True)
    for path, settings in [
        ("a.tif", {}),
        ("dark.zarr", {"dark": io.read_frame("dark.zarr")}),
        ("link.zarr", {"dark": io.read_frame("dark.zarr")}),
        ("mask.zarr", {"mask": zarr.open_array("mask.zarr")}),
    ]:
        with pytest.raises(ValueError, match="would replace the input"):
            io.reconstruct_to_zarr(path, io.read_stack("a.tif"), overwrite=True, **settings)
    assert contents().items() >= before.items()


def test_an_old_store_survives_a_cancelled_overwrite_which_then_resumes(monkeypatch):
    monkeypatch.setattr("napari_subpixel.run.job.BLOCK_SIDE", 128)
    source = io.Stack.plain(simulate(shape=(32, 135), frames=6).stack, ("time", "y", "x"))
    straight = np.asarray(io.reconstruct_to_zarr("straight.zarr", source).image)
    io.reconstruct_to_zarr("out.zarr", source, 1)
    old = contents("out.zarr")

    def cancel(step):
        if list(Path().glob("out.zarr.unfinished/unfinished/block*")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        io.reconstruct_to_zarr("out.zarr", source, overwrite=True, progress=cancel)
    assert contents("out.zarr") == old
    with pytest.raises(FileExistsError, match="exists already"):
        io.reconstruct_to_zarr("out.zarr", source)

    monkeypatch.delattr("napari_subpixel.run.plan.calibrate")
    io.reconstruct_to_zarr("out.zarr", source, overwrite=True)
    np.testing.assert_array_equal(io.read_stack("out.zarr").data[:], straight)
    assert [path.name for path in Path().glob("*out.zarr*")] == ["out.zarr"]
    assert not [*Path().glob(".subpixel*"), *Path().glob("out.zarr/unfinished")]


@pytest.mark.parametrize("name", ["old.tif", "old.zarr"])
def test_a_full_disk_is_named_with_the_file_and_leaves_the_old_result(name, monkeypatch, capsys):
    command = ["reconstruct", "a.tif", "-o", name, "--overwrite", "--quiet"]
    assert main(command) == 0
    before, store, write = contents(), LocalStore.set, tifffile.FileHandle.write

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    async def full_for_chunks(self, key, value):
        return full() if "/c/" in key else await store(self, key, value)

    monkeypatch.setattr(
        tifffile.FileHandle, "write", lambda file, data: (full if len(data) > 999 else write)(file, data)
    )
    monkeypatch.setattr(LocalStore, "set", full_for_chunks)
    assert main([*command, "--factor", "3"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{name}: no space left on device" in line
    assert contents().items() >= before.items()


@pytest.mark.parametrize("part", ["priors", "psf", "motion"])
def test_a_calibration_is_spared_if_only_a_part_of_it_is_used(part):
    found = sp.reconstruct(SHOT.stack, **{part: getattr(io.read_calibration("out_calibration.npz"), part)})
    with pytest.raises(ValueError, match="would replace the input"):
        io.write_shifts("out_calibration.npz", found, overwrite=True)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES, errno.ENAMETOOLONG])
def test_only_a_full_disk_gets_the_advice_to_make_room(code):
    with pytest.raises(OSError, match=r"Cannot write new\.tif") as caught, atomic("new.tif", False):
        raise OSError(code, os.strerror(code))
    assert ("Make room" in str(caught.value)) == (code == errno.ENOSPC)
