"""What is timed through the function and the command. Each job returns seconds and a remark."""

import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

import napari_subpixel as sp

PATIENCE = 20  # seconds after which a measurement is not repeated
WINDOW = 9
REGION = 128


def least(measure):
    """The least of up to four measurements. The first also loads the kernels."""
    began, found = perf_counter(), [measure()]
    while len(found) < 4 and perf_counter() - began < PATIENCE:
        found.append(measure())
    return min(found, key=lambda outcome: outcome[0])


def timed(work):
    """`work` may return a remark."""

    def measure():
        began = perf_counter()
        remark = work()
        return perf_counter() - began, remark if isinstance(remark, str) else ""

    return least(measure)


def function(path, **settings):
    stack = np.load(path)
    return timed(lambda: repr(sp.reconstruct(stack, **settings)).strip("<>"))


def flow_and_drizzle(path):
    """The usual route for warped frames, with no deblurring."""
    from drizzle.resample import Drizzle
    from skimage.registration import optical_flow_ilk

    stack = np.load(path).astype(np.float32)
    stack /= stack.max()

    def work():
        picture = Drizzle(out_shape=(2 * stack.shape[1], 2 * stack.shape[2]), disable_ctx=True)
        for frame in stack:
            rows, columns = 2 * (np.indices(frame.shape) + optical_flow_ilk(frame, stack[0])) + 0.5
            picture.add_image(frame, exptime=1, pixmap=np.dstack([columns, rows]), pixfrac=0.6)
        return "scikit-image's optical_flow_ilk, then drizzle"

    return timed(work)


def separate_windows(path):
    stack = np.load(path)

    def work():
        for moment in range(len(stack)):
            first = min(max(moment - WINDOW // 2, 0), len(stack) - WINDOW)
            sp.reconstruct(stack, frames=slice(first, first + WINDOW), reference=moment)
        return f"{len(stack)} runs of {WINDOW} frames"

    return timed(work)


def sliding_window(path):
    stack = np.load(path)
    return timed(lambda: sp.reconstruct_series(stack, sliding=sp.Sliding(WINDOW)))


def planes(path):
    stack = np.load(path)[:, None] * np.array([1, 2, 3], np.uint16)[:, None, None]
    return timed(lambda: sp.reconstruct_series(stack, shared_motion=True))[0], "3 planes with one motion"


def resolution(path):
    stack = np.load(path)
    result = sp.reconstruct(stack)
    return timed(lambda: sp.assess.resolution(stack, result))


def uncertainty(path):
    result = sp.reconstruct(np.load(path))
    return timed(lambda: result.find_uncertainty(result))  # the attribute would remember it


def region_rerun(path):
    stack = np.load(path)
    calibration, region = sp.reconstruct(stack).calibration, np.s_[:REGION, :REGION]
    return timed(
        lambda: repr(sp.reconstruct(stack, calibration=calibration, region=region, strength=2)).strip("<>")
    )


def first_preview(path):
    stack = np.load(path)

    def measure():
        began, shown = perf_counter(), {}

        def look(step):
            kind = "solved" if step.stage == "Solving" else "rough"
            if step.preview is not None and kind not in shown:
                step.preview()
                shown[kind] = perf_counter() - began

        sp.reconstruct(stack, progress=look)
        return shown["solved"], min(shown.values())

    solved, first = least(measure)
    return first, f"the first solved tile shows after {solved:.2f} s"


def longest_step(path):
    """Cancel takes hold at the next step."""
    stack = np.load(path)

    def measure():
        marks = [(perf_counter(), "the call")]
        sp.reconstruct(stack, progress=lambda step: marks.append((perf_counter(), step.stage)))
        gaps = np.diff([moment for moment, _ in marks], append=perf_counter())
        return gaps.max(), f"after {marks[gaps.argmax()][1]}"

    return least(measure)


def subpixel(*arguments, **variables):
    """Run the installed command, and return the seconds that it took."""
    program, began = Path(sys.executable).with_name("subpixel"), perf_counter()
    done = subprocess.run([program, *arguments], env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return perf_counter() - began


def command(path, output="out.ome.tif"):
    return least(
        lambda: (subpixel("reconstruct", path, "-o", output, "--overwrite"), f"{path.name} to {output}")
    )


def command_on_a_sample(_):
    sp.io.write_stack("cells.ome.tif", sp.samples.load_sample("cells"))
    return command(Path("cells.ome.tif"))


def compiling(_):
    """What an empty cache adds to the command."""
    cold, warm = (subpixel("demo", NUMBA_CACHE_DIR=str(Path("cache").resolve())) for _ in range(2))
    return cold - warm, f"the demo takes {cold:.1f} s at first, then {warm:.1f} s"
