"""The folded settings that say how frames came about and how to undo it: optics, camera and method."""

from dataclasses import fields
from itertools import chain
from typing import Any

from magicgui.widgets import CheckBox, FloatSpinBox, LineEdit, SpinBox, Widget
from napari.layers import Image

from ..data.gamma import curve_title
from ..data.mosaic import ORDERS
from ..io.psf_picture import psf_in
from ..methods import METHODS
from ..methods.published.options import PUBLISHED_METHODS, Sar
from ..model.psf import PSF, WIDEST_SIGMA, DiffractionPSF, MeasuredPSF
from ..run.settings import MOTIONS, Settings
from .controls import Choice, Form, LayerChoice, field_docs
from .inputs import LayerSnapshot, PixelLoader, expression_of, frame_from, pixels_of
from .runs import is_output


def _picture(label: str, tooltip: str, nothing: str = "none") -> LayerChoice:
    """A choice of Image layers. Of a run's layers only the result counts: that of a bead makes a good PSF."""
    return LayerChoice(
        lambda layer: isinstance(layer, Image) and ("subpixel" in layer.metadata or not is_output(layer)),
        nothing,
        label=label,
        tooltip=tooltip,
    )


def _number(label: str, tooltip: str, unit: str = "", decimals: int = 2, **options: Any) -> FloatSpinBox:
    box = FloatSpinBox(label=label, tooltip=tooltip, **options)
    box.native.setDecimals(decimals)
    box.native.setSuffix(f" {unit}" if unit else "")
    return box


def _optional(label: str, tooltip: str | None, empty: str) -> LineEdit:
    """For a number that may be left out."""
    edit = LineEdit(label=label, tooltip=tooltip)
    edit.native.setPlaceholderText(empty)
    return edit


class OpticsForm(Form):
    def __init__(self) -> None:
        tip = "Of the optics, on top of a square pixel. Too wide does more harm than too narrow."
        self.sigma = _number("Sigma", tip, "px", value=0.3, max=WIDEST_SIGMA, step=0.05)
        self.aperture = _number("Aperture", "The lens's numerical aperture.", value=0.75, max=1.99, step=0.05)
        self.wavelength = _number("Wavelength", "Of the emitted light.", "nm", 0, value=520, max=1e5, step=10)
        tip = "Of an input pixel, in the specimen."
        self.pixel_size = _number("Pixel size", tip, "nm", 1, max=1e7, step=5)
        self.kernel = _picture("PSF layer", "A picture of one or several beads.", "choose one")
        tip = "Pixels of the PSF layer per input pixel."
        self.oversampling = SpinBox(value=MeasuredPSF.oversampling, min=1, label="Oversampling", tooltip=tip)
        rows: dict[str, list[Widget]] = {
            "estimate": [],
            "Gaussian": [self.sigma],
            "from the lens": [self.aperture, self.wavelength, self.pixel_size],
            "from a layer": [self.kernel, self.oversampling],
        }
        self.kind = Choice(list(rows), label="PSF", tooltip="The blur of the optics and the pixel.")
        super().__init__(self.kind, *chain(*rows.values()))
        self.show_rows(self.kind, rows)

    def take_pixel_size(self, layer: Image) -> None:
        size = layer.scale[-1] * layer.units[-1]
        self.pixel_size.value = min(size.m_as("nm"), self.pixel_size.max) if size.check("[length]") else 0

    def psf(self) -> tuple[float | PSF | None, dict[str, str]]:
        """The setting, and Python for it if it comes from a layer."""
        match self.kind.value:
            case "Gaussian":
                return self.sigma.value, {}
            case "from the lens":
                lens = self.aperture.value, self.wavelength.value, self.pixel_size.value
                return DiffractionPSF.from_lens(*lens), {}
            case "from a layer" if self.kernel.value is None:
                raise ValueError("Choose the PSF's layer under Optics, or set PSF to estimate.")
            case "from a layer":
                layer = self.kernel.value
                psf, kernel = psf_in(pixels_of(layer), expression_of(layer), self.oversampling.value)
                return psf, {"psf": kernel}
        return None, {}


def _mosaics(stated: str | None) -> list[tuple[str, Any]]:
    automatic = f"automatic ({stated})" if stated else "automatic"
    return [(automatic, None), *zip(ORDERS, ORDERS, strict=True), ("none", False)]


class CameraForm(Form):
    def __init__(self) -> None:
        self.dark = _picture("Dark frame", "Taken with no light. A stack is averaged.")
        self.flat = _picture("Flat frame", "Taken in even light. A stack is averaged.")
        tip = "1 for a scientific camera, and 2.2 for ordinary video and photographs. 0 follows the file."
        self.gamma = _number("Gamma", tip, value=0, max=5, step=0.1)
        self.gamma.native.setSpecialValueText("automatic")
        self.offset = _optional("Offset", "What the camera records without light, in counts.", "estimate")
        self.gain = _optional("Gain", "In counts per photoelectron.", "estimate")
        tip = "The colours of a raw frame's first 2 x 2 pixels. none takes the frames as they are."
        self.cfa = Choice(_mosaics(None), label="Mosaic (cfa)", tooltip=tip)
        super().__init__(self.cfa, self.dark, self.flat, self.offset, self.gain, self.gamma)

    def arguments(self) -> dict[str, Any]:
        values = {name: _option_value(getattr(self, name)) for name in ("offset", "gain")}
        return values | {"gamma": self.gamma.value or None}

    def take_defaults(self, layer: Image) -> None:
        stack = LayerSnapshot.of(layer).stack
        self.gamma.native.setSpecialValueText(f"automatic ({curve_title(stack.gamma)})")
        self.cfa.offer(_mosaics(stack.cfa))

    def loaders(self, channels: int | None) -> dict[str, PixelLoader]:
        layers = {"dark": self.dark.value, "flat": self.flat.value}
        return {name: frame_from(layer, channels) for name, layer in layers.items() if layer is not None}


class MethodForm(Form):
    def __init__(self) -> None:
        tip = "Multiplies the smoothing that the frames call for. Above 1 is smoother, and below 1 grainier."
        self.strength = _number("Strength", tip, value=Settings.strength, min=0.01, max=100, step=0.1)
        tip = "auto takes the simplest that fits."
        self.motion = Choice(MOTIONS, value=Settings.motion, label="Motion", tooltip=tip)
        tip = "thorough takes longer. sar, chantas and tang are the papers' methods as published."
        self.method = Choice(list(METHODS), value=Settings.method, label="Method", tooltip=tip)
        self.nonnegative = CheckBox(value=Settings.nonnegative, text="No values below zero")
        tip = "Emission is light on a background, as in fluorescence or a star field."
        scenes = [("find out", None), ("emission", True), ("any other", False)]
        self.emission = Choice(scenes, label="Scene", tooltip=tip)
        tip = "Stains share only their motion. The colours of one picture also share their edges."
        channels = [("find out", None), ("separate stains", True), ("colours", False)]
        self.stains = Choice(channels, label="Channels", tooltip=tip)
        self.paper_options = {name: _option_widgets(values) for name, values in PUBLISHED_METHODS.items()}
        rows = {name: widgets.values() for name, widgets in self.paper_options.items()}
        shared = self.strength, self.motion, self.emission, self.stains, self.method
        super().__init__(*shared, *chain(*rows.values()), self.nonnegative)
        self.show_rows(self.method, rows)

    def arguments(self) -> dict[str, Any]:
        names = "strength", "motion", "emission", "stains", "method", "nonnegative"
        values = {name: getattr(self, name).value for name in names}
        if (method := self.method.value) in PUBLISHED_METHODS:
            options = {name: _option_value(widget) for name, widget in self.paper_options[method].items()}
            given = {name: value for name, value in options.items() if value is not None}
            values["method"] = PUBLISHED_METHODS[method](**given)
        return values


def _option_widgets(values: type) -> dict[str, Any]:
    docs, widgets = field_docs(Sar) | field_docs(values), dict[str, Any]()  # shared options refer to Sar
    for option in fields(values):
        title = option.name.replace("_", " ").capitalize() if len(option.name) > 1 else option.name
        described: dict[str, Any] = {"label": title, "tooltip": docs.get(option.name)}
        if isinstance(option.default, bool):
            widgets[option.name] = CheckBox(value=option.default, **described)
        elif isinstance(option.default, int):
            widgets[option.name] = SpinBox(value=option.default, min=1, max=9999, **described)
        else:  # one number or several, of any size
            empty = "automatic" if option.default is None else str(option.default)
            widgets[option.name] = _optional(**described, empty=empty)
    return widgets


def _option_value(widget: Any) -> Any:
    if not isinstance(widget, LineEdit):
        return widget.value
    try:
        numbers = tuple(float(word) for word in widget.value.replace(",", " ").split())
    except ValueError:
        raise ValueError(f"{widget.label} takes numbers such as 2.5 or 1e-3, got {widget.value!r}.") from None
    return numbers[0] if len(numbers) == 1 else numbers or None
