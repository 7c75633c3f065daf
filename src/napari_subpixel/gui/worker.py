"""Runs a generator of steps in one of napari's worker threads."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from napari.qt.threading import create_worker
from qtpy.QtCore import QTimer

from ..base.arrays import Array
from ..base.steps import Steps

PROGRESS_INTERVAL = 0.05
PREVIEW_INTERVAL = 0.4
LONGEST_WAIT = 0.5
"""Seconds for which the worker stands still while the window shows a preview."""

Progress = tuple[str, float, Array | None]

_UNFINISHED: set["BackgroundTask"] = set()
"""Holds a cancelled task until its last signal has come: PySide would deliver that to freed memory."""


class BackgroundTask:
    """Calls `progressed` with the stage, the fraction and at times a preview, and then `ended` once.

    `ended` receives the outcome, or the exception. Both are called on the main thread, and neither after
    `cancel`, so the window need not wait for the step that is under way.
    """

    def __init__(self, steps: Steps[Any], progressed: Callable[..., None], ended: Callable) -> None:
        self._progressed, self._ended = progressed, ended
        self._cancelled, self._shown = threading.Event(), threading.Event()
        self._worker = create_worker(self._reports, steps, _start_thread=False)
        self._worker.yielded.connect(self._on_report)
        self._worker.returned.connect(self._on_outcome)
        self._worker.finished.connect(self._on_finished)
        _UNFINISHED.add(self)
        self._worker.start()

    def cancel(self) -> None:
        # The worker's own `quit` would leave the generator open, with its threads and temporary files.
        self._cancelled.set()

    def _reports(self, steps: Steps[Any]) -> Generator[Progress, None, Any]:
        stage, next_report, next_preview = "", 0.0, 0.0
        try:
            with closing(steps):
                while not self._cancelled.is_set():
                    step, now = next(steps), time.monotonic()
                    if step.preview is not None and now >= next_preview:
                        self._shown.clear()
                        yield step.stage, step.fraction, step.preview()
                        # napari's many small calls would each queue behind this thread for the GIL.
                        self._shown.wait(LONGEST_WAIT)
                        next_preview = now + max(PREVIEW_INTERVAL, 8 * (time.monotonic() - now))
                    elif step.stage != stage or now >= next_report:
                        stage, next_report = step.stage, now + PROGRESS_INTERVAL
                        yield step.stage, step.fraction, None
        except StopIteration as end:
            return (end.value,)
        except Exception as error:  # returned, because napari's worker never reports a RuntimeError
            return (error,)

    def _on_report(self, report: Progress) -> None:
        try:
            if not self._cancelled.is_set():
                self._progressed(*report)
        finally:
            if report[2] is not None:
                self._shown.set()

    def _on_finished(self) -> None:
        QTimer.singleShot(0, lambda: _UNFINISHED.discard(self))  # not while this call is still using it

    def _on_outcome(self, outcome: tuple[Any]) -> None:
        # It is wrapped, because the worker would raise an exception that was returned bare.
        if not self._cancelled.is_set():
            self._ended(*outcome)
