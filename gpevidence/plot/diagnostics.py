"""Predictions against rows that they did not see."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gpevidence.checks import Array, as_row_values
from gpevidence.checks.table import Key
from gpevidence.gp import GPFit
from gpevidence.model import Distribution, Prediction
from gpevidence.plot import canvas
from gpevidence.plot.families import Result, subject_of
from gpevidence.plot.subject import Subject

_LEVELS = np.linspace(0, 1, 101)
_FARTHEST = 1e-15


class Trial(NamedTuple):
    """The rows tried, each with its prediction's median and its residual as a normal score."""

    subject: Subject
    medians: Array
    scores: Array
    kind: str


def _trial(fit: Any, X: Any, y: Any, groups: Any) -> Trial:
    subject = subject_of(fit)
    if len(subject.outputs) > 1 or subject.steps:
        raise TypeError("This picture is of a regression of one output on inputs. Try plot.fit.")
    if X is None and y is None:
        if not isinstance(fit, GPFit):
            raise TypeError(
                f"Only a GP's fit can leave rows out, and this is {canvas.kind_of(fit)}. "
                "Give rows that it has not seen, as X= and y=."
            )
        data = fit.model._data
        table, y, prediction, used = data.table, data.given.y, fit.loo(groups), data.place >= 0
        kind = "leave-one-out" if groups is None else "leave-group-out"
    elif X is None or y is None or groups is not None:
        raise ValueError("Held-out rows need both X and y, and no groups.")
    else:
        table, prediction, kind = subject.table.like(X), fit.predict(X), "held-out"
        y = as_row_values(y, "y", len(table.values), signed=True, allow_missing=True)
        if not (used := ~np.isnan(y)).any():
            raise ValueError("y has no observed values. Give at least one.")
    scores = _scores(prediction, y.reshape(prediction.shape)).ravel()
    subject = subject._replace(table=table.with_values(table.values[used]))
    return Trial(subject, prediction.median.ravel()[used], scores[used], kind)


def _scores(prediction: Distribution, y: Array) -> Array:
    """Standard normal if the predictions are right, whatever their shape."""
    with np.errstate(all="ignore"):
        if isinstance(prediction, Prediction):
            return prediction._standardised(y, False)[0]
        # NaN is a y outside a warp's range.
        below = prediction._below(y, False)
        below = np.where(np.isnan(below), y > prediction.median, below)
        return ndtri(below.clip(_FARTHEST, 1 - _FARTHEST))


def residuals(
    fit: Result,
    ax: Axes | None = None,
    *,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    groups: Any = None,
    column: Key | None = None,
) -> Axes:
    """Leave-one-out residuals, in standard deviations of their predictions.

    Args:
        X, y: Held-out rows, to use instead. Any fit but a GP's needs them.
        groups: Rows to leave out together, as in `loo`.
        column: What to draw them against. By default the only column, or else the prediction.
    """
    subject, medians, scores, kind = _trial(fit, X, y, groups)
    along = subject.chosen(None) if column is None else subject.exactly(1, column, "column")
    rows, edge = canvas.thinned(np.arange(len(scores)), heights=scores), ndtri(0.975)
    ax = canvas.one_panel(ax)
    if len(along) == 1:
        seen = canvas.row_dots(ax, subject.places(along[0], rows), scores[rows])
        subject.mark(ax, along[0])
    else:
        seen = canvas.row_dots(ax, medians[rows], scores[rows])
        canvas.label(ax, x=f"predicted {subject.y_label}")
    area = ax.axhspan(-edge, edge, color=canvas.BLUE, alpha=0.15, linewidth=0, zorder=0)
    ax.axhline(0, color=canvas.BLUE, linewidth=1)
    inside = f"should hold 95%, and holds {np.mean(np.abs(scores) <= edge):.1%}"
    shown = [(seen, canvas.rows_shown(len(rows), len(scores)))] * (len(rows) < len(scores))
    canvas.legend(ax, [*shown, (area, inside)])
    canvas.label(ax, y=f"{kind} residual / std")
    return ax


def calibration(
    fit: Result,
    ax: Axes | None = None,
    *,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    groups: Any = None,
) -> Axes:
    """The share of rows inside each central interval, against the share that it claims.

    Below the diagonal the intervals are too narrow. The options are as in `residuals`.
    """
    from scipy.stats import binom

    _, _, scores, kind = _trial(fit, X, y, groups)
    count, ax = len(scores), canvas.one_panel(ax, (4.6, 4.4))
    held = np.searchsorted(np.sort(np.abs(scores)), ndtri((1 + _LEVELS) / 2)) / count
    chance = np.divide(binom.interval(0.95, count, _LEVELS), count)
    area = ax.fill_between(_LEVELS, *chance, color=canvas.GREY, alpha=0.3, linewidth=0)
    (line,) = ax.plot(_LEVELS, held, color=canvas.BLUE)
    (ideal,) = ax.plot([0, 1], [0, 1], "--", color=canvas.INK, linewidth=0.8)
    canvas.legend(ax, [(line, kind), ((area, ideal), "ideal, and its 95% range")])
    canvas.label(ax, x="probability of the interval", y="share of rows inside it")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    return ax
