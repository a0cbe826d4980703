"""Frames, series and arrays of objects, taken apart into columns."""

import sys
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from gpevidence.checks.arrays import Array, column_names, require_columns
from gpevidence.checks.columns import is_missing


def split(
    X: Any, wanted: tuple[str, ...] = (), width: int = 0
) -> tuple[tuple[str, ...], bool, list[tuple[Array, bool]] | None]:
    """The names, whether X is flat, and each column with whether it is marked: declared a
    category, or aware of its time zone.

    There are no columns if it is all plain numbers, unless they are wanted for a `width`.
    """
    if hasattr(X, "collect"):
        raise TypeError("X is lazy. Pass X.collect().")
    if isinstance(X, dict):
        raise TypeError("X is a dict. Make a data frame of it.")
    if is_frame(X):
        import narwhals.stable.v2 as nw

        data = nw.from_native(X, eager_only=True, allow_series=True)
        if isinstance(data, nw.Series):
            if wanted and isinstance(data.name, str) and data.name not in ("", *wanted):
                raise ValueError(f"X is {data.name!r}, but the model was built on {list(wanted)}.")
            names, series = (data.name,) * (isinstance(data.name, str) and bool(data.name)), [data]
        else:
            names = column_names(X) or ()
            require_columns(names, names and wanted)
            names = names and (wanted or names)
            series = [data.get_column(name) for name in names or data.columns]
        return (
            names,
            isinstance(data, nw.Series),
            [_from_series(each, nw) for each in series] or None,
        )
    array = np.zeros(0) if hasattr(X, "toarray") else _as_array(X)
    if array.ndim > 2 or not array.size or (array.dtype.kind not in "OUSmM" and not width):
        return column_names(X) or (), array.ndim == 1, None
    array = array.reshape(1, -1) if array.ndim < 2 and width > 1 else np.atleast_1d(array)
    columns = array.reshape(len(array), -1).T
    return (), array.ndim == 1, [(_narrowed(column), _is_aware(column)) for column in columns]


def _as_array(X: Any) -> Array:
    """Rows that mix numbers and text stay mixed. A ragged X is left for `as_numbers` to refuse."""
    try:
        array = np.asarray(X)
    except ValueError:
        return np.zeros(0)
    return np.array(X, object) if array.dtype.kind == "U" else array


def is_frame(X: Any) -> bool:
    """Whether it is a frame or series. If its library is not loaded, it cannot be one."""
    for name in ("pandas", "polars"):
        if (library := sys.modules.get(name)) and isinstance(X, library.DataFrame | library.Series):
            return True
    return False


def _from_series(series: Any, nw: Any) -> tuple[Array, bool]:
    # Older narwhals hashes the labels to find this type, and pandas cannot hash all text.
    dtype = nw.Categorical() if str(series.to_native().dtype) == "category" else series.dtype
    if aware := bool(dtype == nw.Datetime and dtype.time_zone):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_numeric():
        return series.cast(nw.Float64).to_numpy().astype(float), False
    if dtype in (nw.Datetime, nw.Duration):
        return series.to_numpy(), aware
    values = np.fromiter(series.to_list(), object, len(series))
    declared = dtype in (nw.Categorical, nw.Enum)
    return values if declared else _narrowed(values), declared or _is_aware(values)


def _narrowed(values: Array) -> Array:
    """Python objects that are all numbers, all dates or all durations, as such."""
    if values.dtype != object:
        return values
    items = [None if is_missing(value) else value for value in values.tolist()]
    present = [item for item in items if item is not None]
    if all(
        hasattr(item, "__float__")
        and not isinstance(item, bool | str | np.bool | np.datetime64 | np.timedelta64)
        for item in present
    ):
        return np.array([np.nan if item is None else float(item) for item in items])
    if all(
        isinstance(item, date | np.datetime64) or hasattr(item, "to_timestamp") for item in present
    ):
        return np.array([_naive(item) for item in items], "datetime64")
    if all(hasattr(item, "total_seconds") for item in present):
        return np.array(items, "timedelta64[us]")
    return np.fromiter(
        (item.item() if isinstance(item, np.generic) else item for item in items), object
    )


def _is_aware(values: Array) -> bool:
    return values.dtype == object and any(isinstance(v, datetime) and v.tzinfo for v in values)


def _naive(moment: Any) -> Any:
    moment = moment.to_timestamp() if hasattr(moment, "to_timestamp") else moment
    aware = isinstance(moment, datetime) and moment.tzinfo
    return moment.astimezone(UTC).replace(tzinfo=None) if aware else moment
