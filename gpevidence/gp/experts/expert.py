"""One expert on its shares of the rows."""

from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.fit import GPFit
from gpevidence.gp.model import GP
from gpevidence.gp.observations import Observations
from gpevidence.kernels import Kernel
from gpevidence.model import Mode, Plan
from gpevidence.models import Linear, LinearFit
from gpevidence.models.regression import Regression
from gpevidence.parameters import Parameter
from gpevidence.solvers import choose_solver

ExpertFit = GPFit | LinearFit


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
        self, X: Any, y: Array, shares: Array, start: ExpertFit | None, seed: int, slack: float
    ) -> ExpertFit:
        """Its `energy` is minus its part of the objective. The shares are all above zero."""
        if self.kernel is None:
            noise = Parameter(bounds=(self.floor, None)) if self.floor else None
            return _SharedLine(shares, X, y, noise=noise).condition()
        model = _SharedGP(
            self.floor, X, y, self.kernel, weights=shares, slack=slack, **self.options
        )
        return model.fit(start, starts=None if start is None else 1, seed=seed, progress=False)


def is_line(fit: ExpertFit) -> bool:
    return isinstance(fit, LinearFit)


def cost_is_linear(fit: ExpertFit, X: Array) -> bool:
    """Whether it would be, on all these rows."""
    if isinstance(fit, LinearFit):
        return True
    return choose_solver(fit.model._solver_option, X, fit.kernel).linear


def scores(fit: ExpertFit, X: Array, y: Array, shares: Array | None = None) -> Array:
    """How well an expert explains each row: its log density, averaged over the function.

    Given its `shares`, it is instead that of a prediction from the other rows. That lets rows
    change hands far more freely, but need not raise the objective.
    """
    noise = fit.parameters["noise"]
    if isinstance(fit, LinearFit):
        mean, variance = fit._values[0] + X @ fit._values[1:-1], np.zeros(len(y))
    else:
        mean, variance = fit._given_the_mean(X)
    if shares is not None:
        kept = (1 - variance * shares / noise).clip(min=1e-9)
        misfit, noise = (y - mean) / kept, noise + variance / kept
        return -0.5 * (misfit**2 / noise + np.log(2 * np.pi * noise))
    return -0.5 * (((y - mean) ** 2 + variance) / noise + np.log(2 * np.pi * noise))
