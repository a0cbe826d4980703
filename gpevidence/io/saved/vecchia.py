"""Vecchia's order and neighbours, which are kept since ties and later releases could move them."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.io.saved.state import Record, positions
from gpevidence.solvers.vecchia.factor import Conditioned
from gpevidence.solvers.vecchia.neighbours import ABSENT, Ordering

_ROWS_PROBED = 8


class _SavedOrdering(Ordering):
    def __init__(self, fresh: Ordering, order: Array, neighbours: Array) -> None:
        vars(self).update(vars(fresh))  # not yet used, so it has cached nothing of its own order
        self.order, self.rank, self._neighbours = order, order.argsort(), neighbours

    def earlier(self, rows: Array, count: int) -> Array:
        if count != self._neighbours.shape[1]:
            return super().earlier(rows, count)
        return np.vstack([self._neighbours[rows].T, rows], dtype=np.int32)


def describe_neighbours(layout: Conditioned) -> Record:
    ordering, rows = layout.ordering, layout.ordering.together
    earlier = np.empty((len(rows), layout.neighbours), np.int32)
    earlier[rows] = ordering.earlier(rows, layout.neighbours)[:-1].T
    probed = ordering.order[:: -(-len(rows) // _ROWS_PROBED)]
    return {
        "order": ordering.order,
        "earlier": earlier,
        "probed": probed,
        "around": _around(layout, probed),
    }


def with_neighbours(fresh: Conditioned, saved: Record) -> Conditioned:
    n, earlier = len(fresh.ordering.X), saved["earlier"]
    order = positions(saved["order"], "order", 0, n)
    positions(np.ravel(earlier), "earlier", ABSENT, n)
    if np.shape(earlier) != (n, fresh.neighbours) or not len(order) == len(np.unique(order)) == n:
        raise ValueError("its order or its neighbours do not match the rows")
    return Conditioned(fresh.solver, _SavedOrdering(fresh.ordering, order, earlier))


def predicts_from_the_same_rows(layout: Conditioned, saved: Record) -> bool:
    """A new input's neighbours cannot be kept, so a few stand witness for the rule."""
    probed = positions(saved["probed"], "probed", 0, len(layout.ordering.X))
    return np.array_equal(_around(layout, probed[:_ROWS_PROBED]), saved["around"])


def _around(layout: Conditioned, rows: Array) -> Array:
    near = layout.ordering.around(layout.ordering.X[rows], layout.solver.prediction_neighbours)
    return np.sort(near.T)
