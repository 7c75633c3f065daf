"""A result of any size, written block by block to OME-Zarr. An interrupted run can be resumed."""

import zlib
from collections.abc import Callable, Iterable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from dask.base import tokenize
from numpy.typing import DTypeLike

from ..base.arrays import Index, Window
from ..base.steps import Step, Steps, drain
from ..data.stack import Stack
from ..run.execute import execute
from ..run.job import Job, block_side
from ..run.movie.sliding import Sliding
from ..run.output import Output
from ..run.series import Series
from ..run.settings import Settings, settings_for
from ..run.task import Calibrations, Report, SolvedBlock, Task
from .atomic import check_not_input, naming_failures
from .checkpoint import Checkpoint
from .placement import edges_of, files_read, placed
from .reading import PathLike
from .script import description, literal, run_arguments
from .zarr_writer import Pyramid

EDGE_WEIGHTS = "edge_weights"


def reconstruct_to_zarr(
    path: PathLike,
    source: Stack,
    factor: int = Settings.factor,
    *,
    shared_motion: bool = False,
    sliding: Sliding | None = None,
    dtype: DTypeLike | None = None,
    edge_weights: bool = False,
    overwrite: bool = False,
    progress: Callable[[Step], object] | None = None,
    **settings: Any,
) -> Series:
    """`reconstruct_series` into an OME-Zarr store, holding one block in memory at a time.

    The same call completes a store that was left unfinished.

    Parameters
    ----------
    path : str or Path
        The store, by custom NAME.ome.zarr.
    source : Stack
        As `read_stack` gives it. Its axes supply `frame_axis` and `channel_axis`, unless they are given.
    factor, shared_motion, sliding, progress, **settings
        As for `reconstruct_series`.
    dtype : data-type, optional
        An integer type to round and clip to. None keeps float32.
    edge_weights : bool
        Also keep the edge weights, as the image "edge_weights" in the store. Otherwise the series has none.
    overwrite : bool
        Replace a finished store, once the new one is whole, or an unfinished one from another run.

    Returns
    -------
    Series
        Its image is a lazy float32 view of the store.

    Examples
    --------
    >>> from napari_subpixel.samples import load_sample
    >>> reconstruct_to_zarr("cells.ome.zarr", load_sample("cells")).image.shape
    (224, 224)
    """
    job = Job(source, settings_for(source, factor, **settings), shared_motion=shared_motion, sliding=sliding)
    output = ZarrOutput(path, job, dtype=dtype, edge_weights=edge_weights, overwrite=overwrite)
    return drain(execute(job, output), progress)


class ZarrOutput(Output):
    """An OME-Zarr store with a checkpoint. `inputs` are files it must spare, beside the job's own."""

    coarser: tuple[list[Any], list[Any]]
    """The further levels of the image and of the edge weights, once it is closed."""

    def __init__(
        self,
        path: PathLike,
        job: Job,
        *,
        dtype: DTypeLike | None = None,
        edge_weights: bool = False,
        overwrite: bool = False,
        inputs: Iterable[Path] = (),
    ) -> None:
        if job.settings.out is not None:
            raise ValueError("The store receives the image, so leave out `out`.")
        if len(job.stacks) > 1:
            raise ValueError("A store holds the result of one layer. Run the other channel layers apart.")
        self.path, self.job, self.overwrite = Path(path).expanduser().resolve(), job, overwrite
        self._looping = {"shared_motion": job.shared_motion, "sliding": job.sliding}
        self.dtype, self.keeps_edge_weights = np.dtype(dtype or np.float32), edge_weights
        check_not_input(self.path, (*inputs, *files_read(job.settings, job.stack)))

    def open(self) -> Steps[None]:
        job, checksum = self.job, (yield from _checksum(self.job))
        asked = run_arguments(job.settings) | self._looping
        asked |= {"dtype": self.dtype.name, EDGE_WEIGHTS: self.keeps_edge_weights}
        covered = ("mask", "dark", "flat")  # by the checksum
        identity = {name: literal(one) or tokenize(one) for name, one in asked.items() if name not in covered}
        identity["the pixels"] = f"{job.stack.shape} {checksum}"
        if job.stack.lenses:
            identity["the lenses"] = f"{job.stack.lenses} {job.stack.scale}"
        identity["the program's version"] = version("napari-subpixel")
        self.checkpoint = Checkpoint(self.path, identity, self.overwrite)

    def write(self, task: Task, block: SolvedBlock) -> None:
        rows, columns = self.job.layout.place(task.block)
        place = Window(rows.start, columns.start, rows.stop, columns.stop)
        with naming_failures(self.path):
            image, *maps = self._drafts
            image.write(task.index, place, block.image)
            for pyramid in maps:
                for direction, weights in enumerate(block.edge_weights):
                    pyramid.write((direction, *task.index), place, weights)
        self.checkpoint.save("block", _key(task), block.report)

    def close(self, notes: tuple[str, ...]) -> None:
        arguments = run_arguments(self.job.settings) | (self._looping if self.job.layout.kept else {})
        with naming_failures(self.path):
            for pyramid in reversed(self._drafts):  # the image last: it marks the store as whole
                pyramid.publish(description(arguments, notes))
            self.checkpoint.finish()
        image, *maps = self._pyramids(self.path)
        images, weights = image.levels, maps[0].levels if maps else [None]
        self.image, self.edge_weights, self.coarser = images[0], weights[0], (images[1:], weights[1:])

    def save_calibrations(self, place: Index, calibrations: Calibrations) -> None:
        number_of = {one: number for number, one in enumerate(dict.fromkeys(calibrations.values()))}
        numbers = {frame: number_of[one] for frame, one in calibrations.items()}
        with naming_failures(self.path):
            self.checkpoint.begin()
        self.checkpoint.save("calibrations", place, (list(number_of), numbers))

    def saved_calibrations(self, place: Index) -> Calibrations | None:
        if (saved := self.checkpoint.saved("calibrations", place)) is None:
            return None
        distinct, numbers = saved
        return {frame: distinct[number] for frame, number in numbers.items()}

    def saved_report(self, task: Task) -> Report | None:
        saved = self.checkpoint.saved("block", _key(task))
        return None if saved is None else Report(*saved)

    @cached_property
    def image(self) -> Any:
        """Until it is closed, the draft, from which previews read the blocks that are done."""
        return self._drafts[0].levels[0]

    @cached_property
    def _drafts(self) -> list[Pyramid]:
        self.checkpoint.begin()
        return self._pyramids(self.checkpoint.draft)

    def _pyramids(self, store: Path) -> list[Pyramid]:
        """The image's, and that of the edge weights if they are kept."""
        layout, chunk = self.job.layout, block_side(self.job.layout.factor) * self.job.layout.factor // 2
        image = placed(np.broadcast_to(0, layout.shape), layout, self.job.stack)
        pyramids = [Pyramid(store, image, self.dtype, chunk)]
        if self.keeps_edge_weights:
            maps = edges_of(image, np.broadcast_to(0, (4, *layout.shape[: layout.kept + 2])))
            pyramids.append(Pyramid(store / EDGE_WEIGHTS, maps, np.dtype(np.float32), chunk))
        return pyramids


def _key(task: Task) -> tuple[int, ...]:
    return (*task.index, task.block.top, task.block.left)


def _checksum(job: Job) -> Steps[int]:
    """Of the chosen pixels as the solver sees them, so it covers the mask and the dark and flat frames."""
    planes, width, checksum = job.planes, job.window.shape[1], 0
    for number, frames in enumerate(map(job.frames, planes)):
        for position in range(len(frames)):
            for band in job.window.blocks(2**24 // width + 1, width):
                yield Step("Reading the stack", (number + position / len(frames)) / len(planes))
                checksum = zlib.crc32(frames.read(position, band).data, checksum)
    return checksum
