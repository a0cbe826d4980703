"""Ways to factorise a covariance matrix. Everything above them sees only the seam in `base`."""

from gpevidence.checks import Array, as_choice
from gpevidence.kernels import Kernel
from gpevidence.solvers.base import (
    Factor,
    Gradient,
    Linearisable,
    Predictor,
    Prepared,
    Solver,
)
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.statespace import Kalman, obstacle

__all__ = [
    "SOLVERS",
    "Factor",
    "Gradient",
    "Linearisable",
    "Predictor",
    "Prepared",
    "Solver",
    "choose_solver",
]

SOLVERS = ("auto", "dense", "statespace")
# A dense fit of this many rows takes as long as loading Numba and its cached code. Evidence needs
# a hundred times as many factorisations.
_FEWEST_ROWS_FILTERED, _FEWEST_FOR_MANY_CALLS = 2500, 500


def choose_solver(solver: str, X: Array, kernel: Kernel, many_calls: bool = False) -> Solver:
    as_choice(solver, "solver", SOLVERS)
    if solver == "statespace":
        if why := obstacle(kernel, X.shape[1]):
            raise ValueError(
                f'solver="statespace" needs a kernel with a state-space form, but {why}. Use '
                "Matern12, Matern32, Matern52, SHO, Periodic, Brownian, Linear, Constant or White "
                'on one column, or leave solver="auto".'
            )
        return Kalman(len(X))
    fewest = _FEWEST_FOR_MANY_CALLS if many_calls else _FEWEST_ROWS_FILTERED
    if solver == "auto" and len(X) >= fewest and not obstacle(kernel, X.shape[1]):
        return Kalman(len(X), asked=False)
    return Dense()
