"""Where the solved blocks of one array go."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..base.arrays import Index
from ..base.steps import Steps
from ..data.lazy import scratch_array
from .layout import Layout
from .memory import image_memory, keeps_maps_in_memory
from .task import Calibrations, Report, SolvedBlock, Task


class Output(ABC):
    """One that keeps a checkpoint also overrides the methods that save and recall."""

    image: Any = None
    """Shaped as the layout says. It is whole once the output is closed."""
    edge_weights: Any = None
    """(4, *kept axes, rows, columns), or None if they are not kept."""
    memory: int = 0
    """The bytes that it will take."""

    @abstractmethod
    def open(self) -> Steps[None]: ...

    @abstractmethod
    def write(self, task: Task, block: SolvedBlock) -> None: ...

    def close(self, notes: tuple[str, ...]) -> None:
        """Called once every block is written, and not if the run stops early."""
        return

    def save_calibrations(self, place: Index, calibrations: Calibrations) -> None:
        return

    def saved_calibrations(self, place: Index) -> Calibrations | None:
        """Of a plane, if an interrupted run has found them."""
        return None

    def saved_report(self, task: Task) -> Report | None:
        """Of a block, if an interrupted run has written it."""
        return None


class ArrayOutput(Output):
    """An array in memory, or the caller's `out`."""

    def __init__(self, layout: Layout, out: Any = None) -> None:
        shape, dtype = getattr(out, "shape", None), getattr(out, "dtype", type(out).__name__)
        if out is not None and (tuple(shape or ()) != layout.shape or np.dtype(dtype).kind != "f"):
            raise ValueError(
                f"out must be a floating-point array of shape {layout.shape}, got {dtype} of shape {shape}."
            )
        self.layout, self.out, self.memory = layout, out, image_memory(layout, out)

    def open(self) -> Steps[None]:
        layout, out = self.layout, self.out
        self.image = np.zeros(layout.shape, np.float32) if out is None else out
        shape = (4, *layout.shape[: layout.kept + 2])
        self.edge_weights = scratch_array(shape, in_memory=keeps_maps_in_memory(layout, out))
        yield from ()

    def write(self, task: Task, block: SolvedBlock) -> None:
        if self.out is None and block.image.shape == self.layout.shape:  # all there is, so spare the copy
            self.image, self.edge_weights = np.ascontiguousarray(block.image), block.edge_weights
            return
        place = (*task.index, *self.layout.place(task.block))
        self.image[place], self.edge_weights[:, *place] = block.image, block.edge_weights
