"""Predictions along one column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpevidence.checks import Array, Seed
from gpevidence.checks.table import Key
from gpevidence.gp import GPFit
from gpevidence.model import Prediction
from gpevidence.plot import canvas
from gpevidence.plot.families import Result, require, subject_of
from gpevidence.plot.subject import Band, Limits, Subject

_FEWEST_POINTS, _MOST_POINTS, _FEWEST_IN_PANEL = 400, 2000, 80
_MOST_BARS, _MOST_TUFTS = 300, 200


def fine_grid(
    subject: Subject, column: int, points: int | None, limits: Limits, panels: int = 1
) -> Array:
    """More rows can hold more detail, above all where they crowd. Several panels share them."""
    if points is not None or subject.is_category(column):
        return subject.scattered(column, 2 if points is None else points, limits)
    enough = np.clip(2 * len(subject.y), _FEWEST_POINTS, _MOST_POINTS)
    count = max(int(enough) // panels, _FEWEST_IN_PANEL)
    grid = subject.scattered(column, count, limits)
    rows = canvas.thinned(_inside(subject, column, grid), count // 4)
    return np.union1d(grid, subject.table.values[rows, column])


def _inside(subject: Subject, column: int, grid: Array) -> Array:
    x = subject.table.values[:, column]
    return np.flatnonzero((grid[0] <= x) & (x <= grid[-1]))


def draw_band(
    ax: Axes, subject: Subject, column: int, grid: Array, band: Band, number: int = 0
) -> tuple[Any, Any]:
    """Returns the artists of the centre and of the interval."""
    x, color = subject.shown(column, grid), canvas.colour(number)
    if subject.is_category(column):
        size = float(np.clip(80 / len(x), 1, 8))
        area: Any = ax.vlines(x, band.lower, band.upper, color=color, alpha=0.35, linewidth=size)
        ax.update_datalim([(x[0] - 0.4, 0), (x[-1] + 0.4, 0)], updatey=False)
        return ax.plot(x, band.centre, "D", color=color, markersize=0.75 * size)[0], area
    area = ax.fill_between(x, band.lower, band.upper, color=color, alpha=0.25, linewidth=0)
    width = 1.5 if len(grid) < _MOST_POINTS else 0.9
    return ax.plot(x, band.centre, linewidth=width, **canvas.stroke(number))[0], area


def rows_within(subject: Subject, column: int, grid: Array) -> tuple[Array, str]:
    """The rows to draw, and what to call them."""
    inside = _inside(subject, column, grid)
    inside = inside[subject.table.values[inside, column].argsort(kind="stable")]
    rows = canvas.thinned(inside, heights=subject.y[inside])
    return rows, canvas.rows_shown(len(rows), len(inside))


def draw_rows(
    ax: Axes, subject: Subject, column: int, rows: Array, color: str = canvas.INK, output: int = 0
) -> Any:
    x, y = subject.places(column, rows), subject.y[rows, output]
    if subject.y_error is not None and len(rows) <= _MOST_BARS:
        error = subject.y_error[rows]
        ax.vlines(x, y - error, y + error, color=color, alpha=0.4, linewidth=0.7)
    return canvas.row_dots(ax, x, y, color)


def caption(subject: Subject, level: float, latent: bool, remark: str) -> str:
    """For a picture whose legend does not say what the bands are."""
    return f"Bands hold {subject.interval(level, latent)}" + f"; {remark}" * bool(remark)


def curve(
    subject: Subject,
    columns: list[int],
    ax: Axes | None,
    level: float,
    latent: bool,
    limits: Limits,
    points: int | None,
) -> Axes:
    """Along the first column, with a line for each output or each category of a second column."""
    column, groups = columns[0], columns[1:]
    grid, levels = fine_grid(subject, column, points, limits), np.zeros(1)
    if groups:
        levels = subject.grid(groups[0], 2)
    X = (
        subject.mesh({column: grid, groups[0]: levels})
        if groups
        else subject.slices({column: grid})[0]
    )
    prediction = subject.predict(X)
    band, (rows, shown) = Band.of(prediction, level, latent), rows_within(subject, column, grid)
    ax, entries = canvas.one_panel(ax), []
    names = subject.table.kinds[groups[0]].decoded(levels) if groups else subject.outputs
    for number, name in enumerate(names):
        place, output = (number, 0) if groups else (0, number)
        own = band.take(slice(place * len(grid), (place + 1) * len(grid)), output)
        line, area = draw_band(ax, subject, column, grid, own, number)
        mine = rows[subject.table.values[rows, groups[0]] == levels[place]] if groups else rows
        color = canvas.colour(number) if len(names) > 1 else canvas.INK
        seen = draw_rows(ax, subject, column, mine, color, output)
        entries.append(((area, line), str(name)))
    if len(names) > 1:
        canvas.legend(ax, entries, subject.name(groups[0]) if groups else None)
        canvas.label(ax, title=caption(subject, level, latent, shown * (shown != "data")))
    else:
        centre = "mean" if isinstance(prediction, Prediction) else "median"
        entries = [(line, centre), (area, subject.interval(level, latent))]
        canvas.legend(ax, [(seen, shown)] * bool(len(rows)) + entries)
    subject.mark(ax, column)
    canvas.label(ax, y=subject.y_label)
    return ax


def effects(
    fit: Result,
    ax: Axes | None = None,
    *,
    columns: Key | Sequence[Key] | None = None,
    level: float = 0.95,
    latent: bool = True,
    points: int | None = None,
) -> Axes:
    """The function along each column, with the others at their median or commonest category.

    Args:
        columns: By default all that vary, or the 12 along which it moves most.
        level, latent: Of the interval: the function's own, or a new observation's.
        points: How many to predict along each column.
    """
    subject = subject_of(fit)
    chosen = every = subject.chosen(columns)
    if columns is None:
        chosen = subject.strongest(every, canvas.MOST_PANELS, lambda X: subject.predict(X).median)
    grids = {column: fine_grid(subject, column, points, None, len(chosen)) for column in chosen}
    X, parts = subject.slices(grids)
    band = Band.of(subject.predict(X), level, latent)
    axes = canvas.panels(ax, len(chosen))
    tufts = canvas.thinned(np.arange(len(subject.y)), _MOST_TUFTS)
    for panel, part, (column, grid) in zip(axes, parts, grids.items(), strict=True):
        lines = [
            (draw_band(panel, subject, column, grid, band.take(part, output), output)[0], name)
            for output, name in enumerate(subject.outputs)
        ]
        if not subject.is_category(column):
            x = subject.places(column, tufts)
            foot = panel.get_xaxis_transform()
            panel.plot(x, np.full(len(x), 0.02), "|", color=canvas.INK, alpha=0.3, transform=foot)
        subject.mark(panel, column)
        if panel is not axes[0]:
            panel.sharey(axes[0])
        elif len(lines) > 1:
            canvas.legend(panel, lines)
    axes[0].autoscale(axis="y")
    canvas.label_rows(axes, subject.y_label)
    held = subject.held(chosen if len(chosen) == 1 else ())
    some = f"The strongest {len(chosen)} of {len(every):,} columns\n" * (len(chosen) < len(every))
    canvas.label(axes[0], title=some + caption(subject, level, latent, held))
    return axes[0]


def samples(
    fit: GPFit,
    ax: Axes | None = None,
    *,
    size: int = 10,
    seed: Seed = 0,
    column: Key | None = None,
    limits: Limits = None,
    points: int = 400,
) -> Axes:
    """Functions drawn from a GP's posterior, along one column. `limits` are as in `fit`."""
    require(fit, GPFit, "a GP's fit")
    subject = subject_of(fit)
    (along,) = subject.exactly(1, column, "column")
    grid = subject.scattered(along, points, limits)
    X: Any = subject.table.with_values(subject.slices({along: grid})[0])
    paths, ax = fit.sample(X, size, seed=seed), canvas.one_panel(ax)
    alpha = float(np.clip(2 / np.sqrt(size), 0.05, 0.9))
    lines = ax.plot(subject.shown(along, grid), paths.T, color=canvas.BLUE, alpha=alpha, lw=0.9)
    entries = [(lines[0], "posterior draws")]
    subject.mark_slice(ax, [along])
    if subject.chosen(None) == [along]:  # other rows lie off this slice
        rows, shown = rows_within(subject, along, grid)
        entries += [(draw_rows(ax, subject, along, rows), shown)] * bool(len(rows))
    canvas.legend(ax, entries)
    subject.mark(ax, along)
    canvas.label(ax, y=subject.y_label)
    return ax
