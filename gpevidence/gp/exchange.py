"""Terms of a mean that could change places, as planets can. Each order of them is a peak."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.gp.functions import Function
from gpevidence.parameters import Slot

_MOST_EXCHANGED = 24


def _entries(function: Function) -> Array:
    return np.hstack([slot.entries.ravel() for _, slot in sorted(function.slots.items())])


def _are_alike(a: Function, b: Function) -> bool:
    shapes = ({key: slot.shape for key, slot in f.slots.items()} for f in (a, b))
    return a.mean.function is b.mean.function and bool(a.slots) and next(shapes) == next(shapes)


def _have_one_prior(a: Slot, b: Slot) -> bool:
    def facts(slot: Slot) -> list[Any]:
        given = slot.parameter
        quantiles = [given.prior.ppf(q) for q in (0.01, 0.3, 0.9)] if given.prior else [0.0] * 3
        return [given.value if given.fixed else np.inf, given.circular, *given.bounds, *quantiles]

    same = all(map(np.array_equal, facts(a), facts(b)))
    return a is b or (same and not (a.ties or b.ties))


def exchanged(functions: Sequence[Function], values: Array) -> list[Array]:
    """These values, and the same with like terms in every other order."""
    found = [values]
    for a, b in combinations(functions, 2):
        for original in found[:_MOST_EXCHANGED] if _are_alike(a, b) else ():
            found.append(moved := original.copy())
            moved[_entries(a)], moved[_entries(b)] = original[_entries(b)], original[_entries(a)]
    return found


class Ranking:
    """Like terms with like priors give every order the same mass, so evidence counts only the
    order from strongest to weakest, and multiplies by the number of orders."""

    def __init__(self, functions: Sequence[Function], X: Any, rows: int) -> None:
        self._X, self._rows = X, rows
        groups: list[list[Function]] = []
        for function in functions:
            for group in (group for group in groups if _are_alike(group[0], function)):
                if all(_have_one_prior(s, function.slots[k]) for k, s in group[0].slots.items()):
                    group.append(function)
                    break
            else:
                groups.append([function])
        self._groups = [group for group in groups if len(group) > 1]
        self.log_orders = sum(math.lgamma(len(group) + 1) for group in self._groups)

    def ranked(self, values: Array) -> Array:
        ranked = values.copy()
        for group in self._groups:
            try:
                sizes = [-np.square(f.at(self._X, self._rows, values)).sum() for f in group]
            except NumericalError:
                continue
            for place, rank in zip(group, np.argsort(sizes, kind="stable"), strict=True):
                ranked[_entries(place)] = values[_entries(group[rank])]
        return ranked

    def holds(self, values: Array) -> bool:
        return not self._groups or np.array_equal(self.ranked(values), values)
