"""The folded settings that say which pixels go in: frames, region and mask, and the sliding window."""

import re
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from magicgui.widgets import CheckBox, LineEdit, Select, SpinBox
from napari.components import ViewerModel
from napari.layers import Image, Labels, Shapes
from qtpy.QtWidgets import QAbstractItemView

from ..io import guess_axes
from ..run.movie.sliding import Sliding
from .controls import Choice, Form, LayerChoice, button, field_docs, row
from .inputs import PixelLoader, axis_labels, chosen_shape, mask_from, picture_axes, pixels_of, region_from
from .runs import is_stack


class FramesForm(Form):
    _candidates: tuple[tuple[str, Image], ...] = ()
    _fitted: tuple[Image, tuple[int, ...], tuple[str, ...]] | None = None

    def __init__(self) -> None:
        self.frame_axis = Choice(label="Frame axis", tooltip="The axis along which the scene shifts.")
        self.channel_axis = Choice(label="Channel axis", tooltip="Channels share one motion.")
        self.first = SpinBox(tooltip="The first frame to use, counted from 0.")
        self.last = SpinBox(tooltip="The last frame to use.")
        tip = "The frame that the result overlays. By default the region's own, or else the first usable one."
        self.reference = LineEdit(label="Reference", tooltip=tip)
        self.reference.native.setPlaceholderText("automatic")
        self.exclude = LineEdit(label="Leave out", tooltip="Frames that are not to be used.")
        self.exclude.native.setPlaceholderText("such as 3, 10-12")
        tip = "Other channels of the same recording, to reconstruct together with the layer."
        self.siblings = Select(choices=lambda _: self._candidates, label="Channel layers", tooltip=tip)
        self.siblings.native.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
        self.siblings.max_height = 66
        tip = "Estimate the motion once, for every plane and channel layer."
        self.shared_motion = CheckBox(text="Planes and layers share one motion", tooltip=tip)
        frames = row(self.first, self.last, label="From, to"), self.reference, self.exclude
        super().__init__(self.frame_axis, self.channel_axis, *frames, self.siblings, self.shared_motion)
        self.frame_axis.changed.connect(self._fit_frame_axis)

    def refresh(self, viewer: ViewerModel, layer: Image | None) -> None:
        self.enabled = layer is not None
        if layer is None:
            self._fitted, self._candidates = None, ()  # or they would keep deleted layers in memory
            return self.siblings.reset_choices()
        shape, labels = pixels_of(layer).shape, axis_labels(layer)
        others = (one for one in viewer.layers if is_stack(one) and one is not layer)
        self._candidates = tuple((one.name, one) for one in others if pixels_of(one).shape == shape)
        self.siblings.reset_choices()
        self.siblings.visible = bool(self._candidates)
        if self._fitted != (layer, shape, labels):
            self._fitted = (layer, shape, labels)
            guess, _ = guess_axes(labels)
            with self.frame_axis.changed.blocked():
                self.frame_axis.offer([("choose one", None)] * (guess is None) + self._axes()[: layer.ndim])
                self.frame_axis.value = guess
            self._fit_frame_axis()

    def reference_near(self, drawn_on: int, exclude: Sequence[int]) -> int | None:
        """The frame on which a region was drawn, or its nearest neighbour if that one is left out."""
        frames = range(self.first.value, self.last.value + 1)
        if drawn_on not in frames:
            raise ValueError(
                f"The region was drawn on frame {drawn_on}, outside the frames {frames.start} to "
                f"{frames.stop - 1}. Draw it on one of those, or name a Reference."
            )
        return nearest_frame(drawn_on, frames, exclude)

    def arguments(self) -> dict[str, Any]:
        if self.frame_axis.value is None:
            raise ValueError(
                "The axis labels do not say which axis holds the frames. Choose it under Frames."
            )
        first, last, largest = self.first.value, self.last.value, int(self.last.max)
        if first >= last > 0:
            raise ValueError(f"The frames run from {first} to {last}. Choose a last frame after the first.")
        references = _frame_numbers(self.reference, largest)
        if len(references) > 1:
            raise ValueError(f"Reference takes one frame, got {self.reference.value!r}.")
        return {
            "frame_axis": self.frame_axis.value,
            "channel_axis": self.channel_axis.value,
            "frames": None if (first, last) == (0, largest) else slice(first, last + 1),
            "reference": references[0] if references else None,
            "exclude": _frame_numbers(self.exclude, largest),
        }

    def _axes(self) -> list[tuple[str, int]]:
        assert self._fitted is not None
        _, shape, labels = self._fitted
        # napari numbers the axes that have no name.
        names = [f"axis {label}" if label.lstrip("-").isdigit() else label for label in labels]
        return [(f"{name} ({shape[axis]})", axis) for axis, name in enumerate(names)]

    def _fit_frame_axis(self) -> None:
        assert self._fitted is not None
        layer, shape, labels = self._fitted
        axis = self.frame_axis.value
        others = [("none", None), *[entry for entry in self._axes() if entry[1] != axis]]
        self.channel_axis.offer(others[-1:] if layer.rgb else others)
        self.channel_axis.value = guess_axes(labels, axis)[1]
        self.channel_axis.visible = len(shape) > 3 and not layer.rgb
        self.first.max = self.last.max = 0 if axis is None else shape[axis] - 1
        self.first.value, self.last.value = 0, self.last.max
        self.reference.value = self.exclude.value = ""


class RegionForm(Form):
    def __init__(self, viewer: ViewerModel, draw: Callable[[], None]) -> None:
        self._dims = viewer.dims
        self._drawn_at = WeakKeyDictionary[Shapes, dict[bytes, tuple[float, ...]]]()
        """Where the sliders stood when each shape was drawn or last moved, by its corners."""
        tip = "The box around the selected shape, or else the last one. Small is quick to try."
        self.region = LayerChoice(lambda layer: isinstance(layer, Shapes), "whole frame", tooltip=tip)
        self.draw = button("Draw", "Add a Shapes layer, and drag a rectangle in it.", draw)
        tip = "A 2-D Labels layer applies to every frame, and a larger one frame by frame."
        self.mask = LayerChoice(lambda layer: isinstance(layer, Labels), "none", label="Mask", tooltip=tip)
        self.paint = Choice([("is left out", False), ("alone is used", True)], label="Painted area")
        super().__init__(row(self.region, self.draw, label="Region"), self.mask, self.paint)
        self.paint.visible = False
        self.mask.changed.connect(lambda labels: setattr(self.paint, "visible", labels is not None))

    def follow(self, viewer: ViewerModel) -> None:
        """A shape that shows on every frame does not say on which it was drawn, so that is noted."""
        for shapes in viewer.layers:
            if isinstance(shapes, Shapes) and shapes not in self._drawn_at:
                self._drawn_at[shapes] = {corners.tobytes(): () for corners in shapes.data}
                shapes.events.data.connect(self._note_sliders)

    def _note_sliders(self, event: Any) -> None:
        earlier, keys = self._drawn_at[event.source], (corners.tobytes() for corners in event.source.data)
        self._drawn_at[event.source] = {key: earlier.get(key, self._dims.point) for key in keys}

    def frame(self, layer: Image, frame_axis: int) -> int | None:
        """The one on which the region was drawn, if that is known."""
        if (shapes := self.region.value) is None:
            return None
        corners = chosen_shape(shapes)
        point = shapes.data_to_world(corners[0])
        if shapes.ndim < layer.ndim - frame_axis:
            point = self._drawn_at.get(shapes, {}).get(corners.tobytes(), self._dims.point)
        if len(point) < layer.ndim - frame_axis:
            return None
        last = pixels_of(layer).shape[frame_axis] - 1
        return int(np.clip(round(layer.world_to_data(point)[frame_axis]), 0, last))

    def window(self, layer: Image, frame_axis: int, channel_axis: int | None) -> tuple[slice, slice] | None:
        axes = picture_axes(layer, frame_axis, channel_axis)
        return None if self.region.value is None else region_from(self.region.value, layer, axes)

    def loaders(self, layer: Image) -> dict[str, PixelLoader]:
        labels = self.mask.value
        return {} if labels is None else {"mask": mask_from(labels, layer, painted=self.paint.value)}


class MovieForm(Form):
    def __init__(self) -> None:
        docs = field_docs(Sliding)
        tip = "One sharper frame for each position of the window, on the source's time axis."
        self.wanted = CheckBox(text="Make a movie with a sliding window", tooltip=tip)
        self.length = SpinBox(value=Sliding.length, min=2, label="Length", tooltip=docs["length"])
        self.step = SpinBox(value=Sliding.step, min=1, label="Step", tooltip=docs["step"])
        self.stabilise = CheckBox(value=Sliding.stabilise, text="Stabilise", tooltip=docs["stabilise"])
        super().__init__(self.wanted, self.length, self.step, self.stabilise)
        self.wanted.changed.connect(self._enable)
        self._enable()

    def sliding(self) -> Sliding | None:
        values = self.length.value, self.step.value, self.stabilise.value
        return Sliding(*values) if self.wanted.value else None

    def _enable(self) -> None:
        self.length.enabled = self.step.enabled = self.stabilise.enabled = self.wanted.value


def nearest_frame(frame: int, frames: Sequence[int], exclude: Sequence[int]) -> int | None:
    return min(set(frames).difference(exclude), key=lambda other: (abs(other - frame), other), default=None)


def _frame_numbers(edit: LineEdit, largest: int) -> tuple[int, ...]:
    numbers: set[int] = set()
    for item in re.findall(r"[^\s,;]+", re.sub(r"\s*-\s*", "-", edit.value)):
        first, dash, last = item.partition("-")
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last) <= largest):
            raise ValueError(f"{edit.label} takes frame numbers from 0 to {largest}, got {item!r}.")
        numbers.update(range(int(first), int(last) + 1))
    return tuple(sorted(numbers))
