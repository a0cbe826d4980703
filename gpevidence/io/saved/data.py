"""The data of a Gaussian process or of experts, with all that was decided about their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpevidence.checks import Array, as_choice, as_count, as_inputs, is_repeated
from gpevidence.checks.columns import Column
from gpevidence.checks.table import Table
from gpevidence.gp import GP
from gpevidence.gp.experts import Experts
from gpevidence.gp.observations import Observations
from gpevidence.io.saved.state import Record, positions
from gpevidence.models import Linear, SparseBayes


def describe_data(data: Observations) -> Record:
    def brief(column: Array) -> Any:
        return column[0] if is_repeated(column) else column

    given, table = data.given, data.table
    return {
        "X": given.X,
        "columns": [kind._asdict() | {"levels": list(kind.levels)} for kind in table.kinds],
        "names": list(table.columns or table.keys),
        "flat": table.flat,
        "y": given.y,
        "y_name": data.y_name,
        "y_error": brief(given.y_error),
        "weights": brief(given.weights),
        "copies": data.copies,
        "missing": data._missing,
        "counted": _counted(data),
        "place": data.place,
        "tied": data.tied,
        "noise_floor": data.noise_floor,
    }


def _counted(data: Observations) -> Array:
    """The given row that each row that counts is. Merged copies may differ in their last digits."""
    same = data.place >= 0
    for given, counting in zip(data.given, data.rows, strict=True):
        same &= (given == counting[data.place]).reshape(len(same), -1).all(axis=1)
    counted = np.zeros(len(data.rows.y), int)
    counted[data.place[same]] = np.flatnonzero(same)
    return counted


def restore_data(saved: Record) -> Observations:
    y, y_error, weights = (saved[key] for key in ("y", "y_error", "weights"))
    data = Observations(_table(saved), y, y_error, weights, "keep", saved["missing"])
    counted = positions(saved["counted"], "counted", 0, len(data.place))
    place = positions(saved["place"], "place", -1, len(counted))
    if not np.array_equal(place >= 0, data.place >= 0) or not np.array_equal(
        place[counted], np.arange(len(counted))
    ):
        raise ValueError("the rows that count do not match the rows")
    data.copies = as_choice(saved["copies"], "copies", ("auto", "keep", "merge"))
    data.rows, data.place, data.y_name = data.given.take(counted), place, str(saved["y_name"])
    data.merged = int(np.count_nonzero(place >= 0)) - len(counted)
    data.tied, data.noise_floor = as_count(saved["tied"], "tied", 0), float(saved["noise_floor"])
    return data


def _table(saved: Record) -> Table:
    X, names = as_inputs(saved["X"], allow_missing=saved["missing"] == "drop"), saved["names"]
    kinds = tuple(_column(**own) for own in saved["columns"])
    if len(kinds) != X.shape[1] or len(set(names)) not in (0, len(kinds)):
        raise ValueError("its columns do not match X")
    for kind, codes in zip(kinds, X.T, strict=True):
        if kind.kind == "category":
            positions(codes[~np.isnan(codes)].astype(int), "categories", 0, len(kind.levels))
    text = all(isinstance(name, str) for name in names)
    return Table(X, kinds, tuple(names) * text, bool(saved["flat"]), tuple(names) * (not text))


def _column(kind: Any, levels: list[Any], origin: Any, aware: bool, unit: Any = None) -> Column:
    """Version 1 kept no unit."""
    as_choice(kind, "A column's kind", ("number", "date", "duration", "category"))
    if len(set(levels)) < len(levels) or isinstance(origin, np.datetime64) != (kind == "date"):
        raise ValueError("a column has a category twice, or dates without an origin")
    return Column(kind, tuple(levels), origin, bool(aware), None if unit is None else str(unit))


def inputs_of(model: object) -> Table | None:
    """The columns that a model was built on, if it gives one number for each row of them."""
    if isinstance(model, GP | Experts):
        return model._data.table
    if isinstance(model, Linear | SparseBayes) and model.X.size and model.y.size == len(model.X):
        return named(model.X, model._names)
    return None


def named(X: Any, names: Sequence[str] | None) -> Any:
    """Numbers with the names of their columns, as a frame would give them."""
    X = as_inputs(X)
    if names and (len(set(names)) != X.shape[1] or not all(isinstance(n, str) for n in names)):
        raise ValueError("its columns do not match X")
    return Table(X, (Column(),) * X.shape[1], tuple(names or ()))
