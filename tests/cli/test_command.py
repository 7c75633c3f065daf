import io as streams
import runpy
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile

import napari_subpixel as sp
from napari_subpixel import io
from napari_subpixel.base.steps import Step
from napari_subpixel.cli import main
from napari_subpixel.cli import reconstruct as command
from napari_subpixel.cli.arguments import Arguments
from napari_subpixel.cli.parser import build_parser
from napari_subpixel.samples import simulate
from napari_subpixel.series import Sliding, reconstruct_series

SHOT = simulate(shape=(32, 36), frames=8)
COUNTS = np.rint(1000 * SHOT.stack).astype(np.uint16)
SOURCE = io.Stack(COUNTS, ("time", "y", "x"), (2, 0.2, 0.2), ("s", "µm", "µm"), "a")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write_stack("a.ome.tif", SOURCE)


def run(arguments):
    return main(["reconstruct", *arguments.split()])


def settings_of(arguments):
    options = build_parser().parse_args(["reconstruct", "a.ome.tif", *arguments.split()])
    return Arguments(options).job_for(SOURCE).settings


def test_the_command_does_what_the_function_does(capsys):
    assert run("a.ome.tif -o out.tif --factor 3") == 0
    saved = io.read_stack("out.tif")
    np.testing.assert_array_equal(saved.data, sp.reconstruct(COUNTS, 3).image)
    assert saved.scale == pytest.approx((0.2 / 3, 0.2 / 3))
    assert capsys.readouterr().out == "out.tif\n"


def test_untyped_settings_keep_the_cores_defaults():
    settings = settings_of("")
    assert all(getattr(settings, field.name) == field.default for field in fields(sp.Settings))


def test_every_setting_has_an_option():
    options = vars(build_parser().parse_args(["reconstruct", "a"]))
    assert {field.name for field in fields(sp.Settings)} - options.keys() == {"out", "priors"}
    assert {"output", "priors_from"} <= options.keys()


@pytest.mark.parametrize(
    ("arguments", "name", "expected"),
    [
        ("--frames 1::2", "frames", slice(1, None, 2)),
        ("--frames 0,3:6", "frames", (0, 3, 4, 5)),
        ("--exclude 2", "exclude", (2,)),
        ("--reference 0", "reference", 0),
        ("--region 2:20,4:", "region", np.s_[2:20, 4:]),
        ("--psf 0", "psf", sp.GaussianPSF(0)),
        ("--psf 0.3,0.5 --aperture 0.5", "psf", sp.GaussianPSF((0.3, 0.5), 0.5)),
        ("--lens 1.25,500", "psf", sp.DiffractionPSF(1.0)),
        ("--lens 1.25,500,100", "psf", sp.DiffractionPSF(0.5)),
        (
            "--method chantas --option l=3,3,4,4 --option periodic=true",
            "method",
            sp.Chantas((3, 3, 4, 4), periodic=True),
        ),
        ("--method tang --option weighted=false", "method", sp.Tang(weighted=False)),
        ("--frame-axis X", "frame_axis", 2),
        ("--frame-axis -1", "frame_axis", 2),
        ("--nonnegative", "nonnegative", True),
        ("--threads 1", "threads", 1),
        ("--scheduler tcp://127.0.0.1:8786", "scheduler", "tcp://127.0.0.1:8786"),
        ("--frames :2 --psf-per-frame 0.3,0.4", "psf", (0.3, 0.4)),
    ],
)
def test_options_become_settings(arguments, name, expected):
    assert getattr(settings_of(arguments), name) == expected


def test_every_export_can_be_used_again():
    tifffile.imwrite("dark.tif", np.full((5, 32, 36), 7, np.uint16))
    imageio.imwrite("mask.png", 255 * (COUNTS[0] > 150).astype(np.uint8))
    common = "a.ome.tif --frames 1: --dark dark.tif --mask mask.png"
    assert run(f"{common} --save all") == 0
    image = io.read_stack("a_x2.ome.tif").data
    assert io.read_stack("a_x2_edges.ome.tif").data.shape == (4, *image.shape)
    np.testing.assert_array_equal(runpy.run_path("a_x2_script.py")["result"].image, image)
    for option in ("--calibration", "--motion-from", "--priors-from", "--shifts"):
        file = "a_x2_shifts.csv" if option == "--shifts" else "a_x2_calibration.npz"
        assert run(f"{common} {option} {file} -o again.tif --overwrite") == 0
        assert np.std(io.read_stack("again.tif").data - image) < (0.1 if option == "--calibration" else 10)


def test_a_hyperstack_becomes_a_movie_with_its_other_axes_kept():
    planes = np.stack([np.stack([COUNTS, COUNTS[:, ::-1]], axis=1)] * 2, axis=2)
    tifffile.imwrite("h.tif", planes, imagej=True, metadata={"axes": "TZCYX"})
    assert run("h.tif --window 4 --window-step 4 --stabilise --dtype uint16 --save shifts,edges") == 0
    saved = io.read_stack("h_x2.ome.tif")
    movie = reconstruct_series(planes, channel_axis=2, sliding=Sliding(4, 4, True))
    assert saved.axes == ("time", "z", "channel", "y", "x")
    np.testing.assert_array_equal(np.moveaxis(saved.data, 2, -1), np.rint(movie.image.clip(0)))


def test_a_zarr_output_holds_its_edge_weights():
    assert run("a.ome.tif -o out.ome.zarr --save all") == 0
    assert io.read_stack("out.ome.zarr/edge_weights").data.shape == (4, 64, 72)
    np.testing.assert_allclose(io.read_shifts("out_shifts.csv"), SHOT.shifts, atol=0.05)


def test_a_batch_goes_on_past_a_bad_file(capsys):
    Path("cut.tif").write_bytes(Path("a.ome.tif").read_bytes()[:5000])
    io.write_stack("b.tif", SOURCE)
    assert run("a.ome.tif cut.tif gone.tif b.tif -o results") == 1
    assert sorted(path.name for path in Path("results").iterdir()) == ["a_x2.ome.tif", "b_x2.ome.tif"]
    summary, cut, gone = capsys.readouterr().err.splitlines()[-3:]
    assert summary == "2 of 4 done. Failed:"
    assert "ends before its last frame" in cut and "no file" in gone


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.ome.tif -o taken.tif", "add --overwrite"),
        ("a.ome.tif --save shifts", "a_x2_shifts.csv exists already"),
        ("a.ome.tif -o a.ome.tif --overwrite", "would replace the input"),
        ("a.ome.tif a.gif --overwrite", "would replace that of"),
        ("a.ome.tif taken.tif -o out.tif", "Give a folder"),
        ("a.ome.tif -o out.bmp", "must end in .tif, .zarr, .png, .jpg or .mp4"),
        ("a.ome.tif --factor 9", "from 1 to 8"),
        ("a.ome.tif --stabilise", "--stabilise needs --window"),
        ("a.ome.tif --option l=4", "needs --method"),
        ("a.ome.tif --method sar --option l=4", "sar has no option l"),
        ("a.ome.tif --lens 1.4,0.52", "in nanometres"),
        ("a.ome.tif --frame-axis z", "0 = time (8)"),
        ("unnamed.tif", "--frame-axis"),
        ("one.png", "a single picture"),
        ("taken.tif", "Cannot read taken.tif"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(arguments, message, capsys):
    Path("taken.tif").write_text("mine")
    Path("a_x2_shifts.csv").write_text("mine")
    tifffile.imwrite("unnamed.tif", np.stack([COUNTS, COUNTS]))
    imageio.imwrite("one.png", COUNTS[0])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_stops_the_whole_batch_and_leaves_nothing(monkeypatch, capsys):
    def interrupted(*args, **options):
        yield Step("Working", 0.5)
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "execute", interrupted)
    assert run("a.ome.tif gone.tif") == 130
    assert capsys.readouterr().err == "subpixel: Interrupted.\n"
    assert [path.name for path in Path().iterdir()] == ["a.ome.tif"]


def test_a_terminal_shows_progress(monkeypatch):
    class Terminal(streams.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert run("a.ome.tif --quiet") == 0
    assert terminal.getvalue() == ""
    assert run("a.ome.tif --overwrite") == 0
    assert len({line.split("%")[0] for line in terminal.getvalue().split("\r") if "% |" in line}) > 1


def test_the_demo_needs_no_screen_and_keeps_an_earlier_one():
    Path("subpixel-demo").mkdir()
    code = "from napari_subpixel.cli import main; import sys; main(['demo']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"napari", "qtpy", "dask", "zarr", "av"}.isdisjoint(loaded.split())
    assert io.read_stack("subpixel-demo-2/cells_x3.ome.tif").data.shape == (336, 336)
    picture = imageio.imread("subpixel-demo-2/cells_before_after.png")[50:-20, :, 0]
    before, after = np.array_split(picture, 2, axis=1)
    assert np.corrcoef(before[:, 12:-6].ravel(), after[:, 6:-12].ravel())[0, 1] > 0.7
    assert np.percentile(after, 99) > np.percentile(before, 99)


def test_the_demo_of_a_mosaic_is_in_colour():
    assert main(["demo", "--sample", "raw", "--factor", "2"]) == 0
    assert io.read_stack("subpixel-demo/raw_x2.ome.tif").shape == (192, 312, 3)
    assert np.ptp(imageio.imread("subpixel-demo/raw_before_after.png")[50:, -600:], axis=2).mean() > 30


def test_view_hands_the_stack_to_the_viewer(monkeypatch):
    shown = []
    monkeypatch.setitem(sys.modules, "napari_subpixel.gui", type("Gui", (), {"view": shown.append}))
    assert main(["view", "a.ome.tif"]) == main(["view"]) == 0
    assert [(stack.name, stack.units[-1]) for stack in shown] == [("a", "µm"), ("cells", "µm")]


def test_a_measured_psf_is_one_picture():
    tifffile.imwrite("bead.tif", kernel := np.outer([1, 4, 2], [1, 3, 1, 1, 0]).astype(np.uint16))
    psf = settings_of("--psf-file bead.tif --psf-oversampling 2").psf
    assert (psf.kernel.tolist(), psf.oversampling) == (kernel.tolist(), 2)
    with pytest.raises(ValueError, match="2-D"):
        settings_of("--psf-file a.ome.tif")


@pytest.mark.parametrize(
    ("options", "colours"), [([], (3,)), (["--cfa", "bggr"], (3,)), (["--cfa", "none"], ())]
)
def test_a_mosaic_follows_its_file_or_the_option(tmp_path, options, colours):
    raw = sp.samples.load_sample("raw")
    sp.io.write_stack(path := tmp_path / "raw.ome.tif", replace(raw, data=raw.data[:8, :32, :40]))
    assert main(["reconstruct", str(path), "--save", "script", "-q", *options]) == 0
    saved, names = sp.io.read_stack(tmp_path / "raw_x2.ome.tif"), {}
    assert saved.shape == (64, 80, *colours)
    exec(next(tmp_path.glob("*.py")).read_text(), names)
    np.testing.assert_array_equal(names["result"].image, saved.data)
