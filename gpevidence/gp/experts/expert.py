"""One expert on its shares of the rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.fit import GPFit
from gpevidence.gp.model import GP
from gpevidence.gp.observations import Observations
from gpevidence.kernels import Kernel
from gpevidence.model import Mode, Plan
from gpevidence.models import Linear, LinearFit
from gpevidence.models.regression import Regression, least_variance
from gpevidence.parameters import Parameter
from gpevidence.solvers import choose_solver


class Line(NamedTuple):
    """The intercept, slopes and noise. The whole `fit` costs far more, so it waits for the end."""

    values: Array
    energy: float
    fit: Callable[[], LinearFit]


Expert = GPFit | Line


class _SharedGP(GP):
    """`floor` is its least noise, and its search may stop `slack` nats short of the peak."""

    _SHARED = True

    def __init__(self, floor: float, *given: Any, slack: float = 0.0, **options: Any) -> None:
        self._floor, self._slack = floor, slack
        super().__init__(*given, copies="keep", **options)

    def _observations(self, *given: Any) -> Observations:
        data = super()._observations(*given)
        data.noise_floor = self._floor
        return data

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        plan = super()._plan(mode, rng)
        return plan and plan._replace(tolerance=max(plan.tolerance, self._slack))


class _SharedLine(Linear):
    def __init__(self, shares: Array, *given: Any, **options: Any) -> None:
        self._shares = shares
        super().__init__(*given, **options)

    def _regression(self) -> Regression:
        return Regression(self.X, self.y, True, self._shares)


class Recipe(NamedTuple):
    """`kernel` is None for a line. `floor` is the least noise, and `options` are a GP's."""

    kernel: Kernel | None
    floor: float
    options: dict[str, Any]

    def fitted(
        self, X: Any, y: Array, shares: Array, start: Any, seed: int, slack: float
    ) -> Expert:
        """Its `energy` is minus its part of the objective. The shares are all above zero."""
        if self.kernel is None:
            data = Regression(X.values, y, True, shares)
            coefficients, variance = data.least_squares()
            values = np.append(coefficients, max(variance, self.floor, least_variance(y)))
            energy = -float(data.log_likelihoods(values[None])[0])
            return Line(values, energy, partial(self._line_fit, X, y, shares))
        model = _SharedGP(
            self.floor, X, y, self.kernel, weights=shares, slack=slack, **self.options
        )
        return model.fit(start, starts=None if start is None else 1, seed=seed, progress=False)

    def _line_fit(self, X: Any, y: Array, shares: Array) -> LinearFit:
        noise = Parameter(bounds=(self.floor, None)) if self.floor else None
        return _SharedLine(shares, X, y, noise=noise).condition()


def is_line(expert: Expert | LinearFit) -> bool:
    return not isinstance(expert, GPFit)


def parameter_count(expert: Expert) -> int:
    return len(expert.values) if isinstance(expert, Line) else int(expert._layout.free.sum())


def cost_is_linear(expert: Expert, X: Array) -> bool:
    """Whether it would be, on all these rows."""
    if isinstance(expert, Line):
        return True
    return choose_solver(expert.model._solver_option, X, expert.kernel).linear


def scores(expert: Expert, X: Array, y: Array, shares: Array | None = None) -> Array:
    """How well an expert explains each row: its log density, averaged over the function.

    Given its `shares`, it is instead that of a prediction from the other rows. That lets rows
    change hands far more freely, but need not raise the objective.
    """
    if isinstance(expert, Line):
        values = expert.values
        mean, variance, noise = values[0] + X @ values[1:-1], np.zeros(len(y)), values[-1]
    else:
        (mean, variance), noise = expert._given_the_mean(X), expert.parameters["noise"]
    if shares is not None:
        kept = (1 - variance * shares / noise).clip(min=1e-9)
        misfit, noise = (y - mean) / kept, noise + variance / kept
        return -0.5 * (misfit**2 / noise + np.log(2 * np.pi * noise))
    return -0.5 * (((y - mean) ** 2 + variance) / noise + np.log(2 * np.pi * noise))
