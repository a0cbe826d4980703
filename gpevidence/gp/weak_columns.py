"""Effects along a column, or along two together, that are too weak for a subsample to see.

It lets their lengthscales grow until more rows no longer pull them back, or onto a lower peak where
the effect passes for a straight line or for noise. The residuals of many rows still show it.
"""

from collections.abc import Iterable

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.linalg import matmul

_BINS, _WAVES_PAIRED = 128, 4
# Cosines over a column's ranks, from the slowest, with a row for each bin.
_WAVES = np.cos(np.pi / _BINS * np.outer(np.arange(_BINS) + 0.5, np.arange(1, _BINS // 2)))
# In standard deviations of a χ² on many degrees of freedom. On one, it is passed once in 500.
_SIGNIFICANT = 6.0
# In spreads of the column, the lengthscale that suits the slowest wave.
_SLOWEST = 12.0


def lengthscales_shown(X: Array, columns: list[int], parts: Iterable[tuple[Array, Array]]) -> Array:
    """For each of these columns, that of the residuals along it: infinite if they show none.

    Each part is some near rows of X, and K⁻¹ times their residuals.
    """
    some = np.sort(X[:: len(X) // 4096 + 1, columns], axis=0)
    edges, alone = some[np.arange(1, _BINS) * len(some) // _BINS].T, []
    paired = np.zeros((2, *[_WAVES_PAIRED * len(columns)] * 2))
    for inputs, alpha in parts:
        bins = [own.searchsorted(x) for own, x in zip(edges, inputs.T[columns], strict=True)]
        alone.append([_projected(own, alpha) for own in bins])
        slow = np.hstack([_WAVES[own, :_WAVES_PAIRED] for own in bins])
        paired += [matmul(slow.T**power * alpha**power, slow**power) for power in (1, 2)]
    if not alone:
        return np.full(len(columns), np.inf)
    waves = np.array([_waves_seen(*own) for own in np.transpose(alone, (1, 2, 0, 3))])
    waves = np.maximum(waves, _WAVES_PAIRED * _interacts(*paired))
    return np.where(waves > 0, _SLOWEST * some.std(axis=0) / waves.clip(min=1), np.inf)


def _projected(bins: Array, alpha: Array) -> tuple[Array, Array]:
    """The residuals' product with each wave, and its variance were they independent."""
    sums, squares = (np.bincount(bins, each, _BINS) for each in (alpha, alpha**2))
    return sums @ _WAVES, squares @ _WAVES**2 + 1e-300


def _waves_seen(products: Array, variances: Array) -> int:
    """How many of the slowest best show an effect: one for all the parts, or one for each."""
    counts = np.arange(1, products.shape[1] + 1)
    shared = products.sum(axis=0) ** 2 / variances.sum(axis=0) - 1
    own = (products**2 / variances - 1).sum(axis=0) / np.sqrt(len(products))
    scores = np.maximum(shared.cumsum(), own.cumsum()) / np.sqrt(2 * counts)
    return int(counts[scores.argmax()]) if scores.max() > _SIGNIFICANT else 0


def _interacts(products: Array, variances: Array) -> Array:
    """Whether each column's slowest waves, times those of another, show an effect."""
    columns = len(products) // _WAVES_PAIRED
    excess = (products**2 / (variances + 1e-300) - 1).reshape(columns, _WAVES_PAIRED, columns, -1)
    scores = excess.sum(axis=(1, 3)) / (np.sqrt(2) * _WAVES_PAIRED)
    np.fill_diagonal(scores, 0)
    return scores.max(axis=1) > _SIGNIFICANT
