"""Ways to factorise a covariance matrix. Everything above them sees only the seam in `base`."""

from gpevidence.checks import Array, as_choice
from gpevidence.checks.memory import memory_limit
from gpevidence.checks.wording import term
from gpevidence.kernels import Kernel
from gpevidence.solvers.automatic import Automatic
from gpevidence.solvers.base import (
    Factor,
    Gradient,
    Linearisable,
    Moves,
    Predictor,
    Prepared,
    Solver,
)
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.inducing import Inducing
from gpevidence.solvers.statespace import Kalman, obstacle
from gpevidence.solvers.vecchia import Vecchia

__all__ = [
    "SOLVERS",
    "Factor",
    "Gradient",
    "Inducing",
    "Linearisable",
    "Moves",
    "Predictor",
    "Prepared",
    "Solver",
    "SolverOption",
    "Vecchia",
    "checked_solver",
    "choose_solver",
]

SOLVERS = ("auto", "dense", "statespace", "vecchia", "inducing")
SolverOption = str | Vecchia | Inducing
# A dense fit of this many rows takes as long as loading Numba and its cached code. Evidence needs
# a hundred times as many factorisations.
_FEWEST_ROWS_FILTERED, _FEWEST_FOR_MANY_CALLS = 2500, 500
# A dense fit of this many takes about a minute.
MOST_ROWS_EXACT = 10_000


def checked_solver(solver: SolverOption) -> SolverOption:
    if isinstance(solver, type) and issubclass(solver, Vecchia | Inducing):
        raise TypeError(f"solver is the class {solver.__name__}. Write {solver.__name__}().")
    return solver if isinstance(solver, Solver) else as_choice(solver, "solver", SOLVERS)


def choose_solver(
    solver: SolverOption, X: Array, kernel: Kernel, many_calls: bool = False
) -> Solver:
    """With `many_calls`, as for evidence, "auto" never takes a bound."""
    if isinstance(solver := checked_solver(solver), Solver):
        return solver
    if solver == "statespace":
        if why := obstacle(kernel, X.shape[1]):
            asked, automatic = term('solver="statespace"'), term('solver="auto"')
            raise ValueError(
                f"{asked} needs a kernel with a state-space form, but {why}. Use "
                "Matern12, Matern32, Matern52, SHO, Periodic, Brownian, Linear, Constant or White "
                f"on one column, or leave {automatic}."
            )
        return Kalman(len(X))
    if solver != "auto":
        return {"dense": Dense, "vecchia": Vecchia, "inducing": Inducing}[solver]()
    fewest = _FEWEST_FOR_MANY_CALLS if many_calls else _FEWEST_ROWS_FILTERED
    if len(X) >= fewest and not obstacle(kernel, X.shape[1]):
        return Kalman(len(X), asked=False)
    if len(X) <= MOST_ROWS_EXACT and 8 * len(X) ** 2 < 0.5 * memory_limit():
        return Dense()
    return Vecchia() if many_calls else Automatic()
