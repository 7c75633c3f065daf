"""The pictures of one array, gathered into a series as they are made."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array
from ..assess.lazy import lazy_pictures
from ..canvas import check_out, room_for_weights
from ..result import Result
from ..settings import Settings
from .planes import held
from .recipe import Picture
from .values import Index, Layout, Series

MOST_NAMED = 6


class Album:
    def __init__(self, layout: Layout, settings: Settings, out: Any = None) -> None:
        if out is not None:
            check_out(out, layout.shape)
        self.layout, self.settings = layout, settings
        self.image = np.zeros(layout.shape, np.float32) if out is None else out
        self.results: dict[Index, Result] = {}
        self.stacks: dict[Index, Any] = {}
        self.notes: dict[str, dict[Index, str]] = {}
        kept = layout.axes[: layout.kept]
        self.time_axis = None if layout.times is None else kept.index(settings.frame_axis % len(layout.axes))

    def add(self, index: Index, picture: Picture, stack: Any) -> None:
        self.image[index] = picture.image
        if picture.result is not None:
            self._weights[:, *index] = np.asarray(picture.result.edge_weights)
            view = held(self._weights, tuple(range(1, len(index) + 1)), index)
            picture = replace(picture, result=replace(picture.result, edge_weights=view))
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
        sides = self.layout.picture_shape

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

    @cached_property
    def _weights(self) -> Any:
        """Four times the size of the image, and seldom looked at, so large ones are kept on disk."""
        return room_for_weights((4, *self.layout.shape[: self.layout.kept + 2]), in_memory=False)

    def _note(self, alike: dict[Index, str]) -> str:
        indices = sorted(alike)
        note = alike[indices[0]]
        if len(set(alike.values())) > 1:
            return f"{self._named(indices[:1])} (and {len(indices) - 1} more alike): {note}"
        if len(indices) == np.prod(self.layout.shape[: self.layout.kept]):
            return note
        more = f" and {len(indices) - MOST_NAMED} more" if len(indices) > MOST_NAMED else ""
        return f"{self._named(indices[:MOST_NAMED])}{more}: {note}"

    def _named(self, indices: list[Index]) -> str:
        """Pictures by their place in the source, such as "Frames 3, 8" or "Plane (0, 2)"."""
        times = self.layout.times or ()
        places = [
            tuple(times[i] if axis == self.time_axis else i for axis, i in enumerate(index))
            for index in indices
        ]
        noun = "Plane" if not times else "Frame" if self.layout.kept == 1 else "Picture"
        names = ", ".join(str(place[0] if len(place) == 1 else place) for place in places)
        return f"{noun}{'s' if len(places) > 1 else ''} {names}"
