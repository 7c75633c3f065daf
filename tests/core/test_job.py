"""What a job checks, says and refuses before any frame is read."""

import subprocess
import sys

import numpy as np
import pytest
from scoring import plain, plain_result, psnr

from napari_subpixel import Sliding, assess, reconstruct, reconstruct_series
from napari_subpixel.data.stack import Stack
from napari_subpixel.run import memory
from napari_subpixel.samples import simulate

HUGE = np.broadcast_to(np.uint8(0), (4, 2000, 2000))


def test_a_movie_checks_its_stack_once(monkeypatch):
    checks, check = [], Stack._check_sizes
    monkeypatch.setattr(Stack, "_check_sizes", lambda stack: checks.append(check(stack)))
    reconstruct_series(plain().stack[:, :32, :32], sliding=Sliding(5))
    assert len(checks) == 1


@pytest.mark.parametrize(
    ("region", "words"),
    [(np.s_[40:90, :30], "rows 40:64 and columns 0:30"), (np.s_[:20, -70:20], "rows 0:20 and columns 0:20")],
)
def test_a_region_that_reaches_past_the_frames_is_cut_and_says_so(region, words):
    calibration = plain_result().calibration
    assert words in " ".join(reconstruct(plain().stack, calibration=calibration, region=region).notes)
    inside = reconstruct(plain().stack, calibration=calibration, region=np.s_[40:64, -64:])
    assert "region" not in " ".join(inside.notes)


@pytest.mark.parametrize("method", ["sar", "chantas", "tang"])
def test_the_papers_methods_leave_out_stuck_pixels(method):
    shot = simulate(shape=(32, 32), frames=8, reach=2.5)
    shot.stack[:, 15, 15] = np.nan
    missing = psnr(reconstruct(shot.stack, psf=0.3, method=method).image, shot.truth)
    shot.stack[:, 15, 15] = 30
    assert psnr(reconstruct(shot.stack, psf=0.3, method=method).image, shot.truth) > missing - 1


def test_the_diagnostics_leave_out_stuck_pixels():
    frames = plain().stack.copy()
    frames[:, 30, 30] = 30
    result = reconstruct(frames, psf=0.3)
    assert np.nanmax(np.abs(assess.residual_mean(frames, result))) < 0.1
    assert np.nanmax(assess.aligned_mean(frames, result)) < 1.5


def test_diagnostics_refuse_another_stack():
    with pytest.raises(ValueError, match=r"came from a stack of shape \(16, 64, 64\)"):
        assess.aligned_mean(plain().stack[:, :40], plain_result())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_limit_counts(name, tmp_path, monkeypatch):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text("1000000000\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    with pytest.raises(ValueError, match=r"container or cluster job may use 1\.0 GB"):
        reconstruct(HUGE, 4)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's account of the process")
@pytest.mark.parametrize(("factor", "side", "channels"), [(8, 200, 1), (2, 500, 3)])
def test_the_estimate_of_the_memory_is_near_the_real_peak(factor, side, channels):
    script = f"""
import re, numpy as np, napari_subpixel as sp
from scipy import ndimage
def kilobytes(name): return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
rng = np.random.default_rng(0)
scene = ndimage.gaussian_filter(rng.normal(size=(2 * {side} + 16,) * 2), 2).astype("f")
stack = np.stack([scene[y::2, x::2][:{side}, :{side}] for y, x in rng.integers(0, 12, (10, 2))])
stack = stack[..., None] + rng.normal(0, 0.005, (*stack.shape, {channels})).astype("f")
sp.reconstruct(stack[:, :24, :24], channel_axis=-1)
layout = sp.series.series_layout(stack, sp.Settings({factor}, channel_axis=-1, threads=2))
open("/proc/self/clear_refs", "w").write("5")
before = kilobytes("VmRSS")
sp.reconstruct(stack, {factor}, channel_axis=-1, threads=2)
print((layout.footprint - {memory.COMPILED_CODE}) / 1024 / (kilobytes("VmHWM") - before))
"""
    ratio = float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert 0.85 < ratio < 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_process_limit_counts():
    script = """
import resource, numpy as np, psutil
from napari_subpixel import reconstruct
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
reconstruct(np.broadcast_to(np.uint8(0), (4, 2000, 2000)), 4)
"""
    assert (
        b"(ulimit) leaves 1.0 GB"
        in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr
    )


def test_a_region_is_looked_for_in_the_first_usable_frame():
    stack, region = simulate(shape=(40, 48), frames=10).stack, np.s_[8:32, 8:40]
    stack[0, 14:24, 14:30] += 1  # which the other frames do not agree with
    whole = reconstruct_series(stack)
    assert whole.results[()].reference != 0
    assert reconstruct_series(stack, region=region, earlier=whole).results[()].reference == 0
    assert reconstruct(stack, region=region, frames=slice(2, 9), exclude=[2]).reference == 3
    stack[0] = 0
    assert reconstruct(stack, region=region).reference == 1
