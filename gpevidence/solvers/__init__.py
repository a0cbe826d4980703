"""Ways to factorise a covariance matrix. Everything above them sees only the seam in `base`."""

from gpevidence.checks import as_choice
from gpevidence.solvers.base import (
    Factor,
    Gradient,
    Linearisable,
    Predictor,
    Prepared,
    Solver,
    jitter_floor,
)
from gpevidence.solvers.dense import Dense

__all__ = [
    "Factor",
    "Gradient",
    "Linearisable",
    "Predictor",
    "Prepared",
    "Solver",
    "choose_solver",
    "jitter_floor",
]


def choose_solver(solver: str) -> Solver:
    as_choice(solver, "solver", ("auto", "dense"))
    return Dense()
