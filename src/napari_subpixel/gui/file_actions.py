"""The Open, Export and Copy as Python buttons. Files are read and written in a worker."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari.layers import Layer
from qtpy.QtWidgets import QApplication, QFileDialog

from .. import io
from ..io.atomic import check_not_input
from ..io.formats import STACK_SUFFIXES
from ..io.layers import layer_data
from ..samples import SAMPLES
from .controls import button, menu_button
from .exports import EXPORTS, script

if TYPE_CHECKING:
    from .reconstruct_dock import ReconstructDock


class FileActions:
    def __init__(self, dock: "ReconstructDock") -> None:
        self._dock, self._folder = dock, Path.cwd()
        self.open_button = menu_button(
            "Open",
            "Open a recording with its axes and pixel size.",
            {
                "File…": self._ask_for_file,
                "Folder of pictures, or OME-Zarr…": self._ask_for_folder,
                **{f"Sample: {name}": partial(self.open_sample, name) for name in SAMPLES},
            },
        )
        self.export_button = menu_button(
            "Export",
            "Save the result with its pixel size and settings.",
            {f"{kind}…": partial(self._ask_where, kind) for kind in EXPORTS},
        )
        self.copy_button = button("Copy as Python", "Copy a script that repeats the run.", self.copy_script)

    def open(self, path: str | Path) -> None:
        self._folder = Path(path).parent
        self._dock.call(f"Opening {Path(path).name}", lambda: io.read_stack(path), self.add)

    def open_sample(self, name: str) -> None:
        self._dock.call("Simulating the sample", SAMPLES[name], self.add)

    def add(self, stack: io.Stack) -> None:
        """Add a stack to the viewer, and choose it."""
        dock = self._dock
        layer = dock.viewer.add_layer(Layer.create(*layer_data(stack)[0]))
        dock.viewer.reset_view()
        dock.refresh()
        if layer in dock.layer.choices:
            dock.layer.value = layer

    def export(self, kind: str, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one of `EXPORTS`. Of several channel layers, it is the one whose result is selected."""
        dock, export = self._dock, EXPORTS[kind]
        if (run := dock.last_run) is None:
            return dock.message.say("There is no result to export. Press Run first.")
        target = export.completed(Path(path))
        # The dialog only asked about the name as it was typed.
        arguments = (
            run,
            run.selected(dock.viewer),
            run.plane(dock.viewer.dims.point),
            overwrite and target == Path(path),
        )
        self._folder = target.parent

        def write() -> None:
            check_not_input(target, run.request.files)
            export.write(target, *arguments)

        dock.call(
            f"Writing {target.name}",
            write,
            lambda _: dock.message.say(f"Wrote {target.name}."),
        )

    def copy_script(self) -> None:
        if (run := self._dock.last_run) is not None:
            QApplication.clipboard().setText(script(run, self._dock.viewer))  # type: ignore[union-attr]
            self._dock.message.say("Copied a script that repeats the run.")

    def _ask_for_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in STACK_SUFFIXES)
        kinds = f"Stacks and videos ({patterns});;All files (*)"
        path, _ = QFileDialog.getOpenFileName(self._dock.native, "Open a stack", str(self._folder), kinds)
        if path:
            self.open(path)

    def _ask_for_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self._dock.native, "Open a folder", str(self._folder)):
            self.open(path)

    def _ask_where(self, kind: str) -> None:
        run, export = self._dock.last_run, EXPORTS[kind]
        if run is None:
            return
        source = run.request.sources[run.selected(self._dock.viewer)]
        name = re.sub(r"[^\w-]+", "_", f"{source.name}_x{run.request.settings.factor}{export.ending}")
        kinds = f"{kind} ({' '.join(f'*{suffix}' for suffix in export.suffixes)})"
        suggested = str(export.completed(self._folder / name))
        path, _ = QFileDialog.getSaveFileName(
            self._dock.native, f"Export from {source.name}", suggested, kinds
        )
        if path:
            self.export(kind, path, overwrite=True)
