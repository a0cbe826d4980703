"""Inducing points, chosen greedily: each is an input that those before it explain least."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from gpevidence.checks import Array
from gpevidence.kernels import Kernel, Pairs
from gpevidence.kernels.survey import standardised
from gpevidence.numerics.linalg import matmul, slices
from gpevidence.numerics.parallel import threaded_map

_CANDIDATES_PER_POINT, _FEWEST_CANDIDATES = 8, 4096
# One in so many is a lonely row, by distances that may be this share too long.
_LONELY_SHARE, _SLACK = 4, 3.0
# Spare points leave a search room to move, toward what the present values do not show.
_SPARE_SHARE, _FEWEST_SPARE = 4, 80
_BATCH, _QUERIES_AT_ONCE = 256, 8192
# A point is taken if it has this share of the largest variance that is left, so that many can be
# taken at once, by matrix products.
_GREED = 0.5
_EXPLAINED = 1e-12


def smooth_diagonal(kernel: Kernel, X: Array) -> Array:
    """Without any white noise, which no other point could explain."""
    return kernel.block(Pairs(X[:, None], X[:, None])).value[:, 0, 0]


class Candidates(NamedTuple):
    """Inputs to choose so many points from: a sample, and the `lonely` rows farthest from it."""

    X: Array
    lonely: Array

    @classmethod
    def of(cls, X: Array, count: int) -> "Candidates":
        from scipy.spatial import KDTree

        most = max(_CANDIDATES_PER_POINT * count, _FEWEST_CANDIDATES)
        if len(X) <= most:
            return cls(X, X[:0])
        few = most // _LONELY_SHARE
        sample = np.random.default_rng(0).choice(len(X), most - few, replace=False)
        # Rounded, so that the units of X cannot break a tie.
        Z = standardised(X)[0].astype(np.float32)
        tree = KDTree(np.unique(Z[sample], axis=0))
        pieces = [Z[rows] for rows in slices(0, len(Z), _QUERIES_AT_ONCE)]
        gaps = np.concatenate(threaded_map(lambda own: tree.query(own, eps=_SLACK)[0], pieces))
        lonely = np.argpartition(-gaps, few)[:few]
        return cls(X[np.union1d(sample, lonely)], X[lonely])


def greedy_points(X: Array, kernel: Kernel, count: int, enough: float = 0.0) -> Array:
    """By pivoted Cholesky, until `enough` is the share of variance left, and then some more."""
    rng = np.random.default_rng(0)
    left, count = np.array(smooth_diagonal(kernel, X)), min(count, len(X))
    size, floor = left.mean() or 1.0, _EXPLAINED * left.max()
    L, chosen = np.empty((count, len(X))), np.zeros(0, int)
    while (done := len(chosen)) < count and (top := left.max()) > floor:
        if left.mean() <= enough * size:
            count, enough = min(count, done + max(done // _SPARE_SHARE, _FEWEST_SPARE)), -np.inf
        # Rounded, so that the units of X cannot break a tie.
        keen = rng.permutation(np.flatnonzero((left / top).astype(np.float32) >= _GREED))[:_BATCH]
        known = L[:done, keen]
        rest = kernel.block(Pairs(X[keen], X[keen])).value - matmul(known.T, known)
        rest[np.diag_indices(len(keen))] *= 1 + 1e-9 * np.linspace(1, 0, len(keen))
        root, pivots, rank, _ = lapack.dpstrf(rest, tol=0.99 * _GREED * top, lower=True)
        taken = pivots[: min(max(rank, 1), count - done)] - 1
        rows = kernel.block(Pairs(X[keen[taken]], X)).value - matmul(known[:, taken].T, L[:done])
        rows = blas.dtrsm(
            1.0, root[: len(taken), : len(taken)], rows.T, side=1, lower=1, trans_a=1
        ).T
        L[done : done + len(taken)], chosen = rows, np.r_[chosen, keen[taken]]
        left -= np.square(rows).sum(axis=0)
        left[chosen] = 0
    return X[chosen if len(chosen) else [0]]
