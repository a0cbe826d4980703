"""The seam between models and inference: a function of unconstrained coordinates."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.mixture import Apart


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
        fresh_starts: Further starts, as rows, given it and where the best candidate ended on it.
        repair: Undoes, in a candidate, what the rung below is known to get wrong.
    """

    objective: Callable[[Array], Objective]
    rows: int
    descents: int
    fresh_starts: Callable[[Objective, Array], Array]
    repair: Callable[[Array], Array]


class Target(Objective, Protocol):
    """A posterior to integrate, in unconstrained coordinates where the prior is about N(0, I).

    As an objective it is minus the log of prior times likelihood. Points are rows.

    Attributes:
        calls: How often the likelihood has been evaluated.
        survey_draws, survey_climbs: How hard the prior can be searched for peaks.
        fewest_draws: The size of an estimator's first batch.
        terms: The coordinates of each term that the data may have no use for.
    """

    size: int
    calls: int
    survey_draws: int
    survey_climbs: int
    fewest_draws: int
    terms: list[Array]

    def from_uniform(self, cube: Array) -> Array:
        """Draws from the prior, made of uniform numbers."""

    def log_prior(self, points: Array) -> Array: ...

    def log_densities(self, points: Array) -> Array:
        """Two rows: the log prior and the log likelihood, which is −inf where it fails."""

    def hints(self, rng: np.random.Generator) -> Array:
        """Points that are likely to be near a peak."""

    def apart(self, rng: np.random.Generator) -> tuple[Apart, ...]:
        """Proposals for any of the `terms` with too many peaks to climb."""

    def describe(self, stage: str) -> None:
        """Tell the progress bar."""

    def map(self, function: Callable[[Any, Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function(target, item)` for each item, in parallel."""
