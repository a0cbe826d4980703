"""Jobs on a Dask cluster, with their data sent once.

joblib's own calls send the data again each time, and fail if a worker that held them is lost.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from itertools import cycle
from typing import Any
from weakref import ref

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.threads import threads_for

_ATTEMPTS = 4


def piece_of(array: Array, rows: Array | slice) -> Array:
    """One value that is repeated for every row stays one value, for the reader to broadcast."""
    return array[:1] if array.strides[0] == 0 else array[rows]


def _work(function: "_Sealed", *arguments: "_Sealed") -> Any:
    """The cluster gives each core a job, so a job starts no threads or jobs of its own."""
    import joblib

    with joblib.parallel_config(backend="sequential"), threads_for(1), np.errstate(all="ignore"):
        return function.content(*(each.content for each in arguments))


class _Sealed:
    """Dask takes apart the tuples, lists and partial functions that it is given, but not this."""

    def __init__(self, content: Any) -> None:
        self.content = content


class Cluster:
    """It remembers what it has sent, for as long as that exists here."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._homes: list[str] = []
        self._parts: list[Any] = []
        self._arrays: dict[int, tuple[Any, list[Any]]] = {}

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        def submit() -> list[Any]:
            [sent] = self.client.scatter([_Sealed(function)], broadcast=True, hash=False)
            return [self._submit(sent, _Sealed(item)) for item in items]

        return self._gathered(submit)

    def map_parts(self, function: Any, parts: Sequence[Any], arrays: Sequence[Array]) -> list[Any]:
        def pieces(array: Array) -> list[Any]:
            if array.strides[0] == 0:
                return [_Sealed(array[:1])] * len(parts)
            if id(array) not in self._arrays:
                self._arrays[id(array)] = ref(array), self._sent([array[p.rows] for p in parts])
            return self._arrays[id(array)][1]

        def submit() -> list[Any]:
            if not self._parts or any(part.status != "finished" for part in self._parts):
                self.client.wait_for_workers(1)
                workers = cycle(sorted(self.client.nthreads()))
                self._homes, self._arrays = [next(workers) for _ in parts], {}
                self._parts = self._sent(parts)
            self._arrays = {k: kept for k, kept in self._arrays.items() if kept[0]() is not None}
            [sent] = self.client.scatter([_Sealed(function)], broadcast=True, hash=False)
            each = zip(self._homes, self._parts, *map(pieces, arrays), strict=True)
            return [
                self._submit(sent, *own, workers=[home], allow_other_workers=True)
                for home, *own in each
            ]

        return self._gathered(submit)

    def _submit(self, *arguments: Any, **placing: Any) -> Any:
        return self.client.submit(_work, *arguments, pure=False, **placing)

    def _sent(self, items: Sequence[Any]) -> list[Any]:
        """Each to its part's home."""
        sent: dict[int, Any] = {}
        for home in dict.fromkeys(self._homes):
            own = [index for index, other in enumerate(self._homes) if other == home]
            sealed = [_Sealed(items[index]) for index in own]
            sent |= zip(own, self.client.scatter(sealed, workers=[home], hash=False), strict=True)
        return [sent[index] for index in range(len(items))]

    def _gathered(self, submit: Callable[[], list[Any]], attempts: int = _ATTEMPTS) -> list[Any]:
        """Data that were sent die with their worker. They are then sent again to those left."""
        jobs = []
        try:
            return self.client.gather(jobs := submit())
        except KeyboardInterrupt:
            self.client.cancel(jobs)
            raise
        except (CancelledError, OSError):
            if attempts == 1:
                raise
        self._parts = []
        return self._gathered(submit, attempts - 1)
