"""What is read from the rows before EM: first ways to share them out, and the least noise."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels.survey import standardised

_NEIGHBOURS, _MOST_STRAYS, _MOST_ROWS_JOINED = 10, 4, 1500
_PLANES_TRIED, _CLOSE = (60, 5), 0.05
# In plateaus, this share of the rows have the y of their nearest neighbour.
_MOST_PLATEAUS, _AGREEING, _ROWS_PAIRED, _TRACE = 6, 0.9, 1000, 1e-6


class Division(NamedTuple):
    """An expert for each row. Across `sharp` boundaries, rows should not leak at first."""

    labels: Array
    sharp: bool = False


def divisions(X: Array, y: Array, count: int, rng: np.random.Generator) -> Iterator[Division]:
    """Endlessly: by regions of X, by levels of y too, by jumps, by branches, by local scatter, and
    by the nearest of some random planes."""
    from scipy.spatial import KDTree

    Z, z = standardised(X)[0], standardised(y[:, None])[0]
    scaled = Z / np.sqrt(Z.shape[1])
    yield Division(clusters(Z, count, rng))
    yield Division(clusters(np.column_stack([scaled, 1.5 * z]), count, rng))
    if _MOST_STRAYS < len(y) <= _MOST_ROWS_JOINED:
        yield Division(_between_jumps(Z, y, count), sharp=True)
    near = KDTree(Z).query(Z, list(range(1, min(len(y), _NEIGHBOURS * count) + 1)))[1]
    yield Division(np.mean(y[near] < y[:, None], axis=1) * count // 1)
    scatter = standardised(np.log(z[near[:, :_NEIGHBOURS]].std(axis=1) + 1e-3))[0]
    while True:
        yield Division(clusters(np.column_stack([scaled, scatter]), count, rng))
        for tries in _PLANES_TRIED:
            yield Division(_nearest_planes(Z, z, count, tries, rng))
        yield Division(clusters(Z, count, rng))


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


def clusters(points: Array, count: int, rng: np.random.Generator) -> Array:
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # an empty cluster is an expert that is removed
        count = min(count, len(np.unique(points, axis=0)))
        return kmeans2(points, count, minit="++", rng=rng)[1]


def _nearest_planes(Z: Array, z: Array, count: int, tries: int, rng: np.random.Generator) -> Array:
    """Each is the one, of so many through a few rows, that most rows lie close to."""
    design, gaps = np.column_stack([np.ones(len(Z)), Z]), [np.full(len(Z), np.inf)]
    for _ in range(count):
        picks = rng.integers(len(Z), size=(tries, design.shape[1] + 1))
        own = np.abs(design @ (np.linalg.pinv(design[picks]) @ z[picks]) - z)[..., 0]
        costs = np.log(np.minimum(own, np.min(gaps, axis=0)) + _CLOSE).sum(axis=1)
        gaps.append(own[costs.argmin()])
    return np.argmin(gaps[1:], axis=0)


def _between_jumps(Z: Array, y: Array, count: int) -> Array:
    """Neighbours are joined, least difference in y first, until so many pieces and strays are left.

    Those of a spanning tree are enough on one column, and keep the graph whole on more.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial.distance import pdist, squareform

    distances = 1 + squareform(pdist(Z))  # a graph has no edges of length 0
    reach = np.sort(distances)[:, min(3 * Z.shape[1] - 3, _NEIGHBOURS, len(y) - 1)]
    near = (minimum_spanning_tree(distances).toarray() > 0) | (distances <= reach)
    apart = ~squareform(near | near.T, checks=False)
    tree = linkage(pdist(y[:, None]) + np.ptp(y) * apart, "single")
    sizes = np.r_[np.ones(len(y)), tree[:, 3]][tree[:, :2].astype(int)]
    jumps = tree[sizes.min(axis=1) > _MOST_STRAYS, 2][1 - count :]
    labels = fcluster(tree, 0.999 * jumps.min(initial=np.inf), "distance")
    kept = np.isin(labels, np.argsort(-np.bincount(labels), kind="stable")[:count])
    return np.unique(labels[kept], return_inverse=True)[1][distances[kept].argmin(axis=0)]


def as_shares(labels: Array, count: int) -> Array:
    return 1.0 * (labels == np.arange(count)[:, None])
