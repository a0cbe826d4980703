"""The gate: each expert's probability at each input.

A Gaussian gate, gₖ ∝ πₖ N(x | μₖ, Σₖ), is a softmax of quadratic features, so one fit serves both.
"""

from typing import NamedTuple, Self

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.descent import Descent
from gpevidence.inference.target import Evaluation
from gpevidence.kernels.survey import standardised
from gpevidence.numerics.linalg import matmul
from gpevidence.numerics.logs import log_sum

KINDS = ("softmax", "gaussian")
_MOST_COLUMNS_CORRELATED = 3
# Coefficients w cost ½ log(1 + |w|²/this). Where the experts do not overlap, that sharpens the gate
# until it hesitates over about one row, however many there are.
_GENTLE = 25.0


class Gate(NamedTuple):
    """`coefficients` has a row for each expert, on the features of standardised inputs."""

    kind: str
    centre: Array
    spread: Array
    coefficients: Array

    @classmethod
    def even(cls, kind: str, X: Array, count: int) -> Self:
        gate = cls(kind, X[0] + (X - X[0]).mean(axis=0), standardised(X)[1], np.zeros(0))
        return gate._replace(coefficients=np.zeros((count, gate.features(X[:1]).shape[1])))

    def features(self, X: Array) -> Array:
        Z = ((X - self.centre) / self.spread).clip(-1e6, 1e6)
        features, width = [np.ones(len(Z)), Z], Z.shape[1]
        if self.kind == "gaussian":
            is_full = width <= _MOST_COLUMNS_CORRELATED
            features += [Z[:, [i]] * Z[:, i : width if is_full else i + 1] for i in range(width)]
        return np.column_stack(features)

    def log_weights(self, X: Array) -> Array:
        """Of shape (experts, rows)."""
        return _log_softmax(self.coefficients, self.features(X))

    @property
    def penalty(self) -> float:
        return _penalty(self.coefficients)

    def fitted(self, X: Array, shares: Array, tolerance: float, steps: int) -> Self:
        """Improved from here, for the experts' shares of these rows."""
        if len(shares) == 1:
            return self._replace(coefficients=0 * self.coefficients)
        objective, start = _CrossEntropy(self.features(X), shares), self.coefficients.ravel()
        end = Descent(start).run(objective, tolerance, most_steps=steps).point
        return self._replace(coefficients=end.reshape(self.coefficients.shape))


def _log_softmax(coefficients: Array, features: Array) -> Array:
    scores = matmul(coefficients, features.T)
    return scores - log_sum(scores, axis=0)


def _penalty(coefficients: Array) -> float:
    return float(0.5 * np.log1p(np.vecdot(coefficients, coefficients) / _GENTLE).sum())


class _CrossEntropy:
    def __init__(self, features: Array, shares: Array) -> None:
        self._features, self._shares = features, shares
        size = len(shares) * features.shape[1]
        self.lower, self.upper, self.typical = np.outer([-np.inf, np.inf, np.nan], np.ones(size))

    def __call__(self, point: Array, rough: bool = False) -> Evaluation:
        features, w = self._features, point.reshape(len(self._shares), -1)
        logs = _log_softmax(w, features)

        def slopes() -> tuple[Array, Array]:
            gates, ridge = np.exp(logs), 1 / (_GENTLE + np.vecdot(w, w))[:, None]
            gradient = matmul(gates - self._shares, features) + ridge * w
            # A row that one expert owns outright adds no curvature.
            open_rows = np.flatnonzero(gates.max(axis=0) < 1 - 1e-6)
            pulls = gates[:, None, open_rows] * features[open_rows].T
            flat = pulls.reshape(len(point), -1)
            curvature = np.diag(np.repeat(ridge, w.shape[1])) - matmul(flat, flat.T)
            own = np.arange(len(w))
            curvature.reshape(*w.shape, *w.shape)[own, :, own] += pulls @ features[open_rows]
            return gradient.ravel(), curvature

        return Evaluation(_penalty(w) - float(np.sum(self._shares * logs)), point, slopes)
