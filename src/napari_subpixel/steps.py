"""Long jobs are generators of steps, so that the caller decides how to show or cancel them."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeVar

from .arrays import Array

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Step:
    """How far a job has come."""

    stage: str
    """What is being done, in words for the user."""
    fraction: float
    """Share of the job that is done, 0 to 1."""
    preview: Callable[[], Array] | None = None
    """Returns a new array with the image so far. Call it before asking for the next step."""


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


def part(steps: Steps[Outcome], start: float, stop: float, stage: str | None = None) -> Steps[Outcome]:
    """Run a job as the share `start` to `stop` of a larger one, under one `stage` if that is given."""
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as end:
                return end.value
            yield replace(step, stage=stage or step.stage, fraction=start + (stop - start) * step.fraction)
