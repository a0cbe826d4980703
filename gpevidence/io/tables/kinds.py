"""The one place that decides whether a column of text holds numbers, dates or categories."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.columns import Column, column_of
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.dates import (
    HALF_A_DATE,
    IN_DIGITS,
    IN_SIX_DIGITS,
    TIME_OF_DAY,
    are_serials,
    as_date,
)
from gpevidence.io.tables.numbers import PLAIN, as_number
from gpevidence.io.tables.sheet import sampled
from gpevidence.io.tables.text import quoted
from gpevidence.io.tables.values import (
    read_categories,
    read_dates,
    read_known_categories,
    read_numbers,
    read_numbers_in,
)

Kind = Literal["number", "date", "category"]

# Such as <0.1, 3+ and 2.5kg, which are better refused than taken for categories.
_NEARLY_A_NUMBER = re.compile(r"[<>≤≥~≈]?=? ?[-+]?[0-9][0-9.,]*[+*]?|[-+]?[0-9]+[.,][0-9]+\D*")
# The same for dates with a named zone, a week's number or a month in another language.
_NEARLY_A_DATE = re.compile(
    r"(\d{4}\W\d\d?\W\d|\d{4}[年년] ?\d|\d\d?\W\d\d?\W(\d{4}|\d\d \d\d?:)|\d{4}-?W\d).*"
    r"|\d\d?\.?[- ]\D{3,16}\d{4}( \d\d?:.*)?"
)
_WHOLE_WITH_UNIT = re.compile(r"[0-9]+([^\W\d_]{1,3})")
_NAME_OF_DATES = re.compile("date|day|datum|month", re.IGNORECASE)
# Stricter, since sales per day can be of a serial number's size.
_NAME_OF_SERIALS = re.compile(r"((?<![A-Za-z])(date|DATE)|Date)(s|time)?(?![a-z])|(?i:datum)")
_JULIAN = re.compile("julian|jd", re.IGNORECASE)
_SERIAL_OF_2050 = "54789"


def kind_of(cells: Cells) -> Kind:
    """What half or more of it holds. The odd ones out are refused when it is read."""
    counts = Counter(sampled(cells.present))
    if not counts:
        return "category"
    are_plain = all(PLAIN.fullmatch(cell.replace(",", ".")) for cell in counts)

    def mostly(test: Callable[[str], object]) -> bool:
        passed = [count for cell, count in counts.items() if test(cell)]
        return 2 * sum(passed) >= counts.total() or 2 * len(passed) > len(counts)

    for pattern, problem in (
        (TIME_OF_DAY, "a time of day. Give hours as numbers, or join the times to their dates"),
        (HALF_A_DATE, "a date with no day or no year. Write the dates in full"),
    ):
        if not are_plain and mostly(pattern.fullmatch):
            cell = next(filter(pattern.fullmatch, counts))
            raise cells.refusal(cell, f"{problem}, or give {cells.option('categories')}.")
    if not are_plain and mostly(_is_written_as_a_date):
        return "date"
    if _is_of_serial_dates(cells):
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
    if are_plain:
        return "number"
    units = {match and match[1] for match in map(_WHOLE_WITH_UNIT.fullmatch, counts)}
    if len(units) == 1 and None not in units:  # 5mg and 10mg, but not 1st and 2nd
        return "number"
    if mostly(lambda cell: as_number(cell) or _NEARLY_A_NUMBER.fullmatch(cell)):
        return "number"
    return "category"


def _is_of_serial_dates(cells: Cells) -> bool:
    """Modified Julian dates are of much the same size, and are better left as numbers."""
    is_named = _NAME_OF_SERIALS.search(cells.name) and not _JULIAN.search(cells.name)
    return bool(is_named) and are_serials(cells.present) and max(cells.present) < _SERIAL_OF_2050


def _is_written_as_a_date(cell: str) -> bool:
    return not as_number(cell) and bool(_NEARLY_A_DATE.fullmatch(cell) or as_date(cell))


def _is_date(cell: str) -> bool:
    return bool((date := as_date(cell)) and date.readings)


def read_column(cells: Cells, declared: Kind | None = None) -> tuple[Array, Column]:
    """As numbers, with NaN where one is missing, and what those stand for."""
    kind = declared or kind_of(cells)
    otherwise = f" or, if they are categories, give {cells.option('categories')}"
    if kind == "number":
        numbers, unit = read_numbers(cells, otherwise)
        return numbers, Column(unit=unit)
    if kind == "date":
        dates, aware = read_dates(cells, otherwise)
        return column_of(dates, aware, cells.name).encoded(dates, aware, cells.name)
    meanings = read_categories(cells, bool(declared))
    levels = np.fromiter(meanings.values(), object)
    return _coded(cells, meanings, column_of(levels, True, cells.name), cells.name)


def read_column_as(cells: Cells, model: Column, any_unit: bool = False) -> tuple[Array, Column]:
    """The same, for a column whose kind was decided when a model was built."""
    name = f"{cells.sheet.path}: {quoted(cells.name)}"
    if model.kind == "category":
        return _coded(cells, read_known_categories(cells, model.levels), model, name)
    if model.kind == "date":
        values, aware = read_dates(cells)
        return model.encoded(values, model.aware if np.isnat(values).all() else aware, name)
    unit = "days" if model.kind == "duration" else model.unit
    if any_unit or unit is None:
        return read_numbers(cells)[0], model
    otherwise = f" or, to take the numbers as they stand, give {cells.option('numbers')}"
    return read_numbers_in(cells, unit, "the model's column", otherwise), model


def _coded(
    cells: Cells, meanings: Mapping[str, Any], column: Column, name: str
) -> tuple[Array, Column]:
    texts = dict.fromkeys(cells.texts)
    codes, column = column.encoded(np.fromiter(map(meanings.get, texts), object), True, name)
    code_of = dict(zip(texts, codes.tolist(), strict=True))
    return np.fromiter(map(code_of.__getitem__, cells.texts), float), column
