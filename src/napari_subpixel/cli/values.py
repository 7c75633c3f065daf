"""How numbers, ranges and lists are typed on the command line."""

from argparse import ArgumentTypeError
from ast import literal_eval
from typing import Any

EXTRAS = {
    "edges": "_edges.ome.tif",
    "shifts": "_shifts.csv",
    "calibration": "_calibration.npz",
    "script": "_script.py",
}
"""What can be saved beside the image, and how its name ends."""


def numbers(text: str) -> tuple[float, ...]:
    return tuple(float(part) for part in text.split(","))


def indices(text: str) -> tuple[int, ...]:
    """Such as 3,7,10:14."""
    found: list[int] = []
    for part in text.split(","):
        found += range(*map(int, part.split(":", 2))) if ":" in part else [int(part)]
    return tuple(found)


def frames(text: str) -> slice | tuple[int, ...]:
    return _span(text) if ":" in text and "," not in text else indices(text)


def region(text: str) -> tuple[slice, slice]:
    parts = text.split(",")
    if len(parts) != 2 or any(part.count(":") != 1 for part in parts):
        raise ArgumentTypeError(f"expected rows and then columns, such as 100:200,50:150, got {text!r}")
    return _span(parts[0]), _span(parts[1])


def extras(text: str) -> list[str]:
    names = list(EXTRAS) if text == "all" else text.split(",")
    if not set(names) <= EXTRAS.keys():
        raise ArgumentTypeError(f"expected all, or some of {','.join(EXTRAS)}, got {text!r}")
    return names


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.replace("-", "_"), literal_eval(value.capitalize())  # true, false and none
    except (ValueError, SyntaxError):
        raise ArgumentTypeError(f"expected NAME=VALUE, such as l=4 or weighted=false, got {text!r}") from None


def _span(text: str) -> slice:
    return slice(*(int(part) if part else None for part in text.split(":", 2)))
