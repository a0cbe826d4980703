"""What is read from the rows before EM: first ways to share them out, and the least noise."""

import warnings
from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels.survey import standardised

_NEIGHBOURS = 10
# In plateaus, this share of the rows have the y of their nearest neighbour.
_MOST_PLATEAUS, _AGREEING, _ROWS_PAIRED, _TRACE = 6, 0.9, 1000, 1e-6


def divisions(X: Array, y: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Endless labels: by regions of X, by levels of y too, by branches, by local scatter, and
    by the nearest of some random planes."""
    from scipy.spatial import KDTree

    Z, z = standardised(X)[0], standardised(y[:, None])[0]
    yield _clusters(Z, count, rng)
    yield _clusters(np.column_stack([scaled := Z / np.sqrt(Z.shape[1]), 1.5 * z]), count, rng)
    near = KDTree(Z).query(Z, list(range(1, min(len(y), _NEIGHBOURS * count) + 1)))[1]
    yield np.mean(y[near] < y[:, None], axis=1) * count // 1
    scatter = np.log(z[near[:, :_NEIGHBOURS], 0].std(axis=1) + 1e-3)
    design = np.column_stack([np.ones(len(Z)), Z])
    while True:
        yield _clusters(np.column_stack([scaled, standardised(scatter[:, None])[0]]), count, rng)
        for _ in range(2):
            picks = rng.integers(len(Z), size=(count, design.shape[1] + 1))
            planes = np.linalg.pinv(design[picks]) @ z[picks]
            yield np.abs(design @ planes - z)[..., 0].argmin(axis=0)
        yield _clusters(Z, count, rng)


def least_noise(X: Array, y: Array) -> float:
    """That of y's rounding, or each expert could take one of its values and claim to have none.

    That claim is true if y has two values, or a few that lie in plateaus.
    """
    from scipy.spatial import KDTree

    levels = np.unique(y)
    if not 1 < len(levels) < len(y):
        return 0.0
    is_exact = len(levels) == 2
    if 2 < len(levels) <= _MOST_PLATEAUS:
        Z = standardised(X)[0]
        pairs = KDTree(Z).query(Z[:: 1 + len(y) // _ROWS_PAIRED], 2)[1]
        is_exact = np.mean(y[pairs[:, 0]] == y[pairs[:, 1]]) > _AGREEING
    return float(np.diff(levels).min() ** 2 * (_TRACE if is_exact else 1 / 12))


def _clusters(points: Array, count: int, rng: np.random.Generator) -> Array:
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # an empty cluster is an expert that is removed
        count = min(count, len(np.unique(points, axis=0)))
        return kmeans2(points, count, minit="++", rng=rng)[1]


def as_shares(labels: Array, count: int) -> Array:
    return 1.0 * (labels == np.arange(count)[:, None])
