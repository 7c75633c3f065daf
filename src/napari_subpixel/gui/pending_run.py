"""From a request to its layers. The docks and `reconstruct_layer` all go this way."""

import importlib
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image

from ..base.arrays import Array
from ..base.steps import Step, Steps, drain
from ..data.levels import Levels
from ..io.natural_colours import levels_of, shown_levels
from ..io.reading import PathLike
from ..run.execute import execute
from ..run.movie.sliding import Sliding
from ..run.result import Result
from ..run.series import Series
from ..run.settings import Settings, settings_for
from .inputs import LayerSnapshot, unwrapped
from .pictures import edge_maps, motion_arrows, result_image
from .request import Request
from .result_layers import LayerSpec, ResultLayers
from .runs import Run, latest_run, result_or_series, run_of

CONSOLE_NAME = "subpixel_result"
WIDEST_PREVIEW = 1536
QUICK_RUN = 1.5
"""Seconds before a preview covers an earlier result. A quick rerun goes straight from old to new."""


class PendingRun:
    """A run under way. `steps` may go to a worker, and the other methods stay on the viewer's thread.

    It takes over the layers of the `earlier` run, unless it is to `keep` those.
    """

    def __init__(self, viewer: ViewerModel, request: Request, earlier: Run | None, *, keep: bool) -> None:
        self.viewer, self.request, self.layout = viewer, request, request.job().layout
        self._reusable = earlier.series if earlier and request.refines(earlier.request) else None
        self.layers, self.factories = ResultLayers(), {}
        if earlier and not keep:
            self.layers, then = earlier.layers, earlier.series.layout
            if (then.axes, then.times) == (self.layout.axes, self.layout.times):
                present = self.layers.present(viewer)
                self.factories = {role: made for role, made in earlier.factories.items() if role in present}
        kept = (run for run in map(run_of, viewer.layers) if run and run.layers is not self.layers)
        if request.store and request.overwrite and request.store in (run.request.store for run in kept):
            raise ValueError(f"Other layers show {request.store}. Delete them, or choose another name.")
        self._covered = self.layers.specs["image"] if "image" in self.layers.present(viewer) else None
        self._previewed, self._began = False, time.monotonic()
        self._colours: Levels | None = None

    def steps(self) -> Steps[tuple[Run, list[LayerSpec]]]:
        request = self.request.loaded()
        job, store = request.job(), None
        if request.store is not None:
            from ..io.zarr_output import ZarrOutput  # slow to import

            path, overwrite = request.store, request.overwrite
            store = ZarrOutput(path, job, edge_weights=True, overwrite=overwrite, inputs=request.files)
        self._colours = shown_levels(job.frames(job.planes[0]))
        series = yield from execute(job, store, self._reusable)
        if not series.results:  # only its siblings have any, and the docks follow the layer itself
            raise ValueError(f"{request.source.name} is blank. Choose one of its channel layers instead.")
        yield Step("Preparing the layers", 1.0)
        importlib.import_module("pandas")  # or napari would, for its first Vectors layer, freezing the window
        coarser_images, coarser_maps = store.coarser if store else ([], [])
        colours = levels_of(series)
        specs = [
            result_image(request, series.layout, [one.image, *coarser_images], colours, sibling)
            for sibling, one in enumerate((series, *series.siblings))
        ]
        for factory in self.factories.values():
            yield Step("Preparing the layers", 1.0)
            specs.append(factory(request, series))
        specs += [*edge_maps(request, series, coarser_maps), *motion_arrows(request, series)]
        return Run(request, series, self.layers, self.factories), specs

    def preview(self, image: Array) -> None:
        if self._covered is not None and time.monotonic() < self._began + QUICK_RUN:
            return
        self._previewed = True
        stride = math.ceil(max(self.layout.picture_shape) / WIDEST_PREVIEW)
        spec = result_image(self.request, self.layout, [image], self._colours, stride=stride)
        self.layers.show(self.viewer, spec, {"subpixel_run": None} if self._covered is None else {})

    def abandon(self) -> None:
        """Take the preview away, and put back the result that it covered."""
        if self._previewed and self._covered is None:
            self.layers.remove(self.viewer, "image")
        elif self._previewed and self._covered is not None:
            self.layers.show(self.viewer, self._covered, {})

    def publish(self, run: Run, specs: list[LayerSpec]) -> Iterator[None]:
        """Show one layer at each step, so that the window can answer in between."""
        for place, spec in enumerate(specs):
            found = {"subpixel": result_or_series(run.each[place])} if place < len(run.each) else {}
            run.show(self.viewer, spec, **found)
            yield
        for role in set(self.layers.by_role) - {spec.role for spec in specs}:
            self.layers.remove(self.viewer, role)
            yield
        if hasattr(self.viewer, "update_console"):  # a bare ViewerModel has no console
            self.viewer.update_console({CONSOLE_NAME: run.found})


def reconstruct_layer(
    viewer: ViewerModel,
    layer: Image,
    factor: int = Settings.factor,
    *,
    siblings: Sequence[Image] = (),
    shared_motion: bool = Request.shared_motion,
    sliding: Sliding | None = None,
    keep: bool = False,
    store: PathLike | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Result | Series:
    """Do what the Run button does, and wait for it: reconstruct `layer`, and add or update its layers.

    Parameters
    ----------
    viewer : napari.Viewer
    layer : Image
        With at least three axes.
    factor, **settings
        As for `reconstruct`. `frame_axis` and `channel_axis` are guessed from the layer's axis labels.
    siblings, shared_motion, sliding
        As for `reconstruct_series`, but `siblings` are layers.
    keep : bool
        Add new layers, and leave those of an earlier run as they are.
    store : str or Path, optional
        An OME-Zarr store to write the result to, as `io.reconstruct_to_zarr` does. The layers then read it.
    overwrite : bool
        Replace that store if it exists.

    Returns
    -------
    Result or Series
        A `Result` for one picture, and a `Series` for several planes, sibling layers or a movie.

    Examples
    --------
    >>> from napari_subpixel.samples import simulate
    >>> viewer = ViewerModel()  # or a napari.Viewer
    >>> result = reconstruct_layer(viewer, viewer.add_image(simulate().stack, name="leaves"))
    >>> viewer.layers["leaves x2"].data.shape
    (128, 128)
    """
    viewer, layer = unwrapped(viewer), unwrapped(layer)
    source = LayerSnapshot.of(layer)
    others = tuple(LayerSnapshot.of(unwrapped(sibling)) for sibling in siblings)
    path = None if store is None else Path(store).expanduser().resolve()
    asked = settings_for(source.stack, factor, **settings)
    request = Request(source, asked, others, shared_motion, sliding, path, overwrite)
    pending = PendingRun(viewer, request, latest_run(viewer, layer), keep=keep)
    run, specs = drain(pending.steps())
    list(pending.publish(run, specs))
    return run.found
