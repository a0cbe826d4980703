"""The sentences of a Gaussian process's summary."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gpevidence.checks.wording import term
from gpevidence.gp.large import rows_learnt_on
from gpevidence.gp.observations import Observations
from gpevidence.kernels import White

if TYPE_CHECKING:
    from gpevidence.gp.fit import GPFit

_ROWS_CHECKED = 2000


def model_notes(fit: "GPFit") -> Iterator[str]:
    binding = fit.model._binding
    yield f"Kernel: {binding.formula}."
    for node in binding.kernel.walk():
        if np.any(origin := getattr(node, "origin", 0.0)):
            shown = ", ".join(f"{each:.10g}" for each in np.ravel(origin))
            yield f"{binding.label(node)} measures its inputs from {shown}."
    if warps := fit.model._structure.warps:
        yield f"Warp: {warps}, rescaled to y's mean and spread. The likelihood is of y itself."


def result_notes(fit: "GPFit") -> Iterator[str]:
    yield from _solver_notes(fit)
    if fit.model._mean_fits_alone:
        why = "exactly" if fit._trend.has_spare_rows else "as they are so few"
        yield f"The mean alone fits the rows {why}, so they cannot tell the other parameters."
    if (
        not fit._values[fit.model._structure.noise.entries].any()
        and (miss := _miss(fit)) > 1e-3 * fit._rows.y.std()
    ):
        yield (
            f"The noise is 0, but the fit misses y by up to {miss:.2g}: this kernel cannot "
            "pass through these data, and rounding acts as noise. Let the noise be fitted."
        )
    if unused := fit.irrelevant_columns:
        yield f"Irrelevant columns, each worth less than a nat: {', '.join(map(str, unused))}."
    yield from data_notes(fit.model._data)
    if fit.jitter:
        yield (
            f"The covariance matrix was singular to rounding error, so a jitter of "
            f"{fit.jitter:.1g} times its diagonal was added."
        )


def _solver_notes(fit: "GPFit") -> Iterator[str]:
    yield from fit._solution.factor.notes()
    if fit._search and fit._solver.kind == "exact" != fit.model._structure.solver.kind:
        gap = (fit._search.best.energy - fit.energy) / len(fit._rows.y)
        yield (
            f"The parameters were learnt on Vecchia's approximation, whose log likelihood is "
            f"{abs(gap):.2g} nats a row {'lower' if gap > 0 else 'higher'}. "
            "The likelihood above and the predictions are exact."
        )
    elif fit._search and rows_learnt_on(fit.model._structure, fit._near, len(fit._rows.y)) < len(
        fit._rows.y
    ):
        yield "The parameters were learnt on a sample of the rows. All the rows are in the fit."


def _miss(fit: "GPFit") -> float:
    """The largest gap between the fit and a y that is said to be exact."""
    rows = np.flatnonzero(fit._rows.y_error == 0)
    if fit._solver.kind != "exact":
        rows = rows[:: len(rows) // _ROWS_CHECKED + 1]
    exact = fit._rows.take(rows)
    if not len(exact.y) or any(isinstance(node, White) for node in fit.kernel.walk()):
        return 0.0
    fitted = fit._centre(exact.X)
    fitted = fitted if fit._transform is None else fit._transform.inverse(fitted)
    return float(np.abs(fitted - exact.y).max())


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
