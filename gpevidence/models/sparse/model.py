"""Sparse Bayesian regression: the model."""

import math
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, Seed, as_choice, as_count, as_inputs, column_names, name_of
from gpevidence.checks.wording import describe_shape
from gpevidence.inference.descent import Descent
from gpevidence.inference.progress import Progress
from gpevidence.inference.search import Search
from gpevidence.kernels import Kernel
from gpevidence.kernels.base import check_is_kernel
from gpevidence.model import (
    Distribution,
    Energy,
    Fingerprint,
    Fit,
    Integrand,
    Mode,
    Model,
    Plan,
)
from gpevidence.models.sparse.design import Basis, Design
from gpevidence.models.sparse.fit import SparseBayesFit
from gpevidence.models.sparse.likelihood import SparseLikelihood
from gpevidence.models.sparse.posterior import Output, Posterior
from gpevidence.models.sparse.search import best_ridge, settled
from gpevidence.models.sparse.widths import basis_kernel
from gpevidence.numerics.threads import threads_for
from gpevidence.parameters import (
    Guide,
    Layout,
    Parameter,
    Request,
    Slot,
    Value,
    Values,
    checked_value,
)
from gpevidence.parameters.defaults import noise_prior, variance_prior

_FEW_FUNCTIONS, _MOST_INTEGRATED, _SHAKES = 50, 60, 6
# With so many rows for each function, or for each that a kernel basis keeps, choosing among them
# hardly flatters a fit.
_AMPLE_ROWS, _AMPLE_KERNEL_ROWS, _FEWEST_FOLDS = 10, 30, 5


class SparseBayes(Model[SparseBayesFit]):
    """y = intercept + Φ·weights + noise, where each weight is N(0, 1/precision).

    Args:
        X: The inputs, which are the basis functions unless `basis` says otherwise.
        y: One value for each row, or a column for each output. Outputs are independent.
        basis: A function from X to Φ. Or a kernel, centred on each row: a relevance vector machine.
        shared: One precision for all the weights, as in ridge regression, in place of one each.
        precision, noise: Starting values, or Parameters.
        intercept: Whether there is one. It has no prior.
        method: "mackay" updates every precision at once, and "sequential" one at a time, which
            suits large dictionaries. "auto" chooses.
        penalty: The nats that a weight must earn to stay. "auto" is 0, but for a dictionary so
            large that it could fit the noise.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        basis: Basis = None,
        *,
        shared: bool = False,
        precision: Value = None,
        noise: Value = None,
        intercept: bool = True,
        method: str = "auto",
        penalty: float | str = "auto",
    ) -> None:
        self.X, self._names, columns = as_inputs(X), column_names(X), as_inputs(y, "y")
        self._y_names = column_names(y) or (name_of(y),)
        if len(columns) != len(self.X):
            raise ValueError(
                f"y has {len(columns)} rows, but X has {len(self.X)}. They must match."
            )
        self.y = columns if np.ndim(y) == 2 else columns[:, 0]
        self._fingerprint, self.shared = Fingerprint.of(columns), bool(shared)
        another_kernel = hasattr(basis, "diag") or isinstance(basis, type)
        if basis is not None and (another_kernel or not callable(basis)):
            check_is_kernel(basis, "basis")
        with np.errstate(all="ignore"), threads_for(1):
            if isinstance(basis, Kernel):
                basis = basis_kernel(basis, self.X, columns[:, 0], self._names, bool(intercept))
        self.basis, self._design = basis, Design(self.X, basis, bool(intercept))
        design, self._by_kernel = self._design, isinstance(basis, Kernel)
        self._crowded = crowded = design.count > design.rows / 2
        as_choice(method, "method", ("auto", "mackay", "sequential"))
        if shared and method == "sequential":
            raise ValueError('method="sequential" needs a precision for each weight. Drop shared.')
        self.method = (
            method if method != "auto" else "mackay" if shared or not crowded else "sequential"
        )
        precision = checked_value(precision, "precision")
        self._prunes = free = not (shared or isinstance(precision, Parameter))
        if isinstance(penalty, str) or not isinstance(penalty, Real):
            as_choice(penalty, "penalty", ("auto",))
            penalty = 0.5 * math.log(design.count) * (crowded and free and not self._by_kernel)
        if penalty and not free:
            raise ValueError("penalty needs a free precision for each weight. Leave it out.")
        if not 0 <= penalty < np.inf:
            raise ValueError(f'penalty is {penalty}. Give 0 or more nats, or "auto".')
        self.penalty = float(penalty)
        noise = checked_value(noise, "noise")
        self._stated = {"precision": precision, "noise": noise}
        held = noise if getattr(noise, "fixed", False) else None
        self._outputs = [
            Output(design, each, self.shared, self.penalty, held) for each in columns.T
        ]
        self._layout = Layout(self._requests(precision, noise))
        self._objective = SparseLikelihood(self._outputs, self._layout)

    def _requests(self, precision: Value, noise: Value) -> list[Request]:
        def each(values: list[Any]) -> Array:
            return np.array(values)[() if self.y.ndim == 2 else 0]

        typical = each([output.typical for output in self._outputs])
        start = typical * (1 if self.shared else self._design.count)
        limits = 1e-16 * typical, each([output.ceiling for output in self._outputs])
        variance = each([output.variance for output in self._outputs])
        least = each([output.least_noise for output in self._outputs])
        of_precision = Guide(
            start,
            (start / 10, 10 * start),
            limits,
            meanings=("the weight is left free", "the weight is pruned"),
            prior=variance_prior(start),
        )
        of_noise = Guide(
            0.1 * variance,
            (1e-3 * variance, variance),
            (least, 1e6 * variance),
            meanings=("the data are free of noise", "y is all noise"),
            prior=noise_prior(variance**0.5),
        )
        return [Request("precision", precision, of_precision), Request("noise", noise, of_noise)]

    def fit(
        self,
        start: Fit | Values | None = None,
        *,
        starts: int | None = None,
        seed: Seed = 0,
        progress: bool | None = None,
    ) -> SparseBayesFit:
        """Re-estimate until the likelihood settles. More `starts` look harder for a higher peak.

        A prior or bounds on the precisions leave the work to the general search of `Model.fit`.
        """
        layout = self._layout
        if not layout["precision"].plain:
            return super().fit(start, starts=starts, seed=seed, progress=progress)
        values = layout.start if start is None else self._warm_start(start)
        count, rng = self._design.count, np.random.default_rng(seed)
        tolerance = 1e-7 if count <= _FEW_FUNCTIONS else 0.02 if self._crowded else 1e-3
        shakes, runs = _SHAKES * (self._crowded and start is None), []
        if starts is not None:
            shakes = (shakes + as_count(starts, "starts") - 1) * (starts > 1)
        with Progress("Fitting", progress) as bar, np.errstate(all="ignore"), threads_for(count):
            for output, (precision, noise) in zip(
                self._outputs, self._objective.split(values), strict=True
            ):
                if start is None and not layout.given[0] and self.shared:
                    precision, noise = best_ridge(output, noise)
                elif start is None and not layout.given[0] and self.method == "sequential":
                    precision, noise = (
                        output.ceiling,
                        noise if layout.given[-1] else output.variance,
                    )
                runs.append(
                    settled(output.at(precision, noise), self.method, tolerance, shakes, rng, bar)
                )
            posteriors = [run.state for run in runs]
            if not (layout["noise"].plain or layout["noise"].parameter.fixed):
                posteriors = self._constrained(posteriors)
            return SparseBayesFit(self, posteriors, None, runs)

    def _constrained(self, posteriors: list[Posterior]) -> list[Posterior]:
        """Under the noise's prior or bounds. Pruned weights stay so, for the penalty."""
        layout = self._layout
        values = np.hstack([*(p.precision for p in posteriors), [p.noise for p in posteriors]])
        pruned = np.flatnonzero((values >= layout.high)[layout["precision"].where])
        energy = Energy(self._objective, layout, values, pruned.tolist() * (not self.shared))
        end = Descent(energy.point(values.clip(layout.low, layout.high))).run(energy, 1e-8)
        return self._objective.posteriors(energy.inside(end.point))

    def _held_out_variance(self, whole: SparseBayesFit) -> Array | float:
        """Of each output's errors when the choice of weights is made again without some rows, or 0
        if that would tell nothing new. Dividing by n − 2 allows for its own uncertainty."""
        design, rows = self._design, self._design.rows
        kept = max(len(each.active) for each in whole._posteriors)
        ample = _AMPLE_KERNEL_ROWS * kept if self._by_kernel else _AMPLE_ROWS * design.count
        if not (self._prunes and 1 < rows < ample):
            return 0.0
        options: dict[str, Any] = {"intercept": design.intercept, "penalty": self.penalty}
        options |= {"noise": self._stated["noise"]} if self._by_kernel else self._stated
        folds = min(max(_FEWEST_FOLDS, 200 // rows), rows)  # of very few rows, each is missed
        columns, total = design.functions.T, 0.0
        precisions = np.where(whole.weights, whole.parameters["precision"], sys.float_info.max)
        for out in np.array_split(np.random.default_rng(0).permutation(rows), folds):
            rest = np.delete(np.arange(rows), out)
            # A row that is held out takes with it the function that is centred on it.
            used = rest if self._by_kernel else np.arange(design.count)
            model = SparseBayes(columns[np.ix_(rest, used)], self.y[rest], **options)
            fit = model.fit(starts=1, progress=False)
            if self._by_kernel:  # among wide functions, a climb from no weights can stall far down
                start = whole.parameters | {"precision": precisions[..., used]}
                warm = model.fit(start, starts=1, progress=False)
                fit = max(fit, warm, key=lambda each: each.log_likelihood)
            total += np.sum((fit.predict_mean(columns[np.ix_(out, used)]) - self.y[out]) ** 2, 0)
        return total / max(rows - 2, 1)

    def _likelihood(self, given: Array) -> SparseLikelihood:
        return self._objective

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        return Plan.one_descent(self._objective, self._layout, 1e-8)

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> SparseBayesFit:
        return SparseBayesFit(self, self._objective.posteriors(values), found)

    def _integrand(self, widen: bool) -> Integrand:
        if (count := self._layout.free.sum()) > _MOST_INTEGRATED:
            raise ValueError(
                f"Evidence would integrate over {count:,} precisions and noises, and the limit is "
                f"{_MOST_INTEGRATED}. Use shared=True, or fewer basis functions."
            )
        return _Integrand(self, widen)

    def _title(self) -> str:
        kind = "one precision in all" if self.shared else "a precision for each"
        shape = describe_shape(*self.X.shape)
        return f"Sparse Bayes on {shape}: {self._design.count:,} weights, {kind}"

    def _entry_names(self, slot: Slot) -> list[str]:
        if slot.shape == (self._design.count,) and slot.name == "precision" and not self.shared:
            return self._weight_names()
        return super()._entry_names(slot)

    def _weight_names(self) -> list[str]:
        named = self._names if self.basis is None else None
        return list(named or map(str, range(self._design.count)))


class _Integrand(Integrand):
    survey_draws, survey_climbs, fewest_draws = 256, 8, 512
    max_calls, chunk, rows = 200_000, 64, 1

    def __init__(self, model: SparseBayes, widen: bool) -> None:
        super().__init__(model._layout, model._objective, widen)
        self._model = model

    def predict(self, sampled: Array, X: Any, **options: Any) -> Sequence[Distribution]:
        fits = (self._model._fit_at(values, values, None) for values in self.full(sampled))
        return [fit.predict(X, **options) for fit in fits]
