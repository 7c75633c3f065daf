"""The bundled samples as napari's layer data, under the names that its manifest uses."""

from functools import partial

from ..io.layers import LayerData, layer_data
from .bundled import load_sample


def _layers(name: str) -> list[LayerData]:
    return layer_data(load_sample(name))


cells = partial(_layers, "cells")
chart = partial(_layers, "chart")
hyperstack = partial(_layers, "hyperstack")
video = partial(_layers, "video")
raw = partial(_layers, "raw")
beads = partial(_layers, "beads")
