"""Makes the manual's screenshots from the bundled samples.

It needs a display of at least 1200 x 840. An empty NAPARI_CONFIG gives napari's default look, and leaves
your own settings alone. On Linux without a display:

    NAPARI_CONFIG= xvfb-run -s "-screen 0 1400x900x24" python scripts/screenshots.py
"""

import sys
import tempfile
from pathlib import Path

import napari
from napari.components.overlays import TextOverlay
from PIL import Image
from qtpy.QtTest import QTest

from napari_subpixel import cli
from napari_subpixel.gui import ReconstructDock, open_viewer
from napari_subpixel.gui.dock import PLUGIN, Dock
from napari_subpixel.samples import load_sample

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SIZE = (1200, 840)


def viewer(window: napari.Viewer, dock: ReconstructDock) -> None:
    """One frame on the left, and the result on the right."""
    dock.factor.value = 3
    press_run(dock)
    dock.go_to_reference()
    result = window.layers["cells x3"]
    half = result.data.shape[1] // 2
    result.data, result.translate = result.data[:, half:], result.data_to_world((0, half))
    window.scene.camera.zoom *= 1.5
    for side, text in (("top_left", "one frame"), ("top_right", "result")):
        window.canvas.overlays[side] = TextOverlay(text=text, position=side, font_size=14, visible=True)


def inspect(window: napari.Viewer, dock: ReconstructDock) -> None:
    press_run(dock)
    dock.inspect()
    inspector = window.window.dock_widgets[f"Inspect ({PLUGIN})"]
    inspector.folds["Add a layer"].unfold(False)
    inspector.folds["Resolution"].unfold(False)
    inspector.folds["Edge maps"].unfold()
    inspector.edges.direction.value = None
    wait(inspector)


def hyperstack(window: napari.Viewer, dock: ReconstructDock) -> None:
    dock.folds["Frames"].unfold()
    dock.frames.shared_motion.value = True
    press_run(dock)


def video(window: napari.Viewer, dock: ReconstructDock) -> None:
    dock.folds["Region and mask"].unfold()
    dock.draw_region()
    window.layers["region"].add_rectangles([[19.5, 29.5], [79.5, 119.5]])
    dock.factor.value = 3
    press_run(dock)
    dock.go_to_reference()


def movie(window: napari.Viewer, dock: ReconstructDock) -> None:
    dock.folds["Movie"].unfold()
    dock.movie.wanted.value = dock.movie.stabilise.value = True
    press_run(dock)
    window.dims.set_current_step(0, 24)


SAMPLE_OF = {viewer: "cells", inspect: "chart", hyperstack: "hyperstack", video: "video", movie: "beads"}


def press_run(dock: ReconstructDock) -> None:
    dock.run()
    wait(dock)
    if dock.last_run is None:
        sys.exit(dock.message.value)


def wait(dock: Dock) -> None:
    while dock.busy:
        QTest.qWait(20)


def before_and_after() -> None:
    """The demo's own picture."""
    with tempfile.TemporaryDirectory() as folder:
        cli.main(["demo", "--sample", "chart", "--factor", "3", "-o", folder])
        with Image.open(Path(folder, "chart_before_after.png")) as picture:
            picture.save(IMAGES / "before-after.png", optimize=True)


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    before_and_after()
    for scene, sample in SAMPLE_OF.items():
        window, dock = open_viewer(load_sample(sample))
        window.window.resize(*SIZE)
        QTest.qWait(200)
        window.reset_view()
        scene(window, dock)
        QTest.qWait(500)
        picture = Image.fromarray(window.screenshot(canvas_only=False, flash=False)).convert("RGB")
        picture.quantize(256, dither=Image.Dither.NONE).save(IMAGES / f"{scene.__name__}.png", optimize=True)
        window.close()


if __name__ == "__main__":
    main()
