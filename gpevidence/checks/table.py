"""Arrays and data frames, with dates and categories, as one matrix of numbers and its schema."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from gpevidence.checks.arrays import (
    Array,
    as_inputs,
    as_numbers,
    as_queries,
    column_names,
    read_only,
)

Key = int | str
_DAY = np.timedelta64(86400, "s")
_NUMBER = re.compile(r"\s*[-+<>$€£]?\s*(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_DATE = re.compile(r"\s*(\d{4}-\d\d|\d\d?[/.-]\d\d?[/.-]\d{2,4}).*")
_FEWEST_ROWS_OF_IDENTIFIER, _IDENTIFYING = 8, 0.8


class Column(NamedTuple):
    """Dates are days since `origin`, durations are days, and categories are places in `levels`."""

    kind: Literal["number", "date", "duration", "category"] = "number"
    levels: tuple[Any, ...] = ()
    origin: Any = None
    aware: bool = False

    @property
    def is_numeric(self) -> bool:
        """True and false will serve as numbers too."""
        return self.kind != "category" or all(isinstance(level, bool) for level in self.levels)

    def encoded(self, values: Array, marked: bool, name: str) -> tuple[Array, "Column"]:
        """With NaN where one is missing. Unseen categories join the levels."""
        if self.kind == "category":
            places = {level: place for place, level in enumerate(self.levels)}
            codes = [
                np.nan if _is_missing(v) else places.setdefault(v, len(places))
                for v in values.tolist()
            ]
            spelt = {_spelling(level): level for level in self.levels}
            for new in list(places)[len(self.levels) :]:
                if _spelling(new) in spelt:
                    old = spelt[_spelling(new)]
                    raise ValueError(
                        f"{name} has {new!r}, where the model has {old!r}. Convert it."
                    )
            return np.array(codes, float), self._replace(levels=tuple(places))
        if self.kind == "number":
            return as_numbers(values, name), self
        if self.kind == "date" and values.dtype == object:
            with suppress(ValueError):
                values = values.astype(str).astype("datetime64")
        if values.dtype.kind != "mM"[self.kind == "date"]:
            raise ValueError(f"{name} must hold {self.kind}s, as it did when the model was built.")
        if self.kind == "date" and marked != self.aware:
            had = "had a" if self.aware else "had no"
            raise ValueError(
                f"{name} {had} time zone when the model was built. Give the same kind."
            )
        if np.datetime_data(values.dtype)[0] in "YM":
            values = values.astype(f"{values.dtype.kind}8[s]")
        return (values - self.origin if self.kind == "date" else values) / _DAY, self

    def decoded(self, numbers: Array) -> Array:
        if self.kind == "category":
            levels = np.fromiter([*self.levels, None], object)  # None stands for a new category
            own = levels[numbers.astype(int).clip(max=len(self.levels))]
            return own.astype(bool) if self.is_numeric else own
        if self.kind == "number":
            return numbers
        elapsed = np.rint(numbers * 86400e6).astype("timedelta64[us]")
        return self.origin + elapsed if self.kind == "date" else elapsed


class Named(dict[str, Array]):
    """A frame's columns as arrays, by key or by attribute."""

    def __getattr__(self, name: str) -> Array:
        if name not in self:
            raise AttributeError(f"X has no column {name!r}. It has: {', '.join(self)}.")
        return self[name]


@dataclass(frozen=True)
class Table:
    """X as numbers, and what they stand for. `flat` says that it was given as one bare column.

    `keys` are a frame's labels where they are not all text, and so are not `columns`.
    """

    values: Array
    kinds: tuple[Column, ...]
    columns: tuple[str, ...] = ()
    flat: bool = False
    keys: tuple[Any, ...] = ()

    @classmethod
    def of(cls, X: Any, allow_missing: bool = False) -> "Table":
        if isinstance(X, Table):
            return X
        names, flat, each = _split(X)
        if each is None:
            array = as_inputs(X, allow_missing=allow_missing)
            return cls(array, (Column(),) * array.shape[1], names, flat)
        labels, keys = _labels(names, len(each)), () if names else tuple(getattr(X, "columns", ()))
        kinds = [_kind(*own, label) for own, label in zip(each, labels, strict=True)]
        values = [
            kind.encoded(*own, label)[0]
            for kind, own, label in zip(kinds, each, labels, strict=True)
        ]
        return cls(
            as_inputs(np.transpose(values), allow_missing=allow_missing),
            tuple(kinds),
            names,
            flat,
            keys,
        )

    def like(self, X: Any) -> "Table":
        """New rows of the same columns, which are matched by name if both have names."""
        width = len(self.kinds)
        if isinstance(X, Table):
            return X
        if self.columns and width > 1 and hasattr(X, "iloc") and X.ndim == 1:
            X = X.to_frame().T.infer_objects()  # one row of a frame
        if self.keys and (given := list(getattr(X, "columns", self.keys))) != list(self.keys):
            if missing := [key for key in self.keys if key not in given]:
                raise ValueError(f"X lacks the columns {missing}, which the model was built on.")
            X = X[list(self.keys)]
        plain = all(kind.kind == "number" for kind in self.kinds)
        names, _, each = (
            ((), False, None)
            if plain and type(X) is np.ndarray
            else _split(X, self.columns, not plain)
        )
        if each is None:
            return self.with_values(as_queries(X, width, self.columns or None))
        if len(each) != width:
            raise ValueError(f"X has {len(each)} columns, but the model was built on {width}.")
        triples = zip(self.kinds, each, _labels(names, width), strict=True)
        values, kinds = zip(
            *(kind.encoded(*own, label) for kind, own, label in triples), strict=True
        )
        return replace(self, values=as_queries(np.transpose(values), width), kinds=kinds)

    def with_values(self, values: Array) -> "Table":
        return replace(self, values=values)

    def position(self, key: Key, asker: object) -> int:
        width = len(self.kinds)
        if key in (self.columns or self.keys):
            return (self.columns or self.keys).index(key)
        if isinstance(key, Integral) and -width <= int(key) < width:
            return int(key) % width
        known = f"the columns {list(self.columns)}" if self.columns else f"columns 0 to {width - 1}"
        raise ValueError(f"{asker} asks for column {key!r}, but X has {known}.")

    def label(self, position: int) -> Key:
        return self.columns[position] if self.columns else position

    def raw(self) -> Any:
        """In the form that the user gave, but with a frame's columns as arrays."""
        each = [
            kind.decoded(column) for kind, column in zip(self.kinds, self.values.T, strict=True)
        ]
        each = [read_only(np.array(column)) for column in each]
        if self.flat:
            return each[0]
        if self.columns:
            return Named(zip(self.columns, each, strict=True))
        plain = all(kind.kind == "number" for kind in self.kinds)
        return (
            read_only(self.values.copy())
            if plain
            else np.array([own.tolist() for own in each], object).T
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.values


def _labels(names: Sequence[str], width: int) -> list[str]:
    return [f"X[{name!r}]" for name in names] or [f"Column {index} of X" for index in range(width)]


def _spelling(level: Any) -> str:
    return str(level).lower().removesuffix(".0")


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def _split(
    X: Any, wanted: tuple[str, ...] = (), always: bool = False
) -> tuple[tuple[str, ...], bool, list[tuple[Array, bool]] | None]:
    """The names, whether X is flat, and each column with whether it is marked: declared a
    category, or aware of its time zone.

    There are no columns if it is all plain numbers, unless `always`.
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
            if wanted and names and (missing := [name for name in wanted if name not in names]):
                raise ValueError(f"X lacks the columns {missing}, which the model was built on.")
            names = names and (wanted or names)
            series = [data.get_column(name) for name in names or data.columns]
        return (
            names,
            isinstance(data, nw.Series),
            [_from_series(each, nw) for each in series] or None,
        )
    array = np.zeros(0) if hasattr(X, "toarray") else _as_array(X)
    if array.ndim > 2 or not array.size or (array.dtype.kind not in "OUSmM" and not always):
        return column_names(X) or (), array.ndim == 1, None
    array = array.reshape(1, -1) if array.ndim < 2 and len(wanted) > 1 else np.atleast_1d(array)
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
    dtype = series.dtype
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
    items = [None if _is_missing(value) else value for value in values.tolist()]
    present = [item for item in items if item is not None]
    if all(
        hasattr(item, "__float__")
        and not isinstance(item, bool | np.bool | np.datetime64 | np.timedelta64)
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


def _kind(values: Array, declared: bool, name: str) -> Column:
    if values.dtype.kind == "M":
        aware, known = declared, values[~np.isnat(values)]
        return Column(
            "date",
            aware=aware,
            origin=known.min().astype("datetime64[D]") if len(known) else np.datetime64(0, "D"),
        )
    if values.dtype != object:
        return Column("duration" if values.dtype.kind == "m" else "number")
    present = [value for value in values.tolist() if not _is_missing(value)]
    try:
        levels = set(present)
    except TypeError:
        raise ValueError(f"{name} holds lists or the like. Give each entry a column.") from None
    if all(isinstance(level, bool) for level in levels):
        return Column("category", (False, True))
    if any(isinstance(level, time) for level in levels):
        raise ValueError(
            f"{name} holds times of day. Give hours as numbers, or join them to dates."
        )
    if not declared:
        _refuse_false_categories(present, levels, name)
    return Column(
        "category",
        tuple(sorted(levels, key=lambda v: (0, v, "") if isinstance(v, Real) else (1, 0, str(v)))),
    )


def _refuse_false_categories(present: list[Any], levels: set[Any], name: str) -> None:
    way_out = "If they really are categories, give the column a categorical type."
    for pattern, what in ((_DATE, "dates"), (_NUMBER, "numbers")):
        alike = {level for level in levels if pattern.fullmatch(str(level))}
        if 2 * sum(value in alike for value in present) > len(present):
            odd = next((f", but for {value!r}" for value in present if value not in alike), "")
            raise ValueError(f"{name} is text that reads as {what}{odd}. Convert it. {way_out}")
    if len(present) >= _FEWEST_ROWS_OF_IDENTIFIER and len(levels) > _IDENTIFYING * len(present):
        raise ValueError(
            f"{name} has {len(levels):,} different values in {len(present):,} rows, like an "
            f"identifier. Leave it out. {way_out}"
        )
