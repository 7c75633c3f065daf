"""The folded settings that say where a result goes, and what a run takes from earlier ones."""

import os
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, FileEdit

from .. import io
from .controls import Choice, Form


class OutputForm(Form):
    def __init__(self) -> None:
        tip = "An OME-Zarr store, for a result too large for the memory."
        self.store = _file("Write to", "*.zarr", tip, "memory", mode="w")
        self.overwrite = CheckBox(text="Replace it if it exists", tooltip="Only once the new one is whole.")
        super().__init__(self.store, self.overwrite)

    def path(self) -> Path | None:
        if not (text := self.store.line_edit.value.strip()):
            return None
        name = text if text.lower().endswith(".zarr") else f"{text}.ome.zarr"
        return Path(os.path.expanduser(name)).resolve()  # noqa: PTH111 (Path's raises on a half-typed ~name)


class ReuseForm(Form):
    def __init__(self) -> None:
        tip = "Each run adds new layers, instead of updating the last ones."
        self.keep = CheckBox(text="Keep earlier results", tooltip=tip)
        self.shifts = _file("Shifts", "*.csv *.txt *.tsv", "Known shifts, which are then not estimated.")
        tip = "An exported calibration. Nothing is then estimated."
        self.calibration = _file("Calibration", "*.npz", tip)
        counts = [(str(count), count) for count in range(1, (os.cpu_count() or 1) + 1)]
        tip = "The result is the same for any number."
        self.threads = Choice([("one per core", None), *counts], label="Threads", tooltip=tip)
        super().__init__(self.keep, self.shifts, self.calibration, self.threads)

    def arguments(self, frames: range) -> tuple[dict[str, Any], dict[str, str]]:
        """The settings, and Python for those that come from files."""
        options: dict[str, Any] = {"threads": self.threads.value}
        expressions = {}
        if path := self.shifts.line_edit.value.strip():
            options["shifts"] = io.read_shifts(path, frames)
            expressions["shifts"] = f"sp.io.read_shifts({path!r}, {frames!r})"
        if path := self.calibration.line_edit.value.strip():
            options["calibration"] = io.read_calibration(path)
            expressions["calibration"] = f"sp.io.read_calibration({path!r})"
        return options, expressions


def _file(label: str, patterns: str, tooltip: str, empty: str = "estimate", mode: Any = "r") -> FileEdit:
    edit = FileEdit(mode=mode, filter=patterns, label=label, tooltip=tooltip)
    edit.choose_btn.text = "…"
    edit.line_edit.native.setPlaceholderText(empty)
    edit.line_edit.native.setClearButtonEnabled(True)
    return edit
