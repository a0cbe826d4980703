"""Any regression result as the pictures see it: its rows, its columns and its predictions."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import YEARLY, AutoDateLocator, ConciseDateFormatter

from gpevidence.checks import Array, as_count
from gpevidence.checks.columns import Column
from gpevidence.checks.table import Key, Table
from gpevidence.model import Distribution
from gpevidence.plot.canvas import PLAIN, Side, label, percent

Limits = tuple[Any, Any] | None
_MOST_TICKS, _CROWDED_TICKS, _LONGEST_TICK, _PROBES = 30, 28, 21, 9


class Subject(NamedTuple):
    """`y` has a column for each of `outputs`. With `steps`, only whole inputs exist.

    `observed` says what else `predict` assumes of a new observation.
    """

    table: Table
    y: Array
    outputs: Sequence[str]
    predict: Callable[..., Distribution]
    y_error: Array | None = None
    steps: bool = False
    observed: str = ""
    longitudes: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return len(self.table.kinds)

    @property
    def y_label(self) -> str:
        return self.outputs[0] if len(self.outputs) == 1 else "value"

    def interval(self, level: float, latent: bool) -> str:
        what = "the function" if latent else f"new observations{self.observed}"
        return f"{percent(level)} of {what}"

    def held(self, drawn: Sequence[int]) -> str:
        """Where the other columns are, if any vary."""
        others = sorted(set(self.chosen(None)) - set(drawn))
        if len(others) != 1:
            categories = any(map(self.is_category, others))
            return f"other columns at their median{' or commonest' * categories}" * bool(others)
        (other,) = others
        if self.is_category(other):
            level = self.table.kinds[other].levels[int(self.typical()[other])]
            return f"where {self.name(other)} is {level}"
        return f"{self.name(other)} at its median"

    def is_category(self, column: int) -> bool:
        return self.table.kinds[column].kind == "category"

    def chosen(self, columns: Key | Sequence[Key] | None, argument: str = "columns") -> list[int]:
        """By default, all that vary."""
        if columns is None:
            return np.flatnonzero(np.ptp(self.table.values, axis=0)).tolist() or [0]
        keys: Any = [columns] if np.ndim(columns) == 0 else list(columns)  # type: ignore[arg-type]
        found = [self.table.position(key, argument) for key in keys]
        if not found or len(set(found)) < len(found):
            raise ValueError(
                f"{argument} is {columns!r}. Name at least one column, and none twice."
            )
        return found

    def exactly(self, count: int, columns: Key | Sequence[Key] | None, argument: str) -> list[int]:
        found = self.chosen(columns, argument)
        if len(found) != count:
            names = [self.table.label(column) for column in range(self.width)]
            raise ValueError(
                f"This picture is of {('one column', 'two columns')[count - 1]}, and has "
                f"{len(found)}. Choose with {argument}=, from {names}."
            )
        return found

    def name(self, column: int) -> str:
        table = self.table
        named = table.columns or any(isinstance(key, str) for key in table.keys)
        plain = "x" if self.width == 1 else f"column {table.label(column)}"
        return str(table.label(column)) if named else plain

    def grid(self, column: int, points: int, limits: Limits = None) -> Array:
        """Evenly over the data or the `limits`, or else every category that occurs."""
        values, points = self.table.values[:, column], as_count(points, "points", least=2)
        if self.is_category(column):
            if limits is not None:
                raise ValueError(f"{self.name(column)} holds categories. Leave limits out.")
            return np.unique(values)
        low, high = values.min(), values.max()
        if limits is not None:
            low, high = self._ends(column, limits, (low, high))
        if self.steps:
            if high < 0:
                raise ValueError(f"limits is {limits!r}, but the steps are counted from 0.")
            return np.unique(np.linspace(max(low, 0), high, points).round())
        pad = (0.05 * abs(low) or 1.0) * (low == high)
        return np.linspace(low - pad, high + pad, points)

    def scattered(self, column: int, points: int, limits: Limits = None) -> Array:
        """A `grid` with each inner point moved at random within its own cell.

        An even one can fall in step with a fast cycle, and show a slow one that is not there.
        """
        grid = self.grid(column, points, limits)
        if self.is_category(column) or len(grid) < points:
            return grid
        step = (grid[-1] - grid[0]) / (points - 1)
        grid[1:-1] += step * np.random.default_rng(0).uniform(-0.5, 0.5, points - 2)
        return np.unique(grid.round()) if self.steps else grid

    def _ends(self, column: int, limits: Any, ends: tuple[float, float]) -> tuple[float, float]:
        kind = self.table.kinds[column]
        advice = f"limits is {limits!r}. Give two {kind.kind}s in order, or None for either."
        try:
            low, high = (
                end if given is None else _place(kind, given)
                for given, end in zip(limits, ends, strict=True)
            )
        except (TypeError, ValueError) as error:
            raise ValueError(advice) from error
        if not low < high:
            raise ValueError(advice)
        return low, high

    def typical(self) -> Array:
        """A row of each column's median, or its commonest category."""
        return np.array(
            [
                np.bincount(values.astype(int)).argmax()
                if self.is_category(column)
                else np.median(values)
                for column, values in enumerate(self.table.values.T)
            ],
            float,
        )

    def slices(self, grids: dict[int, Array]) -> tuple[Array, list[slice]]:
        """Typical rows in which one column at a time runs over its grid, and where each is."""
        ends = np.cumsum([0, *map(len, grids.values())])
        X, parts = np.tile(self.typical(), (ends[-1], 1)), list(map(slice, ends, ends[1:]))
        for part, (column, grid) in zip(parts, grids.items(), strict=True):
            X[part, column] = grid
        return X, parts

    def mesh(self, grids: dict[int, Array]) -> Array:
        """Typical rows with every pair from two grids. The first runs fastest."""
        pairs = np.meshgrid(*grids.values())
        X = np.tile(self.typical(), (pairs[0].size, 1))
        X[:, list(grids)] = np.reshape(pairs, (2, -1)).T
        return X

    def strongest(self, columns: list[int], count: int, of: Callable[[Array], Array]) -> list[int]:
        """So many of the columns, in their own order, along which a function moves most."""
        if len(columns) <= count:
            return columns
        X, parts = self.slices({column: self.scattered(column, _PROBES) for column in columns})
        values = of(X)
        moves = np.array([np.ptp(values[part], axis=0).max() for part in parts])
        return [columns[place] for place in np.sort((-moves).argsort(kind="stable")[:count])]

    def shown(self, column: int, values: Array) -> Array:
        """Dates as dates. Categories stay at their places, and durations in days."""
        kind = self.table.kinds[column]
        return kind.decoded(values) if kind.kind == "date" else values

    def places(self, column: int, rows: Array) -> Array:
        """Where to draw these rows. Those of one category are spread a little."""
        x = self.shown(column, self.table.values[rows, column])
        spread = self.is_category(column)
        return x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) if spread else x

    def mark_slice(self, ax: Axes, drawn: Sequence[int]) -> None:
        if held := self.held(drawn):
            label(ax, title=f"One slice: {held}")

    def mark(self, ax: Axes, column: int, side: Side = "x") -> None:
        """Label an axis as this column's."""
        kind, axis = self.table.kinds[column], getattr(ax, f"{side}axis")
        unit = " (days)" * (kind.kind == "duration") + " (UTC)" * kind.aware
        label(ax, **{str(side): self.name(column) + unit})
        if kind.kind == "date":
            wide = side == "x" and ax.bbox.width > 4 * ax.figure.dpi
            # With fewer than 8 at most, some spans of days would have no spacing.
            locator = AutoDateLocator("UTC", 3, 10 if wide else 8)  # type: ignore[no-untyped-call]
            locator.maxticks[YEARLY] = 10 if wide else 6
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator, "UTC"))  # type: ignore[no-untyped-call]
        elif kind.kind == "category":
            places = np.unique(self.table.values[:, column]).astype(int)
            places = places[:: ceil(len(places) / _MOST_TICKS)]
            texts = [_shortened(str(kind.levels[place])) for place in places]
            style: dict[str, Any] = {}
            if side == "x" and len(texts) * max(map(len, texts)) > _CROWDED_TICKS:
                style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            # In points. Upright labels need the least room.
            room = 72 * ax.bbox.size["xy".index(side)] / ax.figure.dpi / len(texts)
            if room < 16:
                style = {"rotation": 90 * (side == "x"), "fontsize": np.clip(0.9 * room, 5, 9)}
            axis.set_ticks(places, texts, **PLAIN, **style)


def _place(kind: Column, given: Any) -> float:
    """A date with no time zone is read as the axis shows it, in UTC."""
    zoned = kind._replace(aware=kind.aware and bool(getattr(given, "tzinfo", None)))
    return float(Table(np.zeros((0, 1)), (zoned,), flat=True).like([given]).values.item())


def _shortened(text: str) -> str:
    """In the middle, since long names often differ at the end."""
    half = _LONGEST_TICK // 2
    return text if len(text) <= _LONGEST_TICK else f"{text[:half]}…{text[-half:]}"


class Band(NamedTuple):
    """A centre and an interval, each of shape (rows, outputs)."""

    centre: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, prediction: Distribution, level: float, latent: bool) -> "Band":
        """About the median: a skewed or forked prediction's mean can lie where nothing does."""
        each = prediction.quantile(0.5, latent=latent), *prediction.interval(level, latent=latent)
        return cls(*(array.reshape(len(prediction), -1) for array in each))

    def take(self, rows: slice, output: int = 0) -> "Band":
        return Band(*(array[rows, output] for array in self))
