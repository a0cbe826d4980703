"""The max-min order of points, in which each is the farthest from all before it, in Numba."""

import numpy as np
from numba import types

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled, helper, written

_LEAF = 16
# In many dimensions no box is far from any point, and the order hardly matters.
_MOST_VISITS = 100
_VISITS_UNBROKEN = 2**20
_PLACES = types.Array(types.intp, 1, "C")


def max_min_order(Z: Array, first: int) -> Array:
    """For points in the order of a k-d tree's leaves. If that grows costly it stops short.

    A binary tree over them keeps each node's box and farthest point, so that a new point visits
    only the boxes that it can change.
    """
    n = len(Z)
    leaves = 1 << ((n - 1) // _LEAF).bit_length()
    edges = np.arange(leaves + 1) * n // leaves
    low, high, farthest = (
        _tree_of(pick, values, edges)
        for pick, values in ((np.minimum, Z), (np.maximum, Z), (np.minimum, np.arange(n)))
    )
    distances, order = np.full(n, 1e300), np.empty(n, np.intp)
    leaf = leaves + edges.searchsorted(first, "right") - 1
    farthest[leaf >> np.arange(leaves.bit_length())], distances[first] = first, np.inf
    tree, placed, visits = (low, high, distances, edges, farthest, np.empty_like(farthest)), 0, 0
    while placed < n and visits <= _MOST_VISITS * n:  # Python hears Ctrl-C between the calls
        allowed = min(_VISITS_UNBROKEN, _MOST_VISITS * n - visits)
        more, visited = _fill(allowed, order[placed:], Z, *tree)
        placed, visits = placed + more, visits + visited
    return order[:placed]


def _tree_of(pick: np.ufunc, values: Array, edges: Array) -> Array:
    """The least or greatest under each node. Node 1 is the root, and i has 2i and 2i + 1."""
    levels = [pick.reduceat(values, edges[:-1])]
    while len(levels[0]) > 1:
        levels.insert(0, pick(levels[0][::2], levels[0][1::2]))
    return np.concatenate([levels[0], *levels])


@helper
def _gap(Z: Array, point: int, low: Array, high: Array, node: int) -> float:
    total = 0.0
    for k in range(Z.shape[1]):
        total += max(low[node, k] - Z[point, k], Z[point, k] - high[node, k], 0.0) ** 2
    return total


@compiled(types.intp, _PLACES, *written(2, 2, 2, 1), _PLACES, _PLACES, _PLACES)
def _fill(
    allowed: int,
    order: Array,
    Z: Array,
    low: Array,
    high: Array,
    distances: Array,
    edges: Array,
    farthest: Array,
    queue: Array,
) -> tuple[int, int]:
    """Returns the counts of points placed and boxes visited. `distances` are squared."""
    leaves, visits = len(edges) - 1, 0
    for place in range(len(order)):
        order[place] = point = farthest[1]
        queue[0], visited, queued = 1, 0, 1
        while visited < queued:
            node = queue[visited]
            visited += 1
            for child in range(2 * node, 2 * node + 2 * (node < leaves)):
                own = farthest[child]
                if own == point or _gap(Z, point, low, high, child) < distances[own]:
                    queue[queued] = child
                    queued += 1
        distances[point] = -1.0
        for turn in range(queued - 1, -1, -1):
            node = queue[turn]
            if node >= leaves:
                best = edges[node - leaves]
                for i in range(best, edges[node - leaves + 1]):
                    total = 0.0
                    for k in range(Z.shape[1]):
                        total += (Z[i, k] - Z[point, k]) ** 2
                    distances[i] = min(distances[i], total)
                    best = i if distances[i] > distances[best] else best
                farthest[node] = best
            else:
                a, b = farthest[2 * node], farthest[2 * node + 1]
                farthest[node] = a if distances[a] >= distances[b] else b
        visits += queued
        if visits > allowed:
            return place + 1, visits
    return len(order), visits
