"""What can be taken away from a run: files, and the script that repeats it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from napari.components import ViewerModel

from .. import io
from ..base.arrays import Index
from .runs import Run, result_or_series


@dataclass(frozen=True)
class Export:
    ending: str
    """Of the suggested file name."""
    suffixes: tuple[str, ...]
    """The first is added to a name that has none of them."""
    write: Callable[[Path, Run, int, Index, bool], None]
    """From the path, the run, which of its sources, the plane on the sliders, and whether to overwrite."""

    def completed(self, path: Path) -> Path:
        return (
            path
            if path.name.lower().endswith(self.suffixes)
            else path.with_name(path.name + self.suffixes[0])
        )


def _image(path: Path, run: Run, source: int, _: Index, overwrite: bool) -> None:
    io.write_image(
        path, result_or_series(run.each[source]), run.request.sources[source].stack, overwrite=overwrite
    )


def _edge_maps(path: Path, run: Run, source: int, _: Index, overwrite: bool) -> None:
    found = result_or_series(run.each[source])
    io.write_edge_weights(path, found, run.request.sources[source].stack, overwrite=overwrite)


def _shifts(path: Path, run: Run, source: int, _: Index, overwrite: bool) -> None:
    io.write_shifts(path, result_or_series(run.each[source]), overwrite=overwrite)


def _calibration(path: Path, run: Run, source: int, plane: Index, overwrite: bool) -> None:
    if plane not in run.each[source].results:
        raise ValueError("This plane is blank, and has no calibration. Move the sliders to another.")
    io.write_calibration(path, run.each[source].results[plane].calibration, overwrite=overwrite)


_TIFF = (".ome.tif", ".tif", ".tiff")
EXPORTS = {
    "Image as OME-TIFF": Export("", _TIFF, _image),
    "Edge maps as OME-TIFF": Export("_edges", _TIFF, _edge_maps),
    "Shifts as CSV": Export("_shifts", (".csv",), _shifts),
    "Calibration": Export("_calibration", (".npz",), _calibration),
}


def script(run: Run, viewer: ViewerModel) -> str:
    request = run.request
    siblings = f"[{', '.join(sibling.expression for sibling in request.siblings)}]"
    arrays = {"siblings": siblings, **request.expressions}
    if "image" in run.outputs.present(viewer):
        # These were derived from layers that may have changed since, and the result holds them as they were.
        held = f"viewer.layers[{run.outputs.layers['image'].name!r}].metadata['subpixel'].settings"
        arrays |= {name: f"{held}.{name}" for name in ("mask", "dark", "flat")}
    return io.python_script(run.series, request.source.expression, arrays=arrays)
