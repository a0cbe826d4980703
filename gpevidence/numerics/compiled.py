"""Compiling with Numba. Import this lazily, so that a dense fit never waits for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

Decorator = Callable[[Callable[..., Any]], Any]

# Not all of fastmath: infinities mark missing values and likelihoods of zero.
OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "nsz", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
inline: Decorator = njit(inline="always", **OPTIONS)
# For compiled callers alone. LLVM inlines it, far sooner than Numba does, but it cannot allocate.
helper: Decorator = njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **OPTIONS)
INDICES = types.Array(types.intp, 1, "C", readonly=True)


def given(*ranks: int) -> list[Any]:
    """The types of arrays that are only read, which may be views of any kind."""
    return [types.Array(types.float64, rank, "A", readonly=True) for rank in ranks]


def written(*ranks: int) -> list[Any]:
    return [types.Array(types.float64, rank, "C") for rank in ranks]


def compiled(*arguments: Any, allocates: bool = True, **options: Any) -> Decorator:
    """A decorator that compiles once, for these types if any are given, and caches on disk.

    A function that `allocates` no array counts no references, and compiles in half the time.
    """
    compiler: Any = partial(
        njit, arguments or None, nogil=True, _nrt=allocates, **(OPTIONS | options)
    )

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return compiler(cache=True)(function)
        except (RuntimeError, OSError):  # nowhere to write a cache
            return compiler(cache=False)(function)

    return decorate


def _check_signals(context: Any) -> Any:
    """Raise KeyboardInterrupt after Ctrl-C. It waits for Python's lock, so call it only every few
    hundredths of a second."""

    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python, kind = target.get_python_api(builder), ir.FunctionType(ir.IntType(32), [])
        lock = python.gil_ensure()
        raised = builder.call(
            get_or_insert_function(builder.module, kind, "PyErr_CheckSignals"), []
        )
        python.gil_release(lock)
        with builder.if_then(builder.icmp_signed("!=", raised, raised.type(0)), likely=False):
            target.call_conv.return_exc(builder)
        return target.get_dummy_value()

    return types.none(), build


check_signals: Any = intrinsic(_check_signals)
