"""What the two docks share: a narrow scrolling panel that runs one job at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from magicgui.widgets import Container, ProgressBar, Widget
from napari.components import ViewerModel
from napari.utils.events import Event
from napari.utils.notifications import notification_manager
from napari.utils.theme import get_theme
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QMainWindow, QOpenGLWidget

from ..base.arrays import Array
from ..base.steps import Step, Steps
from .controls import Scroller, Text, button, column, row
from .inputs import unwrapped
from .pending_run import PendingRun
from .worker import BackgroundTask

PLUGIN = "napari-subpixel"
PAUSE_MS = 10
"""Between two layers being added, for the window to draw and answer."""

Finish = Callable[[Any], Iterator[None] | None]
"""Takes the outcome of a job, on the main thread. It may yield to pause."""

_LAYER_CHANGES = {"inserted", "removed", "name", "data", "metadata", "axis_labels", "scale", "units"}


class Dock(Container):
    """Subclasses place `activity` among their widgets, call `fill`, and define `refresh`."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self.viewer: ViewerModel = unwrapped(viewer)
        self.progress = ProgressBar(max=100)
        self.cancel_button = button("Cancel", "Stop, and leave the layers as they were.", self.cancel)
        self.message = Text()
        self._progress_row = row(self.progress, self.cancel_button)
        self._progress_row.native.hide()
        self.activity = column(self._progress_row, self.message)
        self._task: BackgroundTask | None = None
        self._run: PendingRun | None = None
        self._remaining: Iterator[None] | None = None
        self._timer = QTimer(self.native)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._advance)
        self._watched: list[tuple[Any, Callable]] = []

    def fill(self, *widgets: Widget) -> None:
        self._body = column(*widgets)
        self._body.margins = (8, 6, 8, 6)
        self._body.native.layout().addStretch()
        self.native.layout().addWidget(Scroller(self._body.native))

        self.watch(self.viewer.layers.events, self._on_layers_event)
        self.watch(self.viewer.layers.events.removing, self._make_canvas_current)
        # Closing a dock only orphans its widget, and closing the window destroys it with no other sign.
        self.native_parent_changed.connect(self._on_parent_changed)
        self.native.destroyed.connect(lambda: self._forget())
        self.refresh()

    def refresh(self) -> None:
        """Bring the widgets up to date with the layers."""

    def refresh_if_idle(self) -> None:
        if not self.busy:
            self.refresh()

    def watch(self, emitter: Any, callback: Callable) -> None:
        emitter.connect(callback)
        self._watched.append((emitter, callback))

    @property
    def busy(self) -> bool:
        return self._task is not None or self._remaining is not None

    def start(self, steps: Steps[Any], finish: Finish, run: PendingRun | None = None) -> None:
        """Run `steps` in a worker, with their previews shown by `run`, and give the outcome to `finish`."""

        def progressed(stage: str, fraction: float, image: Array | None) -> None:
            self.progress.value = min(round(100 * fraction), 100)
            self.message.say(stage)
            if image is not None and run is not None:
                run.preview(image)

        def ended(outcome: Any) -> None:
            if isinstance(outcome, Exception):
                self.cancel()
                self.show_error(outcome)
            else:
                self._task, self._run, self._remaining = None, None, finishing(outcome)
                self.cancel_button.enabled = False
                self._advance()

        def finishing(outcome: Any) -> Iterator[None]:
            self.message.say("")
            yield from finish(outcome) or ()

        if not self.busy:
            self._task, self._run = BackgroundTask(steps, progressed, ended), run
            self.progress.value, self.cancel_button.enabled = 0, True
            self.message.say("Starting")
            self._show_state()

    def call(self, stage: str, work: Callable[[], Any], finish: Finish) -> None:
        """`start` for work that is one step."""

        def steps() -> Steps[Any]:
            yield Step(stage, 0.0)
            return work()

        self.start(steps(), finish)

    def start_run(self, run: PendingRun) -> None:
        self.start(run.steps(), lambda outcome: run.publish(*outcome), run)

    def cancel(self) -> None:
        if self._task is None:
            return
        self._task.cancel()
        run, self._task, self._run = self._run, None, None
        if run is not None:
            run.abandon()
        self.message.say("Cancelled.")
        self._show_state()

    def show_error(self, error: Exception) -> None:
        expected = isinstance(error, ValueError | OSError | MemoryError) and str(error)
        sentence = expected or f"The job failed with {type(error).__name__}: {error}"
        self.message.say(sentence, self.warning_colour)
        if not expected:  # a fault of ours, whose traceback belongs in a report
            notification_manager.receive_error(type(error), error, error.__traceback__)

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Show bad input as a sentence in the dock."""
        try:
            yield
        except (ValueError, OSError) as error:
            self.show_error(error)

    @property
    def warning_colour(self) -> str:
        return "#ffb454" if get_theme(self.viewer.theme).type == "dark" else "#a33b00"

    def _advance(self) -> None:
        if self._remaining is None:
            return
        try:
            next(self._remaining)
        except Exception as error:
            self._remaining = None
            self._show_state()
            if not isinstance(error, StopIteration):
                self.show_error(error)
        else:
            self._timer.start(PAUSE_MS)

    def _show_state(self) -> None:
        self._progress_row.native.setVisible(self.busy)
        self.refresh()

    def _on_layers_event(self, event: Event) -> None:
        if event.type in _LAYER_CHANGES:
            self.refresh_if_idle()

    def _make_canvas_current(self) -> None:
        """napari frees a removed layer's buffers in whichever OpenGL context is current.

        Once a dock has been redrawn that is the window's own, and a later draw can crash.
        """
        frame = self.native.parent()
        if frame is not None and isinstance(window := frame.parent(), QMainWindow):
            for canvas in window.centralWidget().findChildren(QOpenGLWidget):  # type: ignore[union-attr]
                canvas.makeCurrent()

    def _on_parent_changed(self) -> None:
        if self.native.parent() is None:
            self.cancel()
            self._remaining = None

    def _forget(self) -> None:
        """Let go of everything without touching a widget: they are gone."""
        if self._task is not None:
            self._task.cancel()
        for emitter, callback in self._watched:
            emitter.disconnect(callback)
