"""Starts napari with the dock open."""

import napari

from ..io import Stack
from .dock import PLUGIN
from .reconstruct_dock import ReconstructDock


def open_viewer(stack: Stack | None = None) -> tuple[napari.Viewer, ReconstructDock]:
    """A new window that shows `stack`, and its Reconstruct dock."""
    viewer = napari.Viewer()
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, "Reconstruct")
    if stack is not None:
        dock.files.add(stack)
    return viewer, dock


def view(stack: Stack | None = None) -> None:
    """`open_viewer`, and wait until the window is closed."""
    _window = open_viewer(stack)  # held, or it would be collected
    napari.run()
