"""First ways to share the rows out among the experts."""

import warnings
from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels.survey import standardised

_NEIGHBOURS = 10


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


def _clusters(points: Array, count: int, rng: np.random.Generator) -> Array:
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # an empty cluster is an expert that is removed
        count = min(count, len(np.unique(points, axis=0)))
        return kmeans2(points, count, minit="++", rng=rng)[1]


def as_shares(labels: Array, count: int) -> Array:
    return 1.0 * (labels == np.arange(count)[:, None])
