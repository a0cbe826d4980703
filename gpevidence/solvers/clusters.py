"""A stand-in for searches: clusters of neighbouring rows, taken as independent of one another.

It sees every row and every short lengthscale, at a small part of the exact cost.
"""

from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import Kernel
from gpevidence.solvers.base import Gradient, Linearisable, Whole
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.space import Space


class Clusters:
    def __init__(self, X: Array, kernel: Kernel, count: int) -> None:
        self._clusters = cluster_rows(X, kernel, count)
        self._parts = [Dense().prepare(np.asfortranarray(X[c]), kernel) for c in self._clusters]

    def trial(self, kernel: Kernel, noise: Array, rough: bool = False) -> Linearisable:
        each = zip(self._clusters, self._parts, strict=True)
        factors = [part.trial(kernel, noise[rows], rough) for rows, part in each]
        return _BlockDiagonal(self._clusters, factors)


def cluster_rows(X: Array, kernel: Kernel, count: int) -> list[Array]:
    return _split(Space(X).coordinates(kernel, X), np.arange(len(X)), count)


def _split(Z: Array, rows: Array, count: int) -> list[Array]:
    """Halve along the direction of greatest spread, again and again."""
    if count == 1:
        return [rows]
    centred = Z[rows] - Z[rows].mean(axis=0)
    along = centred[:, centred.std(axis=0).argmax()]
    for _ in range(3):
        direction = np.einsum("ij,i", centred, along)
        along = np.einsum("ij,j", centred, direction / (np.abs(direction).max() or 1))
    order, left = rows[along.argsort(kind="stable")], count // 2
    cut = len(rows) * left // count
    return _split(Z, order[:cut], left) + _split(Z, order[cut:], count - left)


class _BlockDiagonal(Whole):
    def __init__(self, clusters: list[Array], factors: list[Any]) -> None:
        self._each = list(zip(clusters, factors, strict=True))
        self._back = np.concatenate(clusters).argsort()
        self.logdet = sum(factor.logdet for factor in factors)
        self.rounding = sum(factor.rounding for factor in factors)
        self.rough = any(factor.rough for factor in factors)

    def solve(self, B: Array) -> Array:
        return np.concatenate([factor.solve(B[rows]) for rows, factor in self._each])[self._back]

    def pullback(self, B: Array, mixture: Array, *, directions: bool = False) -> Gradient:
        parts = [
            factor.pullback(B[rows], mixture, directions=directions) for rows, factor in self._each
        ]
        alpha, kernel, noise, pushed = zip(*parts, strict=True)
        joined = np.concatenate(pushed)[self._back] if directions else None
        alphas, noises = (np.concatenate(each)[self._back] for each in (alpha, noise))
        return Gradient(alphas, np.sum(kernel, axis=0), noises, joined)
