"""Where independent pieces of work run: on threads, or on a dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int

    def map(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """Outcomes in the items' order. Only a few are under way at a time, which bounds the memory."""
        pending: deque[Future[Outcome]] = deque()
        try:
            for item in items:
                pending.append(self.executor.submit(work, item))
                if len(pending) > 2 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(count: int | None) -> Iterator[Workers]:
    count = count or core_count()
    # Once glibc has freed a block this large, it reuses the tiles' arrays, which spares page faults.
    np.empty(31 * 2**20, np.uint8)
    with ThreadPoolExecutor(count, thread_name_prefix="subpixel") as executor:
        yield Workers(executor, count)


@contextmanager
def cluster(scheduler: Any) -> Iterator[Workers]:
    """Workers of a `distributed.Client`, or of the scheduler at an address."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "A scheduler needs dask.distributed. Install napari-subpixel's cluster extra."
        ) from None

    with ExitStack() as stack:
        client = scheduler
        if isinstance(scheduler, str):
            try:
                client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
            except OSError as error:
                raise ValueError(
                    f"No dask scheduler answers at {scheduler}. "
                    "Start one with `dask scheduler`, or check the address."
                ) from error
        yield Workers(client.get_executor(pure=False), max(sum(client.nthreads().values()), 1))
