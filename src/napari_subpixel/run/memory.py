"""The memory that a job needs, and the memory that this process may use."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from ..base.arrays import Window
from ..data import lazy, spool
from ..data.stack import Stack
from ..methods.protocol import Method, Size
from .layout import Layout

BYTES_PER_VALUE = 4
EDGE_MAPS = 4
COMPILED_CODE = 80 * 2**20  # bytes that loading the kernels takes
USABLE = 0.8  # share of the limit
CGROUPS = Path("/sys/fs/cgroup")


def working_memory(stack: Stack, window: Window, block: Size, method: Method, threads: int) -> int:
    """Bytes for the spool of a lazy stack's `window`, and for solving one block of it."""
    samples = 0 if isinstance(stack.data, np.ndarray) else block.frames * block.channels * window.area
    spooled = min(BYTES_PER_VALUE * samples, spool.LARGEST_IN_MEMORY)
    solution = block.window.area * block.factor**2 * (block.channels + EDGE_MAPS) * BYTES_PER_VALUE
    return COMPILED_CODE + spooled + solution + method.memory(block, threads)


def image_memory(layout: Layout, out: Any) -> int:
    """Bytes for the image of one array, unless it goes to `out`, and for its edge maps."""
    maps = EDGE_MAPS * math.prod(layout.shape[: layout.kept + 2]) * BYTES_PER_VALUE
    if maps > lazy.LARGEST_SCRATCH_IN_MEMORY and not keeps_maps_in_memory(layout, out):
        maps = 0
    return maps + (math.prod(layout.shape) * BYTES_PER_VALUE if out is None else 0)


def keeps_maps_in_memory(layout: Layout, out: Any) -> bool:
    """A series' maps are four times its image and seldom looked at, so large ones wait on disk."""
    return out is None and not layout.kept


def require_memory(byte_count: int, layout: Layout) -> None:
    limit, whose = min(_limits())
    if byte_count > USABLE * limit:
        raise ValueError(
            f"A result of {' x '.join(map(str, layout.shape))} pixels needs {byte_count / 1e9:.1f} GB of "
            f"memory, and {whose} {limit / 1e9:.1f} GB. Choose a region or a smaller factor, or write the "
            "result to OME-Zarr."
        )


def _limits() -> list[tuple[int, str]]:
    """Each limit in bytes, with the words that say whose it is."""
    limits, process = [(psutil.virtual_memory().total, "this computer has")], psutil.Process()
    if psutil.LINUX:
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append((limit - taken, "this process's limit (ulimit) leaves"))
        for path in _cgroup_files():
            with suppress(OSError, ValueError):  # absent, or "max"
                limits.append((int(path.read_text()), "this container or cluster job may use"))
    return limits


def _cgroup_files() -> list[Path]:
    """Where the limits of this process's control group and of its parents would be, in version 2 and 1."""
    groups = {Path()}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                own = Path(group.lstrip("/"))
                groups |= {own, *own.parents}
    names = ("{}/memory.max", "memory/{}/memory.limit_in_bytes")
    return [CGROUPS / name.format(group) for group in groups for name in names]
