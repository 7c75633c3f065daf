"""From the reports on solved blocks to results: the only place where a `Result` is made."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..assess.notes import CHANGING, WIDESPREAD, check, lens_note
from ..assess.notes import notes as calibration_notes
from ..base.arrays import Index
from ..data.frames import Frames
from ..data.indexing import subarray
from ..data.lazy import lazy_pictures
from ..methods.tiled import pooled_objective
from ..model.calibration import Calibration
from .job import Job, Plane
from .layout import Layout
from .output import Output
from .result import Result
from .series import Series
from .settings import Settings
from .task import Calibrations, Report, Task

HELD_BY_CALIBRATION = ("frames", "reference", "psf", "motion", "shifts", "priors")
MOST_NAMED = 6  # pictures in one note


class Collector:
    """Gathers the pictures of one array."""

    def __init__(self, job: Job, output: Output) -> None:
        self.job, self.output = job, output
        self.calibrations: dict[Index, Calibrations] = {}
        self._results: dict[Index, Result] = {}
        self._notes: dict[Index, tuple[str, ...]] = {}
        self._reports: dict[Index, list[tuple[int, Report]]] = defaultdict(list)  # with their blocks' areas

    def add(self, plane: Plane, task: Task, report: Report) -> None:
        self._reports[task.index].append((task.block.area, report))
        if len(self._reports[task.index]) == len(self.job.blocks):
            self._add_picture(plane, task, self._reports.pop(task.index))

    def series(self) -> Series:
        """Close the output, and give each result its part of it."""
        job, output, layout = self.job, self.output, self.job.layout
        notes = _merged_notes(self._notes, layout)
        output.close(notes)
        image, weights = output.image, output.edge_weights
        results = {
            index: replace(
                result,
                image=subarray(image, dict(enumerate(index))),
                edge_weights=None if weights is None else subarray(weights, dict(enumerate(index, 1))),
            )
            for index, result in sorted(self._results.items())
        }
        stacks = {index: result.source.stack.data for index, result in results.items()}
        maps = _lazy_maps(weights) if layout.kept else weights
        asked = job.settings, job.shared_motion, job.sliding
        return Series(image, maps, results, stacks, layout, *asked, notes, calibrations=self.calibrations)

    def _add_picture(self, plane: Plane, task: Task, blocks: list[tuple[int, Report]]) -> None:
        job, factor = self.job, self.job.settings.factor
        of_blocks = dict.fromkeys(note for _, report in blocks for note in report.notes)
        notes = (*job.notes, *task.notes, *of_blocks)
        objectives = [(area, report.objective) for area, report in blocks if report.objective is not None]
        if objectives and task.calibration is not None:
            calibration = blocks[0][1].calibration or task.calibration
            chosen = len(job.known.kinds) > 1 and not (job.known.motion or job.sliding)
            chosen = chosen and calibration.motion is task.calibration.motion
            shares = [area * report.unsupported for area, report in blocks if report.unsupported is not None]
            unsupported = sum(shares) / job.window.area if shares else None
            notes = (
                check(calibration, unsupported),
                *notes,
                *calibration_notes(calibration, factor, chose_motion=chosen),
            )
            if lenses := job.known_of(plane).lenses:
                notes += (lens_note(lenses),)
            if job.sliding is None and (unsupported or 0) > WIDESPREAD:
                notes += (CHANGING,)
            source = job.frames(plane).only(calibration.frames)
            settings = _settings_for(source, calibration, job.settings) if job.layout.kept else job.settings
            found = calibration, job.window, factor, source, pooled_objective(objectives)
            # The image and the edge weights come in `series`, once the output is closed.
            self._results[task.index] = Result(None, None, *found, settings, notes)
        self._notes[task.index] = notes


def _settings_for(source: Frames, calibration: Calibration, settings: Settings) -> Settings:
    """The settings that repeat one picture of a series from its own plane."""
    return replace(
        settings,
        frame_axis=source.stack.frame_axis,
        channel_axis=source.stack.channel_axis,
        mask=source.mask.data if source.mask else settings.mask,
        calibration=calibration,
        **{name: getattr(Settings, name) for name in HELD_BY_CALIBRATION},
        out=None,
    )


def _lazy_maps(weights: Any) -> Any:
    if weights is None or hasattr(weights, "dask"):  # a store's are lazy already, chunk by chunk
        return weights
    return lazy_pictures(lambda *index: weights[index], weights.shape[:-2], weights.shape[-2:])


def _merged_notes(notes: dict[Index, tuple[str, ...]], layout: Layout) -> tuple[str, ...]:
    """Each kind of note once. A thousand pictures say the same few things, each with its own numbers."""
    by_kind: dict[str, dict[Index, str]] = defaultdict(dict)
    for index, own in notes.items():
        for note in own:
            by_kind[re.sub(r"[\d\s,.]+", " ", note)].setdefault(index, note)
    return tuple(_merged(alike, layout) for alike in by_kind.values())


def _merged(alike: dict[Index, str], layout: Layout) -> str:
    indices = sorted(alike)
    note = alike[indices[0]]
    if len(set(alike.values())) > 1:
        return f"{_named(indices[:1], layout)} (and {len(indices) - 1} more alike): {note}"
    if len(indices) == np.prod(layout.shape[: layout.kept]):
        return note
    more = f" and {len(indices) - MOST_NAMED} more" if len(indices) > MOST_NAMED else ""
    return f"{_named(indices[:MOST_NAMED], layout)}{more}: {note}"


def _named(indices: list[Index], layout: Layout) -> str:
    """Pictures by their place in the source, such as "Frames 3, 8" or "Plane (0, 2)"."""
    times, along = layout.times or (), layout.time_axis
    places = [tuple(times[i] if axis == along else i for axis, i in enumerate(index)) for index in indices]
    noun = "Plane" if not times else "Frame" if layout.kept == 1 else "Picture"
    names = ", ".join(str(place[0] if len(place) == 1 else place) for place in places)
    return f"{noun}{'s' if len(places) > 1 else ''} {names}"
