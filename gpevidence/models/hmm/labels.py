"""Which state is called which."""

from collections.abc import Iterator
from itertools import islice, permutations
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import Likelihood, LogLikelihood
from gpevidence.models.hmm.chain import Structure
from gpevidence.parameters import Layout, Slot

_MOST_ORDERS = 24
_PRIOR_LEVELS = (0.02, 0.3, 0.6, 0.98)
_OF_A_STATE = ("mean", "rate", "probability", "noise", "slope")


def _stated(slot: Slot, start: Array) -> Array:
    """A column for each entry, of what the user said: its fixed value, bounds and prior."""
    given = slot.parameter
    prior: Any = [0] * len(_PRIOR_LEVELS)
    if given.prior is not None:
        with np.errstate(all="ignore"):
            prior = [
                given.prior.alpha if given.simplex else given.prior.ppf(p) for p in _PRIOR_LEVELS
            ]
    rows = slot.read(start) * given.fixed, *given.support, *prior
    return np.array([slot.flatten(row) for row in rows])


class Labels:
    """`exchangeable` says that nothing in the priors, bounds or fixed values names a state."""

    def __init__(self, structure: Structure, layout: Layout, typical_covariates: Array) -> None:
        self.structure, self._layout, self._covariates = structure, layout, typical_covariates
        places, states = structure.places, structure.states
        own = [places[name].reshape(states, -1) for name in _OF_A_STATE if name in places]
        self._features = np.hstack(own)
        self.exchangeable = all(slot.plain for slot in layout.slots) or self._is_symmetric(states)

    def _is_symmetric(self, states: int) -> bool:
        """A swap and a rotation make every order between them."""
        swap = np.r_[1, 0, 2:states] if states > 1 else np.zeros(1, int)
        stated = np.hstack([_stated(slot, self._layout.start) for slot in self._layout.slots])
        return all(
            np.array_equal(stated, stated[:, self._source(order)])
            for order in (swap, np.roll(np.arange(states), 1))
        )

    def _source(self, order: Array) -> Array:
        """Where each value comes from, when state k becomes what state `order[k]` was."""
        source, states = np.arange(self._layout.size), len(order)
        for name, places in self.structure.places.items():
            if name == "transition":
                source[places] = places[np.ix_(order, order)]
            elif name == "transition_slope":
                moves, leaves = np.zeros((states, states), int), ~np.eye(states, dtype=bool)
                moves[leaves] = np.arange(len(places))
                source[places] = places[moves[np.ix_(order, order)][leaves]]
            elif not name.startswith("effect"):
                source[places] = places[order]
        return source

    def relabelled(self, rows: Array, orders: Array) -> Array:
        distinct, which = np.unique(orders, axis=0, return_inverse=True)
        return np.take_along_axis(rows, np.array(list(map(self._source, distinct)))[which], axis=1)

    def in_every_order(self, values: Array) -> Iterator[Array]:
        for order in islice(permutations(range(self.structure.states)), _MOST_ORDERS):
            yield values[self._source(np.array(order))]

    def rising(self, rows: Array) -> Array:
        """For each row, the states by their level at typical covariates, and then by the rest."""
        levels = self.structure.levels(rows, self._covariates)
        return np.lexsort([*rows[:, self._features].transpose(2, 0, 1)[::-1], levels])

    def sorted(self, values: Array) -> Array:
        order = self.rising(values[None])[0]
        return values if (np.diff(order) > 0).all() else values[self._source(order)]

    def matching(self, rows: Array, pivot: Array, curvature: Array) -> Array:
        """For each row, the order of its states that is most like the pivot's."""
        from scipy.optimize import linear_sum_assignment

        own = self._features
        logged = self._layout.positive[own]
        given, wanted = (
            np.where(logged, np.log(np.abs(each) + 1e-300), each)
            for each in (rows[:, own], pivot[own])
        )
        costs = (np.square(given[:, None] - wanted[:, None]) * curvature[own][:, None]).sum(axis=-1)
        costs = np.nan_to_num(costs, posinf=1e300)
        return np.array([linear_sum_assignment(each)[1] for each in costs])


class Sorted:
    """A likelihood that first puts the states in rising order."""

    def __init__(self, likelihood: Likelihood, labels: Labels) -> None:
        self._likelihood, self._labels, self.solved = likelihood, labels, likelihood.solved

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        return self._likelihood(self._labels.sorted(values), rough)
