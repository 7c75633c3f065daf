"""What is timed in a real napari window. Each job returns seconds and a remark."""

from time import perf_counter

import numpy as np
from jobs import REGION, least

import napari_subpixel as sp

TICK_MS = 2


class Window:
    """A viewer with the dock on a stack."""

    def __init__(self, path):
        from napari_subpixel.gui import open_viewer

        self.viewer, self.dock = open_viewer(sp.io.Stack.plain(np.load(path), ("time", "y", "x"), "stack"))

    def wait(self, done):
        """The seconds since the call at which the window answered, until `done()`."""
        from qtpy.QtCore import QEventLoop, QTimer

        began, ticks, loop, timer = perf_counter(), [], QEventLoop(), QTimer()

        def tick():
            ticks.append(perf_counter() - began)
            if done():
                loop.quit()

        timer.timeout.connect(tick)
        timer.start(TICK_MS)
        loop.exec()  # unlike QTest.qWait, it leaves the GIL to the worker
        timer.stop()
        return np.array(ticks)

    def press_run(self, until=lambda: False):
        """The seconds since the press at which the window answered, until the run ends or `until()`."""
        began = perf_counter()
        self.dock.run()
        pressing = perf_counter() - began
        ticks = pressing + self.wait(lambda: until() or not self.dock.busy)
        if not self.dock.busy and self.dock.last_run is None:
            raise RuntimeError(self.dock.message.value)
        return ticks

    def cancel(self):
        """The seconds until the worker has stopped."""
        from qtpy.QtCore import QThreadPool

        began = perf_counter()
        self.dock.cancel()
        self.wait(lambda: not self.dock.busy and not QThreadPool.globalInstance().activeThreadCount())
        return perf_counter() - began

    def afresh(self, measure):
        """The least of `measure`, each time with no earlier result to reuse."""

        def cleared():
            self.cancel()
            del self.viewer.layers[1:]
            self.wait(lambda: True)
            return measure(), ""

        return least(cleared)[0]


def run(path):
    window = Window(path)
    return window.afresh(lambda: window.press_run()[-1]), "from Run to the last layer"


def first_preview(path):
    window = Window(path)
    window.press_run()
    return window.afresh(lambda: window.press_run(lambda: len(window.viewer.layers) > 1)[-1]), ""


def longest_freeze(path):
    window = Window(path)

    def longest():
        return np.diff(window.press_run(), prepend=0).max()

    first = longest()
    return window.afresh(longest), f"{first:.2f} s in the window's first run"


def cancel(path):
    window = Window(path)
    window.press_run()

    def cancel_at(percent):
        window.press_run(lambda: window.dock.progress.value >= percent)
        return window.cancel()

    slowest = max(window.afresh(lambda percent=percent: cancel_at(percent)) for percent in (10, 30, 70))
    return slowest, "until the worker stops; the slowest of three moments"


def region_rerun(path):
    window = Window(path)
    window.dock.draw_region()
    window.viewer.layers["region"].add_rectangles([[-0.5, -0.5], [REGION - 0.5, REGION - 0.5]])
    window.press_run()

    def measure():
        window.dock.method.strength.value *= 1.2
        return window.press_run()[-1], "another strength"

    return least(measure)
