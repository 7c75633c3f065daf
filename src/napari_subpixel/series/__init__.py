"""Many pictures from one recording: the planes of a hyperstack, and the stops of a sliding window."""

from .layout import series_layout
from .recipe import Recipe
from .run import reconstruct_series, series_reconstruction
from .survey import recipes, series_calibration
from .values import Layout, Series, Sliding

__all__ = [
    "Layout",
    "Recipe",
    "Series",
    "Sliding",
    "recipes",
    "reconstruct_series",
    "series_calibration",
    "series_layout",
    "series_reconstruction",
]
