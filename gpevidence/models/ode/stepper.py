"""Dormand and Prince's (1980) Runge–Kutta pair of orders 5 and 4, in Numba.

It is compiled once for all models: the right-hand side comes as the address of a C function.
Several copies of a system, each with its own values, can take the same steps. Differences between
such copies are smooth in the values, which those between separate solutions are not.
"""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

from gpevidence.checks import Array
from gpevidence.models.ode.status import BLOWN_UP, FLOOR, RAISED, SOLVED, STALLED, STIFF
from gpevidence.numerics.compiled import compiled
from gpevidence.numerics.linalg import slices

_NODES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_WEIGHTS = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
# Shampine's (1986) quartic term, which makes the cubic through a step as accurate as its error.
_BULGE = np.divide(
    [-12715105075, 0, 87487479700, -10690763975, 701980252875, -1453857185, 69997945],
    [11282082432, 1, 32700410799, 1880347072, 199316789632, 822651844, 29380423],
)
_LARGEST, _RESOLUTION = 1e150, 4e-15
# A state that leaves zero has no size to hold its error to, so it must leave in a step this short,
# as a share of the time to the next output: at the outset, and later, at a jump.
_WAKING, _WOKEN = 1e-6, 1e-11
# A step of more than this many of the fastest time scale is held back by stability, not accuracy.
_STIFF_STEP, _STIFF_STREAK = 0.8, 20
# About so many steps cost as much as one solution by SciPy.
_WORTH_SCIPY = 10_000
# A jump in the right-hand side is crossed by a few steps at the resolution of the time.
_MOST_FORCED = 8
# Python hears Ctrl-C only between compiled calls, so each takes about this many steps × states.
_AT_ONCE, _PAUSED = 2**16, -1


def _call(context: Any, address: Any, t: Any, y: Any, values: Any, out: Any) -> Any:
    """Call the C function. All but t are addresses."""

    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.DoubleType().as_pointer()
        kind = ir.FunctionType(ir.IntType(32), [ir.DoubleType(), pointer, pointer, pointer])
        arrays = [builder.inttoptr(each, pointer) for each in arguments[2:]]
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        return builder.call(function, [arguments[1], *arrays])

    return types.int32(types.intp, types.float64, types.intp, types.intp, types.intp), build


call: Any = intrinsic(_call)
# Sums keep their order, or a short step would be lost in the time that it is added to.
_compiled = compiled(fastmath={"contract"})


def derivatives(address: int, values: Array, t: float, y: Array) -> Array:
    """Of all the copies, for SciPy."""
    if _derive(address, values, t, y.copy(), out := np.empty(len(y))):
        raise RuntimeError("The compiled right-hand side raised an error.")
    return out


def sweep(address: int, values: Array, times: Array, y: Array) -> Array:
    """The derivatives at many times. They are 0 where the function raises an error."""
    out = np.zeros((len(times), len(y)))
    for some in slices(0, len(times), 1 + _AT_ONCE // len(y)):
        _sweep(address, values, times[some], np.tile(y, (len(times[some]), 1)), out[some])
    return out


@_compiled
def _sweep(address: int, values: Array, times: Array, y: Array, out: Array) -> None:
    for row in range(len(times)):
        call(address, times[row], y[row].ctypes.data, values.ctypes.data, out[row].ctypes.data)


@_compiled
def _derive(address: int, values: Array, t: float, y: Array, out: Array) -> bool:
    """Whether the function raised an error. It may write on y."""
    for copy in range(len(values)):
        at, row = 8 * copy * (len(y) // len(values)), values[copy].ctypes.data
        if call(address, t, y.ctypes.data + at, row, out.ctypes.data + at):
            return True
    return False


@_compiled
def _solve(
    address: int,
    values: Array,
    initial: Array,
    t0: float,
    elapsed: Array,
    tolerance: float,
    ceilings: Array,
    max_steps: int,
    longest: float,
    may_pass: bool,
    out: Array,
    work: Array,
    memo: Array,
    resumed: bool,
) -> int:
    """`values` has a row for each copy. Their states lie end to end in `initial` and `out`.

    A step that reaches an output ends on it or, if it `may_pass` some, on the last that it reaches.
    `memo` has the effort that is left, and then what a solution that is paused needs to go on.
    """
    total, copies = len(initial), len(values)
    size, width = total // copies, values.shape[1]
    k, y, trial, sixth, scratch, peak = work, work[7], work[8], work[9], work[10], work[11]
    at_k, at_scratch, at_values = k.ctypes.data, scratch.ctypes.data, values.ctypes.data
    for i in range(0 if resumed else total):
        y[i], peak[i] = initial[i], abs(initial[i])
    t, wanted, first = 0.0, 1e-3 * elapsed[-1], 0
    steps = streak = forced = index = 0
    if resumed:
        t, wanted, first, steps = memo[1], memo[2], int(memo[3]), int(memo[4]) + 1
        streak, forced, index = int(memo[5]), int(memo[6]), int(memo[7])
    while index < len(elapsed):
        stop, steps = elapsed[index], steps - 1  # the step that lands on an output is free
        while t < stop:
            if memo[0] <= 0:
                memo[1], memo[2], memo[3], memo[4] = t, wanted, first, steps
                memo[5], memo[6], memo[7] = streak, forced, index
                return _PAUSED
            memo[0] -= total
            steps += 1
            if steps > max_steps:
                return STALLED
            wanted = min(wanted, longest)
            last, end = t + 1.02 * wanted >= stop, index
            while may_pass and end + 1 < len(elapsed) and elapsed[end + 1] <= t + wanted:
                end += 1
            h = elapsed[end] - t if last else wanted
            for stage in range(first, 7):
                for i in range(total):
                    slope = 0.0
                    for j in range(6):  # of a fixed length, so that it is unrolled
                        if j < stage:
                            slope += _WEIGHTS[stage, j] * k[j, i]
                    sixth[i] = trial[i]
                    trial[i] = scratch[i] = y[i] + h * slope  # the function may write on scratch
                when, at_stage = t0 + (t + _NODES[stage] * h), at_k + 8 * stage * total
                for copy in range(copies):
                    at, row = 8 * copy * size, at_values + 8 * copy * width
                    if call(address, when, at_scratch + at, row, at_stage + at):
                        return RAISED
            short = h <= stop * (_WAKING if t < 100 * _WAKING * stop else _WOKEN)
            first, error, bend, gap, finite = 1, 0.0, 0.0, 0.0, True
            for i in range(total):
                estimate = 0.0
                for j in range(7):
                    estimate += _ERROR[j] * k[j, i]
                finite &= abs(estimate) < np.inf
                if peak[i] == 0 and k[0, i] == 0 and short:
                    continue
                floor = FLOOR * min(peak[i], ceilings[i]) + 1e-290
                weight = 1 / (max(abs(y[i]), abs(trial[i])) + floor)
                error = max(error, abs(estimate) * weight)
                bend = max(bend, abs(k[6, i] - k[5, i]) * weight)
                gap = max(gap, abs(trial[i] - sixth[i]) * weight)
            error = h * error / tolerance if finite else np.inf
            shortest = _RESOLUTION * t + 1e-30 * stop
            change = min(max(0.85 * error**-0.2, 0.1), 8.0)
            if error > 1 and h > 1.1 * shortest:
                wanted = max(h * change, shortest)
                continue
            forced = forced + 1 if error > 1 else 0
            if not finite or forced > _MOST_FORCED:
                return BLOWN_UP
            for i in range(total if end > index else 0):
                rise, bulge = trial[i] - y[i], 0.0
                for j in range(7):
                    bulge += h * _BULGE[j] * k[j, i]
                early, late = h * k[0, i] - rise, rise - h * k[6, i]
                for passed in range(index, end):
                    s = (elapsed[passed] - t) / h
                    curve = early + s * (late - early + (1 - s) * bulge)
                    out[passed, i] = y[i] + s * (rise + (1 - s) * curve)
            for i in range(total):
                y[i], k[0, i], peak[i] = trial[i], k[6, i], max(peak[i], abs(trial[i]))
                if not peak[i] < _LARGEST:
                    return BLOWN_UP
            t, index = elapsed[end] if last else t + h, end
            wanted = max(h * change, shortest, wanted if last and change > 1 else 0.0)
            streak = streak + 1 if h * bend > _STIFF_STEP * gap else max(streak - 1, 0)
            if streak > _STIFF_STREAK:
                left = min(_WORTH_SCIPY, max_steps - steps) + len(elapsed) - index
                if elapsed[-1] - t > left * wanted:
                    return STIFF
                streak = _STIFF_STREAK
        for i in range(total):
            out[index, i] = y[i]
        index += 1
    return SOLVED


@_compiled
def _solve_from(
    start: int, address: int, values: Array, initial: Array, t0: float, elapsed: Array,
    tolerances: Array, ceilings: Array, max_steps: int, longest: float, may_pass: bool, out: Array,
    statuses: Array, work: Array, memo: Array,
) -> int:  # fmt: skip
    """Returns the first row that is not finished."""
    for row in range(start, len(values)):
        statuses[row] = _solve(
            address, values[row], initial[row], t0, elapsed, tolerances[row], ceilings, max_steps,
            longest, may_pass, out[row], work, memo, statuses[row] == _PAUSED,
        )  # fmt: skip
        if statuses[row] == _PAUSED:
            return row
    return len(values)


def solve_all(problem: tuple[Any, ...], out: Array, statuses: Array) -> None:
    """`problem` is the arguments of `_solve` before `out`, with rows of those that may differ."""
    row, work, memo = 0, np.zeros((12, out.shape[-1])), np.zeros(8)
    while row < len(out):
        memo[0] = _AT_ONCE
        row = _solve_from(row, *problem, out, statuses, work, memo)
