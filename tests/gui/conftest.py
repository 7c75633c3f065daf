import numpy as np
import pytest
from napari.components import ViewerModel

from napari_subpixel.gui import InspectDock, ReconstructDock
from napari_subpixel.samples import simulate

PATIENCE_MS = 120_000  # the first run compiles the kernels


@pytest.fixture(scope="session")
def shot():
    return simulate(shape=(40, 48), frames=10)


@pytest.fixture
def viewer():
    """A viewer with no window, so that most tests need no display."""
    return ViewerModel()


@pytest.fixture
def source(viewer, shot):
    return viewer.add_image(
        np.array(shot.stack),
        name="stack",
        scale=(1, 0.2, 0.3),
        translate=(0, 10, -5),
        units=("s", "um", "um"),
        colormap="green",
        contrast_limits=(0.1, 0.9),
    )


@pytest.fixture
def dock(qtbot, viewer):
    dock = ReconstructDock(viewer)
    qtbot.addWidget(dock.native)
    return dock


@pytest.fixture
def inspector(qtbot, viewer):
    dock = InspectDock(viewer)
    qtbot.addWidget(dock.native)
    return dock


@pytest.fixture
def wait(qtbot):
    return lambda dock: qtbot.waitUntil(lambda: not dock.busy, timeout=PATIENCE_MS)


@pytest.fixture
def run(wait):
    """Presses Run, waits, and returns what was found."""

    def press(dock):
        earlier = dock.last_run
        dock.run_button.native.click()
        wait(dock)
        assert dock.last_run is not earlier, dock.message.value
        return dock.last_run.found

    return press
