"""Work goes wherever `joblib.parallel_config` says, which may be a Dask cluster."""

import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from functools import reduce
from threading import Event
from typing import Any, Protocol, TypeVar

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.cluster import Cluster, piece_of
from gpevidence.numerics.threads import thread_count, threads_for

Item = TypeVar("Item")
Result = TypeVar("Result")
_ABANDONED: ContextVar[Event] = ContextVar("abandoned")


def _dask_client() -> Any:
    # Nobody can have asked for workers without importing joblib, which is slow to import.
    joblib = sys.modules.get("joblib")
    return joblib and getattr(joblib.parallel.get_active_backend()[0], "client", None)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Independent jobs. The data that they share belong in `function`."""
    if len(items) > 1 and (joblib := sys.modules.get("joblib")):
        if client := _dask_client():
            return Cluster(client).map(function, items)
        if joblib.effective_n_jobs(None) != 1:
            return joblib.Parallel()(joblib.delayed(function)(item) for item in items)
    return [function(item) for item in items]


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """For NumPy and Numba code, on the threads that BLAS would otherwise have used.

    Ctrl-C waits for the jobs in hand, so a long one calls `stop_if_abandoned` now and then.
    """
    if len(items) < 2 or (threads := min(thread_count(), len(items))) < 2:
        return list(map(function, items))
    abandoned = Event()
    pool = ThreadPoolExecutor(threads, initializer=_ABANDONED.set, initargs=(abandoned,))
    with threads_for(1):
        try:
            return list(pool.map(np.errstate(**np.geterr())(function), items))
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """Only the main thread hears Ctrl-C, so the others must ask."""
    if (abandoned := _ABANDONED.get(None)) and abandoned.is_set():
        raise CancelledError


class Part(Protocol):
    @property
    def rows(self) -> Array | slice:
        """Those of the whole problem that it reads."""


class Shards:
    """Parts of one problem, which are worked on again and again, and so stay with their workers.

    Off a cluster they are spread over threads if `threaded`.
    """

    def __init__(self, parts: Sequence[Part], threaded: bool) -> None:
        self.parts, self._threaded = parts, threaded
        self._cluster: Cluster | None = None

    def map(self, function: Callable[..., Result], *arrays: Array) -> Iterable[Result]:
        """`function(part, *pieces)` for each part, given its own rows of each array."""
        if len(self.parts) > 1 and (client := _dask_client()):
            if self._cluster is None or self._cluster.client is not client:
                self._cluster = Cluster(client)
            return self._cluster.map_parts(function, self.parts, arrays)

        def job(part: Part) -> Result:
            return function(part, *(piece_of(array, part.rows) for array in arrays))

        return (threaded_map if self._threaded else map)(job, self.parts)

    def total(self, function: Callable[..., Sequence[Any]], *arrays: Array) -> Sequence[Any]:
        """The sum of each result, always in the same order."""
        return reduce(lambda a, b: list(map(np.add, a, b)), self.map(function, *arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.parts, self._threaded)
