"""The main dock: a layer, a factor and Run, with every other setting folded away."""

import math
from dataclasses import replace

import napari
from magicgui.widgets import SpinBox
from napari.components import ViewerModel
from napari.layers import Image

from ..io import Stack
from ..run.settings import LARGEST_FACTOR, Settings
from .controls import Fold, Form, LayerChoice, Text, button, column, row
from .dock import PLUGIN, Dock
from .file_actions import FileActions
from .inputs import LayerSnapshot, files_of, picture_axes, pixels_of
from .model_forms import CameraForm, MethodForm, OpticsForm
from .pending_run import PendingRun
from .request import Request
from .run_forms import OutputForm, ReuseForm
from .runs import Run, is_stack, latest_run
from .stack_forms import FramesForm, MovieForm, RegionForm

MOST_NOTES = 6


class ReconstructDock(Dock):
    """Reconstruct an Image layer. `reconstruct_layer` does the same from the console."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        tip = "A stack of frames that show one scene, each a little shifted."
        self.layer = LayerChoice(is_stack, tooltip=tip)
        tip = "Pixels of the result per input pixel, along each side. 1 only denoises and deblurs."
        self.factor = SpinBox(value=Settings.factor, min=1, max=LARGEST_FACTOR, label="Factor", tooltip=tip)
        self.size, self.notes = Text(), Text()
        self.run_button = button("Run", "Reconstruct the layer, or update its result.", self.run)
        self.run_button.native.setStyleSheet("QPushButton { font-weight: bold; padding: 6px; }")
        self.inspect_button = button("Inspect", "Plots, baselines, residuals and resolution.", self.inspect)
        tip = "The frame that the result overlays, to compare them."
        self.reference_button = button("Go to the reference frame", tip, self.go_to_reference)
        self.files = FileActions(self)
        actions = row(self.inspect_button, self.files.export_button, self.files.copy_button)
        self._result_actions = column(actions, self.reference_button)
        self.frames, self.movie = FramesForm(), MovieForm()
        self.region = RegionForm(self.viewer, self.draw_region)
        self.optics, self.camera = OpticsForm(), CameraForm()
        self.method, self.output, self.reuse = MethodForm(), OutputForm(), ReuseForm()
        forms = {"Frames": self.frames, "Region and mask": self.region, "Movie": self.movie}
        forms |= {"Optics": self.optics, "Camera": self.camera, "Method": self.method}
        forms |= {"Large results": self.output, "Repeated runs": self.reuse}
        self.folds = {title: Fold(title, form) for title, form in forms.items()}
        self._inputs = self.region.mask, self.optics.kernel, self.camera.dark, self.camera.flat
        self._fitted: Image | None = None
        self._shown_run: int | None = None
        top = Form(row(self.layer, self.files.open_button, label="Layer"), self.factor)
        running = self.size, self.run_button, self.activity, self._result_actions, self.notes
        self.fill(top, *running, *self.folds.values())
        self.layer.changed.connect(self._on_layer_chosen)
        for widget in (self.factor, self.frames, self.region, self.movie, self.camera.cfa, self.output):
            widget.changed.connect(self._show_size)

    @property
    def last_run(self) -> Run | None:
        """Of the chosen layer, or of any if that has been deleted."""
        return latest_run(self.viewer, self.layer.value)

    def run(self) -> None:
        with self.showing_errors():
            self.start_run(PendingRun(self.viewer, self.request(), self.last_run, keep=self.reuse.keep.value))

    def request(self) -> Request:
        """What the widgets ask for."""
        outline, layer = self._outline(), self.layer.value
        settings, shape = outline.settings, pixels_of(layer).shape
        frames = range(shape[settings.frame_axis])[self.frames.first.value : self.frames.last.value + 1]
        channels = None if settings.channel_axis is None else shape[settings.channel_axis]
        known, expressions = self.reuse.arguments(frames)
        psf, kernel = self.optics.psf()
        model = {"psf": psf, **self.camera.arguments(), **self.method.arguments()}
        return replace(
            outline,
            settings=replace(settings, **known, **model),
            expressions=expressions | kernel,
            loaders=self.region.loaders(layer) | self.camera.loaders(channels),
            setting_files=tuple(file for one in self._inputs if one.value for file in files_of(one.value)),
        )

    def _outline(self) -> Request:
        """Only what decides the result's size."""
        layer = self.layer.value
        if layer is None:
            raise ValueError("Open a stack of frames, or try one of the samples under Open.")
        chosen = self.frames.arguments()
        region = self.region.window(layer, chosen["frame_axis"], chosen["channel_axis"])
        drawn_on = self.region.frame(layer, chosen["frame_axis"])
        if chosen["reference"] is None and drawn_on is not None:
            chosen["reference"] = self.frames.reference_near(drawn_on, chosen["exclude"])
        return Request(
            LayerSnapshot.of(layer),
            Settings(self.factor.value, region=region, cfa=self.camera.cfa.value, **chosen),
            tuple(LayerSnapshot.of(sibling) for sibling in self.frames.siblings.value),
            self.frames.shared_motion.value,
            self.movie.sliding(),
            self.output.path(),
            self.output.overwrite.value,
        )

    def draw_region(self) -> None:
        """Make ready for a rectangle, in a new Shapes layer unless one is chosen."""
        if (layer := self.layer.value) is None:
            return
        shapes = self.region.region.value
        if shapes is None:
            axes = picture_axes(layer, self.frames.frame_axis.value, self.frames.channel_axis.value)
            shapes = self.viewer.add_shapes(
                name="region",
                ndim=layer.ndim - axes[0],  # no more than it needs, so that it shows on every frame
                face_color="transparent",
                edge_color="yellow",
                edge_width=max(pixels_of(layer).shape[axis] for axis in axes) / 200,
                **LayerSnapshot.of(layer).geometry(first=axes[0]),
            )
            self.refresh()
            self.region.region.value = shapes
        self.viewer.layers.selection.active = shapes
        shapes.mode = "add_rectangle"

    def go_to_reference(self) -> None:
        if (run := self.last_run) is not None:
            run.go_to(self.viewer, run.series.results[run.plane(self.viewer.dims.point)].reference)

    def inspect(self) -> None:
        frame, _ = self.viewer.window.add_plugin_dock_widget(PLUGIN, "Inspect")  # type: ignore[attr-defined]
        frame.show()
        frame.raise_()

    def refresh(self) -> None:
        self.layer.refresh(self.viewer)
        layer, run = self.layer.value, self.last_run
        self.frames.refresh(self.viewer, layer)
        if layer is not None and layer is not self._fitted:
            self.optics.take_pixel_size(layer)
            self.camera.take_defaults(layer)
            if self.frames.frame_axis.value is None:
                self.folds["Frames"].unfold()
        self._fitted = layer
        self.region.follow(self.viewer)
        for choice in (self.region.region, *self._inputs):
            choice.refresh(self.viewer)
        if run is not None and run.number != self._shown_run:  # the other dock may have left a frame out
            self.frames.exclude.value = ", ".join(map(str, run.request.settings.exclude))
        self._shown_run = None if run is None else run.number

        self.run_button.native.setVisible(not self.busy)
        self.run_button.enabled = layer is not None
        self.files.open_button.enabled = self._result_actions.enabled = not self.busy
        self._result_actions.native.setVisible(run is not None)
        self.reference_button.native.setVisible(run is not None and run.series.sliding is None)
        self.notes.say("" if run is None else _abridged(run.series.notes))
        self._show_size()

    def _on_layer_chosen(self) -> None:
        # These belong to the layer that was chosen before, and are easily forgotten in their folds.
        self.region.region.value = self.region.mask.value = None
        self.reuse.shifts.line_edit.value = self.reuse.calibration.line_edit.value = ""
        self.output.store.line_edit.value = ""
        for form in (self.movie, self.optics, self.camera, self.method):
            form.reset()
        self.frames.shared_motion.value, self._fitted = False, None
        if not self.busy:
            self.message.say("")
        self.refresh()

    def _show_size(self) -> None:
        try:
            job = self._outline().job()
        except ValueError as error:
            self.size.say(str(error))
        else:
            shape = " \N{MULTIPLICATION SIGN} ".join(map(str, job.layout.shape))
            memory = job.layout.footprint if self.output.path() is None else job.working_memory
            place = "" if job.settings.region is None else f" on frame {job.known.reference}"
            self.size.say(f"Result {shape}{place}, memory {_bytes(memory)}")


def _bytes(count: int) -> str:
    return f"{math.ceil(count / 1e6)} MB" if count < 1e9 else f"{count / 1e9:,.1f} GB"


def _abridged(notes: tuple[str, ...]) -> str:
    more = [f"Inspect lists {len(notes) - MOST_NOTES} more."] if len(notes) > MOST_NOTES else []
    return "\n".join(f"• {note}" for note in (*notes[:MOST_NOTES], *more))


def open_viewer(stack: Stack | None = None) -> tuple[napari.Viewer, ReconstructDock]:
    """Open a napari window with the Reconstruct dock.

    Parameters
    ----------
    stack : Stack, optional
        To show, and to choose in the dock.

    Returns
    -------
    viewer : napari.Viewer
    dock : ReconstructDock
    """
    viewer = napari.Viewer()
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, "Reconstruct")
    if stack is not None:
        dock.files.add(stack)
    return viewer, dock


def view(stack: Stack | None = None) -> None:
    """`open_viewer`, and wait until the window is closed."""
    _window = open_viewer(stack)  # held, or it would be collected
    napari.run()
