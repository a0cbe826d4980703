"""Bayesian linear regression: y = intercept + X·slope + noise."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr

from gpevidence.checks import Array, as_inputs, as_queries, as_row_values, column_names
from gpevidence.inference.search import Search
from gpevidence.model import (
    Fingerprint,
    Fit,
    Integrand,
    LogLikelihood,
    Mode,
    Model,
    Plan,
    Prediction,
    Rung,
)
from gpevidence.model.table import describe_shape
from gpevidence.models.normal_gamma import Conjugate, NormalGamma
from gpevidence.parameters import Guide, Layout, Request, Slot, Value, checked_value
from gpevidence.parameters.defaults import coefficient_width, noise_prior, y_spread
from gpevidence.parameters.space import Prior


class Linear(Model["LinearFit"]):
    """Linear regression with normal noise.

    Args:
        X: The inputs, or None for a model with only an intercept.
        y: One observation for each row.
        intercept: Its starting value or Parameter, or False for none.
        slope: Likewise, for one slope a column.
        noise: Likewise, for the noise variance.
        prior: A `NormalGamma` on all three, in place of their own. The evidence is then exact.
    """

    def __init__(
        self,
        X: ArrayLike | None,
        y: ArrayLike,
        *,
        intercept: Value | bool = None,
        slope: Value = None,
        noise: Value = None,
        prior: NormalGamma | None = None,
    ) -> None:
        self._names = column_names(X)
        self.X = np.zeros((np.size(y), 0)) if X is None else as_inputs(X)
        self.y = as_row_values(y, "y", len(self.X), signed=True)
        self._fingerprint = Fingerprint.of(self.y)
        self._has_intercept = intercept is not False
        if X is None and not (self._has_intercept and len(self.y)):
            raise ValueError("X is None, so the model needs an intercept and at least one y.")
        data = _Regression(self.X, self.y, self._has_intercept)
        if not isinstance(prior, NormalGamma | None):
            raise TypeError(
                f"prior is {prior!r}. Give a NormalGamma, or a prior in each Parameter."
            )
        self._conjugate = None if prior is None else prior.sized(data.count)

        spread, (start, variance) = y_spread(self.y), data.least_squares()
        widths = coefficient_width(spread) / data.spreads
        requests = []
        if self._has_intercept:
            reach = math.hypot(coefficient_width(spread), *(widths * data.centre))
            guide = Guide.real(
                start[0], reach, prior=(float(self.y.mean()), coefficient_width(spread))
            )
            given = (
                None if intercept is True else checked_value(intercept, "intercept", positive=False)
            )
            requests.append(Request("intercept", given, guide))
        if X is not None:
            slopes, widths = start[self._has_intercept :].squeeze()[()], widths.squeeze()[()]
            guide = Guide.real(slopes, widths, prior=(0.0, widths))
            requests.append(Request("slope", checked_value(slope, "slope", positive=False), guide))
        least = (1e-14 * np.abs(self.y).max()) ** 2 or 1e-28
        meanings = ("the line fits exactly", "y is all noise")
        variance = max(variance, least)
        guide = Guide(
            variance,
            (variance / 3, 3 * variance),
            (least, 1e12 * spread**2),
            meanings=meanings,
            prior=noise_prior(spread),
        )
        self._layout = Layout([*requests, Request("noise", checked_value(noise, "noise"), guide)])
        for slot in self._layout.slots:
            if slot.ties or (prior is not None and not slot.plain):
                raise ValueError(
                    f"{slot.name} is tied, or has its own prior, bounds or fixed value beside a "
                    "NormalGamma prior. Give each parameter one prior."
                )
        self._data = data
        self._objective = _Objective(data, self._conjugate)

    def _likelihood(self, given: Array) -> "_Objective":
        return self._objective

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        return (
            Plan([Rung(lambda near: self._objective, 0, 1)], 1e-12)
            if self._layout.free.any()
            else None
        )

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> "LinearFit":
        likelihood = float(self._data.log_likelihoods(values[None])[0])
        return LinearFit(
            self, values, likelihood, found, self._objective(values).value - likelihood
        )

    def _integrand(self, widen: bool) -> Integrand:
        return (_Centred if self._conjugate is None else _NonCentred)(self, widen)

    def _title(self) -> str:
        rows, columns = self.X.shape
        return f"Linear model on {describe_shape(rows, columns)}"

    def _entry_names(self, slot: Slot) -> list[str]:
        return list(self._names) if self._names and slot.shape else super()._entry_names(slot)

    def _design(self, X: Any) -> Array:
        """With no columns, X says only how many rows are wanted."""
        width = self.X.shape[1]
        inputs = (
            as_queries(X, width, self._names) if width else np.zeros((len(np.atleast_1d(X)), 0))
        )
        return np.column_stack([np.ones((len(inputs), int(self._has_intercept))), inputs])


class _Regression:
    """The data, reduced to a triangle F with FᵀF = [1 X y]ᵀ[1 X y].

    It is found from centred columns, so that an offset costs no digits.
    """

    def __init__(self, X: Array, y: Array, intercept: bool) -> None:
        table = np.column_stack([X, y])
        centre = table[0] + (table - table[0]).mean(axis=0)
        triangle = qr(table - centre, mode="r")[0][: table.shape[1]]
        factor = np.block(
            [[np.sqrt(len(y)) * np.r_[1.0, centre]], [np.zeros((len(triangle), 1)), triangle]]
        )
        self.factor, self.rows, self.centre = factor[:, 1 - intercept :], len(y), centre[:-1]
        self.count, self._intercept = X.shape[1] + intercept, intercept
        spreads = np.linalg.norm(factor[int(intercept) :, 1:-1], axis=0) / np.sqrt(len(y))
        self.spreads = np.where(
            spreads > 0, spreads, np.where(self.centre, np.abs(self.centre), 1.0)
        )

    def least_squares(self) -> tuple[Array, float]:
        """The shortest solution in standard units, and its mean squared residual."""
        first = int(self._intercept)
        slopes = np.linalg.lstsq(
            self.factor[first:, first:-1] / self.spreads, self.factor[first:, -1]
        )[0]
        slopes = slopes / self.spreads
        top = self.factor[0]
        solution = np.r_[(top[-1] - top[1:-1] @ slopes) / top[0], slopes] if first else slopes
        return solution, float(np.sum(self.misfits(solution) ** 2)) / self.rows

    def misfits(self, coefficients: Array) -> Array:
        return self.factor[:, -1] - coefficients @ self.factor[:, :-1].T

    def log_likelihoods(self, values: Array) -> Array:
        misfits, noise = self.misfits(values[:, :-1]), values[:, -1]
        return -0.5 * (np.vecdot(misfits, misfits) / noise + self.rows * np.log(2 * np.pi * noise))


class _Objective:
    """The likelihood, times the joint prior if there is one, with its Fisher information."""

    def __init__(self, data: _Regression, prior: Conjugate | None = None) -> None:
        self._data, self._prior, self.solved = data, prior, np.zeros(data.count + 1, bool)

    def information(self, noise: float) -> Array:
        design = self._data.factor[:, :-1]
        root = design if self._prior is None else np.vstack([design, self._prior.root])
        return root / np.sqrt(noise)

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        data, noise = self._data, values[-1]
        misfits = data.misfits(values[:-1])
        value = float(data.log_likelihoods(values[None])[0])
        gradient = (
            np.r_[misfits @ data.factor[:, :-1], (misfits @ misfits / noise - data.rows) / 2]
            / noise
        )
        weight = data.rows / 2
        if self._prior is not None:
            log_prior, in_coefficients, in_noise = self._prior.log_density(values[:-1], noise)
            value, gradient, weight = (
                value + log_prior,
                gradient + np.r_[in_coefficients, in_noise],
                weight + self._prior.shape,
            )

        def with_stretch(stretch: Array, curvature: bool) -> tuple[Array, Array]:
            root, fisher = self.information(noise) * stretch[:-1], np.zeros((len(values),) * 2)
            fisher[:-1, :-1], fisher[-1, -1] = root.T @ root, weight * (stretch[-1] / noise) ** 2
            return gradient * stretch, fisher

        return LogLikelihood(value, values, with_stretch, 1e-15 * abs(value))


class LinearFit(Fit):
    """What `Linear.fit` and `Linear.condition` return."""

    model: Linear

    @cached_property
    def _root(self) -> Array:
        """R with RRᵀ the covariance of the coefficients, given the noise."""
        layout, free = self._layout, self._layout.free[:-1]
        bend = -layout.prior_slopes(self._values, np.ones(layout.size))[1][:-1].clip(max=0)
        stacked = np.vstack(
            [self.model._objective.information(self._values[-1]), np.diag(np.sqrt(bend))]
        )
        sizes = np.linalg.norm(stacked, axis=0).clip(min=1e-300)
        root = np.zeros((len(free), len(stacked)))
        root[free] = np.linalg.pinv((stacked / sizes)[:, free], rtol=1e-14) / sizes[free, None]
        return root

    def predict(self, X: ArrayLike) -> Prediction:
        """The distribution at new inputs, with the uncertainty of the coefficients."""
        design = self.model._design(X)
        errors = design @ self._root
        return Prediction(design @ self._values[:-1], np.vecdot(errors, errors), self._values[-1])

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        if self.model._conjugate is not None:
            yield "The prior is normal-gamma."


class _LinearIntegrand(Integrand):
    prediction_draws, fewest_draws, max_calls = 2000, 2048, 8_000_000
    survey_draws = 512

    def __init__(self, model: Linear, widen: bool) -> None:
        self._model, self.batch = model, model._data.log_likelihoods
        super().__init__(model._layout, _Objective(model._data), widen)

    def predict(self, sampled: Array, X: Any, **options: Any) -> list[Prediction]:
        design = self._model._design(X, **options)
        nothing = np.zeros(len(design))
        return [
            Prediction(design @ values[:-1], nothing, values[-1]) for values in self.full(sampled)
        ]


class _Centred(_LinearIntegrand):
    """Independent priors. A default one on the intercept is on the line's height at the mean of X,
    which no shift of X can change."""

    def __init__(self, model: Linear, widen: bool) -> None:
        super().__init__(model, widen)
        self._shift = np.zeros(model._layout.size)
        if "intercept" in model._layout and model._layout["intercept"].plain:
            self._shift[1:-1] = model._data.centre
        self.has_slopes = not self._shift.any()

    def defaults(self) -> dict[str, str]:
        suffix = {"intercept": ", at the mean of X" * bool(self._shift.any())}
        return {name: text + suffix.get(name, "") for name, text in super().defaults().items()}

    def full(self, sampled: Array) -> Array:
        full = super().full(sampled)
        full[:, 0] -= full @ self._shift
        return full

    def sampled(self, full: Array) -> Array:
        full = full.copy()
        full[:, 0] += full @ self._shift
        return super().sampled(full)


class _NonCentred(_LinearIntegrand):
    """Under a normal-gamma prior, standard normal deviates are sampled in place of coefficients."""

    has_slopes = False

    @property
    def _prior(self) -> Conjugate:
        assert self._model._conjugate is not None
        return self._model._conjugate

    def priors(self) -> list[Prior]:
        from scipy import stats

        noise = stats.invgamma(self._prior.shape, scale=self._prior.rate)
        return [Prior("coefficients", stats.norm(), self._prior.mean.shape), Prior("noise", noise)]

    def full(self, sampled: Array) -> Array:
        noise = sampled[:, -1]
        return np.column_stack([self._prior.coefficients(sampled[:, :-1], noise), noise])

    def sampled(self, full: Array) -> Array:
        return np.column_stack([self._prior.deviates(full[:, :-1], full[:, -1]), full[:, -1]])

    def closed_form(self, count: int, rng: np.random.Generator) -> tuple[float, Array]:
        data = self._model._data
        posterior = self._prior.updated(data.factor, data.rows)
        value = (
            posterior.log_normaliser
            - self._prior.log_normaliser
            - data.rows / 2 * math.log(2 * math.pi)
        )
        noise = posterior.rate / rng.gamma(posterior.shape, size=count)
        coefficients = posterior.coefficients(rng.standard_normal((count, data.count)), noise)
        return value, self.sampled(np.column_stack([coefficients, noise]))
