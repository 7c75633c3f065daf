"""What the user asked of a layer."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..series import Layout, Series, Sliding, series_layout, series_reconstruction
from ..settings import Settings
from ..steps import Steps
from .inputs import Loader
from .source import Source


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `reconstruct_series`, with layers in place of arrays."""

    source: Source
    settings: Settings
    siblings: tuple[Source, ...] = ()
    shared_motion: bool = False
    sliding: Sliding | None = None
    expressions: dict[str, str] = field(default_factory=dict)
    """Python for the settings that came from layers or files, by name."""
    loaders: dict[str, Loader] = field(default_factory=dict)
    """The settings that are yet to be read from layers, by name."""

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source, *self.siblings)

    @property
    def frame_axis(self) -> int:
        return self.settings.frame_axis % len(self.source.data.shape)

    def loaded(self) -> "Request":
        arrays: dict[str, Any] = {name: load() for name, load in self.loaders.items()}
        return replace(self, settings=replace(self.settings, **arrays), loaders={})

    def layout(self) -> Layout:
        siblings = [sibling.data for sibling in self.siblings]
        return series_layout(self.source.data, self.settings, siblings=siblings, sliding=self.sliding)

    def reconstruction(self, earlier: Series | None) -> Steps[Series]:
        return series_reconstruction(
            self.source.data,
            self.settings,
            siblings=[sibling.data for sibling in self.siblings],
            shared_motion=self.shared_motion,
            sliding=self.sliding,
            earlier=earlier,
        )

    def refines(self, other: "Request") -> bool:
        """Whether it asks for the same picture of the same data. Another region may well move otherwise."""
        mine, theirs = (
            ([id(source.data) for source in one.sources], one.settings.factor, one.settings.region)
            for one in (self, other)
        )
        return mine == theirs
