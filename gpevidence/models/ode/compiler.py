"""A right-hand side as a C function, which the one compiled integrator calls by its address."""

import dis
import pickle
import warnings
from functools import lru_cache
from itertools import pairwise
from types import FunctionType
from typing import Any

from numba import carray, cfunc, njit, types

from gpevidence.models.ode.function import RightHandSide, rebuilt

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
    try:
        key = rhs.pickled()
    except (TypeError, pickle.PicklingError):
        return _compile(rhs.function, rhs.states, rhs.arguments)
    return _remembered(key)


@lru_cache(32)
def _remembered(key: bytes) -> tuple[Any, str]:
    return _compile(*pickle.loads(key))


def _compile(function: Any, states: Any, arguments: Any) -> tuple[Any, str]:
    size, end = len(states), max((argument.stop for argument in arguments), default=0)
    rhs = rebuilt(function, njit(error_model="numpy", boundscheck=True, no_cpython_wrapper=True))
    _return_tuples(rhs.py_func)
    passed = ", ".join(
        f"{name}=p[{start}:{stop}].reshape({shape})" if shape else f"{name}=p[{start}]"
        for name, start, stop, shape in arguments
    )
    # Indices are written out for a tuple, whose entries may differ in type.
    length = f"if len(result) != {size}: return 1\n    "
    stores = {
        "tuple": length + "; ".join(f"out[{i}] = result[{i}]" for i in range(size)),
        "sequence": length + f"for i in range({size}): out[i] = result[i]",
        "number": "out[0] = result" if size == 1 else "return 1",
    }
    scope: dict[str, Any] = {"rhs": rhs, "carray": carray}
    with warnings.catch_warnings(action="ignore"):
        try:
            probe = f"lambda t, y, p: rhs(t, y, {passed})"
            typed = njit(eval(probe, scope), no_cpython_wrapper=True)
            vector = types.float64[::1]
            typed.compile((types.float64, vector, vector))
            result = typed.nopython_signatures[0].return_type
            kind = "tuple" if isinstance(result, types.BaseTuple) else "sequence"
            store = stores["number" if isinstance(result, types.Number) else kind]
            exec(_SOURCE.format(size=size, values=end, arguments=passed, store=store), scope)
            return cfunc(_SIGNATURE, error_model="numpy")(scope["call"]), ""
        except Exception as error:  # Numba's failures have no common class
            lines = [line.strip() for line in str(error).splitlines()]
            causes = [line for line in lines if line and not line.startswith("Failed in")]
            return None, (causes or [type(error).__name__])[0].rstrip(".:")


def _return_tuples(function: FunctionType) -> None:
    """Turn `return [a, b]` into `return a, b`. Allocating the list would take most of the time."""
    code = bytearray(function.__code__.co_code)
    pairs = pairwise(dis.get_instructions(function))
    returned = [before for before, step in pairs if step.opname == "RETURN_VALUE"]
    if all(step.opname == "BUILD_LIST" and step.arg == returned[0].arg for step in returned):
        for step in returned:
            code[step.offset] = dis.opmap["BUILD_TUPLE"]
        function.__code__ = function.__code__.replace(co_code=bytes(code))
