"""A Gaussian process conditioned on its data."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, Seed, as_count, as_row_values
from gpevidence.gp.components import predict_component
from gpevidence.gp.leave_out import leave_out
from gpevidence.gp.likelihood import MarginalLikelihood
from gpevidence.gp.notes import model_notes, result_notes
from gpevidence.gp.relevance import irrelevant_columns
from gpevidence.gp.slopes import Slopes
from gpevidence.gp.warped_prediction import WarpedPrediction
from gpevidence.inference.search import Search
from gpevidence.kernels import Kernel
from gpevidence.model import Distribution, Energy, Fit, Prediction
from gpevidence.model.prediction import finite
from gpevidence.numerics.linalg import matmul, root_of_inverse
from gpevidence.solvers import Factor, Linearisable, Predictor, Prepared

if TYPE_CHECKING:
    from gpevidence.gp.model import GP

# Rows³ × parameters, up to which standard errors come from the exact Hessian in about a second.
_CHEAP_HESSIAN = 2e10
# In the same units, what one state of one row costs a Kalman filter, and a row an approximation.
_ROW_OF_A_FILTER, _ROW_APPROXIMATED = 1e4, 1e6


class GPFit(Fit):
    """What `GP.fit` and `GP.condition` return.

    Attributes:
        kernel: The kernel, with this fit's values in it.
        solver, kind: The name of the solver that gave its likelihood and predictions, and whether
            that likelihood is "exact", "approximate", a "bound" or "restricted".
        jitter: The share of the kernel's diagonal that was added to factorise it; usually 0.
    """

    model: "GP"
    _LIKELIHOOD = "marginal likelihood"

    def __init__(
        self,
        model: "GP",
        likelihood: MarginalLikelihood[Factor],
        values: Array,
        search: Search | None,
        drawn: bool = False,
    ) -> None:
        """Values that are `drawn` from the posterior are known, the mean among them if sampled."""
        structure = likelihood.structure
        self._rows, self._trend = likelihood.rows, likelihood.trend
        self._floored = (
            np.zeros(0, int) if search is None else self._floor_noise(likelihood, values)
        )
        with np.errstate(all="ignore"):
            self._solution = solution = likelihood.solve(values)
        values = likelihood.with_mean(values, solution)
        super().__init__(model, values, solution.log_likelihood(), search)
        self.kernel, self.jitter = structure.kernel_at(values), solution.factor.jitter
        self._solver = (
            structure.solver if structure.solver.kind == "exact" else solution.factor.solver
        )
        self.solver, self.kind = self._solver.name, model._kind_with(self._solver)
        self._transform = None if solution.warped is None else solution.warped.transform
        self._predictor = self._predictor_of(None)
        self._mean_root = self._root_of_mean_covariance(likelihood, drawn)

    def _predictor_of(self, term: int | None) -> Predictor:
        """For `_targets`, as mixtures of the columns that the factor has already seen."""
        solution = self._solution
        mixture = np.eye(solution.columns.shape[1])
        mixture[:, :1] = solution.mixture
        return solution.factor.predict(solution.columns, mixture, term)

    def _noise_at(self, X: Array) -> Any:
        return self.model._structure.noise.at(self._values, X)

    @cached_property
    def _solved(self) -> Array:
        """K⁻¹ times the residual, and the mean's basis."""
        return self._solution.factor.solve(self._targets)

    @property
    def _targets(self) -> Array:
        return np.column_stack([self._solution.residual, self._trend.H])

    def _root_of_mean_covariance(
        self, likelihood: MarginalLikelihood[Factor], drawn: bool
    ) -> Array:
        """Of its coefficients. It has no columns if they are fixed, drawn, or held by a bound."""
        layout, entries = self._layout, likelihood.structure.mean_entries
        if likelihood.structure.mean_is_plain:
            return self._solution.root()
        value, low, high = self._values[entries], layout.low[entries], layout.high[entries]
        if drawn or not (layout.free[entries] & (low < value) & (value < high)).all():
            return np.zeros((len(entries), 0))
        bend = -layout.prior_slopes(self._values, np.ones(layout.size))[1][entries].clip(max=0)
        # Between two bounds it is no less certain than a uniform distribution.
        return root_of_inverse(
            self._solution.precision + np.diag(np.maximum(bend, 12 / (high - low) ** 2))
        )

    @staticmethod
    def _floor_noise(likelihood: MarginalLikelihood[Factor], values: Array) -> Array:
        """Raise a fitted noise to the rounding error of K, which the search had stood in for it.

        Returns the entries that were raised.
        """
        structure, rows = likelihood.structure, likelihood.rows
        layout = structure.layout
        diagonal = structure.kernel_at(values).diagonal(rows.X)
        floor = structure.solver.jitter_floor(len(diagonal)) * np.mean(diagonal * rows.weights)
        own = np.arange(layout.size)[structure.noise.entries]
        floored = own[layout.free[own] & (values[own] < floor) & (floor < layout.high[own])]
        values[floored] = floor
        return floored

    def _queries(self, X: ArrayLike) -> Array:
        return self.model._data.table.like(X).values

    def _functions(self, X: Array, only: str | None = None) -> Any:
        """The sum of the user's mean functions."""
        if not (functions := self.model._structure.functions):
            return 0.0
        raw = self.model._data.table.with_values(X).raw()
        return sum(f.at(raw, len(X), self._values) for f in functions if only in (None, f.label))

    def _mean(self, X: Array, basis: Array, means: Array) -> Array:
        trend = self._trend.at(basis, self._solution.correction)
        return finite(trend + means[:, 0] + self._functions(X))

    def _mean_errors(self, basis: Array, means: Array) -> Array:
        """Rows whose inner products are the covariance due to the mean's coefficients."""
        return matmul(basis - means[:, 1:], self._mean_root)

    def predict(
        self,
        X: ArrayLike,
        *,
        covariance: bool = False,
        y_error: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        gradient: bool = False,
        component: str | None = None,
    ) -> Any:
        """The distribution at new inputs, with the full covariance on request.

        A new observation has weight 1 and no error bar, unless `weights` and `y_error` say so.
        With `gradient` the result has `mean_gradient`, `std_gradient` and `latent_std_gradient`, of
        shape (rows, columns). `component` names one term of the kernel or mean, to predict alone.
        """
        X = self._queries(X)
        if component is not None:
            if covariance or gradient or not (y_error is None and weights is None):
                raise ValueError("A component has a mean and a std alone. Give no other option.")
            return predict_component(self, X, component)
        noise = self._noise_at(X)
        if weights is not None:
            with np.errstate(divide="ignore"):
                given = as_row_values(weights, "weights", len(X))
                noise = noise / given if np.any(noise) else noise
        bars = None if y_error is None else as_row_values(y_error, "y_error", len(X))
        with np.errstate(all="ignore"):
            if (joint := self._predictor.covariance(X) if covariance else None) is None:
                means, variance = self._predictor.moments(X)
            else:
                means, variance = self._predictor.means(X), joint.diagonal().copy()
            errors = self._mean_errors(basis := self._trend.basis(X), means)
            if joint is not None:
                joint += matmul(errors, errors.T)
            variance += np.vecdot(errors, errors)
            mean = self._mean(X, basis, means)
            if bars is not None:
                noise = noise + self._warped_errors(bars, mean) ** 2
            normal = Prediction(mean, finite(variance), noise, joint)
            prediction: Any = self._in_units_of_y(normal)
            if gradient:
                self._slopes.attach(prediction, normal, X, errors)
            return prediction

    @cached_property
    def _slopes(self) -> Slopes:
        return Slopes(self)

    def update(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        y_error: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> "GPFit":
        """A fit to the old rows and these, at the same parameters. It costs n² a row, not n³."""
        data, in_order = self.model._data.joined(X, y, y_error, weights)
        model, old = self.model._on(data), self._solution.factor

        def factorise(kernel: Kernel, noise: Array, rough: bool) -> Factor:
            grown = old.extended(data.rows.X, noise) if in_order else None
            return grown or model._prepared.factor(kernel, noise)

        return GPFit(
            model, MarginalLikelihood(model._structure, data.rows, factorise), self._values, None
        )

    def _warped_errors(self, errors: Array, warped: Array) -> Array:
        if self._transform is None:
            return errors
        return errors * np.exp(self._transform.forward(self._transform.inverse(warped))[1])

    def _in_units_of_y(self, normal: Prediction) -> Distribution:
        return normal if self._transform is None else WarpedPrediction(normal, self._transform)

    def predict_mean(self, X: ArrayLike) -> Array:
        """`predict(X).mean` alone, which costs n a row where the uncertainty costs n²."""
        return self._centre(self._queries(X)) if self._transform is None else self.predict(X).mean

    def _centre(self, X: Array) -> Array:
        """The mean before any warp is undone."""
        with np.errstate(all="ignore"):
            return self._mean(X, self._trend.basis(X), self._predictor.means(X))

    def _given_the_mean(self, X: Array) -> tuple[Array, Array]:
        """The function's mean and variance, were the mean's coefficients known."""
        with np.errstate(all="ignore"):
            means, variance = self._predictor.moments(X)
            return self._mean(X, self._trend.basis(X), means), variance.clip(min=0)

    def sample(self, X: ArrayLike, size: int = 1, *, seed: Seed = 0, latent: bool = True) -> Array:
        """Paths of the function, of shape (size, rows). With `latent=False` they include noise."""
        X, size, rng = self._queries(X), as_count(size, "size"), np.random.default_rng(seed)
        with np.errstate(all="ignore"):
            basis, means = self._trend.basis(X), self._predictor.means(X)
            paths = self._mean(X, basis, means) + self._predictor.deviations(X, size, rng)
            errors = self._mean_errors(basis, means)
            paths += matmul(rng.standard_normal((size, errors.shape[1])), errors.T)
        if not latent:
            paths += np.sqrt(self._noise_at(X)) * rng.standard_normal(paths.shape)
        return paths if self._transform is None else self._transform.inverse(paths)

    def loo(self, groups: Any = None) -> Any:
        """Each given row, predicted from all the others at these parameters, in closed form.

        With `groups`, a column of X or a label for each row, a row's whole group is left out. The
        mean is estimated again each time. Merged copies are left out together.
        """
        return leave_out(self, groups)

    @cached_property
    def irrelevant_columns(self) -> tuple[int | str, ...]:
        """Each column that the fit would lose less than a nat without, by name if X had names."""
        binding = self.model._binding
        unused = irrelevant_columns(binding, self._profile, self._values, self._curvature)
        return tuple(self.model._data.table.label(index) for index in unused)

    @cached_property
    def _profile(self) -> MarginalLikelihood[Linearisable]:
        return MarginalLikelihood(
            self.model._structure, self._rows, self._near.trial, solve_mean=True
        )

    @cached_property
    def _near(self) -> Prepared:
        return self.model._prepared.near(self.kernel, self._solution.noise)

    @property
    def _likelihood(self) -> MarginalLikelihood[Factor]:
        return MarginalLikelihood(self.model._structure, self._rows, self._near.factor)

    @cached_property
    def _energy(self) -> Energy:
        return Energy(self._profile, self._layout, self._values)

    @property
    def _hessian_is_cheap(self) -> bool:
        rows, solver = len(self._rows.y), self.model._structure.solver
        work = _ROW_OF_A_FILTER * rows * self.kernel.state_size() if solver.linear else rows**3
        work = work if solver.kind == "exact" else _ROW_APPROXIMATED * rows
        return work * len(self._energy.searched) <= _CHEAP_HESSIAN

    @cached_property
    def _limits(self) -> Array:
        limits = super()._limits
        limits[self._floored] = -1
        return limits

    @cached_property
    def _variances(self) -> Array:
        variances = super()._variances
        if (solved := self._profile.solved).any():
            variances[solved] += np.square(self._trend.to_natural @ self._mean_root).sum(axis=1)
        return variances

    def _title(self) -> str:
        return self.model._title(self._solver)

    def _notes(self) -> Iterator[str]:
        yield from model_notes(self)
        yield from super()._notes()
        yield from result_notes(self)
