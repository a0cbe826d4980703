"""Arrays and data frames, with dates and categories, as one matrix of numbers and its schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from gpevidence.checks.arrays import Array, as_inputs, as_queries, read_only, require_columns
from gpevidence.checks.columns import Column, column_of
from gpevidence.checks.frames import split

Key = int | str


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
        names, flat, each = split(X)
        if each is None:
            array = as_inputs(X, allow_missing=allow_missing)
            return cls(array, (Column(),) * array.shape[1], names, flat)
        labels, keys = _labels(names, len(each)), () if names else tuple(getattr(X, "columns", ()))
        kinds = [column_of(*own, label) for own, label in zip(each, labels, strict=True)]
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

    @cached_property
    def _is_plain(self) -> bool:
        return all(kind.kind == "number" for kind in self.kinds)

    def like(self, X: Any) -> "Table":
        """New rows of the same columns, which are matched by name if both have names."""
        width = len(self.kinds)
        if type(X) is np.ndarray and self._is_plain:
            return self.with_values(as_queries(X, width))
        if isinstance(X, Table):
            return X
        if self.columns and width > 1 and hasattr(X, "iloc") and X.ndim == 1:
            X = X.to_frame().T.infer_objects()  # one row of a frame
        if self.keys and (given := list(getattr(X, "columns", self.keys))) != list(self.keys):
            require_columns(given, self.keys)
            X = X[list(self.keys)]
        names, _, each = split(X, self.columns, 0 if self._is_plain else width)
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
        return Table(values, self.kinds, self.columns, self.flat, self.keys)

    def position(self, key: Key, asker: object) -> int:
        width = len(self.kinds)
        if key in (self.columns or self.keys):
            return (self.columns or self.keys).index(key)
        if isinstance(key, Integral) and -width <= int(key) < width:
            return int(key) % width
        known = f"the columns {list(self.columns)}" if self.columns else f"columns 0 to {width - 1}"
        raise ValueError(f"{asker} asks for column {key!r}, but X has {known}.")

    def label(self, position: int) -> Key:
        return (self.columns or self.keys or range(len(self.kinds)))[position]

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
        if self._is_plain:
            return read_only(self.values.copy())
        return np.array([own.tolist() for own in each], object).T

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.values


def _labels(names: Sequence[str], width: int) -> list[str]:
    return [f"X[{name!r}]" for name in names] or [f"Column {index} of X" for index in range(width)]
