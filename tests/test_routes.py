"""The function, the command and the dock give the same whole result, in memory and in a store."""

import dataclasses

import numpy as np
import pytest
from napari.components import ViewerModel

import napari_subpixel as sp
from napari_subpixel.base.steps import drain
from napari_subpixel.cli import main
from napari_subpixel.cli import reconstruct as command
from napari_subpixel.samples import simulate

ATTRIBUTES = (
    *("image", "edge_weights", "calibration", "window", "factor", "notes", "objective"),
    *("frames", "reference", "shifts", "frame_weights", "noise", "uncertainty", "shift_errors"),
)


def assert_same(first, second, name):
    if dataclasses.is_dataclass(first):
        assert type(first) is type(second), name
        for field in dataclasses.fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name), f"{name}.{field.name}")
    elif isinstance(first, tuple):
        for one, other in zip(first, second, strict=True):
            assert_same(one, other, name)
    else:
        np.testing.assert_array_equal(first, second, name)


def stop_after_a_block(store):
    def progress(_):
        if any(store.glob("unfinished/block*")):
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(
    ("method", "cfa"), [("adaptive", None), ("thorough", None), ("sar", None), ("adaptive", "GRBG")]
)
def test_every_route_gives_the_same_result(method, cfa, tmp_path, monkeypatch):
    gui = pytest.importorskip("napari_subpixel.gui.pending_run", exc_type=ImportError)
    monkeypatch.setattr("napari_subpixel.run.job.BLOCK_SIDE", 128)  # two blocks
    frames = simulate(shape=(24, 72), frames=8).stack
    if cfa:
        frames *= np.tile(np.float32([[1, 0.5], [0.7, 1]]), (12, 36))
    frames[5], frames[:, 10, 20] = 0, 5
    sp.io.write_stack(path := tmp_path / "in.ome.tif", sp.io.Stack.plain(frames, ("time", "y", "x")))
    source, settings = (
        sp.io.read_stack(path),
        {"method": method, "strength": 1.5, "exclude": (2,), "cfa": cfa},
    )

    def to_store(name, **options):
        return sp.io.reconstruct_to_zarr(tmp_path / name, source, edge_weights=True, **settings, **options)

    def from_command(output):
        made = []
        monkeypatch.setattr(command, "with_progress", lambda steps, *_: made.append(drain(steps)) or made[0])
        options = f"--method {method} --strength 1.5 --exclude 2 --save edges -q".split()
        options += ["--cfa", cfa] if cfa else []
        assert main(["reconstruct", str(path), "-o", str(tmp_path / output), *options]) == 0
        return made[0]

    def from_dock(**options):
        viewer = ViewerModel()
        return gui.reconstruct_layer(viewer, viewer.add_image(frames), **settings, **options)

    if method != "sar":  # which has only one block
        with pytest.raises(KeyboardInterrupt):
            to_store("resumed.zarr", progress=stop_after_a_block(tmp_path / "resumed.zarr"))
    routes = {
        "series": sp.reconstruct_series(frames, **settings).results[()],
        "a plane of a series": sp.reconstruct_series(frames[:, None], **settings).results[0,],
        "a list of frames": sp.reconstruct(list(frames), **settings),
        "store": to_store("function.zarr").results[()],
        "resumed store": to_store("resumed.zarr").results[()],
        "command": from_command("command.tif").results[()],
        "command to a store": from_command("command.zarr").results[()],
        "dock": from_dock(),
        "dock to a store": from_dock(store=tmp_path / "dock.zarr"),
    }
    expected = sp.reconstruct(frames, **settings)
    assert len(expected.objective) and expected.calibration.left_out.keys() == {2, 5}
    for route, result in routes.items():
        for name in ATTRIBUTES:
            assert_same(getattr(expected, name), getattr(result, name), f"{name} by {route}")


def test_the_settings_of_a_movie_frame_repeat_it():
    frames = simulate(shape=(24, 32), frames=8).stack
    movie = sp.reconstruct_series(frames, sliding=sp.Sliding(5, step=4), psf=np.linspace(0.3, 0.4, 8))
    result = movie.results[1,]
    again = sp.reconstruct(movie.stacks[1,], **vars(result.settings))
    assert again.frames == result.frames == (2, 3, 4, 5, 6)
    np.testing.assert_allclose(again.image, result.image, atol=0.02)
