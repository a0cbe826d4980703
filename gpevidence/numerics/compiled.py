"""Compiling with Numba. Import this lazily, so that a dense fit never waits for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit, types

# Not all of fastmath: infinities mark missing values and likelihoods of zero.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "nsz", "reassoc"}, "error_model": "numpy"}
inline: Callable[[Callable[..., Any]], Any] = njit(inline="always", **OPTIONS)
INDICES = types.Array(types.intp, 1, "C", readonly=True)


def given(*ranks: int) -> list[Any]:
    """The types of arrays that are only read, which may be views of any kind."""
    return [types.Array(types.float64, rank, "A", readonly=True) for rank in ranks]


def written(*ranks: int) -> list[Any]:
    return [types.Array(types.float64, rank, "C") for rank in ranks]


def compiled(*arguments: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that compiles once, for these types if any are given, and caches on disk."""
    compiler: Any = partial(njit, arguments or None, nogil=True, **(OPTIONS | options))

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return compiler(cache=True)(function)
        except (RuntimeError, OSError):  # nowhere to write a cache
            return compiler(cache=False)(function)

    return decorate
