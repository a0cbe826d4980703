"""Small sets of rows whose likelihood stands in for the whole while a search explores."""

import numpy as np

from gpevidence.checks import Array

_SHRINKAGE = 3
_FEWEST_ROWS, _ROWS_PER_PARAMETER = 60, 6
FRACTION=0.5


def subsample_sizes(rows: int, parameters: int) -> list[int]:
    """From the smallest that can still tell the parameters, up to a third of the rows."""
    sizes = []
    while (rows := rows // _SHRINKAGE) >= max(_FEWEST_ROWS, _ROWS_PER_PARAMETER * parameters):
        sizes.append(rows)
    return sizes[::-1]


def subsample(X: Array, size: int, rng: np.random.Generator) -> Array:
    """Rows drawn at random, and clusters of neighbouring rows.

    Random rows alone are too far apart to show a short lengthscale or a fast cycle, and clusters
    alone show no long one.
    """
    chosen = np.zeros(len(X), bool)
    order = rng.permutation(len(X))
    clustered = int(FRACTION * size)
    offsets = X - X[0]
    scaled = np.ascontiguousarray(offsets.T / np.where(offsets.any(axis=0), offsets.std(axis=0), 1)[:, None])
    for centre in order[:CLUSTERS] if clustered else ():
        distances = np.square(scaled - scaled[:, centre, None]).sum(axis=0)
        # Rounded, so that the units of X cannot break a tie between rows of a grid.
        distances = np.where(chosen, np.inf, distances.astype(np.float32))
        chosen[distances.argsort(kind="stable")[: clustered // CLUSTERS]] = True
    chosen[order[~chosen[order]][: size - chosen.sum()]] = True
    return np.flatnonzero(chosen)
CLUSTERS=4
