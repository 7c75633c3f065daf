"""A run in words: the script that repeats it, and the description that its files carry."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from ..data.stack import Stack
from ..model.calibration import Calibration
from ..run.series import Series
from ..run.settings import Settings
from .placement import Found

LONGEST_ARRAY = 4000
"""The most pixels that are spelled out: enough for a PSF. Per-frame values always are."""


def source_expression(stack: Stack) -> str:
    """Python that gives the pixels of a stack that was read from a file, or of a bundled sample."""
    if stack.path is None:
        return f"sp.samples.load_sample({stack.name!r}).data"
    return f"sp.io.read_stack({str(stack.path)!r}).data"


def stack_expression(pixels: str, stack: Stack) -> str:
    """Python for the stack with these `pixels`, and with all else of it that bears on the result."""
    if not stack.lenses and "channel" not in stack.axes:
        return pixels
    values = {name: getattr(stack, name) for name in ("axes", "scale", "units", "name")}
    values |= {name: value for name in ("channel_names", "lenses") if (value := getattr(stack, name))}
    keywords = "".join(f"    {name}={literal(value)},\n" for name, value in values.items())
    return f"sp.io.Stack(\n    {pixels},\n{keywords})"


def python_script(found: Found, source: str, *, arrays: Mapping[str, str] | None = None) -> str:
    """Write the Python that repeats a run.

    Parameters
    ----------
    found : Result or Series
    source : str
        Python for the stack.
    arrays : mapping of str to str, optional
        Python for arguments that are too large to spell out: "mask", "dark", "flat", "psf" (its kernel),
        "calibration" and "siblings". For any that it lacks, the script needs `found` as `previous`.

    Returns
    -------
    str
        A script that leaves its outcome in `result`.
    """
    given = dict(arrays or {})
    changed = _arguments(found, changed_only=True)
    arguments = {name: _argument(name, value, given) for name, value in changed.items()}
    if isinstance(found, Series) and found.siblings:
        arguments["siblings"] = given.get("siblings", "siblings")
    many = isinstance(found, Series) and (found.layout.kept or found.siblings)
    call = "".join(f"    {name}={text},\n" for name, text in arguments.items())
    lines = ["import numpy as np"] if "np." in call + source else []
    lines += ["import napari_subpixel as sp", ""]
    if "previous." in call:
        lines.append("# `previous` is the earlier result, which holds the arrays that were passed to it.")
    lines.append(f"stack = {source}")
    lines.append(f"result = sp.{'reconstruct_series' if many else 'reconstruct'}(\n    stack,\n{call})\n")
    return "\n".join(lines)


def describe(found: Found) -> str:
    return description(_arguments(found, changed_only=False), found.notes)


def description(arguments: dict[str, Any], notes: tuple[str, ...]) -> str:
    """Every setting, one to a line, and then the notes."""
    texts = {name: literal(value) or "(given, but too large to record)" for name, value in arguments.items()}
    return "\n".join([*(f"{name} = {text}" for name, text in texts.items()), *notes])


def run_arguments(settings: Settings, changed_only: bool = False) -> dict[str, Any]:
    """The settings that decide the result. The others only say where the run happens."""
    arguments = {"factor": settings.factor} | _fields(settings, changed_only)
    return {name: value for name, value in arguments.items() if name not in ("out", "threads", "scheduler")}


def _arguments(found: Found, changed_only: bool) -> dict[str, Any]:
    arguments = run_arguments(found.settings, changed_only)
    if isinstance(found, Series) and (found.layout.kept or found.siblings):
        looping = {"shared_motion": found.shared_motion, "sliding": found.sliding}
        arguments |= {name: value for name, value in looping.items() if value or not changed_only}
    return arguments


def _argument(name: str, value: Any, given: dict[str, str]) -> str:
    if name == "psf" and name in given:
        return f"sp.MeasuredPSF({given[name]}, oversampling={int(value.oversampling)})"
    return given.get(name) or literal(value) or f"previous.settings.{name}"


def _fields(value: Any, changed_only: bool) -> dict[str, Any]:
    pairs = ((field, getattr(value, field.name)) for field in fields(value))
    return {
        field.name: held
        for field, held in pairs
        if not changed_only or field.default is MISSING or literal(held) != literal(field.default)
    }


def literal(value: Any) -> str | None:
    """Python that rebuilds the value exactly, or None where it is too large."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float | range):
        return repr(value)
    if isinstance(value, slice):
        return _joined("slice({})", [literal(part) for part in (value.start, value.stop, value.step)])
    if isinstance(value, list | tuple):
        form = "[{}]" if isinstance(value, list) else "({},)" if len(value) == 1 else "({})"
        return _joined(form, [literal(part) for part in value])
    if type(value) is np.ndarray and (value.size <= LONGEST_ARRAY or value.size <= 2 * len(value)):
        return f"np.array({literal(value.tolist())}, {value.dtype.name!r})"
    if is_dataclass(value) and not isinstance(value, Calibration) and not hasattr(value, "shape"):
        parts = {name: literal(held) for name, held in _fields(value, changed_only=True).items()}
        keywords = [text and f"{name}={text}" for name, text in parts.items()]
        return _joined(f"sp.{type(value).__name__}({{}})", keywords)
    return None


def _joined(form: str, parts: list[str | None]) -> str | None:
    return None if None in parts else form.format(", ".join(map(str, parts)))
