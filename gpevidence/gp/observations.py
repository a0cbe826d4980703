"""A Gaussian process's data: checked, and reduced to the rows that count."""

from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import (
    Array,
    as_choice,
    as_row_values,
    is_repeated,
    name_of,
    repeated,
)
from gpevidence.checks.table import Table
from gpevidence.gp.copies import find_repeats

# Variances go as the square of a spread, and the search needs room below them.
_SMALLEST_SPREAD = 1e-100


class Rows(NamedTuple):
    X: Array
    y: Array
    y_error: Array
    weights: Array

    def take(self, rows: Array) -> "Rows":
        # Column-major, since kernels work on X a column at a time.
        return Rows(
            *(
                repeated(column[0], len(rows))
                if is_repeated(column)
                else np.asfortranarray(column[rows])
                for column in self
            )
        )

    def noise(self, variance: Any) -> Array:
        if isinstance(variance, float) and is_repeated(self.weights) and is_repeated(self.y_error):
            return repeated(variance / self.weights[0] + self.y_error[0] ** 2, len(self.y))
        return variance / self.weights + self.y_error**2


class Observations:
    """The rows as given, and those that count.

    Attributes:
        given: Every row, in the user's order.
        rows: Those that count, sorted, so that the user's order can change nothing.
        place: Each given row's position in `rows`, or −1 if it is left out.
        incomplete: Whether each given row has a missing value.
        merged, tied: How many repeated rows were merged as copies, and how many were kept.
        conflict: Two given rows with no error bars, the same input and different y, if any.
        noise_floor: The least noise that a fit may choose by itself.
        y_name: What the user's series or frame called y, or nothing.
    """

    def __init__(
        self,
        X: ArrayLike | Table,
        y: ArrayLike,
        y_error: ArrayLike | None,
        weights: ArrayLike | None,
        copies: str,
        missing: str = "raise",
    ) -> None:
        self.copies = as_choice(copies, "copies", ("auto", "keep", "merge"))
        drop = as_choice(missing, "missing", ("raise", "drop")) == "drop"
        self._missing, self.y_name = missing, name_of(y)
        self.table = Table.of(X, allow_missing=drop)
        self.names, n = self.table.columns, len(self.table.values)
        column = partial(as_row_values, rows=n, allow_missing=drop)
        self.given = given = Rows(
            self.table.values,
            column(y, "y", signed=True),
            column(0.0 if y_error is None else y_error, "y_error"),
            column(1.0 if weights is None else weights, "weights"),
        )
        self.incomplete = (
            np.isnan(np.column_stack(given)).any(axis=1) if drop else np.zeros(n, bool)
        )
        if self.incomplete.all():
            raise ValueError("Every row has a missing value. Leave out the columns with most.")
        for name, array in (("X", given.X), ("y", given.y)):
            spread = np.ptp(array, axis=0)
            if np.any((spread > 0) & (spread < _SMALLEST_SPREAD)):
                raise ValueError(
                    f"{name} varies by less than {_SMALLEST_SPREAD}. Change its units."
                )
        used = np.flatnonzero((given.weights > 0) & ~self.incomplete)
        if not len(used):
            raise ValueError("weights are all zero, which leaves no rows. Give some a weight.")

        rows = given if len(used) == n else given.take(used)
        repeats = find_repeats(*rows)
        order = repeats.order
        merge = copies == "merge" or (copies == "auto" and repeats.are_copies)
        first = repeats.twin == np.arange(len(used))
        kept = order[first[order]] if merge else order
        # Inputs that are nearly the same were sorted by y, and a series needs them in order.
        kept = kept[rows.X[kept, 0].argsort(kind="stable")]
        self.rows = rows.take(kept)
        self.place = np.full(n, -1)
        self.place[used[kept]] = np.arange(len(kept))
        if merge:
            self.place[used] = self.place[used[repeats.twin]]
        self.merged = len(used) - len(kept)
        self.tied = int(np.count_nonzero(~first)) - self.merged
        self.conflict = None if repeats.conflict is None else sorted(used[repeats.conflict])
        self.noise_floor = 0.0
        if copies == "auto" and not rows.y_error.any():
            self.noise_floor = repeats.noise_floor * float(rows.weights.min())

    def only(self, kept: Array) -> "Observations":
        """With a mask of the rows that count, and all else as it was decided."""
        some, places = copy(self), np.where(kept, np.cumsum(kept) - 1, -1)
        some.rows, some.place = (
            self.rows.take(np.flatnonzero(kept)),
            np.append(places, -1)[self.place],
        )
        return some

    def joined(
        self, X: Any, y: ArrayLike, y_error: Any, weights: Any
    ) -> tuple["Observations", bool]:
        """With more rows, and whether those that counted before still do, and come first."""
        more = Observations(self.table.like(X), y, y_error, weights, "keep", self._missing)
        X, *rest = map(np.concatenate, zip(self.given, more.given, strict=True))
        both = Observations(
            more.table.with_values(X), rest[0], rest[1], rest[2], self.copies, self._missing
        )
        both.y_name = self.y_name
        used, old = self.place >= 0, np.zeros(len(self.rows.y), int)
        old[self.place[used]] = both.place[: len(used)][used]
        uses = np.bincount(old, minlength=len(both.rows.y))
        if uses.max() > 1 or not np.array_equal(both.rows.X[old], self.rows.X):
            return both, False
        order = np.r_[old, np.flatnonzero(uses == 0)]
        both.rows, both.place = both.rows.take(order), np.append(order.argsort(), -1)[both.place]
        return both, np.array_equal(both.rows.weights[: len(old)], self.rows.weights)
