"""Refuse at once what would otherwise end with the process being killed."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpevidence.checks.errors import TooLargeError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> float:
    """The bytes that this machine or container has. Windows refuses the allocation by itself."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(rows: int, matrices: float, job: str) -> None:
    """Raise unless so many float64 matrices of rows × rows fit in memory."""
    needed, limit = 8.0 * matrices * rows**2, memory_limit()
    if needed > limit:
        most = int(rows * (limit / needed) ** 0.5)
        raise TooLargeError(
            f"{job} needs {needed / 1e9:,.1f} GB for the {rows:,} rows of X, and this machine has "
            f"{limit / 1e9:,.1f} GB. Use fewer than {most:,} rows."
        )
