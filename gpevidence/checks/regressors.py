"""A table's columns as the terms of a linear model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpevidence.checks.arrays import Array
from gpevidence.checks.table import Key, Table
from gpevidence.checks.wording import rows_called


class Regressors(NamedTuple):
    """What a linear mean is linear in: columns of numbers, and indicators of categories.

    `levels` has, for each regressor, its category or NaN.
    """

    kind: str
    columns: Array
    levels: Array
    known: dict[int, Array]
    table: Table

    @classmethod
    def of(cls, kind: str, keys: Sequence[Key] | None, table: Table) -> "Regressors":
        every = (
            range(len(table.kinds))
            if keys is None
            else (table.position(k, "LinearMean") for k in keys)
        )
        chosen = list(dict.fromkeys(every))
        known = {c: np.unique(table.values[:, c]) for c in chosen if not table.kinds[c].is_numeric}
        pairs = [(c, level) for c in chosen for level in (known[c][1:] if c in known else [np.nan])]
        columns, levels = np.reshape(pairs, (-1, 2)).T
        return cls(kind, columns.astype(int), levels, known, table.with_values(table.values[:0]))

    def at(self, X: Array) -> Array:
        for column, levels in self.known.items():
            if len(unseen := np.flatnonzero(~np.isin(X[:, column], levels))):
                raise ValueError(
                    f"Column {self.table.label(column)!r} has a new category at "
                    f"{rows_called(unseen[0])}, for which the mean has no offset. Leave that "
                    "column to the kernel."
                )
        own = X[:, self.columns]
        return np.where(np.isnan(self.levels), own, own == self.levels) if self.known else own

    def names(self) -> list[str]:
        table = self.table
        return [
            f"{table.label(c)}"
            + ("" if np.isnan(level) else f" = {table.kinds[c].levels[int(level)]}")
            for c, level in zip(self.columns, self.levels, strict=True)
        ]
