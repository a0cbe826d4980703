"""What a fit is made of: a kernel's terms, and a mixture's experts."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from gpevidence.checks import Array
from gpevidence.checks.table import Key
from gpevidence.gp import GP, GPFit
from gpevidence.gp.components import Centred
from gpevidence.gp.experts import ExpertsFit
from gpevidence.kernels import Sum
from gpevidence.model import Evidence
from gpevidence.plot import canvas
from gpevidence.plot.curves import draw_band, draw_rows, fine_grid, rows_within
from gpevidence.plot.families import require, subject_of
from gpevidence.plot.maps import Map
from gpevidence.plot.subject import Band, Limits, Subject

# An expert is drawn where the gate gives it at least this much.
_OPEN = 0.05
# An approximate solver's band is not centred. One so many times wider than the range of y would
# flatten its term to a line.
_SWAMPING = 4


def _terms(model: GP, width: int) -> Iterator[tuple[str, str, set[int]]]:
    """Each term that depends on X: its title, a name that predicts it, and its columns."""
    binding, structure = model._binding, model._structure
    if len(structure.mean.columns):
        yield "linear mean", "mean", set(structure.mean.columns.tolist())
    for function in structure.functions:
        yield function.label, function.label, set(range(width))
    kernel = binding.kernel
    for term in kernel.parts if isinstance(kernel, Sum) else [kernel]:
        sums = (node for node in term.walk() if isinstance(node, Sum))
        inner = {id(leaf) for node in sums for leaf in node.walk()}
        named = (node for node in term.walk() if node.parameter_names)
        if columns := term.used_columns(width):
            outermost = min(named, key=lambda node: id(node) in inner)
            yield binding._formula(term), binding.label(outermost), columns


def components(
    fit: GPFit | Evidence,
    ax: Axes | None = None,
    *,
    column: Key | None = None,
    level: float = 0.95,
    limits: Limits = None,
    points: int | None = None,
) -> Axes:
    """Each term of a GP's kernel and mean that depends on the inputs, in a panel of its own.

    A term is drawn about its own average, along `column` or, by default, the one along which it
    moves most. The other options are as in `fit`.
    """
    require(fit, GPFit | Evidence, "a GP's fit or evidence")
    if not isinstance(model := fit.model, GP):
        raise TypeError(f"A {type(model).__name__} has no components. They are a GP's.")
    subject, found = subject_of(fit), []
    allowed = subject.chosen(None) if column is None else subject.exactly(1, column, "column")

    def moved(name: str, X: Array) -> Array:
        return subject.predict(X, component=name).mean

    for title, name, used in _terms(model, subject.width):
        for along in subject.strongest(sorted(used & set(allowed)), 1, partial(moved, name)):
            grid = fine_grid(subject, along, points, None if subject.is_category(along) else limits)
            prediction = subject.predict(subject.slices({along: grid})[0], component=Centred(name))
            band = Band.of(prediction, level, True).take(slice(None))
            held = subject.held([along, *(set(range(subject.width)) - used)])
            found.append((title + f",\n{held}" * bool(held), along, grid, band))
    if not found:
        raise ValueError("No term of this model depends on those inputs. There is nothing to draw.")
    stacked = len({along for _, along, *_ in found}) == 1
    axes = canvas.panels(ax, len(found), *((1, (6.5, 1.8)) if stacked else ()))
    spread = np.ptp(subject.y)
    for panel, (title, along, grid, band) in zip(axes, found, strict=True):
        draw_band(panel, subject, along, grid, band)
        subject.mark(panel, along)
        if 0 < _SWAMPING * spread < (band.upper - band.lower).min():
            panel.set_ylim(band.centre.min() - spread / 4, band.centre.max() + spread / 4)
            title += "\nband cut off: its level is vague"
        canvas.label(panel, title=title)
        if stacked and panel is not axes[-1]:
            panel.xaxis.label.set_visible(False)
    canvas.label_rows(
        axes, f"{subject.y_label}, {'warped and ' * bool(model._structure.warps)}centred"
    )
    return axes[0]


def _owners(fit: ExpertsFit) -> Array:
    """For each row that counts, the expert with the largest share of it."""
    data = fit.model._data
    owners = np.empty(len(data.rows.y), int)
    owners[data.place] = fit.responsibilities.argmax(axis=1)
    return owners


def _names(fit: ExpertsFit) -> list[str]:
    return [f"expert {number + 1}" for number in range(len(fit.experts))]


def experts(
    fit: ExpertsFit,
    ax: Axes | None = None,
    *,
    column: Key | None = None,
    level: float = 0.95,
    limits: Limits = None,
    points: int | None = None,
) -> Axes:
    """Each expert along one column, wherever its gate is open, with its rows in its colour."""
    require(fit, ExpertsFit, "a fit of Experts")
    subject = subject_of(fit)
    (along,) = subject.exactly(1, column, "column")
    grid = fine_grid(subject, along, points, limits)
    mixture: Any = subject.predict(subject.slices({along: grid})[0])
    bands = [Band.of(part, level, False).take(slice(None)) for part in mixture.parts]
    rows, owners = rows_within(subject, along, grid)[0], _owners(fit)
    ax, entries = canvas.one_panel(ax), []
    for number, (band, name) in enumerate(zip(bands, _names(fit), strict=True)):
        band = Band(*np.where(mixture.weights[:, number] > _OPEN, band, np.nan))
        entries.append((draw_band(ax, subject, along, grid, band, number)[::-1], name))
        if subject.chosen(None) == [along]:
            draw_rows(ax, subject, along, rows[owners[rows] == number], canvas.colour(number))
    canvas.legend(ax, entries, subject.interval(level, False))
    subject.mark(ax, along)
    canvas.label(ax, y=subject.y_label)
    subject.mark_slice(ax, [along])
    return ax


def gate(
    fit: ExpertsFit,
    ax: Axes | None = None,
    *,
    columns: Key | Sequence[Key] | None = None,
    points: int = 200,
) -> Axes:
    """Each expert's probability: curves along one column, a map over two, or a panel each.

    Columns that are not drawn are held at their median.
    """
    require(fit, ExpertsFit, "a fit of Experts")
    subject = subject_of(fit)

    def weights(X: Array) -> Array:
        table: Any = subject.table.with_values(X)
        return fit.gate(table)

    chosen = subject.chosen(columns)
    if len(chosen) == 2:
        area = Map.of(subject, chosen, points)
        return _gate_map(fit, area, weights(subject.mesh(area.grids)), ax)
    if columns is None:
        chosen = subject.strongest(chosen, canvas.MOST_PANELS, weights)
    grids = {column: subject.grid(column, points) for column in chosen}
    X, parts = subject.slices(grids)
    shares, axes = weights(X), canvas.panels(ax, len(chosen))
    for panel, part, (column, grid) in zip(axes, parts, grids.items(), strict=True):
        lines = _gate_curves(panel, subject, column, grid, shares[part])
        if panel is axes[0]:
            canvas.legend(panel, list(zip(lines, _names(fit), strict=True)))
    canvas.label_rows(axes, "probability")
    subject.mark_slice(axes[0], chosen if len(chosen) == 1 else ())
    return axes[0]


def _gate_curves(ax: Axes, subject: Subject, column: int, grid: Array, shares: Array) -> list[Any]:
    x = subject.shown(column, grid)
    marks: dict[str, Any] = {"marker": "D", "linestyle": ""} if subject.is_category(column) else {}
    lines = [ax.plot(x, own, **canvas.stroke(k) | marks)[0] for k, own in enumerate(shares.T)]
    subject.mark(ax, column)
    ax.set_ylim(-0.04, 1.04)
    return lines


def _gate_map(fit: ExpertsFit, area: Map, shares: Array, ax: Axes | None) -> Axes:
    """In the colour of the likeliest expert, which fades as the gate hesitates."""
    colours = to_rgba_array([canvas.colour(number) for number in range(len(fit.experts))])[:, :3]
    strength = 0.6 * shares.max(axis=1, keepdims=True) ** 2
    ax = canvas.one_panel(ax, (5.4, 4.4))
    area.shade(ax, 1 - strength * (1 - colours[shares.argmax(axis=1)]))
    area.scatter(ax, colours[_owners(fit)])
    area.subject.mark_slice(ax, list(area.grids))
    # Each region is named where it lies, since many experts share the colours.
    size = [len(grid) for grid in area.grids.values()]
    likeliest = shares.argmax(axis=1).reshape(size[::-1]).T
    for number, name in enumerate(_names(fit)):
        if len(cells := np.argwhere(likeliest == number)):
            middle = cells[np.square(cells - cells.mean(axis=0)).sum(axis=1).argmin()]
            pairs = zip(area.grids.items(), middle, strict=True)
            x, y = (area.subject.shown(column, grid)[cell] for (column, grid), cell in pairs)
            box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 2}
            ax.text(x, y, name, ha="center", va="center", bbox=box)
    return ax
