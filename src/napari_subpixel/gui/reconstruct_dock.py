"""The main dock: a layer, a factor and Run, with every other setting folded away."""

from dask.utils import format_bytes
from magicgui.widgets import SpinBox
from napari.components import ViewerModel
from napari.layers import Image

from ..settings import LARGEST_FACTOR, Settings
from .attempt import Attempt
from .controls import Fold, Form, LayerChoice, Text, button, row
from .dock import PLUGIN, Dock
from .file_actions import FileActions
from .model_forms import CameraForm, MethodForm, OpticsForm, ReuseForm
from .request import Request
from .runs import Run, is_output, latest_run
from .source import Source, expression_of, pixels_of
from .stack_forms import FramesForm, MovieForm, RegionForm

MOST_NOTES = 6


class ReconstructDock(Dock):
    """Reconstruct an Image layer. `reconstruct_layer` does the same from the console."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.layer = LayerChoice(
            lambda layer: isinstance(layer, Image) and layer.ndim > 2 and not is_output(layer),
            tooltip="A stack of frames that show one scene, each a little shifted.",
        )
        self.factor = SpinBox(
            value=Settings.factor,
            min=1,
            max=LARGEST_FACTOR,
            label="Factor",
            tooltip="Pixels of the result per input pixel, along each side. 1 only denoises and deblurs.",
        )
        self.size, self.notes = Text(), Text()
        self.run_button = button("Run", "Reconstruct the layer, or update its result.", self.run)
        self.run_button.native.setStyleSheet("QPushButton { font-weight: bold; padding: 6px; }")
        self.inspect_button = button("Inspect", "Plots, baselines, residuals and resolution.", self.inspect)
        self.files = FileActions(self)
        self._result_row = row(self.inspect_button, self.files.export_button, self.files.copy_button)
        self.frames, self.region, self.movie = FramesForm(), RegionForm(self.draw_region), MovieForm()
        self.optics, self.camera = OpticsForm(), CameraForm()
        self.method, self.reuse = MethodForm(), ReuseForm()
        self.folds = {
            title: Fold(title, form)
            for title, form in {
                "Frames": self.frames,
                "Region and mask": self.region,
                "Movie": self.movie,
                "Optics": self.optics,
                "Camera": self.camera,
                "Method": self.method,
                "Repeated runs": self.reuse,
            }.items()
        }
        self._fitted: Image | None = None
        self._shown_run: int | None = None
        self.fill(
            Form(row(self.layer, self.files.open_button, label="Layer"), self.factor),
            self.size,
            self.run_button,
            self.activity,
            self._result_row,
            self.notes,
            *self.folds.values(),
        )
        self.layer.changed.connect(self._on_layer_chosen)
        for widget in (self.factor, self.frames, self.region, self.movie):
            widget.changed.connect(self._show_size)

    @property
    def last_run(self) -> Run | None:
        """Of the chosen layer, or of any if that has been deleted."""
        return latest_run(self.viewer, self.layer.value)

    def run(self) -> None:
        with self.complaining():
            self.attempt(Attempt(self.viewer, self.request(), self.last_run, keep=self.reuse.keep.value))

    def request(self, *, outline: bool = False) -> Request:
        """What the widgets ask for. An `outline` has only what decides the size, and reads nothing."""
        layer = self.layer.value
        if layer is None:
            raise ValueError("Open a stack of frames, or try one of the samples under Open.")
        options = self.frames.arguments()
        frame_axis, channel_axis = options["frame_axis"], options["channel_axis"]
        options |= self.region.arguments(layer, frame_axis, channel_axis)
        expressions: dict[str, str] = {}
        if not outline:
            shape = pixels_of(layer).shape
            known, expressions = self.reuse.arguments(
                range(shape[frame_axis])[options["frames"] or slice(None)]
            )
            options |= known | self.method.arguments()
            options |= self.camera.arguments(None if channel_axis is None else shape[channel_axis])
            options |= {"psf": self.optics.psf(), "mask": self.region.valid_pixels(layer)}
            if self.optics.kind.value == "from a layer":
                expressions["psf"] = expression_of(self.optics.kernel.value)
        return Request(
            Source.of(layer),
            Settings(self.factor.value, **options),
            tuple(Source.of(sibling) for sibling in self.frames.siblings.value),
            self.frames.shared_motion.value,
            self.movie.sliding(),
            expressions,
        )

    def draw_region(self) -> None:
        """Add a flat Shapes layer on the chosen layer's pixels, ready for a rectangle."""
        if (layer := self.layer.value) is None:
            return
        shapes = self.region.region.value
        if shapes is None:
            shapes = self.viewer.add_shapes(
                name="region",
                ndim=2,
                face_color="transparent",
                edge_color="yellow",
                edge_width=max(pixels_of(layer).shape[layer.ndim - 2 : layer.ndim]) / 250,
                **Source.of(layer).geometry(first=layer.ndim - 2),
            )
            self.region.refresh(self.viewer)
            self.region.region.value = shapes
        self.viewer.layers.selection.active = shapes
        shapes.mode = "add_rectangle"

    def inspect(self) -> None:
        frame, _ = self.viewer.window.add_plugin_dock_widget(PLUGIN, "Inspect")  # type: ignore[attr-defined]
        frame.show()
        frame.raise_()

    def refresh(self) -> None:
        self.layer.refresh(self.viewer)
        layer, run = self.layer.value, self.last_run
        if layer is not None:
            self.frames.refresh(self.viewer, layer)
            if layer is not self._fitted:
                self.optics.take_pixel_size(layer)
                if self.frames.frame_axis.value is None:
                    self.folds["Frames"].unfold()
        self._fitted = layer
        self.region.refresh(self.viewer)
        self.camera.refresh(self.viewer)
        self.optics.kernel.refresh(self.viewer)
        if run is not None and run.number != self._shown_run:  # the other dock may have left a frame out
            self.frames.exclude.value = ", ".join(map(str, run.request.settings.exclude))
        self._shown_run = None if run is None else run.number

        self.run_button.native.setVisible(not self.busy)
        self.run_button.enabled = layer is not None
        self.files.open_button.enabled = self._result_row.enabled = not self.busy
        self._result_row.native.setVisible(run is not None)
        self.notes.say("" if run is None else _abridged(run.series.notes))
        self._show_size()

    def _on_layer_chosen(self) -> None:
        self.region.region.value = self.region.mask.value = None  # they were drawn on another image
        if not self.busy:
            self.message.say("")
        self.refresh()

    def _show_size(self) -> None:
        try:
            layout = self.request(outline=True).layout()
        except ValueError as error:
            self.size.say(str(error))
        else:
            shape = " \N{MULTIPLICATION SIGN} ".join(map(str, layout.shape))
            self.size.say(f"Result: {shape}. Memory: about {format_bytes(layout.footprint)}.")


def _abridged(notes: tuple[str, ...]) -> str:
    more = [f"Inspect lists {len(notes) - MOST_NOTES} more."] if len(notes) > MOST_NOTES else []
    return "\n".join(f"• {note}" for note in (*notes[:MOST_NOTES], *more))
