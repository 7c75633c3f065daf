"""The one way from an n-D array to a series, for the function, the widget and the command."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from ..limits import require_memory
from ..pipeline import reconstruction
from ..settings import Settings
from ..steps import Step, Steps, drain, part
from ..workers import threads
from .album import Album
from .layout import series_layout
from .recipe import Picture, Recipe
from .reuse import still_holds
from .survey import recipes, series_calibration
from .values import Homes, Index, Layout, Series, Sliding

LARGEST_WHOLE = 2**17
"""In fine pixels. Such a picture has too few tiles to share out, so each thread takes its own."""


def reconstruct_series(
    stack: Any,
    factor: int = Settings.factor,
    *,
    siblings: Sequence[Any] = (),
    shared_motion: bool = False,
    sliding: Sliding | None = None,
    earlier: Series | None = None,
    progress: Callable[[Step], object] | None = None,
    **settings: Any,
) -> Series:
    """Reconstruct every plane of a hyperstack, as one picture each or as a movie.

    Parameters
    ----------
    stack
        An array of any number of axes, which may be lazy. Besides `frame_axis` and `channel_axis`, the
        last two are rows and columns. The others are looped over and kept.
    factor
        Result pixels per input pixel along each side.
    siblings
        More arrays of the same shape, such as other channels. Each gets a series in `Series.siblings`.
    shared_motion
        Measure the motion in the clearest plane, siblings included, and use it for all. Each plane still
        gets its own noise, PSF and prior.
    sliding
        Make a movie with this window, and not one picture from all frames.
    earlier
        A series of the same data. Its calibrations are reused if they still hold: when only `strength`,
        `psf`, `factor` or `nonnegative` differ, more frames are excluded, or the region has shrunk.
    progress
        Called with each `Step`. It may raise to cancel.
    **settings
        Any other argument of `reconstruct`. A `mask` has a frame's shape or the whole stack's, and `out`
        that of the series' image.
    """
    steps = series_reconstruction(
        stack,
        Settings(factor, **settings),
        siblings=siblings,
        shared_motion=shared_motion,
        sliding=sliding,
        earlier=earlier,
    )
    return drain(steps, progress)


def series_reconstruction(
    stack: Any,
    settings: Settings,
    *,
    siblings: Sequence[Any] = (),
    shared_motion: bool = False,
    sliding: Sliding | None = None,
    earlier: Series | None = None,
) -> Steps[Series]:
    """`reconstruct_series`, as a generator of steps.

    A preview is the whole image of `stack`. Unless that is a single picture, it is the very array that
    is being filled, since a copy could be as large as the memory.
    """
    layout = series_layout(stack, settings, siblings=siblings, sliding=sliding)
    if earlier is not None and not still_holds(
        earlier, settings, layout, len(siblings), shared_motion, sliding
    ):
        earlier = None
    if not layout.kept and not siblings:
        calibration = settings.calibration if earlier is None else earlier.results[()].calibration
        result = yield from reconstruction(stack, replace(settings, calibration=calibration))
        return Series(
            result.image,
            result.edge_weights,
            {(): result},
            {(): stack},
            layout,
            settings,
            shared_motion,
            notes=result.notes,
        )

    require_memory(layout.footprint, f"A series of {' x '.join(map(str, layout.shape))} pixels")
    run = _Run((stack, *siblings), settings, layout, shared_motion, sliding)
    total = math.prod(layout.shape[: layout.kept]) * len(run.albums)
    with closing(run.steps(earlier)) as steps:
        for step in steps:
            stage = f"{step.stage} ({run.done} of {total} pictures done)"
            yield Step(stage, step.fraction, (lambda: run.albums[0].image) if run.done else None)
    first, *others = (
        album.series(shared_motion=shared_motion, sliding=sliding, calibrations=calibrations)
        for album, calibrations in zip(run.albums, run.calibrations, strict=True)
    )
    return replace(first, siblings=tuple(others))


class _Run:
    """Each plane is solved as soon as it is calibrated, so that there is something to preview early."""

    def __init__(
        self,
        stacks: Sequence[Any],
        settings: Settings,
        layout: Layout,
        shared_motion: bool,
        sliding: Sliding | None,
    ) -> None:
        self.stacks, self.settings, self.layout = stacks, settings, layout
        self.shared_motion, self.sliding = shared_motion, sliding
        self.albums = [Album(layout, settings, settings.out), *(Album(layout, settings) for _ in stacks[1:])]
        self.calibrations: list[dict[Index, Homes]] = []
        self.done = 0

    def steps(self, earlier: Series | None) -> Steps[None]:
        if earlier is None:
            self.calibrations = yield from series_calibration(
                self.stacks,
                self.settings,
                shared_motion=self.shared_motion,
                sliding=self.sliding,
                then=self._solving,
            )
            return
        self.calibrations = [series.calibrations for series in (earlier, *earlier.siblings)]
        planes = [
            (number, *plane) for number, found in enumerate(self.calibrations) for plane in found.items()
        ]
        for place, plane in enumerate(planes):
            yield from part(self._solving(*plane), place / len(planes), (place + 1) / len(planes))

    def _solving(self, number: int, index: Index, homes: Homes) -> Steps[None]:
        settings, album = self.settings, self.albums[number]
        count = 1 if self.layout.times is None else len(self.layout.times)
        wanted = recipes(self.stacks[number], settings, self.sliding, index, homes)
        small = self.layout.window.area * settings.factor**2 <= LARGEST_WHOLE
        if count > 1 and small and settings.method == "adaptive" and settings.scheduler is None:
            with threads(settings.threads) as workers:
                for stop, (recipe, picture) in enumerate(workers.map(_whole, wanted)):
                    album.add(recipe.index, picture, recipe.stack)
                    self.done += 1
                    yield Step("Solving", (stop + 1) / count)
            return
        for stop, recipe in enumerate(wanted):
            picture = yield from part(recipe.picture(), stop / count, (stop + 1) / count)
            album.add(recipe.index, picture, recipe.stack)
            self.done += 1


def _whole(recipe: Recipe) -> tuple[Recipe, Picture]:
    return recipe, drain(replace(recipe, settings=replace(recipe.settings, threads=1)).picture())
