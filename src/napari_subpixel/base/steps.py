"""Long jobs are generators of steps, so that the caller decides how to show or cancel them."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from .arrays import Array

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Step:
    """How far a job has come.

    Attributes
    ----------
    stage : str
        What is being done, in words for the user.
    fraction : float
        Share of the job that is done, 0 to 1.
    preview : callable or None
        Returns the image so far, shaped as the result's. Call it before asking for the next step. For one
        picture it is a new array, and for a series the very array that is being filled.
    """

    stage: str
    fraction: float
    preview: Callable[[], Array] | None = None


Steps = Generator[Step, None, Outcome]


def drain(steps: Steps[Outcome], progress: Callable[[Step], object] | None = None) -> Outcome:
    """Run a job to its end. `progress` sees each step, and may raise to cancel."""
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                return stop.value
            if progress is not None:
                progress(step)


def mapped(steps: Steps[Outcome], change: Callable[[Step], Step]) -> Steps[Outcome]:
    """The same job, with each of its steps changed."""
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as end:
                return end.value
            yield change(step)


def part(steps: Steps[Outcome], start: float, stop: float, stage: str | None = None) -> Steps[Outcome]:
    """Run a job as the share `start` to `stop` of a larger one, under one `stage` if that is given."""
    return mapped(
        steps, lambda step: Step(stage or step.stage, start + (stop - start) * step.fraction, step.preview)
    )
