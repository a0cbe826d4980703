"""A column's values, once its kind is known. A cell that could mean two things is refused."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.arrays import LARGEST
from gpevidence.checks.columns import FEWEST_ROWS_OF_IDENTIFIER, IDENTIFYING_SHARE
from gpevidence.io.tables.cells import Cells
from gpevidence.io.tables.dates import (
    IN_SIX_DIGITS,
    ISO,
    LONGEST_SPAN_OF_SHORT_YEARS,
    ORDERS,
    are_serials,
    as_date,
    from_serials,
)
from gpevidence.io.tables.numbers import MARKS, Number, as_number, as_plain_numbers
from gpevidence.io.tables.text import MISSING_ANYWHERE, listed, quoted, tidy

# 5% and 0.05 are one quantity, so a bare number cannot be taken to be in these.
_FRACTIONS = ("%", "‰")


def read_numbers(cells: Cells, otherwise: str = "") -> tuple[Array, str]:
    """With NaN where one is missing, and their unit. `otherwise` is a second way out of a word."""
    given, unit = cells.sheet.style.decimal, ""
    for mark in [given] if given else MARKS:
        is_known = bool(given) or (mark, cells.sheet.delimiter) == ("point", ",")
        if (numbers := as_plain_numbers(cells.present, mark, is_known)) is not None:
            break
    else:
        parsed = cells.parsed(as_number, f"which is not a number. Correct it{otherwise}.")
        units = {cell: number.unit for cell, number in parsed.items()}
        cells.require_alike(units, f"in its unit. Write them all alike{otherwise}.")
        mark, first = _decimal_mark(cells, parsed), cells.present[0]
        numbers = [parsed[cell].readings[mark] for cell in cells.present]
        if unit := units[first]:
            cells.note(f"the unit is left off: {quoted(first)} is read as {numbers[0]:.15g}.")
    values = cells.with_gaps(np.array(numbers, float), np.nan)
    for row in np.flatnonzero(np.abs(values) > LARGEST)[:1]:
        raise cells.refusal(cells.texts[row], f"which is beyond {LARGEST}. Change the units.")
    return values, unit


def read_numbers_in(cells: Cells, unit: str, owner: str, otherwise: str = "") -> Array:
    """Numbers that must be in the unit of their `owner`, which may have none."""
    values, own = read_numbers(cells)
    if own != unit and cells.present:
        theirs = f"{owner} is in {unit}" if unit else f"{owner} has no unit"
        if (own and unit) or own + unit in _FRACTIONS:
            raise cells.refusal(cells.present[0], f"but {theirs}. Write them alike{otherwise}.")
        cells.note(f"the numbers are taken as they stand, though {theirs}.")
    return values


def _decimal_mark(cells: Cells, parsed: Mapping[str, Number]) -> str:
    """As the column shows it, or else as the file's other columns do."""
    given, delimiter = cells.sheet.style.decimal, cells.sheet.delimiter
    marks = cells.ways(parsed, [given] if given else [*MARKS], "decimal mark")
    doubtful = [cell for cell, number in parsed.items() if len({*number.readings.values()}) > 1]
    if len(marks) == 1 or not doubtful:
        return marks[0]
    written = [mark for mark, sign in MARKS.items() if any(sign in cell for cell in doubtful)]
    if written == ["point"] and delimiter == ",":
        return "point"
    # Commas between fields go with decimal points, and semicolons with decimal commas.
    customary, shown = {",": "point", ";": "comma"}.get(delimiter), cells.sheet.marks_shown
    if len(shown) == 1 and (shown == written or customary in (None, *shown)):
        return shown[0]
    if written == ["point"] and not (customary or shown) and len(doubtful) == len(parsed):
        return "point"
    readings = parsed[doubtful[0]].readings
    ways = (f"{value:.15g} with --decimal {mark}" for mark, value in readings.items())
    raise cells.refusal(doubtful[0], f"which is {', or '.join(ways)}. Give one.")


def read_dates(cells: Cells, otherwise: str = "") -> tuple[Array, bool]:
    """And whether they have a time zone."""
    if all(map(ISO.fullmatch, cells.present)):
        with suppress(ValueError):  # the longer way names the line
            return cells.with_gaps(np.array(cells.present, "datetime64[us]"), "NaT"), False
    if are_serials(cells.present):
        dates = from_serials(cells.present)
        example = f"{quoted(cells.present[0])} is read as {dates[0].astype('datetime64[D]')}"
        cells.note(f"the dates are a spreadsheet's serial numbers: {example}.")
        return cells.with_gaps(dates, "NaT"), False
    doubt = "is not a date"
    if all(map(IN_SIX_DIGITS.fullmatch, cells.present)):
        doubt = "does not show which date it is"
    parsed = cells.parsed(as_date, f"which {doubt}. Write it like 2024-01-31{otherwise}.")
    zones = {cell: date.aware for cell, date in parsed.items()}
    cells.require_alike(zones, "in having a time zone or not. Write them all alike.")
    given = cells.sheet.style.date_order
    orders = cells.ways(parsed, [given] if given else ORDERS, "order of day and month")
    for cell, date in parsed.items():
        if len({date.readings[order] for order in orders}) > 1:
            ways = (f"{date.readings[order].date()} with --date-order {order}" for order in orders)
            raise cells.refusal(cell, f"which is {', or '.join(ways)}. Give one.")
    known = {cell: date.readings[orders[0]] for cell, date in parsed.items()}
    if short := sorted((known[cell].year, cell) for cell in known if parsed[cell].short_year):
        (first, _), (last, cell) = short[0], short[-1]
        if last - first > LONGEST_SPAN_OF_SHORT_YEARS:
            raise cells.refusal(cell, "whose century is unclear. Write the years in full.")
        cells.note(f"the years have two digits, and are read as {first} to {last}.")
    aware = any(date.aware for date in parsed.values())
    return np.array(list(map(known.get, cells.texts)), "datetime64[us]"), aware


def _spelling(level: Any) -> str:
    return tidy(str(level)).casefold().removesuffix(".0").rstrip(".")


def read_categories(cells: Cells, declared: bool) -> dict[str, Any]:
    """What each text stands for. If they are `declared`, only a blank is missing."""
    missing = ("",) if declared else MISSING_ANYWHERE
    counts = Counter({cell: n for cell, n in Counter(cells.texts).items() if cell not in missing})
    if {cell.lower() for cell in counts} <= {"true", "false"}:
        return {cell: cell.lower() == "true" for cell in counts}
    if not declared:
        _refuse_doubtful_categories(cells, counts)
    return {cell: cell for cell in counts}


def _refuse_doubtful_categories(cells: Cells, counts: Counter[str]) -> None:
    rows, declare = counts.total(), cells.option("categories")
    if rows >= FEWEST_ROWS_OF_IDENTIFIER and len(counts) > IDENTIFYING_SHARE * rows:
        raise cells.refusal(
            next(iter(counts)),
            f"one of {len(counts):,} different texts in {rows:,} rows, like an identifier. Leave "
            f"the column out with {cells.option('ignore')}, or keep it with {declare}.",
        )
    commonest: dict[str, str] = {}
    for cell, _ in counts.most_common():
        if (usual := commonest.setdefault(_spelling(cell), cell)) != cell:
            way_out = f"Spell them alike or, if they differ, give {declare}."
            raise cells.refusal(cell, f"and elsewhere {quoted(usual)}. {way_out}")
    if 0 < len(lone := [cell for cell in counts if counts[cell] == 1]) < len(counts):
        cells.note(f"these categories have only one row, so check their spelling: {listed(lone)}.")


def read_known_categories(cells: Cells, levels: Sequence[Any]) -> dict[str, Any]:
    """As the model's own `levels`, which need not be text, wherever one is meant."""
    known: dict[str, Any] = {tidy(str(level)): level for level in levels}
    spellings: dict[str, list[Any]] = {}
    for level in levels:
        spellings.setdefault(_spelling(level), []).append(level)
    new = []
    for cell in dict.fromkeys(cells.texts):
        if cell not in known and cell not in MISSING_ANYWHERE:
            alike = spellings.get(_spelling(cell), [])
            if len(alike) > 1 or (not alike and all(isinstance(each, bool) for each in levels)):
                raise cells.refusal(
                    cell, f"but the model has {listed(alike or levels)}. Write one."
                )
            known[cell] = alike[0] if alike else cell
            new += [cell] * (not alike)
    if new:
        cells.note(
            f"the model has never met {listed(new)}. It predicts from what its own categories "
            f"have in common: {listed(levels)}."
        )
    return known
