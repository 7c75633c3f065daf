"""The Open, Export and Copy as Python buttons. Files are read and written in a worker."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari.layers import Image, Layer
from qtpy.QtWidgets import QApplication, QFileDialog

from .. import io
from ..io.atomic import check_not_input
from ..io.display_writer import DISPLAY_SUFFIXES, write_display
from ..io.layers import layer_data
from ..io.reading import STACK_SUFFIXES
from ..samples import SAMPLES
from .controls import button, menu_button
from .pictures import image_role

if TYPE_CHECKING:
    from .reconstruct_dock import ReconstructDock


_TIFF = (".ome.tif", ".tif", ".tiff")
EXPORTS = {
    "Image as OME-TIFF": ("", _TIFF),
    "Picture as PNG": ("", (".png",)),
    "Picture as JPEG": ("", (".jpg", ".jpeg")),
    "Movie as MP4": ("", (".mp4",)),
    "Edge maps as OME-TIFF": ("_edges", _TIFF),
    "Shifts as CSV": ("_shifts", (".csv",)),
    "Calibration": ("_calibration", (".npz",)),
}
"""How the suggested name ends, and the suffixes. The first is added to a name that has none of them."""


class FileActions:
    def __init__(self, dock: "ReconstructDock") -> None:
        self._dock, self._folder = dock, Path.cwd()
        sources = {"File…": self._ask_for_file, "Folder of pictures, or OME-Zarr…": self._ask_for_folder}
        sources |= {f"Sample: {name}": partial(self.open_sample, name) for name in SAMPLES}
        targets = {f"{kind}…": partial(self._ask_where, kind) for kind in EXPORTS}
        self.open_button = menu_button("Open", "Open a recording with its axes and pixel size.", sources)
        tip = "Save the result: as TIFF to measure it, or as PNG, JPEG or MP4 to show it."
        self.export_button = menu_button("Export", tip, targets)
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
        dock, path, (_, suffixes) = self._dock, Path(path), EXPORTS[kind]
        if (run := dock.last_run) is None:
            return dock.message.say("There is no result to export. Press Run first.")
        if not path.name.lower().endswith(suffixes):  # the dialog only asked about the name as it was typed
            path, overwrite = path.with_name(path.name + suffixes[0]), False
        place, plane = run.selected(dock.viewer), run.plane(dock.viewer.dims.point)
        series, source, self._folder = run.each[place], run.request.sources[place].stack, path.parent
        shown = run.layers.by_role.get(image_role(place))
        one_range = source.rgb or series.settings.channel_axis is None  # each stain needs its own
        limits = tuple(shown.contrast_limits) if isinstance(shown, Image) and one_range else None

        def write() -> None:
            check_not_input(path, run.request.files)
            if kind == "Image as OME-TIFF":
                io.write_image(path, series, source, overwrite=overwrite)
            elif suffixes[0] in DISPLAY_SUFFIXES:
                write_display(path, series, source, index=plane, limits=limits, overwrite=overwrite)
            elif kind == "Edge maps as OME-TIFF":
                io.write_edge_weights(path, series, source, overwrite=overwrite)
            elif kind == "Shifts as CSV":
                io.write_shifts(path, series, overwrite=overwrite)
            elif plane in series.results:
                io.write_calibration(path, series.results[plane].calibration, overwrite=overwrite)
            else:
                raise ValueError("This plane is blank, and has no calibration. Move the sliders to another.")

        dock.call(f"Writing {path.name}", write, lambda _: dock.message.say(f"Wrote {path.name}."))

    def copy_script(self) -> None:
        if (run := self._dock.last_run) is None:
            return
        siblings = f"[{', '.join(sibling.expression for sibling in run.request.siblings)}]"
        arrays = {"siblings": siblings, **run.request.expressions}
        if "image" in run.layers.present(self._dock.viewer):
            # These came from layers that may have changed since, and the result holds them as they were.
            held = f"viewer.layers[{run.layers.by_role['image'].name!r}].metadata['subpixel'].settings"
            arrays |= {name: f"{held}.{name}" for name in ("mask", "dark", "flat")}
        script = io.python_script(run.series, run.request.source.expression, arrays=arrays)
        QApplication.clipboard().setText(script)  # type: ignore[union-attr]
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
        dock, (ending, suffixes) = self._dock, EXPORTS[kind]
        if (run := dock.last_run) is None:
            return
        source = run.request.sources[run.selected(dock.viewer)].name
        name = re.sub(r"[^\w-]+", "_", f"{source}_x{run.request.settings.factor}{ending}") + suffixes[0]
        title, kinds = f"Export from {source}", f"{kind} ({' '.join(f'*{suffix}' for suffix in suffixes)})"
        if path := QFileDialog.getSaveFileName(dock.native, title, str(self._folder / name), kinds)[0]:
            self.export(kind, path, overwrite=True)
