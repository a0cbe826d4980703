"""The derivatives of a prediction in its inputs."""

from typing import TYPE_CHECKING

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import Pairs
from gpevidence.numerics.linalg import matmul

if TYPE_CHECKING:
    from gpevidence.gp.fit import GPFit

_MOST_PAIRS, _MOST_ROWS = 1_000_000, 256


def input_slopes(fit: "GPFit", X: Array, mean_errors: Array) -> tuple[Array, Array]:
    """Of the mean and of the variance, before any warp is undone. They are 0 along a category."""
    rows, table, solved = fit._rows, fit.model._data.table, fit._solved
    in_mean, in_variance = np.zeros((2, *X.shape))
    columns = [column for column, kind in enumerate(table.kinds) if kind.kind != "category"]
    height = int(np.clip(_MOST_PAIRS // len(rows.y), 1, _MOST_ROWS))
    for some in (slice(first, first + height) for first in range(0, len(X), height)):
        cross = fit.kernel.block(Pairs(X[some], rows.X))
        own = fit.kernel.block(Pairs(X[some, None], X[some, None], same=True))
        weights = fit._solution.factor.solve(cross.value.T).T
        for column in columns:
            moved, basis = cross.moved(column, 1.0, 0.0) + 0 * weights, fit._trend.slopes(column)
            means = matmul(moved, solved)
            errors = fit._mean_errors(basis, means)
            in_mean[some, column] = fit._trend.change(basis, fit._solution.correction) + means[:, 0]
            in_variance[some, column] = np.ravel(own.moved(column, 1.0, 1.0)) + 2 * (
                np.vecdot(mean_errors[some], errors) - np.vecdot(moved, weights)
            )
    for column in columns if fit.model._structure.functions else ():
        step = 1e-7 * (np.ptp(rows.X[:, column]) or 1.0) * np.eye(X.shape[1])[column]
        rise = fit._functions(X + step) - fit._functions(X - step)
        in_mean[:, column] += rise / ((X + step) - (X - step))[:, column]
    return in_mean, in_variance
