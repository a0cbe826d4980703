"""Inducing points, chosen greedily: each is an input that those before it explain least."""

import numpy as np
from scipy.linalg import blas, lapack

from gpevidence.checks import Array
from gpevidence.kernels import Kernel, Pairs
from gpevidence.numerics.linalg import matmul

_CANDIDATES_PER_POINT, _FEWEST_CANDIDATES = 8, 4096
_BATCH = 256
# A point is taken if it has this share of the largest variance that is left, so that many can be
# taken at once, by matrix products.
_GREED = 0.5
_EXPLAINED = 1e-12


def smooth_diagonal(kernel: Kernel, X: Array) -> Array:
    """Without any white noise, which no other point could explain."""
    return kernel.block(Pairs(X[:, None], X[:, None])).value[:, 0, 0]


def greedy_points(X: Array, kernel: Kernel, count: int, enough: float = 0.0) -> Array:
    """By pivoted Cholesky on a sample of rows, until `enough` is the share of variance left."""
    rng = np.random.default_rng(0)
    if len(X) > (most := max(_CANDIDATES_PER_POINT * count, _FEWEST_CANDIDATES)):
        extremes = np.r_[X.argmin(axis=0), X.argmax(axis=0)]
        X = X[np.union1d(rng.choice(len(X), most, replace=False), extremes)]
    left, count = np.array(smooth_diagonal(kernel, X)), min(count, len(X))
    size, floor = left.mean() or 1.0, _EXPLAINED * left.max()
    L, chosen = np.empty((count, len(X))), np.zeros(0, int)
    while (
        (done := len(chosen)) < count
        and (top := left.max()) > floor
        and left.mean() > enough * size
    ):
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
