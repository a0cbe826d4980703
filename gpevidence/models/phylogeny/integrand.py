"""What a phylogeny hands over to have its evidence integrated.

A branch with k changes has about a gamma posterior of shape k + 1, whose log is skewed, and a
hundred such skews together defeat any proposal. So a length is sampled as its normal score under
the posterior of a branch with no changes. That makes k = 0 normal and, since it grows like the
square root, larger k nearly so. Under a clock the same is done with −log(ratio), which is about a
branch's length over the age at its top.
"""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from gpevidence.checks import Array, TooLargeError
from gpevidence.model import Integrand, LogLikelihood
from gpevidence.models.phylogeny.clock import ages_from_ratios
from gpevidence.parameters.priors import support
from gpevidence.parameters.space import Prior

if TYPE_CHECKING:
    from gpevidence.models.phylogeny.model import Phylogeny

_MOST_PARAMETERS = 300
# A prior with more than this mass where scores cannot follow it keeps the usual coordinates.
_OUT_OF_REACH = 1e-6


class _Scale(NamedTuple):
    """length = −unit·log Φ(−score), which is exponential if the score is normal."""

    unit: Any
    of_ratio: bool

    def value(self, score: Array) -> Array:
        if self.of_ratio:
            return np.exp(self.unit * log_ndtr(score))
        return -self.unit * log_ndtr(-score)

    def log_slope(self, score: Array) -> Array:
        tail = (self.unit - 1) * log_ndtr(score) if self.of_ratio else -log_ndtr(-score)
        return np.log(self.unit / np.sqrt(2 * np.pi)) - score**2 / 2 + tail

    def score(self, value: Array) -> Array:
        if self.of_ratio:
            return ndtri_exp(np.log(value) / self.unit)
        return -ndtri_exp(-value / self.unit)


class _OfScores:
    """A frozen SciPy distribution of values, as the distribution of their scores."""

    dist = SimpleNamespace(name="scores")

    def __init__(self, given: Any, scale: _Scale) -> None:
        self._given, self._scale = given, scale

    def support(self) -> list[Array]:
        return [self._scale.score(np.maximum(end, 0.0)) for end in support(self._given)]

    def cdf(self, score: Array) -> Array:
        return self._given.cdf(self._scale.value(score))

    def sf(self, score: Array) -> Array:
        return self._given.sf(self._scale.value(score))

    def ppf(self, level: Array) -> Array:
        return self._scale.score(self._given.ppf(level).clip(min=0))

    def isf(self, level: Array) -> Array:
        return self._scale.score(self._given.isf(level).clip(min=0))

    def logpdf(self, score: Array) -> Array:
        return self._given.logpdf(self._scale.value(score)) + self._scale.log_slope(score)


class TreeIntegrand(Integrand):
    survey_draws, survey_climbs = 512, 8
    rows, chunk = 1, 1024

    def __init__(self, model: "Phylogeny", widen: bool) -> None:
        layout, tree = model._layout, model._tree
        if (size := int(layout.free.sum()) - len(layout.shares.last)) > _MOST_PARAMETERS:
            raise TooLargeError(
                f"This phylogeny has {size:,} free parameters, and its evidence can be integrated "
                f"over {_MOST_PARAMETERS} at most. Use fewer taxa, or compare fits."
            )
        self.batch = model._exact.batch
        # The proposal is refitted to the first batch, which must be able to measure size² numbers.
        self.fewest_draws = int(np.clip(3 * size**2, 4096, 65536))
        self.max_calls = max(self.max_calls, 200 * self.fewest_draws)
        self._scale = _Scale(1 / (model.sites + 10), of_ratio=False)
        if "age_ratios" in layout:
            rough: list[Any] = [layout[name].guide.choices for name in ("age_ratios", "root_age")]
            ages = ages_from_ratios(tree, np.append(*rough))
            changes = model.sites * ages[tree.parents[tree.tips :] - tree.tips]
            self._scale = _Scale(0.5 / (changes + tree.clade_sizes()[:-1]), of_ratio=True)
        self._own = np.zeros(0, int)
        with np.errstate(all="ignore"):  # the ends of a prior have infinite scores
            super().__init__(layout, model._exact, widen)

    def priors(self) -> list[Prior]:
        self._natural = super().priors()
        return [self._of_scores(prior) for prior in self._natural]

    def _of_scores(self, prior: Prior) -> Prior:
        if prior.name not in ("lengths", "age_ratios"):
            return prior
        given, scale = prior.distribution, self._scale
        beyond = given.cdf(1e-200) - given.cdf(0) + given.sf(1 - 1e-14 if scale.of_ratio else 1e12)
        if np.max(beyond) > _OUT_OF_REACH:
            return prior
        self._own = np.searchsorted(self.entries, self.layout[prior.name].entries)
        return prior._replace(
            distribution=_OfScores(given, scale),
            wider=prior.wider and _OfScores(prior.wider, scale),
            low=scale.score(prior.low),
            high=scale.score(prior.high),
        )

    def defaults(self) -> dict[str, str]:
        return {prior.name: str(prior) for prior in self._natural if prior.wider is not None}

    def _changed(self, rows: Array, change: Any) -> Array:
        rows = rows.copy()
        if self._own.size:
            with np.errstate(all="ignore"):
                rows[..., self._own] = change(rows[..., self._own])
        return rows

    def full(self, sampled: Array) -> Array:
        return super().full(self._changed(sampled, self._scale.value))

    def sampled(self, full: Array) -> Array:
        return self._changed(super().sampled(full), self._scale.score)

    def with_slopes(self, sampled: Array) -> LogLikelihood:
        found, own = super().with_slopes(sampled), self._own

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array | None]:
            longer = self._changed(
                stretch, lambda s: s * np.exp(self._scale.log_slope(sampled[own]))
            )
            return found.slopes(longer, curvature)

        return found._replace(slopes=slopes)

    def hints(self, rng: np.random.Generator) -> Array:
        """The second is from the data, whatever the tree's own lengths."""
        return self.layout.draw_starts(2, rng)[::-1]
