"""The max-min order of points, in which each is the farthest from all before it, in Numba."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled, inline, written

_LEAF = 16
# In many dimensions no box is far from any point, and the order hardly matters.
_MOST_VISITS = 100


@inline
def _gap(Z: Array, point: int, low: Array, high: Array, node: int) -> float:
    total = 0.0
    for k in range(Z.shape[1]):
        total += max(low[node, k] - Z[point, k], Z[point, k] - high[node, k], 0.0) ** 2
    return total


@compiled(*written(2, 1))
def max_min_order(Z: Array, distances: Array) -> Array:
    """For points in the order of a k-d tree's leaves, and their squared distances from a start.

    A binary tree over them keeps each node's box and farthest point, so that a new point visits
    only the boxes that it can change. If that grows costly the order stops short.
    """
    n, d = Z.shape
    leaves = 1
    while leaves * _LEAF < n:
        leaves *= 2
    edges = np.arange(leaves + 1) * n // leaves
    low, high = np.full((2 * leaves, d), np.inf), np.full((2 * leaves, d), -np.inf)
    farthest = np.zeros(2 * leaves, np.intp)
    for node in range(2 * leaves - 1, 0, -1):
        if node >= leaves:
            first, stop = edges[node - leaves], edges[node - leaves + 1]
            farthest[node] = first + np.argmax(distances[first:stop])
            for k in range(d):
                low[node, k], high[node, k] = Z[first:stop, k].min(), Z[first:stop, k].max()
        else:
            a, b = farthest[2 * node], farthest[2 * node + 1]
            farthest[node] = a if distances[a] >= distances[b] else b
            for k in range(d):
                low[node, k] = min(low[2 * node, k], low[2 * node + 1, k])
                high[node, k] = max(high[2 * node, k], high[2 * node + 1, k])

    order, queue, budget = np.empty(n, np.intp), np.empty(2 * leaves, np.intp), _MOST_VISITS * n
    for place in range(n):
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
        for node in queue[queued - 1 :: -1]:
            if node >= leaves:
                best = edges[node - leaves]
                for i in range(best, edges[node - leaves + 1]):
                    total = 0.0
                    for k in range(d):
                        total += (Z[i, k] - Z[point, k]) ** 2
                    distances[i] = min(distances[i], total)
                    best = i if distances[i] > distances[best] else best
                farthest[node] = best
            else:
                a, b = farthest[2 * node], farthest[2 * node + 1]
                farthest[node] = a if distances[a] >= distances[b] else b
        budget -= queued
        if budget < 0:
            return order[: place + 1]
    return order
