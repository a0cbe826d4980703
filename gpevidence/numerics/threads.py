"""One BLAS thread for small matrices, where waking the others costs more than they save."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

_MOST_ROWS_UNTHREADED = 500


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _OneThread:
    """The setting is the whole process's: the first to enter sets it, the last restores it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = [library.get_num_threads() for library in _libraries()]
                for library in _libraries():
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, threads in zip(_libraries(), self._before, strict=True):
                    library.set_num_threads(threads)


_ONE_THREAD = _OneThread()


def threads_for(rows: int) -> AbstractContextManager[None]:
    return _ONE_THREAD if 0 < rows <= _MOST_ROWS_UNTHREADED else nullcontext()


def thread_count() -> int:
    """As many as BLAS may use just now, which follows OMP_NUM_THREADS and a worker's limits."""
    return min((library.get_num_threads() for library in _libraries()), default=1)
