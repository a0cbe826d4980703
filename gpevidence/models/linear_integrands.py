"""The evidence of linear regression, under independent priors and under the conjugate one."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import Integrand, Prediction
from gpevidence.models.normal_gamma import Conjugate
from gpevidence.models.regression import RegressionLikelihood
from gpevidence.parameters.space import Prior

if TYPE_CHECKING:
    from gpevidence.models.linear import Linear


class _LinearIntegrand(Integrand):
    prediction_draws, fewest_draws, max_calls = 2000, 2048, 8_000_000
    survey_draws = 512

    def __init__(self, model: "Linear", widen: bool) -> None:
        self._model, self.batch = model, model._data.log_likelihoods
        super().__init__(model._layout, RegressionLikelihood(model._data), widen)

    def predict(self, sampled: Array, X: Any, **options: Any) -> list[Prediction]:
        design = self._model._design(X, **options)
        nothing = np.zeros(len(design))
        return [
            Prediction(design @ values[:-1], nothing, values[-1]) for values in self.full(sampled)
        ]


class IndependentIntegrand(_LinearIntegrand):
    """Independent priors. A default one on the intercept is on the line's height at the mean of X,
    which no shift of X can change."""

    def __init__(self, model: "Linear", widen: bool) -> None:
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


class ConjugateIntegrand(_LinearIntegrand):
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
