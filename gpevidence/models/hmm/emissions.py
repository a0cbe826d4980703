"""The distribution of an observation given its state.

Covariates and random effects add a `shift` to the mean, the log rate or the log odds. Arrays have
the axes (states, lanes, rows), where a lane is one set of parameters or of random effects.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.hmm.panel import Panel

Point = Mapping[str, Array]
Total = Callable[[Array], Array]

_LARGE_COUNT = 1e4


class Emission(ABC):
    """`level` names the parameter that tells the states apart."""

    level: str

    def constant(self, y: Array, trials: Array) -> Array:
        return np.zeros(len(y))

    @abstractmethod
    def location(self, level: Array) -> Array:
        """A number for each state, on the scale of the shift."""

    @abstractmethod
    def log_density(self, point: Point, panel: Panel, shift: Any) -> Array:
        """Without the `constant`."""

    @abstractmethod
    def scores(
        self, point: Point, panel: Panel, shift: Any, weights: Array, total: Total
    ) -> tuple[Array, dict[str, Array]]:
        """Weighted slopes of the log density: in each row's shift, and the `total` of those in each
        parameter, or in its log if it is positive."""


class Scalar(Emission):
    """Its level is one number, about which one observation can say any amount."""

    @abstractmethod
    def information(self, point: Point, panel: Panel, shift: Any) -> tuple[Array, Any]:
        """Fisher's, about each row's shift, and the factor from that to each state's level."""


class Gaussian(Scalar):
    level = "mean"

    def information(self, point: Point, panel: Panel, shift: Any) -> tuple[Array, Any]:
        return 1 / point["noise"], 1.0

    def location(self, level: Array) -> Array:
        return level

    def log_density(self, point: Point, panel: Panel, shift: Any) -> Array:
        result = np.square(panel.y - (point["mean"] + shift))
        result *= -0.5 / point["noise"]
        result -= 0.5 * np.log(2 * np.pi * point["noise"])
        return result

    def scores(
        self, point: Point, panel: Panel, shift: Any, weights: Array, total: Total
    ) -> tuple[Array, dict[str, Array]]:
        residual = panel.y - (point["mean"] + shift)
        pull = weights * residual / point["noise"]
        return pull, {"mean": total(pull), "noise": 0.5 * total(pull * residual - weights)}


class Poisson(Scalar):
    """Large counts are taken relative to a rate of y, or terms of size y log y would cancel."""

    level = "rate"

    def information(self, point: Point, panel: Panel, shift: Any) -> tuple[Array, Any]:
        return (point["rate"] * np.exp(shift)).clip(max=1e300), 1.0

    def constant(self, y: Array, trials: Array) -> Array:
        from scipy.special import gammaln

        large = y.clip(min=_LARGE_COUNT)
        stirling = -0.5 * np.log(2 * np.pi * large) - 1 / (12 * large)
        return np.where(y > _LARGE_COUNT, stirling, -gammaln(y + 1))

    def location(self, level: Array) -> Array:
        return np.log(level)

    def log_density(self, point: Point, panel: Panel, shift: Any) -> Array:
        log_rate = np.log(point["rate"]) + shift
        logs = panel.y * log_rate - np.exp(log_rate)
        if (large := panel.y > _LARGE_COUNT).any():
            excess = np.log(point["rate"] / panel.y.clip(min=1)) + shift
            return np.where(large, panel.y * (excess - np.expm1(excess)), logs)
        return logs

    def scores(
        self, point: Point, panel: Panel, shift: Any, weights: Array, total: Total
    ) -> tuple[Array, dict[str, Array]]:
        pull = weights * (panel.y - (point["rate"] * np.exp(shift)).clip(max=1e300))
        return pull, {"rate": total(pull)}


class Binomial(Scalar):
    level = "probability"

    def information(self, point: Point, panel: Panel, shift: Any) -> tuple[Array, Any]:
        base = point["probability"]
        odds = np.exp(-np.abs(self.location(base) + shift))
        return panel.trials * (odds / (1 + odds) ** 2), (1 - base[:, 0, 0]) ** -2

    def constant(self, y: Array, trials: Array) -> Array:
        from scipy.special import gammaln

        return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)

    def location(self, level: Array) -> Array:
        return np.log(level) - np.log1p(-level)

    def log_density(self, point: Point, panel: Panel, shift: Any) -> Array:
        logit = self.location(point["probability"]) + shift
        softplus = np.maximum(logit, 0) + np.log1p(np.exp(-np.abs(logit)))
        return panel.y * logit - panel.trials * softplus

    def scores(
        self, point: Point, panel: Panel, shift: Any, weights: Array, total: Total
    ) -> tuple[Array, dict[str, Array]]:
        base = point["probability"]
        pull = weights * (panel.y - panel.trials / (1 + np.exp(-self.location(base) - shift)))
        return pull, {"probability": total(pull) / (1 - base[:, 0])}


class Categorical(Emission):
    """The shift adds to the log odds of each category against the one before it."""

    level = "probability"

    def location(self, level: Array) -> Array:
        return level @ np.arange(level.shape[-1])

    def _log_shifted(self, base: Array, shift: Array) -> Array:
        logs = np.log(base) + np.arange(base.shape[1])[:, None, None] * shift[:, None]
        logs -= logs.max(axis=1, keepdims=True)
        return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))

    def log_density(self, point: Point, panel: Panel, shift: Any) -> Array:
        base, y = point["probability"], panel.y.astype(np.intp)
        logs = self._log_shifted(base, shift) if np.ndim(shift) else np.log(base)
        if logs.shape[-1] == 1:
            return logs[..., 0].mT.take(y, axis=-1)
        return np.take_along_axis(logs, y[None, None, None], 1)[:, 0]

    def scores(
        self, point: Point, panel: Panel, shift: Any, weights: Array, total: Total
    ) -> tuple[Array, dict[str, Array]]:
        base = point["probability"]
        ranks = np.arange(base.shape[1])
        counts = np.stack([total(weights * (panel.y == rank)) for rank in ranks], axis=1)
        if not np.ndim(shift):
            return weights, {"probability": counts - base[:, :, 0] * counts.sum(1, keepdims=True)}
        expected = np.exp(self._log_shifted(base, shift)) * weights[:, None]
        pull = weights * panel.y - np.einsum("c,kcqt->kqt", ranks, expected)
        return pull, {"probability": counts - total(expected)}


EMISSIONS = {
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "binomial": Binomial(),
    "categorical": Categorical(),
}
