"""Previews, Cancel, errors, and docks or layers that go away during a run."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from qtpy.QtCore import QThreadPool

from napari_subpixel import Step, reconstruct
from napari_subpixel.gui import ReconstructDock, pending_run


class Gate:
    """Holds a run after its first preview, until `open` is set."""

    def __init__(self):
        self.open, self.closed = threading.Event(), threading.Event()

    def install(self, monkeypatch):
        real = pending_run.execute

        def held(job, *others):
            try:
                yield Step("Held", 0.5, lambda: np.full(job.layout.shape, 7, np.float32))
                self.open.wait(60)
                return (yield from real(job, *others))
            finally:
                self.closed.set()

        monkeypatch.setattr(pending_run, "execute", held)

    def reach(self, qtbot, dock):
        dock.run()
        qtbot.waitUntil(lambda: dock.message.value == "Held")

    def release(self, qtbot):
        self.open.set()
        qtbot.waitUntil(lambda: not QThreadPool.globalInstance().activeThreadCount(), timeout=60_000)
        qtbot.wait(50)


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.open.set()


def test_cancel_answers_at_once_and_takes_the_preview_away(qtbot, monkeypatch, dock, viewer, source, gate):
    gate.install(monkeypatch)
    gate.reach(qtbot, dock)
    assert (viewer.layers["stack x2"].data == 7).all()
    assert dock.progress.value == 50

    dock.cancel_button.native.click()
    assert not dock.busy  # although the worker is still inside its step
    assert not dock.run_button.native.isHidden()
    gate.release(qtbot)
    assert gate.closed.is_set()
    assert list(viewer.layers) == [source]


def test_cancel_puts_the_earlier_result_back(qtbot, monkeypatch, dock, viewer, source, gate, run):
    result = run(dock)
    gate.install(monkeypatch)
    monkeypatch.setattr("napari_subpixel.gui.pending_run.QUICK_RUN", 0)
    dock.factor.value = 3
    gate.reach(qtbot, dock)
    assert (viewer.layers["stack x3"].data == 7).all()
    dock.cancel()
    gate.release(qtbot)
    np.testing.assert_array_equal(viewer.layers["stack x2"].data, result.image)
    np.testing.assert_allclose(viewer.layers["stack x2"].scale, source.scale[1:] / 2)
    assert dock.last_run.found is result


def test_deleting_the_layers_does_not_lose_the_run(qtbot, monkeypatch, dock, viewer, source, gate, wait):
    gate.install(monkeypatch)
    gate.reach(qtbot, dock)
    viewer.layers.clear()
    gate.open.set()
    wait(dock)
    np.testing.assert_array_equal(viewer.layers["stack x2"].data, dock.last_run.found.image)


@pytest.mark.parametrize("error", [RuntimeError, NotImplementedError, KeyError])
def test_run_comes_back_after_any_error(monkeypatch, dock, source, wait, error):
    def failing(*_):
        yield Step("Working", 0.1)
        raise error("broken")

    reported = []
    monkeypatch.setattr(pending_run, "execute", failing)
    monkeypatch.setattr(
        "napari.utils.notifications.notification_manager.receive_error",
        lambda *parts: reported.append(parts[0]),
    )
    dock.run()
    wait(dock)
    assert "broken" in dock.message.value
    assert reported == [error]
    assert not dock.run_button.native.isHidden()


def test_bad_input_is_a_sentence(dock, viewer, wait):
    viewer.add_image(np.zeros((8, 32, 32)))
    dock.run()
    wait(dock)
    assert dock.message.value.endswith(".")
    assert "Error" not in dock.message.value
    assert len(viewer.layers) == 1


def test_two_runs_at_once(qtbot, dock, viewer, source, shot, wait):
    second = ReconstructDock(viewer)
    qtbot.addWidget(second.native)
    second.layer.value = viewer.add_image(shot.stack[::-1], name="other", units=source.units)
    dock.run()
    second.run()
    wait(dock)
    wait(second)
    np.testing.assert_array_equal(viewer.layers["stack x2"].data, reconstruct(shot.stack).image)
    np.testing.assert_array_equal(viewer.layers["other x2"].data, reconstruct(shot.stack[::-1]).image)


def test_closing_the_dock_stops_the_run(qtbot, monkeypatch, make_napari_viewer, shot, gate):
    viewer = make_napari_viewer()
    source, dock = viewer.add_image(shot.stack), ReconstructDock(viewer)
    frame = viewer.window.add_dock_widget(dock)
    gate.install(monkeypatch)
    gate.reach(qtbot, dock)
    viewer.window.remove_dock_widget(frame)
    gate.release(qtbot)
    assert gate.closed.is_set()
    assert list(viewer.layers) == [source]


def test_a_destroyed_dock_is_left_alone(qtbot, monkeypatch, viewer, source, gate):
    dock = ReconstructDock(viewer)
    gate.install(monkeypatch)
    gate.reach(qtbot, dock)
    with qtbot.waitSignal(dock.native.destroyed):
        dock.native.deleteLater()  # as when its window closes
    gate.release(qtbot)
    viewer.layers.remove(source)
    assert [layer.name for layer in viewer.layers] == ["stack x2"]


WORKQUEUE = """
import numpy as np
from magicgui.application import use_app
from napari.components import ViewerModel
from napari_subpixel.gui import ReconstructDock
from napari_subpixel.samples import simulate

viewer = ViewerModel()
viewer.add_image(simulate(shape=(40, 48), frames=10).stack)
labels = viewer.add_labels(np.arange(40_000, dtype=np.int32).reshape(200, 200))
dock = ReconstructDock(viewer)
dock.run()
while dock.busy:
    labels.data = labels.data + 1
    use_app().process_events()
print(dock.last_run.found.image.shape)
"""


def test_labels_can_be_coloured_during_a_run_under_workqueue():
    """numba's plainest threading layer aborts the process if two threads enter parallel kernels."""
    environment = os.environ | {"NUMBA_THREADING_LAYER": "workqueue"}
    done = subprocess.run([sys.executable, "-c", WORKQUEUE], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "(80, 96)"), done.stderr
