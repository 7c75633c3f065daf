"""The shifts as a table that a spreadsheet can edit."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..data.indexing import read_from
from ..run.series import Series
from .atomic import atomic
from .placement import Found, check_not_read
from .reading import PathLike

_HEADINGS = {
    "frame": ("frame", "frames", "frameindex"),
    "row_shift": ("rowshift", "shiftrow", "row", "dy", "y", "yshift", "shifty"),
    "column_shift": ("columnshift", "shiftcolumn", "column", "dx", "x", "xshift", "shiftx"),
}
_UNKNOWN = ("", "nan", "na", "n/a", "#n/a")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?")


def write_shifts(path: PathLike, found: Found, *, overwrite: bool = False) -> None:
    """Save one row per frame: its index, its shift in input pixels, its weight, and why it was left out.

    Parameters
    ----------
    path : str or Path
    found : Result or Series
        The pictures of a series follow each other, told apart by their index along each kept axis.
    overwrite : bool
        Replace the file if it exists, unless the run has read it.
    """
    check_not_read(path, found)
    results = found.results if isinstance(found, Series) else {(): found}
    planes = [f"plane_{axis}" for axis in range(found.layout.kept if isinstance(found, Series) else 0)]
    with atomic(path, overwrite) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow([*planes, *_HEADINGS, "weight", "left_out"])
        for index, result in results.items():
            for frame, shift, weight in zip(result.frames, result.shifts, result.frame_weights, strict=True):
                cells = ["" if math.isnan(part) else f"{part:z.6f}" for part in shift]
                reason = result.calibration.left_out.get(frame, "")
                table.writerow([*index, frame, *cells, f"{weight:.4f}", reason])


def read_shifts(path: PathLike, frames: Sequence[int] | None = None) -> Array:
    """Read a table of shifts, such as `write_shifts` saves.

    Parameters
    ----------
    path : str or Path
    frames : sequence of int, optional
        Indices in the stack. By default, all of the table's frames in order.

    Returns
    -------
    ndarray, (frames, 2)
        (row, column) in input pixels, and NaN where a frame's cells are empty.
    """
    path = Path(path).expanduser()
    # Only headings and numbers matter, and those are ASCII.
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    try:
        shifts = _shifts(_rows(lines))
        missing = [frame for frame in ([] if frames is None else frames) if frame not in shifts]
        if missing:
            raise ValueError(
                f"it has no row for frame {missing[0]}. Its frames run from {min(shifts)} to {max(shifts)}, "
                "and a stack's first frame is 0. Add the row, or choose the frames that it lists"
            )
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot use the shifts in {path.name}: {error}.") from error
    rows = [shifts[frame] for frame in (sorted(shifts) if frames is None else frames)]
    return read_from([path.resolve()], np.array(rows))


def _rows(lines: list[str]) -> dict[int, dict[str, str]]:
    """The cells under our headings, by line number. The header is the first line that names both shifts."""
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            columns = _columns(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            if not {"row_shift", "column_shift"} <= columns.keys():
                continue
            table = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
            width, rows = line.count(delimiter) + 1, {}
            for cells in table:
                number = start + 1 + table.line_num
                if any(cells[width:]) or (any(map(str.strip, cells)) and len(cells) <= max(columns.values())):
                    raise ValueError(f"line {number} has {len(cells)} cells, but the header has {width}")
                if any(map(str.strip, cells)):
                    rows[number] = {name: cells[column].strip().lower() for name, column in columns.items()}
            return rows
    raise ValueError(
        "no line has the headings row_shift and column_shift (or dy and dx). Save it as CSV UTF-8"
    )


def _columns(cells: list[str]) -> dict[str, int]:
    words = [re.sub(r"[\W_]|(px|pixels?)\W*$", "", cell.lower()) for cell in cells]
    columns = {}
    for name, spellings in _HEADINGS.items():
        word = next((word for word in spellings if word in words), None)
        if word and words.count(word) > 1:
            raise ValueError(f"two columns are headed {cells[words.index(word)]!r}. Delete one")
        if word:
            columns[name] = words.index(word)
    return columns


def _shifts(rows: dict[int, dict[str, str]]) -> dict[int, list[float]]:
    if not rows:
        raise ValueError("it has no rows below its header")
    written = "".join(cell for row in rows.values() for cell in row.values())
    shifts: dict[int, list[float]] = {}
    for position, (line, row) in enumerate(rows.items()):
        frame = _number(row.get("frame", str(position)), line, written)
        if not (frame >= 0 and frame.is_integer()):
            raise ValueError(f"line {line} needs a frame's index, from 0, but has {row['frame']!r}")
        shift = [_number(row[name], line, written) for name in ("row_shift", "column_shift")]
        if math.isnan(shift[0]) != math.isnan(shift[1]):
            raise ValueError(f"line {line} has only one of its two shifts. Fill in both, or neither")
        if not np.array_equal(shifts.setdefault(int(frame), shift), shift, equal_nan=True):
            raise ValueError(f"line {line} gives frame {frame:g} a second shift. Keep the rows of one plane")
    return shifts


def _number(cell: str, line: int, written: str) -> float:
    """A comma is a decimal sign, unless there are also points in all that is `written`."""
    if cell in _UNKNOWN:
        return math.nan
    plain = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(plain) or ("," in plain and "." in written):
        raise ValueError(f"line {line} has {cell!r} where a plain number of pixels belongs, such as -1.25")
    return float(plain.replace(",", "."))
