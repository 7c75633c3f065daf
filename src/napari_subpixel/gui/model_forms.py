"""The folded settings that say how frames came about and how to undo it: optics, camera and method."""

from dataclasses import fields
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, FloatSpinBox, LineEdit, SpinBox, Widget
from napari.components import ViewerModel
from napari.layers import Image

from ..methods import METHODS
from ..methods.published.options import PUBLISHED_METHODS
from ..model.psf import PSF, WIDEST_SIGMA, DiffractionPSF, MeasuredPSF
from ..run.settings import MOTIONS, Settings
from .controls import Choice, Form, LayerChoice, field_docs
from .inputs import PixelLoader, frame_from
from .runs import is_output
from .snapshot import pixels_of


def _is_picture(layer: Any) -> bool:
    """Of a run's layers only the result counts: that of a bead makes a good PSF."""
    return isinstance(layer, Image) and ("subpixel" in layer.metadata or not is_output(layer))


def _number(label: str, tooltip: str, unit: str = "", decimals: int = 2, **options: Any) -> FloatSpinBox:
    box = FloatSpinBox(label=label, tooltip=tooltip, **options)
    box.native.setDecimals(decimals)
    box.native.setSuffix(f" {unit}" if unit else "")
    return box


class OpticsForm(Form):
    def __init__(self) -> None:
        self.sigma = _number(
            "Sigma",
            "Of the optics, on top of a square pixel. Too wide does more harm than too narrow.",
            "px",
            value=0.3,
            max=WIDEST_SIGMA,
            step=0.05,
        )
        self.aperture = _number("Aperture", "The lens's numerical aperture.", value=0.75, max=1.99, step=0.05)
        self.wavelength = _number("Wavelength", "Of the emitted light.", "nm", 0, value=520, max=1e5, step=10)
        self.pixel_size = _number(
            "Pixel size", "Of an input pixel, in the specimen.", "nm", 1, max=1e7, step=5
        )
        self.kernel = LayerChoice(
            _is_picture, "choose one", label="PSF layer", tooltip="One spot, with its background removed."
        )
        self.oversampling = SpinBox(
            value=MeasuredPSF.oversampling, min=1, label="Oversampling", tooltip="PSF pixels per input pixel."
        )
        self._rows: dict[str, list[Widget]] = {
            "estimate": [],
            "Gaussian": [self.sigma],
            "from the lens": [self.aperture, self.wavelength, self.pixel_size],
            "from a layer": [self.kernel, self.oversampling],
        }
        self.kind = Choice(list(self._rows), label="PSF", tooltip="The blur of the optics and the pixel.")
        super().__init__(self.kind, *[widget for widgets in self._rows.values() for widget in widgets])
        self.kind.changed.connect(self._show_rows)
        self._show_rows()

    def take_pixel_size(self, layer: Image) -> None:
        size = layer.scale[-1] * layer.units[-1]
        self.pixel_size.value = min(size.m_as("nm"), self.pixel_size.max) if size.check("[length]") else 0

    def psf(self) -> float | PSF | None:
        match self.kind.value:
            case "Gaussian":
                return self.sigma.value
            case "from the lens":
                return DiffractionPSF.from_lens(
                    self.aperture.value, self.wavelength.value, self.pixel_size.value
                )
            case "from a layer" if self.kernel.value is None:
                raise ValueError("Choose the PSF's layer under Optics, or set PSF to estimate.")
            case "from a layer":
                return MeasuredPSF(np.asarray(pixels_of(self.kernel.value)), self.oversampling.value)
        return None

    def _show_rows(self) -> None:
        for kind, widgets in self._rows.items():
            for widget in widgets:
                widget.visible = kind == self.kind.value


class CameraForm(Form):
    def __init__(self) -> None:
        self.dark = LayerChoice(
            _is_picture, "none", label="Dark frame", tooltip="Taken with no light. A stack is averaged."
        )
        self.flat = LayerChoice(
            _is_picture, "none", label="Flat frame", tooltip="Taken in even light. A stack is averaged."
        )
        self.gamma = _number(
            "Gamma",
            "1 for a scientific camera, and 2.2 for ordinary video and photographs.",
            value=Settings.gamma,
            min=0.1,
            max=5,
            step=0.1,
        )
        super().__init__(self.dark, self.flat, self.gamma)

    def refresh(self, viewer: ViewerModel) -> None:
        self.dark.refresh(viewer)
        self.flat.refresh(viewer)

    def loaders(self, channels: int | None) -> dict[str, PixelLoader]:
        layers = {"dark": self.dark.value, "flat": self.flat.value}
        return {name: frame_from(layer, channels) for name, layer in layers.items() if layer is not None}


class MethodForm(Form):
    def __init__(self) -> None:
        self.strength = _number(
            "Strength",
            "Multiplies the smoothing that the frames call for. Above 1 is smoother, and below 1 grainier.",
            value=Settings.strength,
            min=0.01,
            max=100,
            step=0.1,
        )
        self.motion = Choice(
            MOTIONS, value=Settings.motion, label="Motion", tooltip="auto takes the simplest that fits."
        )
        self.method = Choice(
            list(METHODS),
            value=Settings.method,
            label="Method",
            tooltip="thorough takes longer. sar, chantas and tang are the papers' methods as published.",
        )
        self.nonnegative = CheckBox(value=Settings.nonnegative, text="No values below zero")
        self.paper_options = {name: _option_widgets(values) for name, values in PUBLISHED_METHODS.items()}
        options = [widget for widgets in self.paper_options.values() for widget in widgets.values()]
        super().__init__(self.strength, self.motion, self.method, *options, self.nonnegative)
        self.method.changed.connect(self._show_rows)
        self._show_rows()

    def arguments(self) -> dict[str, Any]:
        method = self.method.value
        if method in PUBLISHED_METHODS:
            values = {name: _option_value(widget) for name, widget in self.paper_options[method].items()}
            method = PUBLISHED_METHODS[method](
                **{name: one for name, one in values.items() if one is not None}
            )
        return {
            "strength": self.strength.value,
            "motion": self.motion.value,
            "method": method,
            "nonnegative": self.nonnegative.value,
        }

    def _show_rows(self) -> None:
        for method, widgets in self.paper_options.items():
            for widget in widgets.values():
                widget.visible = method == self.method.value


def _option_widgets(values: type) -> dict[str, Any]:
    docs, widgets = field_docs(values), dict[str, Any]()
    for option in fields(values):
        title = option.name.replace("_", " ").capitalize() if len(option.name) > 1 else option.name
        described: dict[str, Any] = {"label": title, "tooltip": docs.get(option.name)}
        if isinstance(option.default, bool):
            widgets[option.name] = CheckBox(value=option.default, **described)
        elif isinstance(option.default, int):
            widgets[option.name] = SpinBox(value=option.default, min=1, max=9999, **described)
        else:  # one number or several, of any size
            widgets[option.name] = edit = LineEdit(**described)
            edit.native.setPlaceholderText("automatic" if option.default is None else str(option.default))
    return widgets


def _option_value(widget: Any) -> Any:
    if not isinstance(widget, LineEdit):
        return widget.value
    try:
        numbers = tuple(float(word) for word in widget.value.replace(",", " ").split())
    except ValueError:
        raise ValueError(f"{widget.label} takes numbers such as 2.5 or 1e-3, got {widget.value!r}.") from None
    return numbers[0] if len(numbers) == 1 else numbers or None
