"""The public names for hyperstacks and movies."""

from collections.abc import Sequence
from typing import Any

from .api import reconstruct_series
from .data.stack import Stack
from .run.job import Job
from .run.layout import Layout
from .run.movie.sliding import Sliding
from .run.series import Series
from .run.settings import Settings

__all__ = ["Layout", "Series", "Sliding", "reconstruct_series", "series_layout"]


def series_layout(
    stack: Any, settings: Settings, *, siblings: Sequence[Any] = (), sliding: Sliding | None = None
) -> Layout:
    """The shape and the memory of a series, before anything is read.

    Parameters
    ----------
    stack, siblings, sliding
        As for `reconstruct_series`.
    settings : Settings
        Its other arguments.

    Returns
    -------
    Layout
    """
    source, *others = map(Stack.of, (stack, *siblings))
    return Job(source, settings, siblings=others, sliding=sliding).layout
