"""What one column holds, and how it becomes numbers."""

import re
from contextlib import suppress
from datetime import time
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from gpevidence.checks.arrays import (
    Array,
    as_numbers,
)

_DAY = np.timedelta64(86400, "s")
_NUMBER = re.compile(r"\s*[-+<>$€£]?\s*(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_DATE = re.compile(r"\s*(\d{4}-\d\d|\d\d?[/.-]\d\d?[/.-]\d{2,4}).*")
FEWEST_ROWS_OF_IDENTIFIER, IDENTIFYING_SHARE = 8, 0.8


class Column(NamedTuple):
    """Dates are days since `origin`, durations are days, and categories are places in `levels`.

    `unit` is what stood beside the numbers in a file, such as % or kg, or None if not known.
    """

    kind: Literal["number", "date", "duration", "category"] = "number"
    levels: tuple[Any, ...] = ()
    origin: Any = None
    aware: bool = False
    unit: str | None = ""

    @property
    def is_numeric(self) -> bool:
        """True and false will serve as numbers too."""
        return self.kind != "category" or all(isinstance(level, bool) for level in self.levels)

    def encoded(self, values: Array, marked: bool, name: str) -> tuple[Array, "Column"]:
        """With NaN where one is missing. Unseen categories join the levels."""
        if self.kind == "category":
            places = {level: place for place, level in enumerate(self.levels)}
            codes = [
                np.nan if is_missing(v) else places.setdefault(v, len(places))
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


def _spelling(level: Any) -> str:
    return str(level).lower().removesuffix(".0")


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def column_of(values: Array, marked: bool, name: str) -> Column:
    """`marked` says that dates are aware, or that categories were declared as such."""
    if values.dtype.kind == "M":
        known = values[~np.isnat(values)]
        origin = known.min().astype("datetime64[D]") if len(known) else np.datetime64(0, "D")
        return Column("date", origin=origin, aware=marked)
    if values.dtype != object:
        return Column("duration" if values.dtype.kind == "m" else "number")
    present = [value for value in values.tolist() if not is_missing(value)]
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
    if not marked:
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
    if len(present) >= FEWEST_ROWS_OF_IDENTIFIER and len(levels) > IDENTIFYING_SHARE * len(present):
        raise ValueError(
            f"{name} has {len(levels):,} different values in {len(present):,} rows, like an "
            f"identifier. Leave it out. {way_out}"
        )
