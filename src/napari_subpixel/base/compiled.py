"""How kernels are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering lets sums vectorise. NaN marks missing pixels, so "nnan" and "ninf" must stay off.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code for later runs."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no writable folder for the cache
        return cast(Function, numba.njit(**_OPTIONS)(function))


def is_compiled(function: Any) -> bool:
    """Whether a kernel is ready to run, or has been cached since its source last changed."""
    if function.signatures or function.stats.cache_path is None:
        return bool(function.signatures)
    source = Path(function.py_func.__code__.co_filename)
    indices = Path(function.stats.cache_path).glob(f"{source.stem}.{function.__name__}-*.nbi")
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in indices)


def inlined(function: Function) -> Function:
    """A helper that LLVM copies into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))
