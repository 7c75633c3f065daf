"""Tiles, threads, reuse, progress and clusters."""

import subprocess
import sys
from dataclasses import fields
from inspect import signature

import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from scoring import plain, plain_result, rms

from napari_subpixel import Settings, reconstruct
from napari_subpixel.samples import simulate
from napari_subpixel.solve import image_solver, tiling


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "FINE_SIDE", 48)


@pytest.mark.parametrize(("psf", "noise"), [(0.3, 0.01), (0.9, 0.01), (0.3, 0.2)])
def test_a_tiled_result_equals_an_untiled_one(psf, noise, monkeypatch):
    stack = simulate(shape=(96, 96), psf=psf, noise=noise).stack
    whole = reconstruct(stack, psf=psf)
    monkeypatch.setattr(tiling, "FINE_SIDE", 48)
    stages = []
    tiled = reconstruct(stack, calibration=whole.calibration, progress=lambda step: stages.append(step.stage))
    assert stages.count("Solving") >= 9
    assert rms(tiled.image - whole.image) < noise / 8


def test_a_region_is_the_same_part_of_the_whole():
    part = reconstruct(plain().stack, calibration=plain_result().calibration, region=np.s_[10:40, 25:])
    assert rms(part.image - plain_result().image[20:80, 50:]) < 0.001


def test_the_number_of_threads_changes_nothing(small_tiles):
    one, three = (reconstruct(plain().stack, threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one.image, three.image)


def test_the_iterations_do_not_grow_with_the_frames(monkeypatch):
    counts, solve = [], image_solver.solve_image
    stacks = [simulate(frames=frames).stack for frames in (8, 80)]
    calibrations = [reconstruct(stack, psf=0.3).calibration for stack in stacks]
    monkeypatch.setattr(
        image_solver, "solve_image", lambda *args, **options: counts.append(solve(*args, **options))
    )
    means = []
    for stack, calibration in zip(stacks, calibrations, strict=True):
        reconstruct(stack, calibration=calibration)
        means.append(np.mean(counts))
        counts.clear()
    assert means[1] < 2 * means[0] < 16


def test_a_calibration_repeats_the_run_and_takes_changes():
    stack, first = plain().stack, plain_result()
    np.testing.assert_array_equal(reconstruct(stack, calibration=first.calibration).image, first.image)
    smoother = reconstruct(stack, calibration=first.calibration, strength=20, exclude=[3])
    assert np.abs(np.diff(smoother.image)).mean() < np.abs(np.diff(first.image)).mean()
    assert smoother.frame_weights[3] == 0
    assert reconstruct(stack, calibration=first.calibration, frames=[0, 2, 5]).frames == (0, 2, 5)
    with pytest.raises(ValueError, match="calibration is for frames of"):
        reconstruct(stack[:, :40], calibration=first.calibration)


def test_given_shifts_are_kept_and_an_unknown_one_leaves_its_frame_out():
    shifts = plain().shifts + np.where(np.arange(16) == 4, np.nan, 0)[:, None]
    result = reconstruct(plain().stack, shifts=shifts)
    np.testing.assert_allclose(result.shifts, shifts, atol=1e-9)
    assert result.frame_weights[4] == 0


def test_chosen_frames_keep_their_numbers():
    result = reconstruct(plain().stack, frames=slice(4, 14), reference=6, exclude=[9])
    assert (result.frames, result.reference) == (tuple(range(4, 14)), 6)
    assert "Frame 9 left out: excluded." in result.notes


def test_out_receives_the_image(small_tiles):
    out = zarr.zeros((128, 128), chunks=(50, 50), dtype="float32")
    assert reconstruct(plain().stack, out=out).image is out
    np.testing.assert_array_equal(out[:], reconstruct(plain().stack).image)


def test_progress_rises_to_one_with_previews_that_end_at_the_result(small_tiles):
    fractions, previews = [], []

    def watch(step):
        fractions.append(step.fraction)
        if step.preview:
            previews.append(step.preview())

    result = reconstruct(plain().stack, progress=watch)
    assert np.diff(fractions).min() >= -1e-9 and fractions[-1] == pytest.approx(1)
    np.testing.assert_array_equal(previews[0][::2, ::2], plain().stack[0])
    np.testing.assert_array_equal(previews[-1], result.image)


def test_progress_can_cancel():
    def cancel(step):
        if step.fraction > 0.2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reconstruct(plain().stack, progress=cancel)


def test_a_cluster_gives_the_same_result_even_if_a_worker_stops(small_tiles):
    expected = reconstruct(plain().stack)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        by_address = reconstruct(plain().stack, scheduler=cluster.scheduler_address)

        def stop_one(step):
            if step.stage == "Solving" and len(cluster.workers) == 2:
                cluster.sync(cluster.workers.popitem()[1].close)

        interrupted = reconstruct(plain().stack, scheduler=client, progress=stop_one)
        assert len(client.nthreads()) == 1
    np.testing.assert_array_equal(by_address.image, expected.image)
    np.testing.assert_array_equal(interrupted.image, expected.image)


def test_the_function_has_the_settings_and_their_defaults():
    parameters = signature(reconstruct).parameters
    defaults = {name: parameters[name].default for name in parameters.keys() - {"stack", "progress"}}
    assert defaults == {field.name: field.default for field in fields(Settings)}


def test_importing_loads_no_qt_and_compiles_nothing():
    script = """
import sys
import napari_subpixel
assert "numba" not in sys.modules
from napari_subpixel import reconstruct
from numba.core.dispatcher import Dispatcher
assert not {"napari", "magicgui", "qtpy", "PyQt6", "PySide6"} & set(sys.modules)
ours = [module for name, module in sys.modules.items() if name.startswith("napari_subpixel")]
kernels = [value for module in ours for value in vars(module).values() if isinstance(value, Dispatcher)]
assert kernels and not any(kernel.signatures for kernel in kernels)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
