"""Prediction through the inducing points."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas

from gpevidence.checks import Array, require_memory
from gpevidence.kernels import Pairs
from gpevidence.numerics.linalg import matmul
from gpevidence.solvers.base import Predictor
from gpevidence.solvers.inducing.basis import Basis


class InducingPredictor(Predictor):
    """Whitened, the points' values have the mean `beta`, and the precision root·rootᵀ."""

    def __init__(self, basis: Basis, beta: Array, root: Array, term: int | None) -> None:
        self._basis, self._root, self._weights = basis, root, basis.back(beta)
        self._kernel = basis.kernel if term is None else basis.kernel.parts[term]

    def _cross(self, X: Array) -> Array:
        return self._kernel.block(Pairs(X, self._basis.Z)).value

    def _white(self, cross: Array) -> tuple[Array, Array]:
        """Rows for what the points would explain if they were known, and for their own doubt."""
        known = self._basis.forward(cross.T)
        return known.T, blas.dtrsm(1.0, self._root, known, lower=1).T

    def means(self, X: Array) -> Array:
        return np.vstack(
            [matmul(self._cross(X[rows]), self._weights) for rows in self._basis.slices(len(X))]
        )

    def moments(self, X: Array) -> tuple[Array, Array]:
        means, variance = (
            np.empty((len(X), self._weights.shape[1])),
            np.array(self._kernel.diagonal(X)),
        )
        for rows in self._basis.slices(len(X)) if len(X) else ():
            cross = self._cross(X[rows])
            means[rows], (known, doubt) = matmul(cross, self._weights), self._white(cross)
            variance[rows] = (variance[rows] - np.vecdot(known, known)).clip(min=0) + np.vecdot(
                doubt, doubt
            )
        return means, variance

    def slopes(self, X: Array, columns: Sequence[int]) -> tuple[Array, Array]:
        cross = self._kernel.block(Pairs(X, self._basis.Z))
        known, doubt = self._white(cross.value)
        means = np.empty((len(X), len(columns), self._weights.shape[1]))
        explained = np.empty((len(X), len(columns)))
        for place, column in enumerate(columns):
            moved = cross.moved(column, 1.0, 0.0) + 0 * cross.value
            means[:, place], (more, less) = matmul(moved, self._weights), self._white(moved)
            explained[:, place] = 2 * (np.vecdot(known, more) - np.vecdot(doubt, less))
        return means, explained

    def covariance(self, X: Array) -> Array:
        require_memory(len(X), 8, "A full covariance")
        known, doubt = self._white(self._cross(X))
        prior = self._kernel.block(Pairs(X, X, same=True)).value
        return prior - matmul(known, known.T) + matmul(doubt, doubt.T)
