"""Bayesian linear regression: y = intercept + X·slope + noise."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, as_inputs, as_queries, as_row_values, column_names, name_of
from gpevidence.checks.wording import describe_shape
from gpevidence.inference.search import Search
from gpevidence.model import (
    Fingerprint,
    Fit,
    Integrand,
    Mode,
    Model,
    Plan,
    Prediction,
)
from gpevidence.models.linear_integrands import ConjugateIntegrand, IndependentIntegrand
from gpevidence.models.normal_gamma import NormalGamma
from gpevidence.models.regression import Regression, RegressionLikelihood, least_variance
from gpevidence.parameters import Guide, Layout, Request, Slot, Value, checked_value
from gpevidence.parameters.defaults import coefficient_width, noise_prior, y_spread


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
        self._names, self._y_names = column_names(X), (name_of(y),)
        self.X = np.zeros((np.size(y), 0)) if X is None else as_inputs(X)
        self.y = as_row_values(y, "y", len(self.X), signed=True)
        self._fingerprint = Fingerprint.of(self.y)
        self._has_intercept = intercept is not False
        if X is None and not (self._has_intercept and len(self.y)):
            raise ValueError("X is None, so the model needs an intercept and at least one y.")
        data = self._regression()
        if not isinstance(prior, NormalGamma | None):
            raise TypeError(
                f"prior is {prior!r}. Give a NormalGamma, or a prior in each Parameter."
            )
        self._prior, self._conjugate = prior, None if prior is None else prior.sized(data.count)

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
        least = least_variance(self.y)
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
        self._objective = RegressionLikelihood(data, self._conjugate)

    def _regression(self) -> Regression:
        return Regression(self.X, self.y, self._has_intercept)

    def _likelihood(self, given: Array) -> RegressionLikelihood:
        return self._objective

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        return Plan.one_descent(self._objective, self._layout, 1e-12)

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> "LinearFit":
        likelihood = float(self._data.log_likelihoods(values[None])[0])
        return LinearFit(
            self, values, likelihood, found, self._objective(values).value - likelihood
        )

    def _integrand(self, widen: bool) -> Integrand:
        kind = IndependentIntegrand if self._conjugate is None else ConjugateIntegrand
        return kind(self, widen)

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
        return np.transpose(np.linalg.qr(root.T, mode="r"))

    def predict(self, X: ArrayLike) -> Prediction:
        """The distribution at new inputs, with the uncertainty of the coefficients."""
        design = self.model._design(X)
        errors = design @ self._root
        return Prediction(design @ self._values[:-1], np.vecdot(errors, errors), self._values[-1])

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        if self.model._conjugate is not None:
            yield "The prior is normal-gamma."
