"""Sparse Bayesian regression at one set of precisions."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, as_queries
from gpevidence.inference.fixed_point import Iteration
from gpevidence.inference.search import Search
from gpevidence.kernels import Kernel
from gpevidence.model import Fit, Prediction
from gpevidence.models.sparse.posterior import Posterior
from gpevidence.numerics.linalg import matmul, slices

if TYPE_CHECKING:
    from gpevidence.models.sparse.model import SparseBayes

_MOST_SHOWN = 30


class SparseBayesFit(Fit):
    """What `SparseBayes.fit` and `condition` return. For a 2-D y, outputs come first in each.

    Attributes:
        weights, intercept: The posterior means. A pruned weight is 0.
        active: The positions of the weights that are not pruned; for a kernel, rows of X.
        effective_parameters: Σγ, the number of weights that the data determine.
        history: The log marginal likelihood at each step, less any penalty.
    """

    model: "SparseBayes"
    _LIKELIHOOD = "marginal likelihood"

    def __init__(
        self,
        model: "SparseBayes",
        posteriors: list[Posterior],
        search: Search | None,
        runs: Sequence[Iteration[Any]] = (),
    ) -> None:
        self._noises = np.array([posterior.noise for posterior in posteriors])
        values = np.hstack([*(posterior.precision for posterior in posteriors), self._noises])
        converged = all(run.converged for run in runs) if runs else None
        likelihood = sum(p.log_likelihood for p in posteriors)
        super().__init__(model, values, likelihood, search, converged=converged)
        self._posteriors, design = posteriors, model._design
        weights = np.zeros((len(posteriors), design.count))
        for own, posterior in zip(weights, posteriors, strict=True):
            own[posterior.active] = posterior.mean
        self.weights = self._each(weights)
        self.intercept = self._each([p.output.level for p in posteriors] - weights @ design.centres)
        self.active = self._each([p.active for p in posteriors])
        self.effective_parameters = self._each(np.array([p.determined.sum() for p in posteriors]))
        histories = [np.array(run.history) for run in runs]
        self.history = self._each(histories or [np.array([p.objective]) for p in posteriors])

    def _each(self, values: Any) -> Any:
        return values if self.model.y.ndim == 2 else values[0]

    @cached_property
    def covariance(self) -> Any:
        """Σ, of the `active` weights."""
        parts = (posterior.covariance() for posterior in self._posteriors)
        return self._each([matmul(V * d, V.T) + rest * np.eye(len(V)) for V, d, rest in parts])

    def predict(self, X: ArrayLike) -> Prediction:
        """The distribution at new inputs, with the uncertainty of the weights, of the intercept,
        and of the choice of weights to keep."""
        design, X = self.model._design, self._queries(X)
        means, variances = self._moments(X)
        if len(X) and self._doubt.any():
            variances += self._doubt[:, None] * design.remoteness(X)
        return Prediction(self._each(means).T, self._each(variances).T, self._each(self._noises))

    def predict_mean(self, X: ArrayLike) -> Array:
        """`predict(X).mean`, for less work."""
        X = self._queries(X)
        return self._each(np.array([mean for *_, mean in self._means(X)])).T

    def _queries(self, X: ArrayLike) -> Array:
        return as_queries(X, self.model.X.shape[1], self.model._names)

    def _means(self, X: Array) -> Iterator[tuple[Posterior, Array, Array]]:
        """For each output, with the centred functions that it keeps."""
        design = self.model._design
        for posterior in self._posteriors:
            basis = design.at(X, posterior.active)
            basis = basis - design.centres[posterior.active] if design.intercept else basis
            yield (
                posterior,
                basis,
                posterior.output.level + np.einsum("ij,j", basis, posterior.mean),
            )

    def _moments(self, X: Array) -> Array:
        """The means and variances of the function, by output, were the precisions known."""
        design, moments = self.model._design, np.empty((2, len(self._posteriors), len(X)))
        for some in slices(0, len(X), self._rows_at_once):
            for number, (posterior, basis, mean) in enumerate(self._means(X[some])):
                axes, sizes, rest = posterior.covariance()
                turned = matmul(basis, axes)
                variance = np.einsum("ij,j", np.square(turned, out=turned), sizes)
                variance += design.intercept * posterior.noise / design.rows
                moments[:, number, some] = (
                    mean,
                    variance + (rest and rest * np.vecdot(basis, basis)),
                )
        return moments

    @property
    def _rows_at_once(self) -> int:
        """So that they stay in cache. A user's function is given all the rows together."""
        model = self.model
        if callable(model.basis) and not isinstance(model.basis, Kernel):
            return sys.maxsize
        return max(256, 50_000 // max(1, *(len(each.active) for each in self._posteriors)))

    @cached_property
    def _doubt(self) -> Array:
        """By how much each output's held-out errors exceed the variance that the fit claims."""
        held_out = 0.0 if self.converged is None else self.model._held_out_variance(self)
        if not np.any(held_out):
            return np.zeros(len(self._posteriors))
        return np.maximum(held_out - self._moments(self.model.X)[1].mean(axis=1) - self._noises, 0)

    def _table(self) -> Iterator[tuple[str, str, str, str]]:
        names = self.model._weight_names()
        for number, posterior in enumerate(self._posteriors):
            stem, (axes, sizes, rest) = (
                f"y{number}: " * (self.model.y.ndim == 2),
                posterior.covariance(),
            )
            errors = np.sqrt((axes**2 @ sizes + rest).clip(min=1e-300))
            for own in np.sort(
                np.argsort(-np.abs(posterior.mean / errors), kind="stable")[:_MOST_SHOWN]
            ):
                index = posterior.active[own]
                remark = "" if self.model.shared else f"γ = {posterior.determined[index]:.2f}"
                yield (
                    f"{stem}weight[{names[index]}]",
                    f"{posterior.mean[own]:.5g}",
                    f"{errors[own]:.2g}",
                    remark,
                )
            if self.model._design.intercept:
                yield f"{stem}intercept", f"{np.ravel(self.intercept)[number]:.5g}", "", ""
            if self.model.shared:
                yield f"{stem}precision", f"{posterior.precision.item():.5g}", "", ""
            yield f"{stem}noise", f"{posterior.noise:.5g}", "", ""

    def _notes(self) -> Iterator[str]:
        model, each = self.model, self._posteriors
        if isinstance(model.basis, Kernel):
            yield f"Basis: {model.basis}, at each row."
        kept = ", ".join(f"{len(p.active):,}" for p in each)
        effective = ", ".join(f"{p.determined.sum():.1f}" for p in each)
        yield f"Weights kept: {kept} of {model._design.count:,}. Effective parameters: {effective}."
        if any(len(p.active) > _MOST_SHOWN for p in each):
            yield f"Only the {_MOST_SHOWN} surest weights are shown."
        if model.penalty:
            yield f"Each weight had to earn {model.penalty:.2f} nats."
        if self._search is not None or self.converged is None:
            yield from super()._notes()
        else:
            steps = max(map(len, self.history)) if model.y.ndim == 2 else len(self.history)
            verdict = "converged" if self.converged else "did not converge"
            yield f"The fit {verdict}, after {steps - 1} steps ({model.method})."
