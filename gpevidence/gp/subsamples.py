"""The rows on which a search tries its starts."""

from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.observations import Rows
from gpevidence.kernels.binding import Binding
from gpevidence.kernels.survey import standardised

GROWTH = 8
_CLUMPS = 4


def subsample(X: Array, size: int, rng: np.random.Generator) -> Array:
    """Half the rows drawn at random, and half in clumps of neighbours.

    Random rows alone are too far apart to show a short lengthscale or a fast cycle, and clumps
    alone show no long one.
    """
    chosen, order = np.zeros(len(X), bool), rng.permutation(len(X))
    scaled, _ = standardised(X)
    for centre in order[:_CLUMPS]:
        # Rounded, so that the units of X cannot break a tie between rows of a grid.
        distances = np.square(scaled - scaled[centre]).sum(axis=1).astype(np.float32)
        distances[chosen] = np.inf
        # Shuffled, because rows that tie in X are sorted by y.
        chosen[order[distances[order].argsort(kind="stable")[: size // (2 * _CLUMPS)]]] = True
    chosen[order[~chosen[order]][: size - chosen.sum()]] = True
    return np.flatnonzero(chosen)


def series_subsamples(
    rows: Rows, binding: Binding, fewest: int, rng: np.random.Generator
) -> Iterator[Rows]:
    """The same for a kernel on one column, in sizes that grow toward all the rows."""
    n, column = len(rows.y), min(binding.kernel.used_columns(rows.X.shape[1]), default=0)
    order = rows.X[:, column].argsort(kind="stable")
    for level in range(int(np.log(n / fewest) / np.log(GROWTH)), 0, -1):
        clump, chosen = n // GROWTH**level // (2 * _CLUMPS), np.zeros(n, bool)
        for quarter in range(_CLUMPS):
            first = n // _CLUMPS * quarter + rng.integers(n // _CLUMPS - clump)
            chosen[first : first + clump] = True
        chosen[rng.integers(n, size=clump * _CLUMPS)] = True
        yield rows.take(order[chosen])
