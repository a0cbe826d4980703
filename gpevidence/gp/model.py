"""Gaussian process regression: the model."""

from collections.abc import Collection
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array
from gpevidence.checks.wording import describe_shape
from gpevidence.gp.fit import GPFit
from gpevidence.gp.integrand import GPIntegrand
from gpevidence.gp.large import vecchias_loss
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.means import MeanOption, MeanParts
from gpevidence.gp.noise import Noise
from gpevidence.gp.observations import Observations
from gpevidence.gp.plan import plan_search
from gpevidence.gp.specification import refuse_conflict, specify
from gpevidence.inference.search import Search
from gpevidence.kernels import Kernel
from gpevidence.model import Fingerprint, Mode, Model, Plan
from gpevidence.parameters import Slot, Value
from gpevidence.solvers import Factor, Solver, SolverOption, Vecchia, choose_solver
from gpevidence.solvers.automatic import can_factorise_once
from gpevidence.warps.chain import WarpOption


class GP(Model[GPFit]):
    """y = mean(X) + f(X) + noise, where f is a Gaussian process. `fit()` returns the result.

    Args:
        X: The inputs: an array of shape (rows, columns), flat for one column, or a pandas or Polars
            frame. Columns may hold numbers, dates or categories.
        y: One observation for each row.
        kernel: The covariance of f. The default is Matern52 with a lengthscale per column.
        noise: The noise variance: None to fit it, a number to start from, 0 for none, a Parameter,
            or `Noise(by=column)`. Row i has variance noise/weights[i] + y_error[i]².
        y_error: Known standard deviations of y.
        weights: Relative precisions. Zero drops a row.
        mean: "zero", "constant", "linear", a `LinearMean`, a `Mean`, or a sum of them. A number or
            a Parameter is a constant mean.
        warp: A transformation of y: "log", "boxcox", "yeojohnson", "logit", "sinh-arcsinh", "tanh",
            an object from `gpevidence.warps`, or a list of them to apply in turn.
        solver: "auto", "dense", "statespace" for Markov kernels on one column, or an approximation:
            "vecchia", "inducing", `Vecchia(neighbours)` or `Inducing(points)`.
        copies: For rows that repeat exactly: "merge" counts each once, "keep" counts them all,
            and "auto" merges them unless y is coarse enough to tie by chance.
        reml: Use the restricted likelihood, which allows for estimating the linear mean.
        missing: "raise", or "drop" the rows that have a missing value.
    """

    _SHARED = False

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        kernel: Kernel | None = None,
        *,
        noise: Value | Noise = None,
        y_error: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        mean: MeanOption = "constant",
        warp: WarpOption = None,
        solver: SolverOption = "auto",
        copies: str = "auto",
        reml: bool = False,
        missing: str = "raise",
    ) -> None:
        data = self._observations(X, y, y_error, weights, copies, missing)
        self.kernel, self._binding, structure, self._mean_fits_alone = specify(
            data, kernel, noise, MeanParts.of(mean), warp, solver, bool(reml), self._SHARED
        )
        self._layout, self._solver_option = structure.layout, solver
        self._first_data = data  # which set the scaling and defaults, whatever rows are added
        self._take(data, structure)

    def _observations(self, *given: Any) -> Observations:
        """A kernel search's candidates come with theirs, so that all share one decision."""
        return given[0] if isinstance(given[0], Observations) else Observations(*given)

    def _take(self, data: Observations, structure: Structure) -> None:
        """Set all that depends on the rows."""
        refuse_conflict(data, structure, self.kernel)
        rows, start = data.rows, structure.kernel_at(structure.layout.start)
        self._data, self._structure = data, structure
        self.X, self.y, self._fingerprint = data.given.X, data.given.y, Fingerprint.of(rows.y)
        self._prepared = structure.solver.prepare(rows.X, start)
        exact = partial(MarginalLikelihood, structure, rows, self._prepared.factor)
        self._at_given_mean, self._at_best_mean = exact(), exact(solve_mean=True)

    def _on(self, data: Observations) -> Self:
        """The same model of other rows, with its scaling and defaults frozen."""
        structure, model = self._structure, object.__new__(type(self))
        if structure.warps is not None:
            structure.warps.check(data.given.y, data.place >= 0)
            structure = structure._replace(warps=structure.warps.frozen(self._data.rows.y))
        for name in ("kernel", "_binding", "_layout", "_solver_option", "_first_data"):
            setattr(model, name, getattr(self, name))
        model._take(data, structure._replace(table=data.table.with_values(data.rows.X)))
        missed = (
            np.abs(model._at_best_mean.trend.residual).max() > 1e-14 * np.abs(data.rows.y).max()
        )
        model._mean_fits_alone = self._mean_fits_alone and not missed
        collapsed = (
            self._at_best_mean.trend.has_spare_rows
            and self._layout["noise"].read(self._layout.start).any()
        )
        if self._mean_fits_alone and missed and collapsed:
            raise ValueError(
                "The mean alone fitted the earlier rows, so nothing was learnt of the kernel or "
                "the noise. Build a GP on all the rows, and fit that."
            )
        return model

    def _likelihood(self, given: Array) -> MarginalLikelihood[Factor]:
        named = [s.name for s in self._layout.slots if s.name.startswith("mean.")]
        missing = [name for name in named if not given[self._layout[name].where].all()]
        if 0 < len(missing) < len(named) and self._structure.mean_is_plain:
            raise ValueError(f"{missing[0]} is missing. Give all of the mean's values, or none.")
        return self._at_best_mean if missing else self._at_given_mean

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        searched = np.count_nonzero(self._layout.free & ~self._at_best_mean.solved)
        if not searched or self._mean_fits_alone:
            return None
        return plan_search(
            self._structure, self._binding, self._data.rows, self._prepared, mode, rng
        )

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> GPFit:
        return GPFit(self, self._likelihood(given), values, found)

    def _integrand(self, widen: bool) -> GPIntegrand:
        return GPIntegrand(self, widen)

    def _alongside(self, rivals: Collection[Any]) -> Self:
        """An approximation loses likelihood, so if one rival keeps that loss then all take it."""
        approximated = (
            r._evidence_solver for r in rivals if isinstance(r, GP) and not r._is_lifted
        )
        shared = next((each for each in approximated if isinstance(each, Vecchia)), None)
        return self._with(shared) if shared and self._solver_option == "auto" else self

    def _with(self, solver: Solver) -> Self:
        structure = self._structure._replace(solver=solver)
        return self._replace(_solver_option=solver, _structure=structure)._on(self._data)

    @property
    def _evidence_solver(self) -> Solver:
        X, kernel = self._data.rows.X, self._binding.kernel
        return choose_solver(self._solver_option, X, kernel, many_calls=True)

    @cached_property
    def _best(self) -> GPFit:
        """What an evidence is built around, if anything: the same for every seed and prior."""
        return self._with(self._evidence_solver).fit(progress=False)

    @property
    def _is_lifted(self) -> bool:
        """Whether evidence takes the height of Vecchia's peak from one exact factorisation."""
        is_chosen = self._solver_option == "auto" and isinstance(self._evidence_solver, Vecchia)
        return is_chosen and can_factorise_once(len(self._data.rows.y))

    @cached_property
    def _lift(self) -> float:
        return vecchias_loss(self._best) if self._is_lifted else 0.0

    @property
    def kind(self) -> str:
        return self._kind_with(self._structure.solver)

    @property
    def formula(self) -> str:
        """The kernel in brief, as the summary shows it."""
        return self._binding.formula

    def _kind_with(self, solver: Solver) -> str:
        if self._structure.restricted:
            return "restricted"
        bent_errors = self._structure.warps and self._data.rows.y_error.any()
        return "approximate" if bent_errors and solver.kind == "exact" else solver.kind

    def _title(self, solver: Solver | None = None) -> str:
        structure = self._structure
        solver = solver or structure.solver
        terms = [function.label for function in structure.functions]
        terms += [structure.mean.kind] * (structure.mean.kind != "zero" or not terms)
        return (
            f"Gaussian process on {describe_shape(*self._data.rows.X.shape)}: {' + '.join(terms)} "
            f"mean, {solver.name} solver ({self._kind_with(solver)})"
        )

    def _entry_names(self, slot: Slot) -> list[str]:
        table, groups = self._data.table, self._structure.noise.groups
        if slot.name == "mean.slope":
            return self._structure.mean.names()
        if slot.name == "noise" and groups is not None:
            return list(map(str, table.kinds[groups.column].decoded(groups.levels)))
        for node, key, request, *_ in self._binding.uses:
            if slot.shape and request.name == slot.name and key in node.per_column_names:
                return [str(table.label(index)) for index in node.positions(len(table.kinds))]
        return super()._entry_names(slot)

    def _unit(self, slot: Slot, entry: int) -> str:
        for node, key, request, *_ in self._binding.uses:
            if request.name == slot.name:
                days = self._binding.in_days(node, key)
                if key == "angle" or (
                    key == "lengthscale" and getattr(node, "metric", "") == "lonlat"
                ):
                    return "radians" if key == "angle" else "km"
                own = days[(entry - slot.where.start) % len(days)] if slot.shape else all(days)
                return "days" * own
        return ""

    def __repr__(self) -> str:
        rows, columns = self.X.shape
        return f"<GP of {self.kernel} on X of shape ({rows}, {columns}), not yet fitted>"
