"""Terms of a mean that could change places, as planets can. Each order of them is a peak."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from gpevidence.checks import Array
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


def exchangeable(functions: Sequence[Function]) -> list[list[Function]]:
    """The groups of like terms with like priors."""
    groups: list[list[Function]] = []
    for function in functions:
        for group in (group for group in groups if _are_alike(group[0], function)):
            if all(_have_one_prior(s, function.slots[k]) for k, s in group[0].slots.items()):
                group.append(function)
                break
        else:
            groups.append([function])
    return [group for group in groups if len(group) > 1]


class Labelling:
    """Like terms with like priors give every order the same mass, so evidence counts only one.

    That is the order most like the best fit's. A rule such as "the larger first" would cut in two
    the peak of two terms of much the same size.
    """

    def __init__(self, groups: list[list[Function]], X: Any, rows: int, best: Array) -> None:
        self._groups, self._X, self._rows = groups, X, rows
        self._shapes = []
        for group in groups:
            shapes = np.array([function.at(X, rows, best) for function in group])
            self._shapes.append(shapes[np.argsort(-np.vecdot(shapes, shapes), kind="stable")])

    def ranked(self, values: Array) -> Array:
        """Rows of values, each with the largest term first, as users see them."""
        return self._ordered(values, match=False)

    def folded(self, values: Array) -> Array:
        """Rows of values, each in the order that is counted."""
        return self._ordered(values, match=True)

    def _ordered(self, values: Array, match: bool) -> Array:
        ordered = values.copy()
        for group, best in zip(self._groups, self._shapes, strict=True):
            places = np.array([_entries(function) for function in group])
            shapes = np.stack([f.shapes(self._X, self._rows, values) for f in group], axis=1)
            # Ranking comes first, so that no tie is settled by the order that a row came in.
            orders = np.lexsort((values[:, places].sum(axis=2), -np.vecdot(shapes, shapes)))
            if match:
                likeness = np.take_along_axis(
                    np.einsum("in,kjn->kij", best, shapes), orders[:, None], 2
                )
                orders = np.take_along_axis(orders, _matched(likeness), axis=1)
            sources = places[orders].reshape(len(values), places.size)
            ordered[:, places.ravel()] = np.take_along_axis(values, sources, axis=1)
        return ordered


def _matched(likeness: Array) -> Array:
    """For each matrix, the column that goes with each row. A near tie keeps their order."""
    from scipy.optimize import linear_sum_assignment

    likeness = np.nan_to_num(likeness, posinf=0, neginf=0)
    likeness += 1e-9 * np.abs(likeness).max(axis=(1, 2), keepdims=True) * np.eye(likeness.shape[1])
    orders = [linear_sum_assignment(each, maximize=True)[1] for each in likeness]
    return np.array(orders, int).reshape(likeness.shape[:2])
