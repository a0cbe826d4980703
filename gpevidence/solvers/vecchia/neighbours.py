"""The order of the rows, and the neighbours of old rows and new."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.threads import thread_count

ABSENT = -1
# A tree serves the rows that come after the first 1/this of its own.
_TREE_GROWTH = 1.5
_QUERIES_AT_ONCE = 2**15
# Each shell of the order has this many times the rows of the next coarser, which has this share of
# its neighbours.
_SHELL_GROWTH, _SHELL_SHARE = 8, 0.6
_MOST_DIMENSIONS_EXACT = 4
_LEAF = 16


def _tree(Z: Array, balanced: bool = False) -> Any:
    from scipy.spatial import KDTree

    return KDTree(Z, _LEAF, balanced_tree=balanced, compact_nodes=False)


def _nearest(tree: Any, Z: Array, count: int) -> Array:
    # In many dimensions a slack of a half in the distance saves most of the search, and misses few.
    slack = 0.5 * (Z.shape[1] > _MOST_DIMENSIONS_EXACT)
    workers = thread_count() if len(Z) > 500 else 1
    return tree.query(Z, count, eps=slack, workers=workers)[1].reshape(len(Z), count)


def _parted(Z: Array) -> Array:
    """Whole numbers, with equal rows shaken apart.

    They come sorted by y, so a tree's own choice among them would be of the lowest or highest.
    """
    rng = np.random.default_rng(0)
    keys = (Z * rng.uniform(1, 2, Z.shape[1])).sum(axis=1)
    ranked = np.sort(keys)
    tied = np.isin(keys, ranked[1:][ranked[1:] == ranked[:-1]])
    Z[tied] += rng.uniform(-0.25, 0.25, Z[tied].shape)
    return Z


class Ordering:
    """Rows in max-min order, in the coordinates that `place` gives them.

    Attributes:
        order, rank: The rows in that order, and each one's position in it.
        together: The rows in another order, which keeps near ones together.
    """

    def __init__(self, X: Array, place: Callable[[Array], Array]) -> None:
        from gpevidence.numerics.maxmin import max_min_order

        self.X, self.place = X, place
        # Rounded, so that the units of X cannot break a tie between rows of a grid.
        Z = place(X)
        self._unit = (float(np.ptp(Z, axis=0).max()) or 1.0) / 2**36
        self._Z = Z = _parted(np.round(Z / self._unit))
        self.together = _tree(Z, balanced=True).indices
        near_centre = -np.square(Z - Z.mean(axis=0)).sum(axis=1)[self.together]
        distances = np.where(np.arange(len(Z)) == near_centre.argmax(), np.inf, 1e300)
        first = max_min_order(Z[self.together], distances)
        rest = np.random.default_rng(0).permutation(np.flatnonzero(distances >= 0))
        self.order = self.together[np.r_[first, rest]]
        self.rank = np.empty_like(self.order)
        self.rank[self.order] = np.arange(len(Z))

    @property
    def spacing(self) -> float:
        """How far apart two rows of one neighbourhood usually are, unless at one place."""
        gaps = np.diff(self._Z[self.together[::_LEAF]].round(), axis=0)
        apart = np.linalg.norm(gaps[gaps.any(axis=1)], axis=1)
        return self._unit * float(np.median(apart)) if len(apart) else 0.0

    def earlier(self, rows: Array, count: int) -> Array:
        """Each row's nearest among those before it, as a column that ends with the row itself."""
        found, rank = np.full((count + 1, len(rows)), ABSENT, np.int32), self.rank[rows]
        found[-1], stop = rows, len(self.order)
        while stop > 1:
            start = int(stop / _TREE_GROWTH) if stop > 8 * count else 1
            own = np.flatnonzero((start <= rank) & (rank < stop))
            tree = _tree(self._Z[self.order[:stop]]) if len(own) else None
            for first in range(0, len(own), _QUERIES_AT_ONCE):
                pending, width = own[first : first + _QUERIES_AT_ONCE], int(1.4 * count) + 4
                while len(pending):
                    near = _nearest(tree, self._Z[rows[pending]], min(width, stop))
                    before = near < rank[pending, None]
                    tally = np.cumsum(before, axis=1, dtype=np.int16)
                    done = tally[:, -1] >= np.minimum(count, rank[pending])
                    i, j = np.nonzero(before & (tally <= count) & done[:, None])
                    found[count - tally[i, j], pending[i]] = self.order[near[i, j]]
                    pending, width = pending[~done], width + width // 2
            stop = start
        return found

    def around(self, X: Array, count: int) -> Array:
        """Neighbours for new inputs, as columns: the nearest of each shell of the order.

        The coarse shells reach all round a gap, where the very nearest rows lie along one edge.
        """
        Z, count = self.place(X) / self._unit, min(count, len(self.order))
        sizes = np.array([len(rows) for rows, _ in self._shells])
        wishes, found = _SHELL_SHARE ** np.arange(len(sizes)), []
        for shell in range(len(sizes) - 1, -1, -1):
            wanted = round(count * wishes[shell] / wishes[: shell + 1].sum())
            own = min(max(wanted, count - sizes[:shell].sum()), sizes[shell])
            rows, tree = self._shells[shell]
            found += [rows[_nearest(tree, Z.clip(-1e100, 1e100), own)].T] if own else []
            count -= own
        return np.vstack(found)

    @cached_property
    def _shells(self) -> list[tuple[Array, Any]]:
        """From the finest to the coarsest."""
        shells, stop = [], len(self.order)
        while stop:
            start = stop // _SHELL_GROWTH if stop > 16 * _SHELL_GROWTH else 0
            shells.append((rows := self.order[start:stop], _tree(self._Z[rows])))
            stop = start
        return shells
