"""A model's evidence: running an estimator, and what comes back."""

import textwrap
from collections.abc import Iterator
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array, Seed, as_choice, as_count, read_only
from gpevidence.inference.estimate import Estimate, Sample
from gpevidence.inference.evidence import METHODS, Options, Outcome, estimate_evidence, reweighed
from gpevidence.inference.progress import Progress
from gpevidence.model.draws import as_points
from gpevidence.model.mixture_prediction import MixturePrediction
from gpevidence.model.posterior import Posterior
from gpevidence.model.table import WIDTH, Grid, Section, Sectioned, with_error
from gpevidence.numerics.threads import threads_for

if TYPE_CHECKING:
    from gpevidence.model.base import Model

_FEWEST_DRAWS, _MOST_DRAWS = 1000, 4000
_CHECKED_DRAWS = 6
_TEMPERING = ("stepping-stone", "thermodynamic")
_USED_BY = {
    "stones": _TEMPERING,
    "length": _TEMPERING,
    "chains": _TEMPERING,
    "draws": ("bridge", "harmonic-mean"),
    "delta": ("harmonic-mean",),
    "max_calls": ("auto", "importance", "smc", "bridge", "harmonic-mean"),
}
_WORK_TO_TOLERANCE = ("importance", "smc")


class Evidence(Sectioned):
    """The probability of the observations under a model, with its parameters integrated out.

    Attributes:
        log_evidence, error: In nats. The error is one standard error.
        reliable, reason: Whether the error bar can be trusted, and why or why not.
        method: The one that gave the answer, which "auto" chooses.
        calls, failures: Evaluations of the likelihood, and those that failed and counted as zero.
        default_priors: The priors that the user did not give, by name.
        details: What only this method has, such as `pareto_k` or the thermodynamic `bounds`.
    """

    def __init__(
        self,
        model: "Model[Any]",
        method: str,
        tolerance: float,
        seed: Seed,
        progress: bool | None,
        **given: Any,
    ) -> None:
        self.model, self.kind = model, model.kind
        with np.errstate(all="ignore"):
            self._integrand = integrand = model._integrand(widen=False)
        options = _checked_options(method, tolerance, given, integrand.max_calls)
        if options.draws is not None:
            options = options._replace(draws=as_points(options.draws, integrand))
        rng = np.random.default_rng(seed)
        with (
            Progress("Evidence", progress) as bar,
            np.errstate(all="ignore"),
            threads_for(integrand.rows),
        ):
            target = Posterior(integrand, bar)
            exact = (
                integrand.closed_form(_MOST_DRAWS, rng)
                if method == "auto" or not target.size
                else None
            )
            if exact is None:
                outcome = estimate_evidence(target, method, options, rng)
            else:
                sample = Sample(integrand.space.points(exact[1]), *np.zeros((2, _MOST_DRAWS)))
                outcome = Outcome("closed form", Estimate(exact[0], 0.0, sample), None)
            estimate = outcome.estimate
            some = integrand.space.values(estimate.sample.equalised(_CHECKED_DRAWS, rng).points)
            doubt = estimate.doubt
            if outcome.method in _WORK_TO_TOLERANCE and estimate.error > max(5 * tolerance, 0.25):
                doubt = doubt or "max_calls ran out while the error was still large"
            if np.isfinite(estimate.log_evidence):
                matters = estimate.log_evidence + np.log(max(estimate.error / 2, 1e-4))
                doubt = doubt or integrand.doubt(some, matters)
        self._outcome, self._seed = outcome, int(rng.integers(2**63))
        self.method = outcome.method
        self.log_evidence, self.error = estimate.log_evidence, estimate.error
        self.calls, self.failures = target.calls + integrand.own_calls, target.failures
        self.details = dict(estimate.details)
        self.default_priors = integrand.defaults()
        self.reliable = not doubt and bool(np.isfinite(self.log_evidence + self.error))
        reason = doubt or "its checks passed, and a search from the prior found no missed mass"
        if exact is not None and not doubt:
            reason = (
                "it is exact" if self.reliable else "the likelihood is zero or cannot be computed"
            )
        elif self.reliable and self.method in _WORK_TO_TOLERANCE and self.error > tolerance:
            reason += "; the tolerance was not reached within max_calls"
        self.reason = reason

    @cached_property
    def _draws(self) -> Array:
        sample, rng = self._outcome.estimate.sample, np.random.default_rng(self._seed)
        count = int(np.clip(round(sample.effective_size), _FEWEST_DRAWS, _MOST_DRAWS))
        with np.errstate(all="ignore"), threads_for(self._integrand.rows):
            sampled = self._integrand.space.values(sample.equalised(count, rng).points)
            return read_only(self._integrand.draws(sampled, rng))

    @property
    def draws(self) -> dict[str, Array]:
        """Equally weighted posterior draws of each free parameter, in natural units.

        Each has the shape (1, draws, ...), which is ArviZ's for one chain.
        """
        slots = (slot for slot in self._integrand.layout.slots if not slot.parameter.fixed)
        return {slot.name: self._draws[:, slot.where].reshape(1, -1, *slot.shape) for slot in slots}

    @cached_property
    def prior_sensitivity(self) -> float:
        """How far the log evidence moves when every default prior is made twice as wide."""
        if not self.default_priors:
            return 0.0
        wide, rng = self.model._integrand(widen=True), np.random.default_rng(self._seed)
        with np.errstate(all="ignore"), threads_for(wide.rows):
            if self.method == "closed form":
                return (wide.closed_form(1, rng) or (np.nan,))[0] - self.log_evidence
            old, new = (Posterior(each, Progress("", False)) for each in (self._integrand, wide))
            return reweighed(self._outcome, old, new, rng)

    def predict(self, X: Any, *, draws: int | None = None, **options: Any) -> MixturePrediction:
        """The prediction of a regression model, averaged over so many posterior draws."""
        integrand, sample = self._integrand, self._outcome.estimate.sample
        count = integrand.prediction_draws if draws is None else as_count(draws, "draws")
        chosen = sample.spread_out(count, np.random.default_rng(self._seed))
        points, counts = np.unique(chosen, axis=0, return_counts=True)
        with threads_for(integrand.rows):
            return MixturePrediction(
                integrand.predict(integrand.space.values(points), X, **options), counts
            )

    def _sections(self) -> Iterator[Section]:
        """The estimate, whether it can be trusted, the posterior, and any default priors."""
        effort = f", in {self.calls:,} likelihood calls" * bool(self.calls)
        lines = [
            f"Log evidence: {with_error(self.log_evidence, self.error)} ({self.method}{effort})",
            f"{'Reliable' if self.reliable else 'Not reliable'}: {self.reason}.",
        ]
        if self.kind == "approximate":
            lines.append("The likelihood is approximate, and its error is not in the error bar.")
        elif self.kind == "bound":
            lines.append("The likelihood is a lower bound, and so this is one too.")
        if "bounds" in self.details:
            lines.append("Discretisation bounds: {:.3f} to {:.3f}.".format(*self.details["bounds"]))
        if self.failures:
            lines.append(
                f"{self.failures:,} calls failed numerically, and counted as zero likelihood."
            )
        yield lines
        rows = [
            (label, *(f"{figure:.5g}" for figure in _moments(self._draws[:, index])))
            for slot, index, label in self.model._labels()
            if not slot.parameter.fixed
        ]
        if rows:
            yield Grid(("parameter", "median", "2.5%", "97.5%"), rows, "<>>>")
        if self.default_priors:
            yield ["Default priors:", *describe_defaults(self.default_priors)]

    def __repr__(self) -> str:
        verdict = "reliable" if self.reliable else "not reliable"
        return f"<Log evidence {with_error(self.log_evidence, self.error)}, {verdict}>"


def describe_defaults(priors: dict[str, str]) -> list[str]:
    indents = {"initial_indent": "  ", "subsequent_indent": "    "}
    return [textwrap.fill(f"{name} ~ {text}", WIDTH, **indents) for name, text in priors.items()]  # type: ignore[arg-type]


def _moments(draws: Array) -> Array:
    return np.quantile(draws, [0.5, 0.025, 0.975])


def _checked_options(method: str, tolerance: Any, given: dict[str, Any], max_calls: int) -> Options:
    as_choice(method, "method", METHODS)
    if not (isinstance(tolerance, Real) and 0 < float(tolerance) < np.inf):
        raise ValueError(f"tolerance is {tolerance!r}. Give a positive number of nats.")
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if method not in _USED_BY[name]:
            users = " or ".join(map(repr, _USED_BY[name]))
            raise ValueError(f"{name} is not used by method={method!r}. It is for {users}.")
        if name not in ("draws", "delta"):
            given[name] = as_count(value, name, least=100 if name == "length" else 1)
    if not 0 <= given.get("delta", 0) < 1:
        raise ValueError(f"delta is {given['delta']}. Give 0 for the plain mean, or less than 1.")
    given.setdefault("max_calls", max_calls)
    return Options(float(tolerance), **given)
