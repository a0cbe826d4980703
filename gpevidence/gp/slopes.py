"""The derivatives of a prediction in its inputs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import Pairs
from gpevidence.model import Prediction

if TYPE_CHECKING:
    from gpevidence.gp.fit import GPFit

_MOST_PAIRS, _MOST_ROWS = 1_000_000, 256


class Slopes:
    """What they need of one fit. They are 0 along a category."""

    def __init__(self, fit: "GPFit") -> None:
        self._fit, self._X = fit, fit._rows.X
        kinds = fit.model._data.table.kinds
        self._columns = [column for column, kind in enumerate(kinds) if kind.kind != "category"]
        self._basis = np.array([fit._trend.slopes(column) for column in range(len(kinds))])
        self._trend = fit._trend.change(self._basis, fit._solution.correction)
        self._even = all(node.is_even for node in fit.kernel.walk())
        self._height = int(np.clip(_MOST_PAIRS // self._X.size, 1, _MOST_ROWS))
        self._height = self._height if fit._solver.kind == "exact" else _MOST_ROWS

    def attach(self, prediction: Any, normal: Prediction, X: Array, mean_errors: Array) -> None:
        """Give a prediction its gradients. `normal` is the same before its warp is undone."""
        in_mean, in_variance = self._at(X, mean_errors)
        stds = (normal.moments(latent)[1][:, None] for latent in (False, True))
        pairs = [(in_mean, np.where(std > 0, 0.5 * in_variance / std, 0)) for std in stds]
        if prediction is not normal:
            pairs = [prediction.chained(*pair, bool(latent)) for latent, pair in enumerate(pairs)]
        prediction.mean_gradient, prediction.std_gradient = pairs[0]
        prediction.latent_std_gradient = pairs[1][1]

    def _at(self, X: Array, mean_errors: Array) -> tuple[Array, Array]:
        """Of the mean and of the variance, each of shape (rows, columns)."""
        if len(X) > self._height:
            batches = (slice(i, i + self._height) for i in range(0, len(X), self._height))
            parts = zip(*(self._at(X[some], mean_errors[some]) for some in batches), strict=True)
            in_mean, in_variance = map(np.concatenate, parts)
            return in_mean, in_variance
        fit, (count, width) = self._fit, X.shape
        means = np.zeros((count, width, self._basis.shape[1] + 1))
        explained = np.zeros((count, width))
        if count:
            found = fit._predictor.slopes(X, self._columns) or self._from_all_rows(X)
            means[:, self._columns], explained[:, self._columns] = found
        errors = (self._basis - means[..., 1:]) @ fit._mean_root
        in_mean = self._trend + means[..., 0]
        in_variance = 2 * np.vecdot(errors, mean_errors[:, None]) - explained
        if not self._even:
            own = fit.kernel.block(Pairs(X[:, None], X[:, None], same=True))
            for column in self._columns:
                in_variance[:, column] += np.ravel(own.moved(column, 1.0, 1.0))
        for column in self._columns if fit.model._structure.functions else ():
            step = 1e-7 * (np.ptp(self._X[:, column]) or 1.0) * np.eye(width)[column]
            rise = fit._functions(X + step) - fit._functions(X - step)
            in_mean[:, column] += rise / ((X + step) - (X - step))[:, column]
        return in_mean, in_variance

    def _from_all_rows(self, X: Array) -> tuple[Array, Array]:
        """As `Predictor.slopes`."""
        fit, moved = self._fit, np.empty((len(X), len(self._columns), len(self._X)))
        cross = fit.kernel.block(Pairs(X, self._X))
        for place, column in enumerate(self._columns):
            moved[:, place] = cross.moved(column, 1.0, 0.0)
        weights = fit._solution.factor.solve(cross.value.T).T
        return moved @ fit._solved, 2 * np.vecdot(moved, weights[:, None])
