"""The second dock: the evidence behind a result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from magicgui.widgets import Table
from napari.components import ViewerModel
from qtpy.QtWidgets import QHeaderView

from .. import assess
from ..assess.ring_correlation import resolution_steps
from ..base.arrays import Index
from ..base.steps import Steps, part
from ..data.stack import PIXEL
from ..model.prior import DEGREES
from ..run.result import Result
from .controls import Choice, Fold, Form, Text, button, column, row
from .dock import Dock
from .pending_run import PendingRun
from .pictures import DIAGNOSTICS, diagnostic, edge_view
from .plots import CAPTIONS, Plot
from .result_layers import LayerSpec
from .runs import LayerFactory, Run, latest_run, run_of
from .stack_forms import nearest_frame

EXPLANATION = (
    "A small weight, or a large variance, marks an edge across that direction: less is smoothed there."
)
ORIENTATION = "Vertical edges are red, horizontal ones cyan, spots white, and flat areas black."
NOTHING_YET = "There is nothing to inspect yet. Run Reconstruct on a stack first."
HINT = "Point at the result to read its values."


class InspectDock(Dock):
    """Follows the selected layer's run, and the plane that the sliders are on."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._shown: tuple[Run, Index] | None = None
        self._resolutions: list[assess.Resolution] = []
        """One for each stain, if the channels are such. The plot shows the first."""
        self.heading, self.caption, self.resolution, self.notes = Text(), Text(), Text(), Text()
        tip = "Click a frame in the plot to move the slider there."
        self.plot_choice, self.plot = Choice(list(CAPTIONS), tooltip=tip), Plot(self.go_to)
        tip = "Repeat the run without this frame, or with it. That replaces its layers, and its store."
        self.exclude_button = button("Leave out", tip, self.toggle)
        self.layer_buttons = {
            title: button(title.capitalize(), kind.explanation, partial(self.add_diagnostic, title))
            for title, kind in DIAGNOSTICS.items()
        }
        tip = "Fourier ring correlation between halves of the stack."
        self.resolution_button = button("Measure resolution", tip, self.measure)
        self.edges = EdgeForm(partial(self._add, "Preparing the edge map"))
        self.table = Table()
        self.table.read_only, self.table.min_height = True, 200
        self.table.native.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.native.cellClicked.connect(lambda place, _: self.go_to(int(self.table.row_headers[place])))

        frames = column(self.plot_choice, self.caption, self.exclude_button)
        frames.native.layout().insertWidget(1, self.plot)
        buttons = list(self.layer_buttons.values())
        bodies = {
            "Frames": frames,
            "Add a layer": column(*[row(*buttons[at : at + 2]) for at in range(0, len(buttons), 2)]),
            "Resolution": column(self.resolution_button, self.resolution),
            "Edge maps": self.edges,
            "Table of frames": self.table,
            "Notes": column(self.notes),
        }
        self.folds = {title: Fold(title, body) for title, body in bodies.items()}
        for title in ("Frames", "Add a layer", "Resolution"):
            self.folds[title].unfold()
        self._evidence = column(*self.folds.values())
        self.plot.take_theme(self.viewer.theme)
        self.fill(self.heading, self.activity, self._evidence)
        self.folds["Table of frames"].heading.toggled.connect(self._tabulate)
        self.plot_choice.changed.connect(self._draw)
        self.watch(self.viewer.layers.selection.events.active, self.refresh_if_idle)
        self.watch(self.viewer.dims.events.point, self.refresh_if_idle)
        self.watch(self.viewer.cursor.events.position, self._on_cursor)
        self.watch(self.viewer.events.theme, self._on_theme)

    @property
    def result(self) -> Result:
        run, plane = self._subject
        return run.series.results[plane]

    @property
    def frame(self) -> int:
        """The frame on the slider."""
        run, _ = self._subject
        return run.position(self.viewer.dims.point)[run.series.layout.frame_axis]

    def go_to(self, frame: int) -> None:
        self._subject[0].go_to(self.viewer, frame)

    def toggle(self) -> None:
        """Repeat the run without the frame on the slider or, if it was left out by hand, with it."""
        run, _ = self._subject
        settings, frame = run.request.settings, self.frame
        exclude = tuple(sorted(set(settings.exclude) ^ {frame}))
        reference = settings.reference
        if reference == frame:  # a region has moved least in the next frame
            reference = settings.region and nearest_frame(frame, self.result.calibration.used_frames, exclude)
        with self.showing_errors():
            settings = replace(settings, exclude=exclude, reference=reference)
            request = replace(run.request, settings=settings, overwrite=True)  # a store is this run's own
            self.start_run(PendingRun(self.viewer, request, run, keep=False))

    def add_diagnostic(self, title: str) -> None:
        self._add(f"Preparing the {title}", partial(diagnostic, title=title, index=self._subject[1]))

    def measure(self) -> None:
        run, plane = shown = self._subject

        stains = range(len(self.result.calibration.stain_psfs))
        results = [self.result.channel(number) for number in stains] or [self.result]

        def steps() -> Steps[list[assess.Resolution]]:
            found = []
            for number, result in enumerate(results):
                own = resolution_steps(run.series.stacks[plane], result, run.pixel_size[0])
                found.append((yield from part(own, number / len(results), (number + 1) / len(results))))
            return found

        def finish(resolutions: list[assess.Resolution]) -> None:
            if self._shown == shown:
                self._resolutions = resolutions
                self.plot_choice.value = "Resolution"
                self._draw()

        self.start(steps(), finish)

    def refresh(self) -> None:
        active = self.viewer.layers.selection.active
        run = active and (run_of(active) or latest_run(self.viewer, active))
        run = run or latest_run(self.viewer)
        self._evidence.native.setVisible(run is not None)
        self._evidence.enabled = not self.busy
        if run is None:
            self._shown = None
            return self.heading.say(NOTHING_YET)
        if (shown := (run, run.plane(self.viewer.dims.point))) != self._shown:
            self._shown, self._resolutions = shown, []
            self._describe()
            self._draw()
        self._mark()

    @property
    def _subject(self) -> tuple[Run, Index]:
        if self._shown is None:
            raise ValueError(NOTHING_YET)
        return self._shown

    def _add(self, stage: str, factory: LayerFactory) -> None:
        run, _ = self._subject

        def finish(spec: LayerSpec) -> Iterator[None]:
            run.factories[spec.role] = factory
            layers = self.viewer.layers
            layer = run.show(self.viewer, spec)
            yield
            layer.visible = True
            layers.move(layers.index(layer), len(layers))
            layers.selection.active = layer

        self.call(stage, lambda: factory(run.request, run.series), finish)

    def _describe(self) -> None:
        (run, plane), result = self._subject, self.result
        used = np.count_nonzero(result.frame_weights)
        self.heading.say(
            f"{run.title(plane)}: {used} of {len(result.frames)} frames, "
            f"reference {result.reference}. Motion: {result.calibration.motion.kind}."
        )
        self.notes.say("\n".join(f"• {note}" for note in run.series.notes) or "There are none.")
        self._tabulate()

    def _tabulate(self) -> None:
        if not self.folds["Table of frames"].heading.isChecked():  # it is slow to fill while a movie plays
            return
        result = self.result
        noise = result.noise.reshape(len(result.frames), -1).mean(axis=1)
        self.table.value = {
            "data": np.column_stack([result.shifts, result.frame_weights, noise]).tolist(),
            "index": result.frames,
            "columns": ("Down", "Right", "Weight", "Noise"),
        }

    def _draw(self) -> None:
        title, unit = self.plot_choice.value, self._subject[0].pixel_size[1]
        self.plot.draw(title, self.result, next(iter(self._resolutions), None), unit)
        unmeasured = title == "Resolution" and not self._resolutions
        self.caption.say("Press Measure resolution." if unmeasured else CAPTIONS[title])
        units = "pixels" if unit == PIXEL else unit
        label = "Channel {}: " if len(self._resolutions) > 1 else ""
        self.resolution.say(
            "\n".join(label.format(n) + one.summary(units) for n, one in enumerate(self._resolutions))
        )
        self._mark()

    def _mark(self) -> None:
        frame, excluded = self.frame, self._subject[0].request.settings.exclude
        self.plot.mark(frame)
        verb = "Take back" if frame in excluded else "Leave out"
        self.exclude_button.text = f"{verb} frame {frame} and run again"
        self.exclude_button.enabled = not self.busy and frame in (*self.result.frames, *excluded)

    def _on_cursor(self) -> None:
        if self._shown is not None and self.edges.native.isVisible():
            self.edges.read(self._shown[0], self.viewer.cursor.position)

    def _on_theme(self) -> None:
        self.plot.take_theme(self.viewer.theme)
        if self._shown is not None:
            self._draw()


class EdgeForm(Form):
    def __init__(self, add: Callable[[LayerFactory], None]) -> None:
        self._add = add
        self.variance = Choice([("weight a^k", False), ("variance 1 / a^k", True)], label="Quantity")
        directions = [(f"{degrees}°", place) for place, degrees in enumerate(DEGREES)]
        tip = "Of the difference between neighbours: 0° is along a row, and 90° down a column."
        self.direction = Choice([*directions, ("by orientation", None)], label="Direction", tooltip=tip)
        self.show_button = button("Show on a log scale", "Add the map as a layer.", self.show_map)
        self.explanation, self.values = Text(EXPLANATION), Text(HINT)
        super().__init__(self.variance, self.direction, self.show_button)
        self._texts = column(self.explanation, self.values)
        self.native.layout().addWidget(self._texts.native)
        self.variance.changed.connect(self.show_map)
        self.direction.changed.connect(self.show_map)

    def show_map(self) -> None:
        self.explanation.say(ORIENTATION if self.direction.value is None else EXPLANATION)
        self._add(partial(edge_view, variance=self.variance.value, direction=self.direction.value))

    def read(self, run: Run, point: Sequence[float]) -> None:
        """Show the four values at a point of the world."""
        weights = run.edge_weights_at(point)
        if weights is None:
            return self.values.say(HINT)
        values = 1 / weights if self.variance.value else weights
        self.values.say("   ".join(f"{at}°: {value:.3g}" for at, value in zip(DEGREES, values, strict=True)))
