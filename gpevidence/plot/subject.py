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
from gpevidence.gp import GP
from gpevidence.gp.experts import Experts, ExpertsFit
from gpevidence.model import Comparison, Distribution, Evidence, Fit, Model, Prediction
from gpevidence.models import ODE, Linear, SparseBayes, StateSpaceFit
from gpevidence.plot.canvas import PLAIN, Side, label

Result = Fit | ExpertsFit | Evidence
Limits = tuple[Any, Any] | None
_MOST_TICKS, _CROWDED_TICKS, _PROBES = 30, 28, 9


class Subject(NamedTuple):
    """`y` has a column for each of `outputs`. With `steps`, only the given inputs exist."""

    table: Table
    y: Array
    outputs: Sequence[str]
    predict: Callable[..., Distribution]
    y_error: Array | None = None
    steps: bool = False

    @property
    def width(self) -> int:
        return len(self.table.kinds)

    @property
    def y_label(self) -> str:
        return self.outputs[0] if len(self.outputs) == 1 else "value"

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
            return np.unique(np.linspace(low, high, points).round().clip(0, len(values) - 1))
        pad = (0.05 * abs(low) or 1.0) * (low == high)
        return np.linspace(low - pad, high + pad, points)

    def _ends(self, column: int, limits: Any, ends: tuple[float, float]) -> tuple[float, float]:
        kind = self.table.kinds[column]
        alone = Table(np.zeros((0, 1)), (kind,), flat=True)
        advice = f"limits is {limits!r}. Give two {kind.kind}s in order, or None for either."
        try:
            low, high = (
                end if given is None else alone.like([given]).values.item()
                for given, end in zip(limits, ends, strict=True)
            )
        except (TypeError, ValueError) as error:
            raise ValueError(advice + " They need a time zone." * kind.aware) from error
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
        X, parts = self.slices({column: self.grid(column, _PROBES) for column in columns})
        values = of(X)
        moves = np.array([np.ptp(values[part], axis=0).max() for part in parts])
        return [columns[place] for place in np.sort((-moves).argsort(kind="stable")[:count])]

    def shown(self, column: int, values: Array) -> Array:
        """Dates as dates. Categories stay at their places, and durations in days."""
        kind = self.table.kinds[column]
        return kind.decoded(values) if kind.kind == "date" else values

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
            texts = [str(kind.levels[place]) for place in places]
            crowded = side == "x" and len(texts) * max(map(len, texts)) > _CROWDED_TICKS
            slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            axis.set_ticks(places, texts, **PLAIN, **slant)


def subject_of(result: Any) -> Subject:
    require(result, Fit | ExpertsFit | Evidence, "a fit or an evidence")
    model = result.model
    if isinstance(model, GP | Experts):
        data = model._data
        return Subject(
            data.table.with_values(data.rows.X),
            data.rows.y[:, None],
            [data.y_name or "y"],
            lambda X, **options: result.predict(data.table.with_values(X), **options),
            data.rows.y_error if data.rows.y_error.any() else None,
        )
    if isinstance(model, Linear | SparseBayes):
        if not model.X.shape[1]:
            raise ValueError("This model has no inputs to draw it against. Print it instead.")
        return _plain(model.X, model._names or (), model.y, result.predict)
    if isinstance(model, ODE):
        return _plain(model.t[:, None], ("t",), model.y, result.predict, model.observed)
    if isinstance(result, StateSpaceFit):
        fitted, y = result.fitted, result.model.y

        def at_steps(X: Array) -> Prediction:
            mean, std, latent = (
                each[X[:, 0].astype(int)] for each in (*fitted.moments(), fitted.latent_std)
            )
            return Prediction(mean, latent**2, std**2 - latent**2)

        return _plain(np.arange(float(len(y)))[:, None], ("step",), y, at_steps)._replace(
            steps=True
        )
    raise TypeError(
        f"This {type(result).__name__} does not predict y from inputs, so it has no such picture. "
        "Try plot.profile or plot.path for a fit, and plot.draws for an evidence."
    )


def _plain(
    X: Array, names: tuple[str, ...], y: Array, predict: Any, outputs: Sequence[str] = ()
) -> Subject:
    y = y.reshape(len(X), -1)
    numbered = [f"y{number}" for number in range(y.shape[1])] if y.shape[1] > 1 else ["y"]
    return Subject(Table(X, (Column(),) * X.shape[1], names), y, outputs or numbered, predict)


def require(given: Any, kinds: Any, wanted: str) -> None:
    if isinstance(given, kinds):
        return
    way_out = ""
    if isinstance(given, Model | Experts):
        way_out = " Pass what its fit() or evidence() returned."
    elif isinstance(given, Comparison):
        way_out = " Pass one model's evidence, as in comparison[comparison.best]."
    elif hasattr(given, "best") and hasattr(given, "comparison"):
        way_out = " Pass its best or its comparison."
    raise TypeError(
        f"This picture is of {wanted}, but was given a {type(given).__name__}.{way_out}"
    )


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
