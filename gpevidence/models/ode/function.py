"""The user's right-hand side: frozen as it was when the model was built, and checked."""

import dis
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from inspect import signature
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from gpevidence.checks import Array, as_numbers, read_only
from gpevidence.checks.wording import counted
from gpevidence.models.ode.tuples import nested, returning_tuples

# How `math` words the errors to which NumPy and Numba answer NaN.
_DOMAIN_ERRORS = ("math domain error", "expected a nonnegative input", "expected a positive input")
_TIME = ("t", "time")


class Argument(NamedTuple):
    """A parameter of the right-hand side, and its place in the vector of values."""

    name: str
    start: int
    stop: int
    shape: tuple[int, ...]


def rebuilt(function: Any, finish: Callable[[Any], Any] = lambda function: function) -> Any:
    """A copy with its own globals and closure. So have the functions of its module that it calls,
    and each is passed through `finish`."""
    done: dict[int, Any] = {}

    def copy(value: Any, names: Sequence[str] = ()) -> Any:
        if isinstance(value, ModuleType):
            return _settings(value, names)
        if not isinstance(value, FunctionType) or value.__module__ != function.__module__:
            return _snapshot(value)
        if id(value) not in done:
            scope: dict[str, Any] = {"__name__": value.__module__}
            cells = tuple(CellType() for _ in value.__closure__ or ())
            twin = FunctionType(value.__code__, scope, value.__name__, None, cells)
            twin.__defaults__ = value.__defaults__ and tuple(map(copy, value.__defaults__))
            twin.__kwdefaults__ = copy(value.__kwdefaults__)
            done[id(value)] = finish(twin)
            names = [name for code in nested(value.__code__) for name in code.co_names]
            for name in names:
                if name in value.__globals__:
                    scope[name] = copy(value.__globals__[name], names)
            for cell, old in zip(cells, value.__closure__ or (), strict=True):
                cell.cell_contents = copy(old.cell_contents, names)
        return done[id(value)]

    return copy(function)


def _snapshot(value: Any) -> Any:
    with suppress(Exception):  # it holds something that cannot be copied
        return deepcopy(value)
    return value


def _settings(module: ModuleType, names: Sequence[str]) -> ModuleType:
    """A stand-in for a module of settings, with a copy of those among `names`."""
    held = vars(module)
    used = [name for name in names if name in held and not callable(held[name])]
    if not used or module.__name__.partition(".")[0] in ("math", "numpy", "scipy"):
        return module
    twin = ModuleType(f"copy of {module.__name__}")
    vars(twin).update({name: _snapshot(held[name]) for name in used})
    vars(twin)["__getattr__"] = partial(getattr, module)
    return twin


def _mentions_first_argument(function: Any) -> bool:
    """True also if there is no code to tell from."""
    name = next(iter(signature(function).parameters))
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    if code is None or name not in code.co_varnames[: code.co_argcount]:
        return True
    uses = (each for each in dis.get_instructions(code) if each.opcode in dis.haslocal)
    # From Python 3.13 one instruction may name two variables.
    return name in code.co_cellvars or any(name in np.ravel(each.argval) for each in uses)


class RightHandSide:
    """Numba reads a function's globals once, and Python at every call. Both get the same copy."""

    def __init__(self, function: Any, states: Sequence[str], arguments: Sequence[Argument]) -> None:
        if not callable(function):
            raise TypeError("rhs must be a function, as in def rhs(t, y, a, b): return [...].")
        function, names = getattr(function, "py_func", function), [a.name for a in arguments]
        try:
            signature(function).bind("t", "y", **dict.fromkeys(names))
        except TypeError as error:
            raise TypeError(
                f"rhs must take the time, the states, and then the parameters {names}: {error}."
            ) from None
        first, second, *_ = *signature(function).parameters, "", ""
        if first not in _TIME and second in _TIME:
            raise TypeError(
                f"rhs takes ({first}, {second}, ...), but the time comes first and the states "
                "second. Swap them."
            )
        self.function, self.states, self.arguments = rebuilt(function), states, tuple(arguments)
        # Now, since a pickled function forgets where its source is.
        plain = isinstance(function, FunctionType)
        self.quick_code = returning_tuples(function.__code__) if plain else None

    def bound(self, values: Array) -> Callable[[float, Array], Array]:
        """The derivatives at these values, by Python. They are NaN where its arithmetic fails."""
        values = read_only(values.copy())
        named = {
            name: values[start:stop].reshape(shape)[()]
            for name, start, stop, shape in self.arguments
        }

        def derivatives(t: float, y: Array) -> Any:
            try:
                return self.function(t, y.copy(), **named)
            except Exception as error:
                if isinstance(error, ArithmeticError) or str(error).startswith(_DOMAIN_ERRORS):
                    return np.full(len(y), np.nan)
                shown = "".join(f", {name}={value.tolist()}" for name, value in named.items())
                error.add_note(f"rhs was called with t={t}, y={y.tolist()}{shown}.")
                raise

        return lambda t, y: self._checked(derivatives(t, y), t)

    def reads_time(self, values: Array, y: Array) -> bool:
        """Whether it may. One call cannot tell, as a branch on the states may hide the use."""
        if _mentions_first_argument(self.function):
            return True
        try:
            self.bound(values)(cast(float, object()), y)  # `eval` reads it without a mention
        except Exception:
            return True
        return False

    def _checked(self, result: Any, t: float) -> Array:
        if result is None:
            raise TypeError(f"rhs returned None at t={t}. Return the derivatives of {self.states}.")
        array = as_numbers(result, "What rhs returns")
        if array.size != len(self.states):
            raise ValueError(
                f"rhs returned {counted(array.size, 'value')} at t={t}. Return one derivative for "
                f"each of {self.states}."
            )
        return array.ravel()

    def pickled(self) -> bytes:
        """By value, which also serves lambdas and the functions of a notebook."""
        import cloudpickle  # type: ignore[import-untyped]

        return cloudpickle.dumps(vars(self))

    def __getstate__(self) -> bytes:
        return self.pickled()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))
