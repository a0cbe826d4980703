"""What a model hands over to have its evidence integrated."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.mixture import Apart
from gpevidence.model.energy import Likelihood, LogLikelihood, carried
from gpevidence.model.prediction import Distribution
from gpevidence.parameters import Layout
from gpevidence.parameters.space import Prior, PriorSpace


class Integrand:
    """A likelihood of the sampled values, which have independent proper priors.

    By default those are the layout's free values, with shares as broken sticks. A subclass may
    integrate some of them out, or sample others in their place; `full` and `sampled` translate.

    Attributes:
        batch: The log likelihood of many full vectors at once, if that is faster than a loop.
        has_slopes: Whether the likelihood's own gradient is cheaper than differences.
        survey_draws, survey_climbs: How hard to search the prior for peaks.
        fewest_draws, max_calls: The first batch of an estimator, and its whole default budget.
        rows: The size of the likelihood's matrices, or 0 to leave BLAS threads alone.
        chunk: How many points to take at a time, between moves of the progress bar.
        copies: How many relabellings leave the prior and the likelihood as they are. The prior is
            folded onto one of them.
        own_calls: The likelihood's evaluations in `hints` and `doubt`.
    """

    batch: Callable[[Array], Array] | None = None
    has_slopes = True
    survey_draws, survey_climbs = 4096, 32
    fewest_draws, max_calls = 1024, 1_000_000
    prediction_draws = 200
    rows, chunk = 0, 4096
    own_calls, copies = 0, 1

    def __init__(self, layout: Layout, likelihood: Likelihood, widen: bool) -> None:
        self.layout, self.likelihood = layout, likelihood
        sampled = layout.free & ~likelihood.solved
        sampled[layout.shares.last] = False
        self.entries = np.flatnonzero(sampled)
        self.space = PriorSpace(self.priors(), widen)

    def priors(self) -> list[Prior]:
        return [Prior.of(slot) for slot in self.layout.slots if slot.where.start in self.entries]

    def defaults(self) -> dict[str, str]:
        """The priors that the user did not give, in words."""
        return {prior.name: str(prior) for prior in self.space.priors if prior.wider is not None}

    def full(self, sampled: Array) -> Array:
        """Rows of all the layout's values. Any that are integrated out are left at their start."""
        full = np.empty((len(sampled), self.layout.size))
        full[:] = self.layout.start
        full[:, self.entries] = sampled
        self.layout.shares.join_sticks(full)
        return full

    def sampled(self, full: Array) -> Array:
        return self.layout.shares.as_sticks(full)[:, self.entries]

    def draws(self, sampled: Array, rng: np.random.Generator) -> Array:
        """As `full`, with the values that are integrated out drawn given the others."""
        return self.full(sampled)

    def folded(self, sampled: Array) -> Array:
        """The one that is counted, among the `copies` of each row that differ only in labels."""
        return sampled

    def log_likelihoods(self, sampled: Array) -> Array:
        """−inf is a likelihood of zero. NaN is a failure."""
        full = self.full(sampled)
        return (
            np.array([self._one(row) for row in full]) if self.batch is None else self.batch(full)
        )

    def _one(self, values: Array) -> float:
        try:
            return self.likelihood(values).value
        except NumericalError:
            return np.nan

    def with_slopes(self, sampled: Array) -> LogLikelihood:
        """With slopes in the sampled values alone."""
        values, shares = self.full(sampled[None])[0], self.layout.shares
        found = self.likelihood(values)

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array | None]:
            padded, sticks = np.zeros((2, self.layout.size))
            padded[self.entries], sticks[self.entries] = stretch, sampled
            gradient, bend = found.slopes(np.where(shares.mask, values, padded), curvature)
            if shares:
                jacobian = shares.stick_jacobian(sticks) * np.where(shares.mask, padded, 1)
                gradient, bend = carried(gradient, bend, jacobian)
            own = self.entries
            return gradient[own], None if bend is None else bend[own][:, own]

        return found._replace(slopes=slopes)

    def on_failure(self, sampled: Array) -> None:
        """Hears of a failure in the body of the prior, which is only counted unless it raises."""

    def doubt(self, sampled: Array, log_matters: float) -> str:
        """Why floating point spoils the evidence, if it does, judged at a few posterior draws.

        `log_matters` is the log of the least evidence that would be missed.
        """
        for name, entries, edge, mass in self.space.out_of_reach():
            moved = sampled.copy()
            moved[:, entries] = edge
            self.own_calls += len(moved)
            if np.any(self.log_likelihoods(moved) + np.log(mass) > log_matters):
                return f"the prior of {name} is so vague that mass lies beyond floating point"
        return ""

    def terms(self) -> list[Array]:
        """The sampled values of each term that the data may have no use for."""
        return []

    def apart(self, rng: np.random.Generator) -> tuple[Apart, ...]:
        """Proposals for any of those with too many peaks to climb."""
        return ()

    def hints(self, rng: np.random.Generator) -> Array:
        """Full vectors that are likely to be near a peak."""
        return self.layout.start[None]

    def closed_form(self, count: int, rng: np.random.Generator) -> tuple[float, Array] | None:
        """The exact log evidence and so many sampled values from the posterior, if known."""
        if self.space.size:
            return None
        return float(self.log_likelihoods(np.zeros((1, 0)))[0]), np.zeros((count, 0))

    def predict(self, sampled: Array, X: Any, **options: Any) -> Sequence[Distribution]:
        """A prediction for each row of sampled values."""
        raise TypeError("This model is not a regression, so it cannot predict. Use its draws.")
