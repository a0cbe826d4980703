"""Cross-validation in closed form, at fixed parameters.

With P = K⁻¹, less what estimating the mean takes from it, the rows g that are left out have the
residuals P_gg⁻¹ (K⁻¹r)_g and the covariance P_gg⁻¹.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.observations import Observations
from gpevidence.numerics.linalg import matmul
from gpevidence.solvers import Factor

_MOST_SOLVED, _MOST_COLUMNS = 4_000_000, 256


def group_codes(groups: Any, data: Observations) -> Array:
    """For the rows that count, from a column of X or a label for each given row."""
    if isinstance(groups, str | int):
        return data.rows.X[:, data.table.position(groups, "groups")]
    labels = np.asarray(groups)
    if labels.shape != data.place.shape:
        raise ValueError(f"groups has shape {labels.shape}. Name a column, or label each row.")
    known: dict[Any, int] = {}
    given = np.array([known.setdefault(str(label), len(known)) for label in labels.tolist()])
    codes, used = np.empty(len(data.rows.y)), data.place >= 0
    codes[data.place[used]] = given[used]
    return codes


def left_out(
    factor: Factor, alpha: Array, mean_part: Array, codes: Array | None
) -> tuple[Array, Array]:
    """Each row's residual and variance. The variance is infinite if the others say nothing of it.

    `mean_part` is M, where P = K⁻¹ − MMᵀ.
    """
    if codes is None:
        full = factor.inverse_diagonal()
        precision = full - np.square(mean_part).sum(axis=1)
        variance = np.where(precision > 1e-12 * full, 1 / precision, np.inf)
        return alpha * variance, variance
    residual, variance = np.zeros(len(alpha)), np.full(len(alpha), np.inf)
    for rows, block in _blocks_of_inverse(factor, codes):
        scale = block.diagonal() ** -0.5
        own = (block - matmul(mean_part[rows], mean_part[rows].T)) * scale * scale[:, None]
        sizes, axes = np.linalg.eigh(own)
        if sizes[0] > 1e-13 * sizes[-1]:
            root = scale[:, None] * axes / np.sqrt(sizes)
            residual[rows], variance[rows] = root @ (alpha[rows] @ root), np.vecdot(root, root)
    return residual, variance


def _blocks_of_inverse(factor: Factor, codes: Array) -> Iterator[tuple[Array, Array]]:
    n, order = len(codes), codes.argsort(kind="stable")
    width = int(np.clip(_MOST_SOLVED // n, 1, _MOST_COLUMNS))

    def columns() -> Iterator[Array]:
        for first in range(0, n, width):
            some = order[first : first + width]
            units = np.zeros((n, len(some)), order="F")
            units[some, np.arange(len(some))] = 1
            yield from factor.solve(units).T

    each = columns()
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        yield rows, np.array([next(each)[rows] for _ in rows])
