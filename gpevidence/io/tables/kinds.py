"""The one place that decides whether a column of text holds numbers, dates or categories."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Literal

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.columns import Column, column_of
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.dates import HALF_A_DATE, IN_DIGITS, IN_SIX_DIGITS, TIME_OF_DAY, as_date
from gpevidence.io.tables.numbers import as_number
from gpevidence.io.tables.sheet import quoted
from gpevidence.io.tables.values import (
    read_categories,
    read_dates,
    read_known_categories,
    read_numbers,
)

Kind = Literal["number", "date", "category"]

# Such as <0.1, 3+ and 2.5kg, which are better refused than taken for categories.
_NEARLY_A_NUMBER = re.compile(r"[<>≤≥~≈]?=? ?[-+]?[0-9][0-9.,]*[+*]?|[-+]?[0-9]+[.,][0-9]+\D*")
# The same for dates with a named zone, a week's number or a month in another language.
_NEARLY_A_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}-?W\d).*|\d\d?\.?[- ]\D{3,16}\d{4}"
)
_WHOLE_WITH_UNIT = re.compile(r"[0-9]+([^\W\d_]{1,3})")
_NAME_OF_DATES = re.compile("date|day|datum|month", re.IGNORECASE)


def kind_of(cells: Cells) -> Kind:
    """What half or more of it holds. The odd ones out are refused when it is read."""
    counts = Counter(cells.sample)
    if not counts:
        return "category"

    def mostly(test: Callable[[str], object]) -> bool:
        passed = [count for cell, count in counts.items() if test(cell)]
        return 2 * sum(passed) >= counts.total() or 2 * len(passed) > len(counts)

    for pattern, problem in (
        (TIME_OF_DAY, "a time of day. Give hours as numbers, or join the times to their dates"),
        (HALF_A_DATE, "a date with no day or no year. Write the dates in full"),
    ):
        if mostly(pattern.fullmatch):
            cell = next(filter(pattern.fullmatch, counts))
            raise cells.refusal(cell, f"{problem}, or give {cells.option('categories')}.")
    if mostly(
        lambda cell: not as_number(cell) and (as_date(cell) or _NEARLY_A_DATE.fullmatch(cell))
    ):
        return "date"
    named = _NAME_OF_DATES.search(cells.name)
    if named and mostly(lambda cell: len(cell) == len("20240131") and _is_date(cell)):
        return "date"
    for pattern in [*IN_DIGITS, IN_SIX_DIGITS] if named else IN_DIGITS:
        if all(map(pattern.fullmatch, counts)):
            way_out = (
                f"Give {cells.option('dates')} or {cells.option('numbers')}."
                if all(map(_is_date, counts))
                else f"Write dates like 2024-01-31, or give {cells.option('numbers')}."
            )
            cell = next(filter(pattern.fullmatch, counts))
            raise cells.refusal(cell, f"which could be a date or a number. {way_out}")
    units = {match and match[1] for match in map(_WHOLE_WITH_UNIT.fullmatch, counts)}
    if len(units) == 1 and None not in units:  # 5mg and 10mg, but not 1st and 2nd
        return "number"
    if mostly(lambda cell: as_number(cell) or _NEARLY_A_NUMBER.fullmatch(cell)):
        return "number"
    return "category"


def _is_date(cell: str) -> bool:
    return bool((date := as_date(cell)) and date.readings)


def read_column(cells: Cells, declared: Kind | None = None) -> tuple[Array, Column]:
    """As numbers, with NaN where one is missing, and what those stand for."""
    kind = declared or kind_of(cells)
    otherwise = f" or, if they are categories, give {cells.option('categories')}"
    if kind == "number":
        return read_numbers(cells, otherwise), Column()
    values, marked = (
        read_dates(cells, otherwise)
        if kind == "date"
        else (read_categories(cells, bool(declared)), True)
    )
    return column_of(values, marked, cells.name).encoded(values, marked, cells.name)


def read_column_as(cells: Cells, model: Column) -> tuple[Array, Column]:
    """The same, for a column whose kind was decided when a model was built."""
    name = f"{cells.sheet.path}: {quoted(cells.name)}"
    if model.kind == "category":
        return model.encoded(read_known_categories(cells, model.levels), True, name)
    if model.kind == "date":
        values, aware = read_dates(cells)
        return model.encoded(values, model.aware if np.isnat(values).all() else aware, name)
    if model.kind == "duration":
        cells.note("the durations are read as days.")
    return read_numbers(cells), model
