"""A Gaussian process's evidence. A mean with the default prior is integrated out in closed form."""

import math
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.exchange import Labelling, exchangeable, exchanged
from gpevidence.gp.fit import GPFit
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.plan import is_plain
from gpevidence.gp.surplus import Surplus
from gpevidence.inference.mixture import Apart
from gpevidence.model import Distribution, Integrand
from gpevidence.parameters.defaults import level_prior
from gpevidence.parameters.space import Prior
from gpevidence.solvers.vecchia.factor import Conditioned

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
        structure = model._structure._replace(solver=solver).centred()
        self._structure = structure = (
            self._about_best(structure) if structure.functions else structure
        )
        prepared = solver.prepare(rows.X, structure.kernel_at(model._layout.start))
        if solver.kind != "exact":  # frozen as it suits the best fit, whatever the seed
            prepared, self._best = model._best._near, model._best
        if isinstance(prepared, Conditioned):
            prepared = prepared.for_many_calls(model._lift)
        likelihood = partial(
            MarginalLikelihood, structure, rows, solve_mean=True, mean_prior=self._mean_prior
        )
        self._exact = likelihood(prepared.factor)
        plain = structure._replace(functions=model._structure.functions)
        self._as_stated = MarginalLikelihood(plain, rows, prepared.factor, **likelihood.keywords)
        super().__init__(model._layout, likelihood(prepared.trial), widen)
        self.rows = len(rows.y)
        cost = 1e3 * self.rows if solver.linear else self.rows**2.5
        self.max_calls = int(np.clip(4e11 / cost, 20_000, 400_000))
        if solver.kind != "exact":
            self.max_calls = int(np.clip(4e7 / self.rows, 2000, 20_000))
        if structure.functions or not is_plain(model._binding):
            self.survey_draws, self.survey_climbs = 256, 16

    def _about_best(self, structure: Structure) -> Structure:
        """The best fit decides the order of like terms, and where each circle is cut."""
        model, groups = self._model, exchangeable(self._model._structure.functions)
        for slot in (slot for f in structure.functions for slot in f.slots.values()):
            if not slot.parameter.fixed:
                Prior.of(slot)  # a missing one is refused before the wait for a fit
        self._best, self.copies = model._best, math.prod(math.factorial(len(g)) for g in groups)
        raw, rows = model._at_best_mean.raw, len(model._data.rows.y)
        self._labelling = Labelling(groups, raw, rows, self._best._values)
        best = self._labelling.folded(self._best._values[None])[0]
        structure = structure._replace(functions=[f.around(best) for f in structure.functions])
        self._peak = structure.turned(best, to_centre=True)
        return structure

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
        return self.folded(super().sampled(self._structure.turned(full, to_centre=True)))

    def folded(self, sampled: Array) -> Array:
        if self.copies == 1:
            return sampled
        stated = self._structure.turned(self.full(sampled), to_centre=False)
        ordered, folded = self._labelling.folded(stated), sampled.copy()
        moved = (ordered != stated).any(axis=1)
        folded[moved] = super().sampled(self._structure.turned(ordered[moved], to_centre=True))
        return folded

    @cached_property
    def _surplus(self) -> Surplus:
        return Surplus(self._exact, self._peak)

    def terms(self) -> list[Array]:
        idle = self._surplus.terms if self._structure.functions else []
        each = (np.hstack([slot.entries.ravel() for slot in f.slots.values()]) for f in idle)
        return [np.flatnonzero(np.isin(self.entries, own)) for own in each]

    def apart(self, rng: np.random.Generator) -> tuple[Apart, ...]:
        each = self._surplus.proposals(rng) if self._structure.functions else ()
        return tuple(Apart(np.searchsorted(self.entries, own), mixture) for own, mixture in each)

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
                solution, rows = likelihood.solve(values), np.flatnonzero(which == index)
                errors = (
                    rng.standard_normal((len(rows), len(solution.correction))) @ solution.root().T
                )
                means = (
                    likelihood.trend.natural(solution.correction)
                    + errors @ likelihood.trend.to_natural.T
                )
                full[np.ix_(rows, likelihood.solved)] = means
        stated = self._structure.turned(full, to_centre=False)
        return self._labelling.ranked(stated) if self.copies > 1 else stated

    def predict(self, sampled: Array, X: Any, **options: Any) -> list[Distribution]:
        stated = self._structure.turned(self.full(sampled), to_centre=False)
        fits = (GPFit(self._model, self._as_stated, values, None, drawn=True) for values in stated)
        return [fit.predict(X, **options) for fit in fits]
