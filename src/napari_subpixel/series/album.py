"""The pictures of one array, gathered into a series as they are made."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..assess.lazy import lazy_pictures
from ..result import Result
from ..settings import Settings
from .planes import held
from .recipe import Picture
from .values import Index, Layout, Series

MOST_NAMED = 4


class Album:
    def __init__(self, layout: Layout, settings: Settings, out: Any = None) -> None:
        if out is not None and (
            getattr(out, "shape", None) != layout.shape or np.dtype(out.dtype).kind != "f"
        ):
            raise ValueError(
                f"out must be a floating-point array of shape {layout.shape}, "
                f"got {getattr(out, 'dtype', type(out).__name__)} of shape {getattr(out, 'shape', None)}."
            )
        self.layout, self.settings = layout, settings
        self.image = np.zeros(layout.shape, np.float32) if out is None else out
        self.results: dict[Index, Result] = {}
        self.stacks: dict[Index, Any] = {}
        self.notes: dict[str, dict[Index, str]] = {}
        kept = layout.axes[: layout.kept]
        self.time_axis = None if layout.times is None else kept.index(settings.frame_axis % len(layout.axes))

    def add(self, index: Index, picture: Picture, stack: Any) -> None:
        self.image[index] = picture.image
        self.record(index, picture, stack)

    def record(self, index: Index, picture: Picture, stack: Any) -> None:
        """Keep the result and the notes of a picture that is in the image already."""
        if picture.result is not None:
            view = held(self.image, tuple(range(len(index))), index)
            self.results[index], self.stacks[index] = replace(picture.result, image=view), stack
        for note in picture.notes:
            # A thousand pictures say the same few things, each with its own numbers.
            self.notes.setdefault(re.sub(r"[\d\s,.]+", " ", note), {}).setdefault(index, note)

    def series(self, **fields: Any) -> Series:
        kept, results = self.layout.kept, dict(sorted(self.results.items()))
        sides = self.layout.shape[kept : kept + 2]

        def edge_map(direction: int, *index: int) -> Array:
            return results[index].edge_weights[direction] if index in results else np.full(sides, np.nan)

        edge_weights = (
            lazy_pictures(edge_map, (4, *self.layout.shape[:kept]), sides)
            if kept or not results
            else results[()].edge_weights
        )
        notes = tuple(self._note(alike) for alike in self.notes.values())
        return Series(
            self.image,
            edge_weights,
            results,
            self.stacks,
            self.layout,
            self.settings,
            notes=notes,
            **fields,
        )

    def _note(self, alike: dict[Index, str]) -> str:
        indices = sorted(alike)
        note = alike[indices[0]]
        if len(set(alike.values())) > 1:
            return f"{self._name(indices[0]).capitalize()} (and {len(indices) - 1} more alike): {note}"
        if len(indices) == np.prod(self.layout.shape[: self.layout.kept]):
            return note
        names = "; ".join(self._name(index) for index in indices[:MOST_NAMED]).capitalize()
        more = f" and {len(indices) - MOST_NAMED} more" if len(indices) > MOST_NAMED else ""
        return f"{names}{more}: {note}"

    def _name(self, index: Index) -> str:
        plane = ", ".join(str(place) for axis, place in enumerate(index) if axis != self.time_axis)
        if self.time_axis is None or self.layout.times is None:
            return f"plane {plane}"
        frame = f"frame {self.layout.times[index[self.time_axis]]}"
        return f"{frame} of plane {plane}" if plane else frame
