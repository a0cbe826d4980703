"""The order of the rows, and the neighbours of old rows and new."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.linalg import slices
from gpevidence.numerics.parallel import stop_if_abandoned, threaded_map

ABSENT = -1
# A tree serves the rows that come after the first 1/this of its own.
_TREE_GROWTH = 1.5
_NEIGHBOURS_AT_ONCE = 2**16
# Each shell of the order has this many times the rows of the next coarser, which has this share of
# its neighbours.
_SHELL_GROWTH, _SHELL_SHARE = 8, 0.6
_MOST_DIMENSIONS_EXACT = 4
_LEAF = 16

Allowed = Callable[[Array, Array], Array]
"""Given neighbours, with a row for each of some queries, and which queries: a mask of them."""
Finder = Callable[[Array], Array]
"""Given rows: their neighbours, as columns."""


def _tree(Z: Array, balanced: bool = False) -> Any:
    from scipy.spatial import KDTree

    return KDTree(Z, _LEAF, balanced_tree=balanced, compact_nodes=False)


def _nearest(tree: Any, Z: Array, count: int) -> Array:
    stop_if_abandoned()
    # In many dimensions a slack of a half in the distance saves most of the search, and misses few.
    slack = 0.5 * (Z.shape[1] > _MOST_DIMENSIONS_EXACT)
    return tree.query(Z, count, eps=slack)[1].reshape(len(Z), count)


def _nearest_allowed(tree: Any, rows: Array, Z: Array, count: int, allowed: Allowed) -> Array:
    """Of the tree's `rows`, as columns that end with the nearest, and begin with any `ABSENT`."""
    found = np.full((count, len(Z)), ABSENT, np.int32)
    pending, width = np.arange(len(Z)), int(1.4 * count) + 4
    while len(pending):
        near = _nearest(tree, Z[pending], min(width, len(rows)))
        taken = allowed(near, pending)
        tally = np.cumsum(taken, axis=1, dtype=np.int16)
        done = (tally[:, -1] >= count) | (width >= len(rows))
        i, j = np.nonzero(taken & (tally <= count) & done[:, None])
        found[count - tally[i, j], pending[i]] = rows[near[i, j]]
        pending, width = pending[~done], width + width // 2
    return found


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
        first = max_min_order(Z[self.together], near_centre.argmax())
        rest = np.random.default_rng(0).permutation(np.delete(np.arange(len(Z)), first))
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

        def search(tree: Any, own: Array) -> None:
            def is_before(near: Array, queries: Array) -> Array:
                return near < rank[own[queries], None]

            Z = self._Z[rows[own]]
            found[:-1, own] = _nearest_allowed(tree, self.order[: tree.n], Z, count, is_before)

        while stop > 1 and count:
            start = int(stop / _TREE_GROWTH) if stop > 8 * count else 1
            if len(own := np.flatnonzero((start <= rank) & (rank < stop))):
                batches = [own[some] for some in slices(0, len(own), _NEIGHBOURS_AT_ONCE // count)]
                threaded_map(partial(search, _tree(self._Z[self.order[:stop]])), batches)
            stop = start
        return found

    def around(self, X: Array, count: int) -> Array:
        """Neighbours for new inputs, as columns."""
        Z = (self.place(X) / self._unit).clip(-1e100, 1e100)
        each = self._shells.shares(count)
        return np.vstack([rows[_nearest(tree, Z, own)].T for rows, tree, own in each])

    def outside(self, groups: Array | None, count: int) -> Iterator[tuple[Array, Finder]]:
        """Sets of rows, each with what finds neighbours for some of them in the other groups.

        With no groups each row is its own.
        """

        def but_itself(rows: Array) -> Array:
            near = self.around(self.X[rows], count + 1)
            return np.sort(np.where(near == rows, ABSENT, near), axis=0)

        if groups is None:
            yield self.together, but_itself
            return

        def search(shells: _Shells, rows: Array) -> Array:
            def is_outside(theirs: Array, near: Array, queries: Array) -> Array:
                return groups[theirs[near]] != groups[rows[queries], None]

            found = (
                _nearest_allowed(tree, theirs, self._Z[rows], own, partial(is_outside, theirs))
                for theirs, tree, own in shells.shares(count)
            )
            return np.sort(np.vstack([np.empty((0, len(rows)), np.int32), *found]), axis=0)

        # To search past a group of g rows costs up to g², and new trees without it cost n.
        is_large = np.bincount(groups) ** 2 > 16 * len(groups)
        rows = self.together
        yield rows[~is_large[groups[rows]]], partial(search, self._shells)
        for group in np.flatnonzero(is_large):
            others = _Shells(self._Z, self.order[groups[self.order] != group])
            yield rows[groups[rows] == group], partial(search, others)

    @cached_property
    def _shells(self) -> "_Shells":
        return _Shells(self._Z, self.order)


class _Shells:
    """The order, cut into ever coarser parts. A prediction takes the nearest rows of each.

    The coarse ones reach all round a gap, where the very nearest rows lie along one edge.
    """

    def __init__(self, Z: Array, order: Array) -> None:
        self._finest_first, stop = [], len(order)
        while stop:
            start = stop // _SHELL_GROWTH if stop > 16 * _SHELL_GROWTH else 0
            self._finest_first.append((rows := order[start:stop], _tree(Z[rows])))
            stop = start

    def shares(self, count: int) -> Iterator[tuple[Array, Any, int]]:
        """Each shell's rows, its tree, and how many of `count` neighbours it gives."""
        sizes = np.array([len(rows) for rows, _ in self._finest_first])
        wishes, count = _SHELL_SHARE ** np.arange(len(sizes)), min(count, sizes.sum())
        for shell in range(len(sizes) - 1, -1, -1):
            wanted = round(count * wishes[shell] / wishes[: shell + 1].sum())
            if own := min(max(wanted, count - sizes[:shell].sum()), sizes[shell]):
                yield *self._finest_first[shell], own
            count -= own
