"""Where independent pieces of work run: on threads, or on a dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .steps import Outcome

Item = TypeVar("Item")


@dataclass(frozen=True)
class Workers:
    """Without an executor, the caller's own thread does the work."""

    executor: Executor | None = None
    count: int = 1
    cluster: "Workers | None" = None

    def map(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """Outcomes in the items' order. Only a few are under way at a time, which bounds the memory."""
        if self.executor is None:
            yield from map(work, items)
            return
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

    def distribute(
        self, read: Callable[[Item], Any], work: Callable[[Any], Outcome], items: Iterable[Item]
    ) -> Iterator[Outcome]:
        """`work(read(item))` for each item. A cluster gets only `work`, so it needs no access to files."""
        if self.cluster is None:
            return self.map(lambda item: work(read(item)), items)
        return self.cluster.map(work, self.map(read, items))


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_workers(threads: int | None = None, scheduler: Any = None) -> Iterator[Workers]:
    """A pool of threads, by default one per core, with a cluster if `scheduler` is given."""
    count = threads or core_count()
    # Once glibc has freed a block this large, it reuses the tiles' arrays, which spares page faults.
    np.empty(31 * 2**20, np.uint8)
    with (
        ThreadPoolExecutor(count, thread_name_prefix="subpixel") as executor,
        nullcontext() if scheduler is None else _cluster(scheduler) as cluster,
    ):
        yield Workers(executor, count, cluster)


@contextmanager
def _cluster(scheduler: Any) -> Iterator[Workers]:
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
