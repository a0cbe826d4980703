"""What a Gaussian process's summary has to say about its data."""

from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.likelihood import Structure
from gpevidence.gp.observations import Observations
from gpevidence.kernels import Constant, White
from gpevidence.kernels.binding import Binding

# Dropping a column costs about an eighth of the curvature in its log lengthscale, in nats.
_UNFELT = 4.0


def irrelevant_columns(
    binding: Binding, structure: Structure, X: Array, values: Array, curvature: Array
) -> list[int]:
    """Columns that each kernel given them ignores: its lengthscale along them is beyond the
    plausible range, and the likelihood hardly feels it."""
    layout, width = structure.layout, X.shape[1]
    faded = (curvature < _UNFELT) & (values > 0.5 * layout.span_high)
    unfelt = {
        id(use.node): faded[layout[use.request.name].where]
        for use in binding.uses
        if use.key == "lengthscale" and use.key in use.node.per_column_names
    }
    offered, used = np.zeros(width, bool), np.full(width, structure.mean == "linear")
    for node in binding.kernel.walk():
        if node.parameter_names and not isinstance(node, Constant | White):
            columns = node.positions(width)
            offered[columns] = True
            used[columns] |= np.logical_not(unfelt.get(id(node), False))
    return np.flatnonzero(offered & ~used).tolist()


def data_notes(data: Observations) -> Iterator[str]:
    def rows(count: int) -> str:
        return "1 row repeats" if count == 1 else f"{count:,} rows repeat"

    if dropped := int(np.count_nonzero(data.place < 0)):
        yield f"Rows of weight zero were left out: {dropped:,}."
    if data.merged:
        reason = "as asked" if data.copies == "merge" else "more often than y would tie by chance"
        yield (
            f"{rows(data.merged)} another exactly. Such copies count once ({reason}); "
            'copies="keep" counts them all.'
        )
    if data.tied:
        reason = "as asked" if data.copies == "keep" else "y is coarse enough to tie by chance"
        yield f"{rows(data.tied)} another exactly. All rows count ({reason})."
    if data.noise_floor:
        yield f"So a fitted noise is kept above {data.noise_floor:.3g}, the variance of y's rounding."
