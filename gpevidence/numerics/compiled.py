"""Compiling with Numba. Import this lazily, so that a dense fit never waits for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit, types

Decorator = Callable[[Callable[..., Any]], Any]

# Not all of fastmath: infinities mark missing values and likelihoods of zero.
OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "nsz", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
inline: Decorator = njit(inline="always", **OPTIONS)
# For compiled callers alone. LLVM inlines it, far sooner than Numba does.
helper: Decorator = njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
INDICES = types.Array(types.intp, 1, "C", readonly=True)


def given(*ranks: int) -> list[Any]:
    """The types of arrays that are only read, which may be views of any kind."""
    return [types.Array(types.float64, rank, "A", readonly=True) for rank in ranks]


def written(*ranks: int) -> list[Any]:
    return [types.Array(types.float64, rank, "C") for rank in ranks]


def compiled(*arguments: Any, **options: Any) -> Decorator:
    """A decorator that compiles once, for these types if any are given, and caches on disk."""
    compiler: Any = partial(njit, arguments or None, nogil=True, **(OPTIONS | options))

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return compiler(cache=True)(function)
        except (RuntimeError, OSError):  # nowhere to write a cache
            return compiler(cache=False)(function)

    return decorate
