"""From a request to its layers. The docks and `reconstruct_layer` all go this way."""

import importlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image

from ..arrays import Array
from ..io import guess_axes
from ..result import Result
from ..series import Series, Sliding
from ..settings import Settings
from ..steps import Step, Steps, drain
from .arrows import motion_arrows
from .outputs import Outputs, Sketch
from .pictures import edge_maps, preview_image, result_image
from .request import Request
from .runs import Run, latest_run, plainest
from .source import Source, axis_labels, unwrapped

CONSOLE_NAME = "subpixel_result"
QUICK_RUN = 1.5
"""Seconds before a preview covers an earlier result. A quick rerun goes straight from old to new."""


class Attempt:
    """A run under way. `steps` may go to a worker, and the other methods stay on the viewer's thread."""

    def __init__(self, viewer: ViewerModel, request: Request, earlier: Run | None, *, keep: bool) -> None:
        self.viewer, self.request, self.layout = viewer, request, request.layout()
        self._earlier = earlier.series if earlier and request.refines(earlier.request) else None
        self.outputs, self.recipes = Outputs(), {}
        if earlier and not keep:
            self.outputs, then = earlier.outputs, earlier.series.layout
            if (then.axes, then.times) == (self.layout.axes, self.layout.times):
                present = self.outputs.present(viewer)
                self.recipes = {role: made for role, made in earlier.recipes.items() if role in present}
        self._before = self.outputs.sketches["image"] if "image" in self.outputs.present(viewer) else None
        self._previewed, self._began = False, time.monotonic()

    def steps(self) -> Steps[tuple[Run, list[Sketch]]]:
        request = self.request.loaded()
        series = yield from request.reconstruction(self._earlier)
        yield Step("Preparing the layers", 1.0)
        importlib.import_module("pandas")  # or napari would, for its first Vectors layer, freezing the window
        sketches = [
            result_image(request, series.layout, one.image, sibling)
            for sibling, one in enumerate((series, *series.siblings))
        ]
        for recipe in self.recipes.values():
            yield Step("Preparing the layers", 1.0)
            sketches.append(recipe(request, series))
        sketches += [*edge_maps(request, series), *motion_arrows(request, series)]
        return Run(request, series, self.outputs, self.recipes), sketches

    def preview(self, image: Array) -> None:
        if self._before is not None and time.monotonic() < self._began + QUICK_RUN:
            return
        self._previewed = True
        sketch = preview_image(self.request, self.layout, image)
        self.outputs.show(self.viewer, sketch, {"subpixel_run": None} if self._before is None else {})

    def abandon(self) -> None:
        """Take the preview away, and put back the result that it covered."""
        if self._previewed and self._before is None:
            self.outputs.remove(self.viewer, "image")
        elif self._previewed and self._before is not None:
            self.outputs.show(self.viewer, self._before, {})

    def publish(self, run: Run, sketches: list[Sketch]) -> Iterator[None]:
        """Show one layer at each step, so that the window can answer in between."""
        for place, sketch in enumerate(sketches):
            found = {"subpixel": plainest(run.each[place])} if place < len(run.each) else {}
            run.show(self.viewer, sketch, **found)
            yield
        for role in set(self.outputs.layers) - {sketch.role for sketch in sketches}:
            self.outputs.remove(self.viewer, role)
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
    **settings: Any,
) -> Result | Series:
    """Do what the Run button does, and wait for it: reconstruct `layer`, and add or update its layers.

    Parameters
    ----------
    viewer, layer
        The viewer, and an Image layer with at least three axes.
    factor, **settings
        As for `reconstruct`. `frame_axis` and `channel_axis` are guessed from the layer's axis labels.
    siblings, shared_motion, sliding
        As for `reconstruct_series`, but `siblings` are layers.
    keep
        Add new layers, and leave those of an earlier run as they are.

    Returns
    -------
    Result or Series
        A `Result` for one picture, and a `Series` for several planes, sibling layers or a movie.
    """
    viewer, layer = unwrapped(viewer), unwrapped(layer)
    frame_axis, channel_axis = guess_axes(axis_labels(layer), settings.get("frame_axis"))
    if frame_axis is None and layer.ndim > 2:
        raise ValueError(
            f"The axis labels of {layer.name} do not say which holds the frames. Give frame_axis."
        )
    settings = {"frame_axis": frame_axis or 0, "channel_axis": channel_axis, **settings}
    request = Request(
        Source.of(layer),
        Settings(factor, **settings),
        tuple(Source.of(unwrapped(sibling)) for sibling in siblings),
        shared_motion,
        sliding,
    )
    attempt = Attempt(viewer, request, latest_run(viewer, layer), keep=keep)
    run, sketches = drain(attempt.steps())
    list(attempt.publish(run, sketches))
    return run.found
