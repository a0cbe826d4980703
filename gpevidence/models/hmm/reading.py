"""Sequences and their covariates in the forms that users have them: long, wide or ragged."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, as_inputs, as_numbers, read_only
from gpevidence.checks.columns import Column, column_of
from gpevidence.checks.frames import is_frame, split
from gpevidence.checks.regressors import Regressors
from gpevidence.checks.table import Table


class Covariates(NamedTuple):
    """`values` has a row for each name, measured from its origin."""

    names: list[str]
    origins: Array
    values: Array


class Form:
    """How y was laid out, which other inputs follow and results are given back in.

    Attributes:
        labels, lengths: Of each unit.
        y: Flat, in the order given.
    """

    def __init__(self, y: Any, units: Any) -> None:
        self._order: Array | None = None
        self._shape: tuple[int, ...] | None = None
        self._keyed = isinstance(y, Mapping)
        sequences = _sequences(y)
        self._nested = sequences is not None
        self._named = self._keyed or units is not None or (self._nested and bool(_index(y)))
        if sequences is None:
            self.y, self.lengths, self.labels = y, np.array([len(y)]), [0]
        else:
            self.lengths = np.array([len(each) for each in sequences])
            self.labels = list(y) if self._keyed else _index(y) or list(range(len(sequences)))
            self.y = _joined(sequences)
            self._shape = getattr(y, "shape", None) if getattr(y, "ndim", 1) == 2 else None
        if not self.lengths.all():
            raise ValueError(f"Unit {self.labels[self.lengths.argmin()]!r} of y has no steps.")
        if units is not None:
            self._group(units)

    def _group(self, units: Any) -> None:
        if self._nested:
            raise ValueError("y has a sequence for each unit already. Leave units out.")
        (codes, kind), *more = _columns(units, "units", labels=True).values()
        if more or len(codes) != len(self.y):
            raise ValueError(f"units needs one label for each of the {len(self.y):,} rows of y.")
        if (missing := np.isnan(codes)).any():
            raise ValueError(f"units is missing at row {missing.argmax()}. Give that row a label.")
        _, firsts, unit = np.unique(codes, return_index=True, return_inverse=True)
        self._order = np.argsort(firsts[unit], kind="stable")
        self.lengths = np.bincount(unit)[np.argsort(firsts)]
        self.labels = [plain(label) for label in kind.decoded(codes[np.sort(firsts)]).tolist()]

    def place(self, row: int) -> str:
        """Of a row of the panel, as the user would look for it."""
        if not self._nested:
            return f"row {row if self._order is None else self._order[row]}"
        unit = int(np.searchsorted(np.cumsum(self.lengths), row, side="right"))
        return f"unit {self.labels[unit]!r}, step {row - self.lengths[:unit].sum()}"

    def columns(
        self, data: Any, name: str, labels: bool = False
    ) -> dict[str, tuple[Array, Column]]:
        """As numbers in the panel's order, from a value for each step or for each unit."""
        if (
            self._named
            and self._nested
            and isinstance(data, Mapping)
            and set(data) == set(self.labels)
        ):
            data = [data[label] for label in self.labels]
        data = self._aligned(data)
        if isinstance(data, Mapping):
            return {str(key): self.column(own, f"{name}[{key!r}]") for key, own in data.items()}
        if (
            self._nested
            and not hasattr(data, "columns")
            and _lengths(data) == self.lengths.tolist()
        ):
            data = _joined(list(map(np.asarray, data)))
        found = _columns(data, name, labels)
        return {key: (self._spread(values, name), kind) for key, (values, kind) in found.items()}

    def _aligned(self, data: Any) -> Any:
        """A pandas object that is indexed by the units' own labels, in their order."""
        one_each = self._named and (self._nested or len(self.lengths) < len(self.y))
        if one_each and hasattr(data, "iloc") and len(data) == len(self.labels):
            rows = {label: row for row, label in enumerate(_index(data))}
            if len(rows) == len(data) and rows.keys() == set(self.labels):
                return data.iloc[[rows[label] for label in self.labels]]
        return data

    def column(self, data: Any, name: str, labels: bool = False) -> tuple[Array, Column]:
        if np.isscalar(data):
            data = np.full(self.lengths.sum(), data)
        if is_frame(data) and data.shape == self._shape:
            data = np.asarray(self._aligned(data))
        column, *more = self.columns(data, name, labels).values()
        if more:
            raise ValueError(f"{name} has {1 + len(more)} values at each step. Give one.")
        return column

    def _spread(self, values: Array, name: str) -> Array:
        if len(values) == self.lengths.sum():
            return values if self._order is None else values[self._order]
        if len(values) == len(self.lengths) and self._nested:
            return np.repeat(values, self.lengths)
        units = f", or for each of its {len(self.lengths):,} units" * self._nested
        raise ValueError(
            f"{name} has {len(values):,} rows. Give a value for each of the "
            f"{self.lengths.sum():,} steps of y, in its shape{units}."
        )

    def per_unit(self, data: Any, name: str) -> Array:
        """From one number for each unit or, beside `units`, the same in all its rows."""
        if isinstance(data, Mapping):
            if absent := [label for label in self.labels if label not in data]:
                raise ValueError(f"{name} lacks the unit {absent[0]!r}. Give it a number.")
            data = [data[label] for label in self.labels]
        values = as_inputs(self._aligned(data), name).ravel()
        if len(values) == len(self.lengths):
            return values
        if self._order is not None and len(values) == len(self._order):
            rows = values[self._order]
            firsts = rows[np.cumsum(self.lengths) - self.lengths]
            if np.array_equal(np.repeat(firsts, self.lengths), rows):
                return firsts
        raise ValueError(f"{name} needs one number for each of the {len(self.lengths):,} units.")

    def covariates(self, data: Any, name: str, needed: Array, counts: Array) -> Covariates:
        """The origin is 0 or, where all that `counts` is on one side of that, the nearest value."""
        columns = {} if data is None else self.columns(data, name)
        if not columns:
            return Covariates([], np.zeros(0), np.zeros((0, len(needed))))
        for key, (values, _) in columns.items():
            if (bad := np.flatnonzero(needed & ~np.isfinite(values))).size:
                raise ValueError(f"{name}[{key!r}] is missing at {self.place(bad[0])}. Fill it in.")
            if len(np.unique(values[needed & counts])) < 2:
                raise ValueError(f"{name}[{key!r}] never changes. Leave it out.")
        filled = [_filled(values, kind, needed) for values, kind in columns.values()]
        kinds = tuple(kind for _, kind in columns.values())
        table = Table(as_inputs(np.transpose(filled), name), kinds, tuple(columns))
        regressors = Regressors.of("linear", None, table)
        design = regressors.at(table.values)
        low, high = design[needed & counts].min(axis=0), design[needed & counts].max(axis=0)
        if (low == high).any():
            unused = regressors.names()[np.argmax(low == high)]
            raise ValueError(f"{name} has {unused} only where weights is 0. Leave those units out.")
        origins = np.clip(0, low, high)
        return Covariates(regressors.names(), origins, np.ascontiguousarray((design - origins).T))

    def restored(self, rows: Array) -> Any:
        """Results for the panel's rows, along the first axis, in the form of y."""
        rows = read_only(rows if self._order is None else rows[np.argsort(self._order)])
        if not self._nested:
            return rows
        if self._shape:
            return rows.reshape(*self._shape, *rows.shape[1:])
        each = np.split(rows, np.cumsum(self.lengths)[:-1])
        return dict(zip(self.labels, each, strict=True)) if self._keyed else each


def plain(label: Any) -> Any:
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _index(data: Any) -> list[Any]:
    return data.index.tolist() if hasattr(data, "iloc") else []


def _filled(values: Array, kind: Column, needed: Array) -> Array:
    """Where the likelihood has no use for a value, it may be missing or an unknown category."""
    if kind.is_numeric:
        return np.where(np.isfinite(values), values, values[needed].mean())
    return np.where(np.isin(values, values[needed]), values, values[needed].min())


def _lengths(data: Any) -> list[int] | None:
    """Of its entries, if they are all sequences."""
    if np.iterable(data) and all(np.iterable(e) and not isinstance(e, str) for e in data):
        return [len(entry) for entry in data]
    return None


def _sequences(y: Any) -> list[Array] | None:
    """None for a single column."""
    if isinstance(y, str) or not hasattr(y, "__len__") or not len(y):
        raise ValueError(f"y is {y!r}. Give a sequence of observations for each unit.")
    shape = getattr(y, "shape", ())
    if shape[1:] == (1,):
        return None
    entries = list(y.values()) if isinstance(y, Mapping) else np.asanyarray(y) if shape[1:] else y
    if _lengths(entries) is None:
        return None
    return [
        np.asanyarray(each) if _is_numbers(each) else np.array(each, object) for each in entries
    ]


def _is_numbers(data: Any) -> bool:
    return np.asarray(data).dtype.kind in "biuf"


def _joined(sequences: list[Array]) -> Array:
    return np.concatenate([_unmasked(each) for each in sequences])


def _unmasked(data: Any) -> Any:
    return as_numbers(data, "y") if isinstance(data, np.ma.MaskedArray) else data


def _columns(data: Any, name: str, labels: bool) -> dict[str, tuple[Array, Column]]:
    """With `labels`, any text is taken for categories."""
    names, _, each = split(_unmasked(data), width=1)
    if each is None:
        raise ValueError(f"{name} does not have the shape of y. Give a value for each step.")
    found = {}
    for key, (values, marked) in zip(names or map(str, range(len(each))), each, strict=True):
        label = f"{name}[{key!r}]" if len(each) > 1 else name
        marked |= labels and values.dtype == object
        kind = column_of(values, marked, label)
        found[key] = kind.encoded(values, marked, label)[0], kind
    return found
