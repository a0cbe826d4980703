"""X as the gate and a line read it: in numbers, with an indicator for each category but one."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.columns import Column
from gpevidence.checks.regressors import Regressors
from gpevidence.checks.table import Table


class Inputs:
    def __init__(self, table: Table) -> None:
        self._terms = Regressors.of("linear", None, table)
        self.categories = list(self._terms.known)

    def numbers(self, X: Array) -> Array:
        """A new category is an even blend of the known ones."""
        if not self.categories:
            return X
        columns, levels = self._terms.columns, self._terms.levels
        numbers = np.where(np.isnan(levels), X[:, columns], X[:, columns] == levels)
        for column, known in self._terms.known.items():
            numbers[np.ix_(~np.isin(X[:, column], known), columns == column)] = 1 / len(known)
        return numbers

    def table(self, X: Array, for_a_line: bool) -> Table:
        if for_a_line and self.categories:
            names = tuple(self._terms.names())
            return Table(self.numbers(X), (Column(),) * len(names), names)
        return self._terms.table.with_values(X)
