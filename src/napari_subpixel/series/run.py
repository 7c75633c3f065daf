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
from .album import Album
from .layout import series_layout
from .reuse import still_holds
from .survey import recipes, series_calibration
from .values import Homes, Index, Series, Sliding


def reconstruct_series(
    stack: Any,
    factor: int = 2,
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
    albums = [Album(layout, settings, settings.out), *(Album(layout, settings) for _ in siblings)]
    stacks = (stack, *siblings)
    total, done = math.prod(layout.shape[: layout.kept]) * len(stacks), 0

    def solving(number: int, index: Index, homes: Homes) -> Steps[None]:
        nonlocal done
        count = len(layout.times or [None])
        for stop, recipe in enumerate(recipes(stacks[number], settings, sliding, index, homes)):
            picture = yield from part(recipe.picture(), stop / count, (stop + 1) / count)
            albums[number].add(recipe.index, picture, recipe.stack)
            done += 1

    def working() -> Steps[None]:
        if earlier is None:
            found.extend(
                (
                    yield from series_calibration(
                        stacks, settings, shared_motion=shared_motion, sliding=sliding, then=solving
                    )
                )
            )
            return
        found.extend(series.calibrations for series in (earlier, *earlier.siblings))
        planes = [(number, *plane) for number, planes in enumerate(found) for plane in planes.items()]
        for place, plane in enumerate(planes):
            yield from part(solving(*plane), place / len(planes), (place + 1) / len(planes))

    found: list[dict[Index, Homes]] = []
    with closing(working()) as steps:
        for step in steps:
            stage = f"{step.stage} ({done} of {total} pictures done)"
            yield Step(stage, step.fraction, (lambda: albums[0].image) if done else None)
    first, *others = (
        album.series(shared_motion=shared_motion, sliding=sliding, calibrations=calibrations)
        for album, calibrations in zip(albums, found, strict=True)
    )
    return replace(first, siblings=tuple(others))
