"""What the user asked of a layer."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..io.placement import files_read
from ..run.job import Job
from ..run.movie.sliding import Sliding
from ..run.settings import Settings
from .inputs import LayerSnapshot, PixelLoader


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of a `Job`, with layers in place of stacks, and where its result goes."""

    source: LayerSnapshot
    settings: Settings
    siblings: tuple[LayerSnapshot, ...] = ()
    shared_motion: bool = False
    sliding: Sliding | None = None
    store: Path | None = None
    """An OME-Zarr store to write to, and not memory."""
    overwrite: bool = False
    expressions: dict[str, str] = field(default_factory=dict)
    """Python for the settings that came from layers or files, by name."""
    loaders: dict[str, PixelLoader] = field(default_factory=dict)
    """The settings that are yet to be read from layers, by name."""
    setting_files: tuple[Path, ...] = ()
    """Those behind the layers that the settings come from."""

    @property
    def sources(self) -> tuple[LayerSnapshot, ...]:
        return (self.source, *self.siblings)

    @property
    def files(self) -> tuple[Path, ...]:
        """All that the run reads, and that nothing may be written over."""
        return (*files_read(self.settings, *(source.stack for source in self.sources)), *self.setting_files)

    def loaded(self) -> "Request":
        arrays: dict[str, Any] = {name: load() for name, load in self.loaders.items()}
        return replace(self, settings=replace(self.settings, **arrays), loaders={})

    def job(self) -> Job:
        """It lacks the settings that are yet to be loaded."""
        stack, *siblings = (source.stack for source in self.sources)
        shared_motion, sliding = self.shared_motion, self.sliding
        return Job(stack, self.settings, siblings=siblings, shared_motion=shared_motion, sliding=sliding)

    def refines(self, other: "Request") -> bool:
        """Whether it asks for the same picture of the same data. Another region may move differently."""
        same_data = [id(one.data) for one in self.sources] == [id(one.data) for one in other.sources]
        mine, theirs = self.settings, other.settings
        return same_data and (mine.factor, mine.region) == (theirs.factor, theirs.region)
