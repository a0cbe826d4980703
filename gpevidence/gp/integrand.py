"""A Gaussian process's evidence. A mean with the default prior is integrated out in closed form."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.exchange import Ranking, exchanged
from gpevidence.gp.fit import GPFit
from gpevidence.gp.likelihood import MarginalLikelihood
from gpevidence.gp.plan import is_plain
from gpevidence.model import Distribution, Integrand, LogLikelihood
from gpevidence.parameters.defaults import level_prior

if TYPE_CHECKING:
    from gpevidence.gp.model import GP

_FELT = 0.02


class GPIntegrand(Integrand):
    # Each call is a factorisation, and the fit's own search knows where to look.
    survey_draws, survey_climbs, fewest_draws = 64, 8, 512
    chunk = 32
    _best: GPFit | None = None

    def __init__(self, model: "GP", widen: bool) -> None:
        if model._structure.restricted:
            raise ValueError(
                "Evidence integrates the mean out under a proper prior. Leave reml off."
            )
        rows, self._model = model._data.rows, model
        self._mean_prior = level_prior(rows.y, widen)
        solver = model._evidence_solver
        self._structure = structure = model._structure._replace(solver=solver).centred()
        prepared = solver.prepare(rows.X, structure.kernel_at(model._layout.start))
        if solver.kind != "exact":  # frozen as it suits the best fit, whatever the seed
            best = model._with(solver).fit(progress=False)
            prepared, self._best = best._near, best
        likelihood = partial(
            MarginalLikelihood, structure, rows, solve_mean=True, mean_prior=self._mean_prior
        )
        self._exact = likelihood(prepared.factor)
        plain = structure._replace(functions=model._structure.functions)
        self._as_stated = MarginalLikelihood(plain, rows, prepared.factor, **likelihood.keywords)
        super().__init__(model._layout, likelihood(prepared.trial), widen)
        self.rows = len(rows.y)
        self._ranking = Ranking(structure.functions, self._exact.raw, self.rows)
        cost = 1e3 * self.rows if solver.linear else self.rows**2.5
        self.max_calls = int(np.clip(4e11 / cost, 20_000, 400_000))
        if solver.kind != "exact":
            self.max_calls = int(np.clip(4e7 / self.rows, 2000, 20_000))
        if structure.functions or not is_plain(model._binding):
            self.survey_draws, self.survey_climbs = 256, 16

    def defaults(self) -> dict[str, str]:
        defaults, (centre, width) = super().defaults(), self._mean_prior
        if self._exact.solved.any():
            defaults["mean.constant"] = f"norm({centre:.4g}, {width:.4g})"
            if "mean.slope" in self.layout:
                defaults["mean.constant"] += ", at the mean of X"
                defaults["mean.slope"] = f"norm(0, {width:.4g} / the column's standard deviation)"
        return defaults

    def doubt(self, sampled: Array, log_matters: float) -> str:
        """The integral is taken with the search's constant jitter, which must not be felt."""
        rows = self.full(sampled)
        gaps = [self._exact(values).value - self.likelihood(values).value for values in rows]
        self.own_calls += 2 * len(rows)
        if np.mean(np.abs(gaps)) > _FELT:
            return "the data are so nearly noise-free that jitter against rounding error decides it"
        return super().doubt(sampled, log_matters)

    def sampled(self, full: Array) -> Array:
        if self._structure.functions:
            centred = self._structure.turned(full, to_centre=True)
            full = np.reshape([self._ranking.ranked(values) for values in centred], full.shape)
        return super().sampled(full)

    def _one(self, values: Array) -> float:
        ranking = self._ranking
        return super()._one(values) + ranking.log_orders if ranking.holds(values) else -np.inf

    def with_slopes(self, sampled: Array) -> LogLikelihood:
        found, ranking = super().with_slopes(sampled), self._ranking
        in_order = ranking.holds(self.full(sampled[None])[0])
        return found._replace(value=found.value + ranking.log_orders if in_order else -np.inf)

    def terms(self) -> list[Array]:
        places = np.arange(self.layout.size)
        each = ([places[s.where] for s in f.slots.values()] for f in self._structure.functions)
        return [np.flatnonzero(np.isin(self.entries, np.hstack(own))) for own in each if own]

    def hints(self, rng: np.random.Generator) -> Array:
        starts = self.layout.draw_starts(2 if is_plain(self._model._binding) else 8, rng)
        fit = self._best or self._model.fit(seed=rng, progress=False)
        self.own_calls += fit._search.evaluations if fit._search else 1
        return np.vstack([*exchanged(self._structure.functions, fit._values), starts])

    def draws(self, sampled: Array, rng: np.random.Generator) -> Array:
        full, likelihood = self.full(sampled), self._exact
        if likelihood.solved.any():
            distinct, which = np.unique(full, axis=0, return_inverse=True)
            for index, values in enumerate(distinct):
                solution, rows = likelihood.solve(values), np.flatnonzero(which.ravel() == index)
                errors = (
                    rng.standard_normal((len(rows), len(solution.correction))) @ solution.root().T
                )
                means = (
                    likelihood.trend.natural(solution.correction)
                    + errors @ likelihood.trend.to_natural.T
                )
                full[np.ix_(rows, likelihood.solved)] = means
        return self._structure.turned(full, to_centre=False)

    def predict(self, sampled: Array, X: Any, **options: Any) -> list[Distribution]:
        stated = self._structure.turned(self.full(sampled), to_centre=False)
        fits = (GPFit(self._model, self._as_stated, values, None, drawn=True) for values in stated)
        return [fit.predict(X, **options) for fit in fits]
