"""What was found for all the pictures of one array."""

from dataclasses import dataclass, field
from typing import Any

from ..base.arrays import Index
from .layout import Layout
from .movie.sliding import Sliding
from .result import Result
from .settings import Settings
from .task import Calibrations


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """One sharper picture for each plane of a stack, or for each stop of a sliding window.

    Attributes
    ----------
    image : ndarray of float32, (*kept axes, factor * rows, factor * columns[, channels])
        In the input's units; or `out`, or a lazy view of a store. The kept axes are in the source's order,
        and the frame axis is among them only in a movie.
    edge_weights : dask array, (4, *kept axes, factor * rows, factor * columns)
        As `Result.edge_weights`, and NaN for a picture that has no result.
    results : dict of Result
        By index along the kept axes: `results[()]` for a single picture. Blank planes have none.
    stacks : dict of array-like
        For each result, the plane to pass to the functions of `assess` beside it.
    layout : Layout
        What the image's axes mean.
    settings, shared_motion, sliding
        What was asked.
    notes : tuple of str
        Sentences for the user, each once, naming the pictures that it concerns.
    siblings : tuple of Series
        One for each sibling array.
    calibrations : dict
        By plane, and then by frame: what a later series can reuse.
    """

    image: Any
    edge_weights: Any
    results: dict[Index, Result]
    stacks: dict[Index, Any]
    layout: Layout
    settings: Settings
    shared_motion: bool = False
    sliding: Sliding | None = None
    notes: tuple[str, ...] = ()
    siblings: tuple["Series", ...] = ()
    calibrations: dict[Index, Calibrations] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Series: {' x '.join(map(str, self.image.shape))} from {len(self.results)} reconstructions>"
