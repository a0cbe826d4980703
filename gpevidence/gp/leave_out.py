"""Cross-validation in closed form, at fixed parameters.

With P = K⁻¹, less what estimating the mean takes from it, the rows g that are left out have the
residuals P_gg⁻¹ (K⁻¹r)_g and the covariance P_gg⁻¹.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import qr, svdvals

from gpevidence.checks import Array
from gpevidence.gp.observations import Observations
from gpevidence.model import Distribution, Prediction
from gpevidence.numerics.linalg import matmul
from gpevidence.solvers.base import rows_of_groups

if TYPE_CHECKING:
    from gpevidence.gp.fit import GPFit

# A leverage that is 1 but for rounding.
_WHOLE = 1 - 1e-12


def leave_out(fit: "GPFit", groups: Any) -> Distribution:
    solution, data = fit._solution, fit.model._data
    labels, codes = (None, None) if groups is None else _group_codes(groups, data)
    with np.errstate(all="ignore"):
        if codes is None:
            own = solution.factor.rows_left_out(fit._targets)
            residual, total = _with_the_mean_again(fit, *own)
            total += solution.factor.missed()
        else:
            own = solution.factor.groups_left_out(fit._targets, codes)
            residual, total = _with_the_mean_again(fit, *own, codes)
    if np.any(alone := (total == np.inf) | _needed_by_the_mean(fit, codes)):
        row = f"row {np.flatnonzero(data.place == np.argmax(alone))[0]}" + "'s group" * (
            codes is not None
        )
        raise ValueError(f"Without {row} the mean is undetermined. Choose a simpler mean.")
    noise, y = solution.noise, fit._rows.y + (solution.warped.shift if solution.warped else 0)
    columns = (y - residual, total - noise, noise)
    mean, variance, noise = (np.where(data.incomplete, np.nan, c[data.place]) for c in columns)
    for dropped, rest in _rows_of_no_weight(fit, labels, codes):
        inputs: Any = data.table.with_values(data.given.X[dropped])
        others = rest.predict(inputs, y_error=data.given.y_error[dropped])
        others = others if fit._transform is None else others.warped
        mean[dropped], variance[dropped] = others.mean, others.latent_std**2
        noise[dropped] = others.std**2 - variance[dropped]
    return fit._in_units_of_y(Prediction(mean, variance, noise))


def _group_codes(groups: Any, data: Observations) -> tuple[Array, Array]:
    """For the given rows and for those that count, from a column of X or a label for each row."""
    if isinstance(groups, str | int | np.integer):
        column = data.table.position(groups if isinstance(groups, str) else int(groups), "groups")
        given = np.unique(data.given.X[:, column], return_inverse=True)[1]
    elif (labels := np.asarray(groups)).shape == data.place.shape:
        known: dict[Any, int] = {}
        given = np.array([known.setdefault(str(label), len(known)) for label in labels.tolist()])
    else:
        raise ValueError(f"groups has shape {labels.shape}. Name a column, or label each row.")
    codes, used = np.empty(len(data.rows.y), int), data.place >= 0
    codes[data.place[used]] = given[used]
    return given, codes


def _rows_of_no_weight(
    fit: "GPFit", labels: Array | None, codes: Array | None
) -> Iterator[tuple[Array, "GPFit"]]:
    """Masks of the given rows that K does not hold, each with a fit that lacks their group."""
    data = fit.model._data
    dropped = (data.place < 0) & ~data.incomplete
    if labels is not None and codes is not None:
        for group in np.intersect1d(labels[dropped], codes):
            if (codes == group).all():
                raise ValueError("All the rows with a weight are in one group. Give two or more.")
            model = fit.model._on(data.only(codes != group))
            yield (
                dropped & (labels == group),
                type(fit)(model, model._at_best_mean, fit._values, None),
            )
            dropped = dropped & (labels != group)
    if dropped.any():
        yield dropped, fit


def _needed_by_the_mean(fit: "GPFit", codes: Array | None) -> Array:
    """The rows whose group alone sees some function of the mean's basis.

    That is read from the basis, since an approximation's error would hide it in P.
    """
    Q = qr(fit._trend.H, mode="economic")[0]
    codes = np.arange(len(Q)) if codes is None else codes
    suspects = np.flatnonzero(np.bincount(codes, np.vecdot(Q, Q)) > 0.5)
    needed = [group for group in suspects if svdvals(Q[codes == group])[0] ** 2 > _WHOLE]
    return np.isin(codes, needed) & fit.model._structure.mean_is_plain


def _with_the_mean_again(
    fit: "GPFit", errors: Array, variances: Array, codes: Array | None = None
) -> tuple[Array, Array]:
    """From the errors in predicting the residual and the mean's basis, were the mean known.

    Where P = K⁻¹ − MMᵀ and E = P_gg⁻¹M_g, the mean keeps the share I − M_gᵀE of its precision.
    """
    residual, E = errors[:, 0].copy(), matmul(errors[:, 1:], fit._mean_root)
    if codes is None:
        kept = 1 - np.vecdot(E, E) / variances
        return residual / kept, np.where(kept > 1e-12, variances / kept, np.inf)
    M = matmul(fit._solved[:, 1:], fit._mean_root)
    for rows in rows_of_groups(codes):
        lost = M[rows].T @ E[rows]
        kept, axes = np.linalg.eigh(np.eye(len(lost)) - (lost + lost.T) / 2)
        turned = E[rows] @ axes
        residual[rows] += turned @ (residual[rows] @ M[rows] @ axes / kept)
        variances[rows] += turned**2 @ (1 / kept) if np.all(kept > 1e-12) else np.inf
    return residual, variances
