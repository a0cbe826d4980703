"""What a Gaussian process's summary has to say about its data."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.checks.wording import term
from gpevidence.gp.likelihood import MarginalLikelihood
from gpevidence.gp.observations import Observations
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


def origin_notes(binding: Binding) -> Iterator[str]:
    for node in binding.kernel.walk():
        if np.any(origin := getattr(node, "origin", 0.0)):
            shown = ", ".join(f"{each:.10g}" for each in np.ravel(origin))
            yield f"{binding.label(node)} measures its inputs from {shown}."


def data_notes(data: Observations) -> Iterator[str]:
    def rows(count: int) -> str:
        return "1 row repeats" if count == 1 else f"{count:,} rows repeat"

    for position, column in enumerate(data.table.kinds):
        if column.kind == "date":
            yield f"Column {data.table.label(position)!r} is in days since {column.origin}, UTC."
    if incomplete := int(data.incomplete.sum()):
        yield f"Rows with missing values were dropped: {incomplete:,} of {len(data.place):,}."
    if dropped := int(np.count_nonzero(data.place < 0)) - incomplete:
        yield f"Rows of weight zero were left out: {dropped:,}."
    if data.merged:
        reason = "as asked" if data.copies == "merge" else "more often than y would tie by chance"
        keep = term('copies="keep"')
        yield (
            f"{rows(data.merged)} another. Such copies count once ({reason}); "
            f"{keep} counts them all."
        )
    if data.tied:
        reason = "as asked" if data.copies == "keep" else "y is coarse enough to tie by chance"
        yield f"{rows(data.tied)} another. All rows count ({reason})."
    if data.noise_floor:
        yield f"A fitted noise is kept above {data.noise_floor:.3g}, that of rounding y."
