"""Predictions over two columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from gpevidence.checks import Array
from gpevidence.checks.table import Key
from gpevidence.model import Distribution
from gpevidence.plot import canvas
from gpevidence.plot.families import Result, subject_of
from gpevidence.plot.subject import Subject

_POINTS, _MOST_DOTS = 60, 1000


class Map(NamedTuple):
    """A grid for each of two columns: the one across, and then the one upward."""

    subject: Subject
    grids: dict[int, Array]

    @classmethod
    def of(cls, subject: Subject, columns: list[int], points: int | None) -> "Map":
        count = _POINTS if points is None else points
        for column in set(columns) & set(subject.longitudes):
            subject = _across_the_date_line(subject, column)
        return cls(subject, {column: subject.grid(column, count) for column in columns})

    def prediction(self) -> Distribution:
        if len(self.subject.outputs) > 1:
            raise ValueError("A map shows one output, and this fit has several. Use plot.effects.")
        return self.subject.predict(self.subject.mesh(self.grids))

    def shade(self, ax: Axes, values: Array, **style: Any) -> Any:
        """`values` has a number, or a colour, for each row of the mesh."""
        subject = self.subject
        x, y = (subject.shown(column, grid) for column, grid in self.grids.items())
        shading: Any = "nearest" if any(map(subject.is_category, self.grids)) else "gouraud"
        values = values.reshape(len(y), len(x), *values.shape[1:])
        mesh = ax.pcolormesh(x, y, values, shading=shading, rasterized=True, **style)
        across, upward = self.grids
        subject.mark(ax, across, "x")
        subject.mark(ax, upward, "y")
        return mesh

    def scatter(self, ax: Axes, colours: Array | None = None, **style: Any) -> None:
        """The rows, unless they lie off this slice. `colours` has one for each."""
        subject = self.subject
        if set(subject.chosen(None)) <= set(self.grids):
            rows = canvas.thinned(np.arange(len(subject.y)), _MOST_DOTS)
            x, y = (subject.shown(c, subject.table.values[rows, c]) for c in self.grids)
            size = np.interp(len(rows), [100, _MOST_DOTS], [18, 5])
            fill = "white" if colours is None else colours[rows]
            ax.scatter(x, y, size, fill, edgecolors=canvas.INK, linewidths=0.4, **style)

    def entitle(self, ax: Axes, title: str) -> None:
        held = self.subject.held(list(self.grids))
        canvas.label(ax, title=title + f",\n{held}" * bool(held))

    def draw_mean(self, ax: Axes, prediction: Distribution) -> None:
        mesh = self.shade(ax, prediction.mean.ravel(), cmap="viridis")
        canvas.colour_bar(ax, mesh)
        self.entitle(ax, f"Mean of {self.subject.y_label}")
        self.scatter(ax, self.subject.y[:, 0], cmap="viridis", norm=mesh.norm)

    def draw_uncertainty(self, ax: Axes, prediction: Distribution, latent: bool) -> None:
        mesh = self.shade(ax, prediction.moments(latent)[1].ravel(), cmap="cividis")
        what = "the function" if latent else "a new observation"
        if self.subject.observed and not latent:
            what += f"\n{self.subject.observed.strip()}"
        canvas.colour_bar(ax, mesh)
        self.entitle(ax, f"Standard deviation of {what}")
        self.scatter(ax)


def _across_the_date_line(subject: Subject, column: int) -> Subject:
    """Longitudes that straddle their own ends are joined there, and cut at their widest gap."""
    known = np.unique(subject.table.values[:, column])
    gaps = np.diff(known, prepend=known[0])
    if gaps.max() <= 180 or np.ptp(known) > 360:
        return subject
    # Those near 360 go below 0, and those near −180 beyond 180.
    start = known[gaps.argmax()] - 360 * (known[0] >= 0)
    lowest = 0 if known[0] >= 0 else -180

    def turned(X: Array, first: float) -> Array:
        X = X.copy()
        X[:, column] -= 360 * np.floor((X[:, column] - first) / 360)
        return X

    return subject._replace(
        table=subject.table.with_values(turned(subject.table.values, start - 1)),
        predict=lambda X: subject.predict(turned(X, lowest)),
    )


def both_maps(
    subject: Subject, columns: list[int], ax: Axes | None, latent: bool, points: int | None
) -> Axes:
    area = Map.of(subject, columns, points)
    prediction = area.prediction()
    left, right = canvas.panels(ax, 2, size=(4.9, 3.6))
    area.draw_mean(left, prediction)
    area.draw_uncertainty(right, prediction, latent)
    right.yaxis.label.set_visible(False)
    return left


def _map_of(fit: Result, columns: Sequence[Key] | None, points: int | None) -> Map:
    subject = subject_of(fit)
    return Map.of(subject, subject.exactly(2, columns, "columns"), points)


def mean(
    fit: Result,
    ax: Axes | None = None,
    *,
    columns: Sequence[Key] | None = None,
    points: int | None = None,
) -> Axes:
    """A map of the mean over two columns, with so many `points` along each.

    Any other columns are held at their median or commonest category.
    """
    area = _map_of(fit, columns, points)
    prediction, ax = area.prediction(), canvas.one_panel(ax, (5.6, 4.4))
    area.draw_mean(ax, prediction)
    return ax


def uncertainty(
    fit: Result,
    ax: Axes | None = None,
    *,
    columns: Sequence[Key] | None = None,
    latent: bool = True,
    points: int | None = None,
) -> Axes:
    """A map, as in `mean`, of the standard deviation of the function or of a new observation."""
    area = _map_of(fit, columns, points)
    prediction, ax = area.prediction(), canvas.one_panel(ax, (5.6, 4.4))
    area.draw_uncertainty(ax, prediction, latent)
    return ax
