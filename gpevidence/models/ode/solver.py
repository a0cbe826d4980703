"""Solutions for a whole population of values: compiled where that works, and by SciPy elsewhere."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.ode.function import RightHandSide
from gpevidence.models.ode.implicit import Limits, integrate
from gpevidence.models.ode.pulses import Pulses, find_pulses
from gpevidence.models.ode.status import FLOOR, RAISED, SOLVED, STALLED, STIFF

# LSODA's errors come out about this much larger than the Runge–Kutta pair's, at one tolerance.
_LSODA_MARGIN = 10
# At a jump or a kink in time, the pair's error is about this much larger than it estimates.
_TIMED_MARGIN, _TIGHTEST = 50, 1e-13
_MOST_ATTEMPTS = 5
# The times at which to look for pulses, and the most derivatives to hold while doing so.
_SWEPT, _SWEPT_BY_PYTHON, _MOST_SWEPT = 2**18, 2**14, 2**22


class Solutions(NamedTuple):
    """`states` has shape (rows, times, copies, states), and is NaN in a row that failed."""

    states: Array
    statuses: Array
    by_scipy: Array


class Solver:
    """Solves one system from t0.

    Args:
        trials: Rows of values at which to try the right-hand side out. The first is the start.
        initial: The place of each initial state in a vector of values.
        sizes: The size of each state in the data, or NaN where they say nothing.
        breaks: Times that no step may cross.
    """

    def __init__(
        self,
        rhs: RightHandSide,
        trials: Array,
        initial: Array,
        sizes: Array,
        t0: float,
        breaks: Array,
        max_steps: int,
    ) -> None:
        self.rhs, self.t0, self.max_steps = rhs, t0, max_steps
        self._trials, start = trials, trials[0]
        self._start, self._initial, self._sizes, self._breaks = start, initial, sizes, breaks
        # However large a state has been, it must be accurate where it is as small as the data.
        self._ceilings = np.nan_to_num(1e-3 * sizes / FLOOR, nan=np.inf)
        with np.errstate(all="ignore"):
            rhs.bound(start)(t0, start[initial])  # any plain mistake in it shows at once

    def __getstate__(self) -> dict[str, Any]:
        remade = ("compiled", "_pulses")
        return {name: value for name, value in vars(self).items() if name not in remade}

    @cached_property
    def compiled(self) -> tuple[Any, str]:
        """The C function, or None and why there is none."""
        from gpevidence.models.ode.compiler import compiled

        function, reason = compiled(self.rhs)
        if function is not None and not self._agrees(function.address):
            return None, "compiled, it gives other numbers, as an integer to a negative power does"
        return function, reason

    def _agrees(self, address: int) -> bool:
        from gpevidence.models.ode.stepper import derivatives

        for y in (self._start[self._initial], self._typical):
            try:
                with np.errstate(all="ignore"):
                    expected = self.rhs.bound(self._start)(self.t0, y)
                found = derivatives(address, self._start[None].copy(), self.t0, y)
            except Exception:  # it may refuse a state that no solution reaches
                continue
            if not np.allclose(
                found, expected, 1e-6, 1e-12 * np.nan_to_num(abs(found).max()), True
            ):
                return False
        return True

    @cached_property
    def _typical(self) -> Array:
        """States near the initial ones, without the zeros that would hide terms."""
        first = self._start[self._initial]
        return first + 0.1 * self._guessed_sizes(first)

    @cached_property
    def _timed(self) -> bool:
        with np.errstate(all="ignore"):
            return self.rhs.reads_time(self._start, self._typical)

    @cached_property
    def _pulses(self) -> Callable[[bytes], Pulses]:
        """Up to the last of some times, which come as bytes so that they can be remembered."""
        points = _SWEPT_BY_PYTHON if self.compiled[0] is None else _SWEPT
        points = min(points, _MOST_SWEPT // len(self._initial))

        @lru_cache(8)
        def find(times: bytes) -> Pulses:
            knots = np.union1d(self.t0, np.frombuffer(times))
            stops, longest = find_pulses(self._sweep, self._trials, knots, points)
            # Short steps alone must not use up those that SciPy is allowed.
            return Pulses(stops, max(longest, 20 * np.ptp(knots) / self.max_steps))

        return find

    def _sweep(self, values: Array, times: Array) -> Array:
        """A dose may be given only while a state is low, or only while it is high."""
        for factor in (1, 1e-3, 1e3):
            out = self._sweep_at(values, times, factor * self._typical)
            if (out[1:] > out[:-1]).any():
                break
        return out

    def _sweep_at(self, values: Array, times: Array, y: Array) -> Array:
        if self.compiled[0] is not None:
            from gpevidence.models.ode.stepper import sweep

            return sweep(self.compiled[0].address, values.copy(), times, y)
        function, out = self.rhs.bound(values), np.zeros((len(times), len(self._initial)))
        with np.errstate(all="ignore"):
            for row, t in enumerate(times):
                with suppress(Exception):  # it may refuse a state that no solution reaches
                    out[row] = function(t, y)
        return out

    def __call__(self, values: Array, times: Array, tolerances: Array) -> Solutions:
        """`values` has shape (rows, copies, values). The copies in a row take the same steps."""
        rows, copies, _ = values.shape
        values, function = np.array(values, order="C"), self.compiled[0]
        inside, longest = self._pulses(times.tobytes()) if self._timed else Pulses()
        # A stop on either side of a break, so that no long step uses a slope from the other.
        hair = 4 * np.spacing(np.abs(self._breaks) + abs(self.t0))
        sides = np.append(self._breaks - hair, self._breaks + hair)
        stops = np.concatenate([times, inside, sides.clip(self.t0, times.max())])
        # Asking for the indices makes the sort a stable one, which is quick on sorted runs.
        stops, _, places = np.unique(stops, return_index=True, return_inverse=True)
        initial = np.ascontiguousarray(values[..., self._initial]).reshape(rows, -1)
        out, statuses = np.empty((rows, len(stops), initial.shape[1])), np.full(rows, RAISED)
        ceilings = np.tile(self._ceilings, copies)
        if function is not None:
            from gpevidence.models.ode.stepper import solve_all

            problem = function.address, values, initial, self.t0, stops - self.t0
            tight = (tolerances / _TIMED_MARGIN).clip(min=_TIGHTEST) if self._timed else tolerances
            limits = tight, ceilings, self.max_steps, longest, not (self._timed or len(sides))
            solve_all(problem + limits, out, statuses)
        by_scipy = statuses >= STIFF
        for row in np.flatnonzero(by_scipy):
            statuses[row] = self._by_scipy(
                values[row], stops, tolerances[row], longest, statuses[row] == STIFF, out[row]
            )
        out[statuses != SOLVED] = np.nan
        states = out.reshape(rows, len(stops), copies, -1)[:, places[: len(times)]]
        return Solutions(states, statuses, by_scipy)

    def _by_scipy(
        self,
        values: Array,
        stops: Array,
        tolerance: float,
        longest: float,
        compiled: bool,
        out: Array,
    ) -> int:
        if compiled:
            from gpevidence.models.ode.stepper import derivatives

            try:
                function = partial(derivatives, self.compiled[0].address, values)
                return self._lsoda(function, values, stops, tolerance, longest, out)
            except RuntimeError:
                pass  # Python will say what the error was
        functions, shape = list(map(self.rhs.bound, values)), (len(values), -1)

        def in_python(t: float, y: Array) -> Array:
            if len(functions) == 1:
                return functions[0](t, y)
            each = zip(functions, y.reshape(shape), strict=True)
            return np.concatenate([function(t, own) for function, own in each])

        return self._lsoda(in_python, values, stops, tolerance, longest, out)

    def _guessed_sizes(self, initial: Array) -> Array:
        sizes = np.where(initial != 0, np.abs(initial), self._sizes)
        return np.where(sizes > 0, sizes, sizes[sizes > 0].min() if (sizes > 0).any() else 1.0)

    def _lsoda(
        self, function: Any, values: Array, stops: Array, rtol: float, longest: float, out: Array
    ) -> int:
        """LSODA needs each state's size beforehand, so it starts again if one was overrated."""
        initial, tolerance = values[:, self._initial], rtol / _LSODA_MARGIN
        sizes, floor = self._guessed_sizes(initial[0]), FLOOR
        edges = np.unique([self.t0, *self._breaks[self._breaks < stops[-1]], stops[-1]])
        for _ in range(_MOST_ATTEMPTS):
            least = tolerance * np.minimum(floor * sizes, FLOOR * self._ceilings)
            limits = Limits(
                tolerance, np.tile(least, len(values)), self.max_steps // 10 + 1, longest
            )
            status = integrate(function, initial, edges, stops, limits, out)
            if status == STALLED and floor < 1:
                floor = 1.0  # a jump that lifts a state from zero allows no relative accuracy
                continue
            peaks = np.abs(np.vstack([initial[0], out[:, : len(sizes)]])).max(axis=0)
            if status != SOLVED or not ((peaks > 0) & (sizes > 1e3 * peaks)).any():
                break
            sizes = np.where(peaks > 0, peaks, sizes)
        return status
