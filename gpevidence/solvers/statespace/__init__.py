"""The exact solver for Markov kernels on one input: a Kalman filter, in time linear in the rows."""

import math

from gpevidence.checks import Array, NumericalError, TooLargeError
from gpevidence.kernels import Kernel
from gpevidence.solvers.base import JITTERS, Factor, Linearisable, Prepared, Solver
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.statespace.chain import Chain, Timeline
from gpevidence.solvers.statespace.factor import KalmanFactor

MOST_STATES = 512
# A step costs about the square of the state, and a dense row this much less than that of the rows.
_ROWS_PER_STATE = 18
_FEWEST_ROWS_UNROLLED = 1000


def obstacle(kernel: Kernel, width: int) -> str:
    """Why the kernel has no state-space form, or nothing if it has one."""
    for node in kernel.walk():
        if not node.is_markov:
            name = type(node).__name__
            return f"{name}{f' with nu={node.nu:g}' if hasattr(node, 'nu') else ''} has none"
    if len(columns := kernel.used_columns(width)) > 1:
        return f"{kernel} acts on {len(columns)} columns, and only a kernel on one can have it"
    return ""


class Kalman(Solver):
    """For so many `rows` in all. Unless it was `asked` for, it leaves to the dense solver whatever
    that does faster: a small stand-in, or a periodic kernel of very many harmonics."""

    name, linear = "statespace", True

    def __init__(self, rows: int, asked: bool = True) -> None:
        self.unrolled, self._asked = rows >= _FEWEST_ROWS_UNROLLED, asked

    def jitter_floor(self, rows: int) -> float:
        """Rounding does not pile up from row to row, as the filter forgets."""
        return super().jitter_floor(min(rows, 100))

    def most_states(self, rows: int) -> float:
        return min(MOST_STATES, math.inf if self._asked else rows / _ROWS_PER_STATE)

    def prepare(self, X: Array, kernel: Kernel) -> Prepared:
        return _Series(self, X, min(kernel.used_columns(X.shape[1]), default=0))


class _Series(Prepared):
    def __init__(self, solver: Kalman, X: Array, column: int) -> None:
        self._solver, self._X, self._timeline = solver, X, Timeline(X, column)

    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        return self._kalman(kernel, noise, JITTERS) or self._dense(kernel).factor(kernel, noise)

    def trial(self, kernel: Kernel, noise: Array, rough: bool = False) -> Linearisable:
        found = self._kalman(kernel, noise, (self._solver.jitter_floor(len(noise)),))
        return found or self._dense(kernel).trial(kernel, noise, rough)

    def _kalman(self, kernel: Kernel, noise: Array, jitters: tuple[float, ...]) -> Factor | None:
        if (size := kernel.state_size()) > self._solver.most_states(len(noise)):
            return None
        chain = Chain(
            kernel, size, self._solver.unrolled, self._timeline, self._timeline.sort(noise)
        )
        return KalmanFactor(chain, jitters)

    def _dense(self, kernel: Kernel) -> Prepared:
        try:
            return Dense().prepare(self._X, kernel)
        except TooLargeError:
            raise NumericalError(
                f"{kernel} needs {kernel.state_size():,} states, over the limit of {MOST_STATES}, "
                "and the rows are too many for the dense solver. Give its periodic kernels longer "
                "lengthscales, or multiply fewer of them."
            ) from None
