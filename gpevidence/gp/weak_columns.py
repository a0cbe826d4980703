"""Columns whose effect is too weak for a subsample to see.

It lets their lengthscales grow until more rows no longer pull them back, or onto a lower peak where
the effect passes for a straight line. The residuals of many rows still show it.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.rivals import free_lengthscales
from gpevidence.kernels.binding import Binding
from gpevidence.solvers import Linearisable

_BINS = 128
# Cosines over a column's ranks, from the slowest, with a row for each bin.
_WAVES = np.cos(np.pi / _BINS * np.outer(np.arange(_BINS) + 0.5, np.arange(1, _BINS // 2)))
# In standard deviations of a χ² on many degrees of freedom. On one, it is passed once in 500.
_SIGNIFICANT = 6.0
# In spreads of the column: a longer lengthscale is suspect, and the slowest wave is given this one.
_SUSPECT, _SLOWEST = 10.0, 12.0


def restored(
    structure: Structure,
    binding: Binding,
    X: Array,
    best: Array,
    parts: Iterable[MarginalLikelihood[Linearisable]],
) -> list[Array]:
    """A start that sees each such column, if the residuals of these parts of X show any."""
    spread = X.std(axis=0)
    suspects: dict[int, int] = {}
    for node, slot in free_lengthscales(structure, binding):
        if slot.shape and not node.metric:
            for entry, column in enumerate(node.positions(len(spread)), slot.where.start):
                shortest = suspects.get(column, entry)
                suspects[column] = entry if best[entry] <= best[shortest] else shortest
    suspects = {c: entry for c, entry in suspects.items() if best[entry] > _SUSPECT * spread[c] > 0}
    if not suspects:
        return []
    some = np.sort(X[:: len(X) // 4096 + 1, list(suspects)], axis=0)
    edges, found = some[np.arange(1, _BINS) * len(some) // _BINS].T, []
    for part in parts:
        with suppress(NumericalError):
            solution = part.solve(best, rough=True)
            alpha = solution.factor.solve(solution.residual)[:, 0]
            each = zip(edges, part.rows.X.T[list(suspects)], strict=True)
            found.append([_projected(own.searchsorted(x), alpha) for own, x in each])
    start = best.copy()
    for (column, entry), own in zip(suspects.items(), zip(*found, strict=True), strict=False):
        if waves := _waves_seen(*np.swapaxes(own, 0, 1)):
            start[entry] = min(best[entry], _SLOWEST * spread[column] / waves)
    return [start] * bool((start != best).any())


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
