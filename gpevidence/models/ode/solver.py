"""Solutions for a whole population of values: compiled where that works, and by SciPy elsewhere."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.ode.function import RightHandSide
from gpevidence.models.ode.implicit import Limits, integrate
from gpevidence.models.ode.status import FLOOR, RAISED, SOLVED, STALLED, STIFF

# LSODA's errors come out about this much larger than the Runge–Kutta pair's, at one tolerance.
_LSODA_MARGIN = 10
_MOST_ATTEMPTS = 5


class Solutions(NamedTuple):
    """`states` has shape (rows, times, copies, states), and is NaN in a row that failed."""

    states: Array
    statuses: Array
    by_scipy: Array


class Solver:
    """Solves one system from t0.

    Args:
        start: Values at which to try the right-hand side out.
        initial: The place of each initial state in a vector of values.
        sizes: The size of each state in the data, or NaN where they say nothing.
        breaks: Times that no step may cross.
    """

    def __init__(
        self,
        rhs: RightHandSide,
        start: Array,
        initial: Array,
        sizes: Array,
        t0: float,
        breaks: Array,
        max_steps: int,
    ) -> None:
        self.rhs, self.t0, self.max_steps = rhs, t0, max_steps
        self._start, self._initial, self._sizes, self._breaks = start, initial, sizes, breaks
        # However large a state has been, it must be accurate where it is as small as the data.
        self._ceilings = np.nan_to_num(1e-3 * sizes / FLOOR, nan=np.inf)
        with np.errstate(all="ignore"):
            rhs.bound(start)(t0, start[initial])  # any plain mistake in it shows at once

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "compiled"}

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

        first = self._start[self._initial]
        for y in (first, first + 0.1 * self._guessed_sizes(first)):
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

    def __call__(self, values: Array, times: Array, tolerances: Array) -> Solutions:
        """`values` has shape (rows, copies, values). The copies in a row take the same steps."""
        rows, copies, _ = values.shape
        values, function = np.array(values, order="C"), self.compiled[0]
        stops = np.concatenate([times, self._breaks[self._breaks < times.max()]])
        stops, places = np.unique(stops, return_inverse=True)
        initial = np.ascontiguousarray(values[..., self._initial]).reshape(rows, -1)
        out, statuses = np.empty((rows, len(stops), initial.shape[1])), np.full(rows, RAISED)
        ceilings = np.tile(self._ceilings, copies)
        if function is not None:
            from gpevidence.models.ode.stepper import solve_all

            problem = function.address, values, initial, self.t0, stops - self.t0
            solve_all(*problem, tolerances, ceilings, self.max_steps, out, statuses)
        by_scipy = statuses >= STIFF
        for row in np.flatnonzero(by_scipy):
            statuses[row] = self._by_scipy(
                values[row], stops, tolerances[row], statuses[row] == STIFF, out[row]
            )
        out[statuses != SOLVED] = np.nan
        states = out.reshape(rows, len(stops), copies, -1)[:, places[: len(times)]]
        return Solutions(states, statuses, by_scipy)

    def _by_scipy(
        self, values: Array, stops: Array, tolerance: float, compiled: bool, out: Array
    ) -> int:
        if compiled:
            from gpevidence.models.ode.stepper import derivatives

            try:
                function = partial(derivatives, self.compiled[0].address, values)
                return self._lsoda(function, values, stops, tolerance, out)
            except RuntimeError:
                pass  # Python will say what the error was
        functions, shape = list(map(self.rhs.bound, values)), (len(values), -1)

        def in_python(t: float, y: Array) -> Array:
            if len(functions) == 1:
                return functions[0](t, y)
            each = zip(functions, y.reshape(shape), strict=True)
            return np.concatenate([function(t, own) for function, own in each])

        return self._lsoda(in_python, values, stops, tolerance, out)

    def _guessed_sizes(self, initial: Array) -> Array:
        sizes = np.where(initial != 0, np.abs(initial), self._sizes)
        return np.where(sizes > 0, sizes, sizes[sizes > 0].min() if (sizes > 0).any() else 1.0)

    def _lsoda(self, function: Any, values: Array, stops: Array, rtol: float, out: Array) -> int:
        """LSODA needs each state's size beforehand, so it starts again if one was overrated."""
        initial, tolerance = values[:, self._initial], rtol / _LSODA_MARGIN
        sizes, floor = self._guessed_sizes(initial[0]), FLOOR
        edges = np.unique([self.t0, *self._breaks[self._breaks < stops[-1]], stops[-1]])
        for _ in range(_MOST_ATTEMPTS):
            least = tolerance * np.minimum(floor * sizes, FLOOR * self._ceilings)
            limits = Limits(tolerance, np.tile(least, len(values)), self.max_steps // 10 + 1)
            status = integrate(function, initial, edges, stops, limits, out)
            if status == STALLED and floor < 1:
                floor = 1.0  # a jump that lifts a state from zero allows no relative accuracy
                continue
            peaks = np.abs(np.vstack([initial[0], out[:, : len(sizes)]])).max(axis=0)
            if status != SOLVED or not ((peaks > 0) & (sizes > 1e3 * peaks)).any():
                break
            sizes = np.where(peaks > 0, peaks, sizes)
        return status
