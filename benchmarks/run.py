"""Time every feature, each case in a process of its own, and print a Markdown table.

    python benchmarks/run.py                       every case, on 20 frames of 512 x 512
    python benchmarks/run.py --side 128            the same on small frames
    python benchmarks/run.py affine "widget*"      some cases, and those that they are compared with

Needs the `benchmarks` extra, on Linux or macOS. The widget's cases need a display, or xvfb-run. The
"huge" cases hold 200 frames of four times the side, so 5 GB of inputs at the default.
"""

import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

import inner_loop
import jobs
import widget_jobs
from recordings import Recording

from napari_subpixel.base.workers import core_count

PLAIN = Recording()
HUGE = Recording(frames=200, area=16)


class Case(NamedTuple):
    job: Callable
    """Takes the recording's path, and returns seconds and a remark."""
    recording: Recording | None = PLAIN
    beside: str | None = None
    """The case whose time this one's is divided by."""


def variant(recording=PLAIN, **settings):
    return Case(partial(jobs.function, **settings), recording, "translation")


CASES = {
    "translation": Case(jobs.function),
    "affine": variant(Recording(motion="affine")),
    "flow-and-drizzle": Case(jobs.flow_and_drizzle, Recording(motion="dense")),
    "dense": Case(jobs.function, Recording(motion="dense"), "flow-and-drizzle"),
    "colour": variant(Recording(colour=True), channel_axis=-1),
    "factor-4": variant(factor=4),
    "one-thread": variant(threads=1),
    **{method: variant(method=method) for method in ("thorough", "sar", "chantas", "tang")},
    "ten-times-pixels": variant(Recording(area=10)),
    "ten-times-frames": variant(Recording(frames=200)),
    "separate-windows": Case(jobs.separate_windows),
    "sliding-window": Case(jobs.sliding_window, beside="separate-windows"),
    "planes": Case(jobs.planes, beside="translation"),
    "resolution": Case(jobs.resolution, beside="translation"),
    "uncertainty": Case(jobs.uncertainty, beside="translation"),
    "first-preview": Case(jobs.first_preview),
    "region-rerun": Case(jobs.region_rerun),
    "longest-step": Case(jobs.longest_step),
    "longest-step-dense": Case(jobs.longest_step, Recording(motion="dense")),
    "longest-step-200-frames": Case(jobs.longest_step, Recording(frames=200)),
    "widget": Case(widget_jobs.run, beside="translation"),
    "widget-preview": Case(widget_jobs.first_preview),
    "widget-region-rerun": Case(widget_jobs.region_rerun),
    "widget-freeze": Case(widget_jobs.longest_freeze),
    "widget-cancel": Case(widget_jobs.cancel),
    "command": Case(jobs.command, Recording(suffix=".tif"), "translation"),
    "command-sample": Case(jobs.command_on_a_sample, None),
    "compile": Case(jobs.compiling, None),
    "huge-zarr": Case(partial(jobs.command, output="out.ome.zarr"), HUGE._replace(suffix=".zarr")),
    "huge-tiff": Case(jobs.command, HUGE._replace(suffix=".tif")),
    "inner-loop": Case(inner_loop.measure),
}


def peak_megabytes():
    """The largest resident size of this process, or of one that it started."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measured(name, path):
    """Seconds, a remark and the peak memory of a case; None if it failed."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, Path(__file__).resolve(), name, "--measure", path]
        done = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, text=True)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def report(names, side, folder):
    print(f"{platform.system()} {platform.machine()}, {core_count()} cores, frames of side {side}\n")
    print("| Case | Seconds | Ratio | Peak MB | Remark |\n|---|---|---|---|---|", flush=True)
    times = {}
    for name in names:
        _, recording, beside = CASES[name]
        # Elsewhere, because a process inherits the peak memory of the one that starts it.
        with ProcessPoolExecutor(1) as maker:
            path = maker.submit(recording.saved, side, folder).result() if recording else folder
        if (outcome := measured(name, path)) is None:
            print(f"| {name} | | | | failed |", flush=True)
            continue
        times[name], remark, peak = outcome
        ratio = f"{times[name] / times[beside]:.2f} of {beside}" if beside in times else ""
        print(f"| {name} | {times[name]:.3g} | {ratio} | {peak:.0f} | {remark} |", flush=True)
    return len(times) == len(names)


def main():
    parser = ArgumentParser(
        description=__doc__,
        epilog="\n  ".join(["cases:", *CASES]),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", default=["*"], help="names or patterns; default: all")
    parser.add_argument("--side", type=int, default=512, help="of a frame, in pixels; default: 512")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the simulated inputs for later runs")
    parser.add_argument("--measure", type=Path, help=SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps([*CASES[options.cases[0]].job(options.measure), peak_megabytes()]))
        return

    wanted = set()
    for pattern in options.cases:
        if not (matches := [name for name in CASES if fnmatch(name, pattern)]):
            parser.error(f"No case is named {pattern}. --help lists them.")
        wanted.update(matches, (CASES[name].beside for name in matches))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        jobs.subpixel("demo", "-o", Path(scratch, "demo"))  # compiles the kernels, if they are not yet
        folder = (options.inputs or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        sys.exit(not report([name for name in CASES if name in wanted], options.side, folder))


if __name__ == "__main__":
    main()
