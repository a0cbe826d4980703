"""Which columns a fitted Gaussian process could do without."""

from functools import cache
from typing import Any

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.gp.likelihood import MarginalLikelihood
from gpevidence.kernels import Constant, White
from gpevidence.kernels.binding import Binding

# Curvatures in a log lengthscale: a column is surely unused below the first, and used above the
# second. Between them it is dropped on trial, and is irrelevant if that costs less than a nat.
_UNFELT, _FELT, _NEGLIGIBLE = 1e-2, 10.0, 1.0


def irrelevant_columns(
    binding: Binding, likelihood: MarginalLikelihood[Any], values: Array, curvature: Array
) -> list[int]:
    """The columns that every kernel given them could ignore at no real cost."""
    layout, width = likelihood.structure.layout, likelihood.rows.X.shape[1]
    entries: dict[int, list[int]] = {}
    used = set(
        range(width) if likelihood.structure.functions else likelihood.structure.mean.columns
    )
    for node in binding.kernel.walk():
        if node.parameter_names and not isinstance(node, Constant | White):
            columns = node.positions(width).tolist()
            if "lengthscale" not in node.per_column_names:
                used.update(columns)
                continue
            where = layout[f"{binding.label(node)}.lengthscale"].where
            own = np.broadcast_to(np.arange(where.start, where.stop), len(columns))
            for column, entry in zip(columns, own, strict=True):
                entries.setdefault(column, []).append(entry)

    @cache
    def value_without(*dropped: int) -> float:
        trial = values.copy()
        trial[list(dropped)] = 1e6 * layout.span_high[list(dropped)]
        try:
            return likelihood(trial).value
        except NumericalError:
            return -np.inf

    def unused(own: list[int]) -> bool:
        felt = curvature[own].max()
        if _FELT < felt < np.inf:
            return False
        faded = felt < _UNFELT and (values[own] >= layout.span_high[own]).all()
        return bool(faded or value_without() - value_without(*own) < _NEGLIGIBLE)

    return sorted(column for column, own in entries.items() if column not in used and unused(own))
