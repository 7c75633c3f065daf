"""What the user asked of a layer."""

from dataclasses import dataclass, field

from ..series import Layout, Series, Sliding, series_layout, series_reconstruction
from ..settings import Settings
from ..steps import Steps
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

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source, *self.siblings)

    @property
    def frame_axis(self) -> int:
        return self.settings.frame_axis % len(self.source.data.shape)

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

    def has_data_of(self, other: "Request") -> bool:
        return [id(source.data) for source in self.sources] == [id(source.data) for source in other.sources]
