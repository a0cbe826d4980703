"""A right-hand side as a C function, which the one compiled integrator calls by its address."""

import pickle
import warnings
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from numba import carray, cfunc, njit, types

from gpevidence.models.ode.function import Argument, RightHandSide, rebuilt

# Without fastmath or a cache: it is the user's code, and has to mean what it does in Python.
_compiler = njit(error_model="numpy", boundscheck=True, no_cpython_wrapper=True)
_POINTER = types.CPointer(types.float64)
_SIGNATURE = types.int32(types.float64, _POINTER, _POINTER, _POINTER)
_SOURCE = """
def call(t, states, values, out):
    y, p = carray(states, {size}), carray(values, {values})
    try:
        result = rhs(t, y, {arguments})
    except Exception:
        return 1
    {store}
    return 0
"""


def compiled(rhs: RightHandSide) -> tuple[Any, str]:
    """The C function, or None and the reason. Models that share a function compile it once."""
    if not isinstance(rhs.function, FunctionType):
        return None, f"it is a {type(rhs.function).__name__}, not a plain function"
    # The names are written into source code, where any other text could run.
    if odd := [name for name, *_ in rhs.arguments if not name.isidentifier()]:
        return None, f"{odd[0]!r} is not a name that Python allows"
    try:
        key = rhs.pickled()
    except (TypeError, pickle.PicklingError):
        return _compile(**vars(rhs))
    return _remembered(key)


@lru_cache(32)
def _remembered(key: bytes) -> tuple[Any, str]:
    return _compile(**pickle.loads(key))


def _compile(function: Any, quick_code: Any, states: Any, arguments: Any) -> tuple[Any, str]:
    with warnings.catch_warnings(action="ignore"):
        for code in dict.fromkeys([quick_code, function.__code__]):
            try:
                return _wrapped(function, code, len(states), arguments), ""
            except Exception as error:  # Numba's failures have no common class
                lines = [line.strip() for line in str(error).splitlines()]
                causes = [line for line in lines if line and not line.startswith("Failed in")]
                reason = (causes or [type(error).__name__])[0].rstrip(".:")
    return None, reason


def _wrapped(function: Any, code: CodeType, size: int, arguments: Sequence[Argument]) -> Any:
    rhs = rebuilt(function, _compiler).py_func
    if not (function.__defaults__ or function.__kwdefaults__):
        # Numba cannot pass keyword-only arguments.
        code = code.replace(
            co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0
        )
    rhs.__code__ = code
    scope: dict[str, Any] = {"rhs": _compiler(rhs), "carray": carray}
    passed = ", ".join(map(_passed, arguments))
    probe = njit(eval(f"lambda t, y, p: rhs(t, y, {passed})", scope), no_cpython_wrapper=True)
    probe.compile((types.float64, types.float64[::1], types.float64[::1]))
    store = _stored(probe.nopython_signatures[0].return_type, size)
    end = max((argument.stop for argument in arguments), default=0)
    exec(_SOURCE.format(size=size, values=end, arguments=passed, store=store), scope)
    return cfunc(_SIGNATURE, error_model="numpy")(scope["call"])


def _passed(argument: Argument) -> str:
    name, start, stop, shape = argument
    if not shape:
        return f"{name}=p[{start}]"
    return f"{name}=p[{start}:{stop}]" + f".reshape({shape})" * (len(shape) > 1)


def _stored(result: Any, size: int) -> str:
    if isinstance(result, types.Number):
        return "out[0] = result" if size == 1 else "return 1"
    check = f"if len(result) != {size}: return 1\n    "
    if isinstance(result, types.BaseTuple):  # its entries may differ in type
        return check + "; ".join(f"out[{i}] = result[{i}]" for i in range(size))
    return check + f"for i in range({size}): out[i] = result[i]"
