"""One small plot that shows a result's frames in several ways."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt

from .. import assess
from ..base.arrays import Array
from ..run.job import method_of
from ..run.result import Result

BLUE, ORANGE, RED = "#3d9df3", "#f5a623", "#e5484d"

CAPTIONS = {
    "Drift": "Each frame is the reference moved by its shift: down and to the right are positive.",
    "Sub-pixel positions": "Where the frames fall within one pixel. An even spread gains the most detail.",
    "Frame weights": "How much each frame counts. Red crosses were left out.",
    "Blur": "Each frame's Gaussian sigma on top of the PSF.",
    "Convergence": "How each iteration settles: the image's change, or a paper's own objective.",
    "Resolution": "How well two halves of the stack agree. Detail is resolved above the dashed line.",
}


class Plot(pg.PlotWidget):
    """A click near a frame calls `pick` with its index in the stack."""

    def __init__(self, pick: Callable[[int], None]) -> None:
        super().__init__(enableMenu=False)
        self.setFixedHeight(220)
        self.setMouseEnabled(x=False, y=False)
        self.hideButtons()
        self.setAntialiasing(True)
        self._pick, self._ink = pick, "w"
        self.getPlotItem().setContentsMargins(0, 4, 6, 6)
        self._marker = pg.ScatterPlotItem(size=13, brush=None)
        self._frames, self._points = np.empty(0, int), np.empty((0, 2))
        self.scene().sigMouseClicked.connect(self._on_click)

    def take_theme(self, name: str) -> None:
        theme = get_theme(name)
        self._ink = theme.text.as_hex(format="long")
        self.setBackground(theme.background.as_hex(format="long"))
        self._marker.setPen(pg.mkPen(self._ink, width=1.5))
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setPen(self._ink)
            axis.setTextPen(self._ink)

    def draw(self, title: str, result: Result, resolution: "assess.Resolution | None", unit: str) -> None:
        """Show one of `CAPTIONS`."""
        self.clear()
        self.setTitle(None)
        self._frames, self._points = np.empty(0, int), np.empty((0, 2))
        self.enableAutoRange()
        self.addItem(self._marker, ignoreBounds=True)
        frames = np.array(result.frames)
        match title:
            case "Drift":
                self.setLabels(bottom="frame", left="shift (input pixels)")
                self._rows_and_columns(result, result.shifts)
            case "Sub-pixel positions":
                self.setLabels(bottom="column (input pixels)", left="row (input pixels)")
                rows, columns = assess.subpixel_positions(result).T
                self._dots(result, columns, rows, BLUE, joined=False)
                self.setRange(xRange=(-0.5, 0.5), yRange=(-0.5, 0.5))
            case "Frame weights":
                self.setLabels(bottom="frame", left="weight")
                self._dots(result, frames, result.frame_weights, BLUE)
                self.setYRange(0, 1.1 * result.frame_weights.max())
            case "Blur":
                self.setLabels(bottom="frame", left="extra blur (input pixels)")
                self._rows_and_columns(result, result.calibration.frame_blur)
            case "Convergence":
                self.setLabels(bottom="iteration", left=method_of(result.settings).objective)
                self.plot(1 + np.arange(len(result.objective)), result.objective, **_style(BLUE))
            case "Resolution":
                self.setLabels(bottom=f"cycles per {unit}", left="ring correlation")
                if resolution is not None:
                    self._correlations(resolution)
        self.invertY(title == "Sub-pixel positions")

    def mark(self, frame: int) -> None:
        self._marker.setData(pos=self._points[self._frames == frame])

    def _key(self, **colours: str) -> None:
        """Above the plot, where a legend would hide frames."""
        entries = (f'<span style="color: {colour}">● {name}</span>' for name, colour in colours.items())
        self.setTitle("&emsp;".join(entries), size="9pt")

    def _rows_and_columns(self, result: Result, values: Array) -> None:
        self._dots(result, np.array(result.frames), values[:, 0], BLUE)
        self._dots(result, np.array(result.frames), values[:, 1], ORANGE)
        self._key(row=BLUE, column=ORANGE)

    def _dots(self, result: Result, x: Array, y: Array, colour: str, joined: bool = True) -> None:
        known = np.isfinite(x) & np.isfinite(y)
        used, left_out = known & (result.frame_weights > 0), known & (result.frame_weights == 0)
        self.plot(x[used], y[used], **_style(colour) | ({} if joined else {"pen": None}))
        self.plot(x[left_out], y[left_out], **_style(RED) | {"pen": None, "symbol": "x", "symbolSize": 10})
        self._frames = np.r_[self._frames, np.array(result.frames)[known]]
        self._points = np.r_[self._points, np.c_[x, y][known]]

    def _correlations(self, resolution: "assess.Resolution") -> None:
        frequencies = resolution.frequencies
        self.plot(frequencies, resolution.before_curve, pen=pg.mkPen(ORANGE, width=2))
        self.plot(frequencies, resolution.after_curve, pen=pg.mkPen(BLUE, width=2))
        self._key(before=ORANGE, after=BLUE)
        threshold = np.broadcast_to(resolution.threshold, frequencies.shape)
        self.plot(frequencies, threshold, pen=pg.mkPen(self._ink, style=Qt.PenStyle.DashLine))
        self.setYRange(0, 1)

    def _on_click(self, event: Any) -> None:
        if len(self._frames):
            box = self.getViewBox()
            place = box.mapSceneToView(event.scenePos())
            pixels = (self._points - (place.x(), place.y())) / box.viewPixelSize()
            self._pick(int(self._frames[np.hypot(*pixels.T).argmin()]))


def _style(colour: str) -> dict[str, object]:
    return {"pen": pg.mkPen(colour), "symbol": "o", "symbolSize": 5, "symbolBrush": colour, "symbolPen": None}
