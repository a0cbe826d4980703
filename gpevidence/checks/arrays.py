"""Users' lists, arrays and frames become finite float64 copies here, or are refused."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpevidence.checks.wording import counted

Array = NDArray[Any]

# Variances are squares of the data, and the search needs room on both sides of them.
LARGEST = 1e100


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def repeated(value: float, count: int) -> Array:
    """One number for every row, in the memory of one."""
    return read_only(np.ndarray(count, np.float64, np.array([value], np.float64), strides=(0,)))


def is_repeated(array: Array) -> bool:
    return array.strides == (0,) and len(array) > 0


def as_numbers(data: Any, name: str) -> Array:
    """Copy to float64, with masked entries as NaN."""
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is sparse. Pass {name}.toarray().")
    if hasattr(data, "iloc") and np.asarray(data).dtype == object:
        if data.ndim == 2:
            columns = data.items()
            return np.column_stack([as_numbers(each, f"{name}[{key!r}]") for key, each in columns])
        data = data.to_numpy(object, na_value=np.nan)
    try:
        array = np.asarray(data)
        if array.dtype.kind in "mM":
            raise TypeError("it holds dates or durations, which can be given as days")
        if array.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        numbers = array.astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be an array of real numbers, but: {error}. Convert it, or leave it out."
        ) from error
    if isinstance(data, np.ma.MaskedArray):
        numbers[np.ma.getmaskarray(data)] = np.nan
    return numbers


def _refuse(bad: Array, name: str, what: str, way_out: str) -> None:
    if count := np.count_nonzero(bad):
        first = zip(("row", "column"), np.argwhere(bad)[0], strict=False)
        place = ", ".join(f"{axis} {index}" for axis, index in first)
        amount = f"{count} {what} values (first" if count > 1 else f"1 {what} value ("
        raise ValueError(f"{name} has {amount} at {place}). {way_out}".replace("( ", "("))


def _require_finite(array: Array, name: str, allow_missing: bool = False) -> None:
    if not np.abs(array).max(initial=0.0) <= LARGEST:
        way_out = 'Remove those rows. A GP can leave them out of its fit, with missing="drop".'
        _refuse(np.isnan(array) & (not allow_missing), name, "missing (NaN)", way_out)
        _refuse(np.isinf(array), name, "infinite", "Remove those rows.")
        _refuse(np.abs(array) > LARGEST, name, "huge", f"Choose units that keep below {LARGEST}.")


def column_names(X: Any) -> tuple[str, ...] | None:
    """The names of a data frame's columns, if they are all different strings."""
    names = tuple(getattr(X, "columns", ()))
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names) > 0
    return names if named else None


def require_columns(given: Collection[Any], wanted: Collection[Any]) -> None:
    if missing := [name for name in wanted if name not in given]:
        raise ValueError(f"X lacks the columns {missing}, which the model was built on. Add them.")


def name_of(y: Any) -> str:
    """What a series, or a frame's first column, is called, if anything."""
    (name, *_) = column_names(y) or [getattr(y, "name", "")]
    return name if isinstance(name, str) else ""


def as_inputs(X: ArrayLike, name: str = "X", allow_missing: bool = False) -> Array:
    """A matrix with a row per observation. A flat array is one column."""
    array = as_numbers(X, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {array.shape}. Reshape it to (rows, columns).")
    if not array.size:
        raise ValueError(f"{name} has no {'columns' if len(array) else 'rows'}. Give at least one.")
    _require_finite(array, name, allow_missing)
    return read_only(array.reshape(len(array), -1))


def as_series(y: ArrayLike) -> Array:
    """A number or a row of numbers for each step, where NaN is a missing value."""
    array = as_numbers(y, "y")
    if array.ndim not in (1, 2):
        raise ValueError(f"y has shape {array.shape}. Give a row for each step.")
    if np.isnan(array).all():
        raise ValueError("y has no observed values. Give at least one.")
    _require_finite(array, "y", allow_missing=True)
    return read_only(array)


def as_queries(X: Any, columns: int, names: tuple[str, ...] | None = None) -> Array:
    """New inputs to match the training inputs. A frame's columns are matched by name."""
    if names and getattr(X, "ndim", 2) == 1 and hasattr(X, "iloc") and len(names) > 1:
        X = X.to_frame().T  # one row of a frame
    if names and (given := column_names(X)) and given != names:
        require_columns(given, names)
        X = X[list(names)]
    array = as_numbers(X, "X")
    shape = array.shape
    if array.ndim < 2:
        array = array.reshape((-1, 1) if columns == 1 else (1, -1))
    if array.shape[1:] != (columns,):
        raise ValueError(
            f"X has shape {shape}, but the model was built on {counted(columns, 'column')}. "
            f"Pass an array of shape (rows, {columns})."
        )
    _require_finite(array, "X")
    return array


def as_row_values(
    values: ArrayLike, name: str, rows: int, *, signed: bool = False, allow_missing: bool = False
) -> Array:
    """One number per row. Unless `signed`, they are sizes, and one may stand for all."""
    array = as_numbers(values, name)
    if array.ndim == 0 and (rows == 1 or not signed):
        array = repeated(float(array), rows)
    if array.shape[1:] not in ((), (1,)) or array.ndim == 0:
        raise ValueError(f"{name} has shape {array.shape}. Give one number for each row of X.")
    if len(array) != rows:
        raise ValueError(f"{name} has {len(array)} rows, but X has {rows}. They must match.")
    array = array.reshape(rows)
    _require_finite(array, name, allow_missing)
    if not signed:
        _refuse(array < 0, name, "negative", "Each must be zero or more.")
    return read_only(array)
