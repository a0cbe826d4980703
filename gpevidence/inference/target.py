"""The seam between models and inference: a function of unconstrained coordinates."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gpevidence.checks import Array


class Evaluation(NamedTuple):
    """The energy at a point.

    Attributes:
        point: Where it was evaluated. A target may move the point to a better one for free.
        slopes: Computes the gradient, and an estimate of the curvature or None.
        rounding: About how far rounding moves the energy.
        rough: Whether it was computed in lower precision.
    """

    energy: float
    point: Array
    slopes: Callable[[], tuple[Array, Array | None]]
    rounding: float = 0.0
    rough: bool = False


class Objective(Protocol):
    """An energy inside a box, in coordinates where 1 is a large but plausible step.

    `typical` is the middle of each log coordinate's plausible range, and NaN for the others.
    """

    lower: Array
    upper: Array
    typical: Array

    def __call__(self, point: Array, rough: bool = False) -> Evaluation:
        """Raises NumericalError where the energy cannot be computed."""


class Stage(NamedTuple):
    """One rung of a search: a cheap stand-in for the objective or, last, the objective itself.

    Attributes:
        objective: Builds it, given the best point so far.
        rows: The size of its matrices, which decides whether BLAS threads pay.
        descents: How many of the best candidates are followed on it.
        fresh_starts: Further starts, as rows, given where the best candidate ended on it.
    """

    objective: Callable[[Array], Objective]
    rows: int
    descents: int
    fresh_starts: Callable[[Array], Array]
