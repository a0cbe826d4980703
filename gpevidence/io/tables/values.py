"""A column's values, once its kind is known. A cell that could mean two things is refused."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.arrays import LARGEST
from gpevidence.checks.columns import FEWEST_ROWS_OF_IDENTIFIER, IDENTIFYING_SHARE
from gpevidence.io.tables.cells import MISSING_ANYWHERE, Cells, tidy
from gpevidence.io.tables.dates import ISO, ORDERS, as_date
from gpevidence.io.tables.numbers import MARKS, PLAIN, TWO_WAYS, Number, as_number
from gpevidence.io.tables.sheet import Sheet, listed, quoted

# Years of two digits that lie further apart may be on the wrong sides of a century's turn.
_LONGEST_SPAN_OF_SHORT_YEARS = 50


def read_numbers(cells: Cells, otherwise: str = "") -> Array:
    """With NaN where one is missing. `otherwise` is a second way out for one that is no number."""
    present, points = cells.present, [cell for cell in cells.present if "." in cell]
    settled = not points or (
        cells.sheet.style.decimal != "comma" and not all(map(TWO_WAYS.fullmatch, points))
    )
    if settled and all(map(PLAIN.fullmatch, present)):
        known = dict(zip(present, map(float, present), strict=True))
    else:
        parsed = cells.parsed(as_number, f"which is not a number. Correct it{otherwise}.")
        units = {cell: number.unit for cell, number in parsed.items()}
        cells.require_alike(units, f"in its unit. Write them all alike{otherwise}.")
        mark = _decimal_mark(cells, parsed)
        known = {cell: number.readings[mark] for cell, number in parsed.items()}
        if parsed[first := present[0]].unit:
            cells.note(f"the unit is left off: {quoted(first)} is read as {known[first]:.15g}.")
    values = np.array([known.get(cell, np.nan) for cell in cells.texts])
    for row in np.flatnonzero(np.abs(values) > LARGEST)[:1]:
        raise cells.refusal(cells.texts[row], f"which is beyond {LARGEST}. Change the units.")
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
    customary, shown = {",": "point", ";": "comma"}.get(delimiter), _marks_shown(cells.sheet)
    if len(shown) == 1 and (shown == written or customary in (None, *shown)):
        return shown[0]
    if written == ["point"] and not (customary or shown) and len(doubtful) == len(parsed):
        return "point"
    readings = parsed[doubtful[0]].readings
    ways = (f"{value:.15g} with --decimal {mark}" for mark, value in readings.items())
    raise cells.refusal(doubtful[0], f"which is {', or '.join(ways)}. Give one.")


def _marks_shown(sheet: Sheet) -> list[str]:
    """Those that its columns of numbers leave no doubt of."""
    shown: set[str] = set()
    for column in range(len(sheet.columns)):
        if all(numbers := list(map(as_number, Cells(sheet, column).sample))):
            shown.update(*(each.readings for each in numbers if each and len(each.readings) == 1))
    return sorted(shown)


def read_dates(cells: Cells, otherwise: str = "") -> tuple[Array, bool]:
    """And whether they have a time zone."""
    if all(map(ISO.fullmatch, cells.texts)):
        with suppress(ValueError):  # the longer way names the line
            return np.array(cells.texts, "datetime64[us]"), False
    parsed = cells.parsed(as_date, f"which is not a date. Write it like 2024-01-31{otherwise}.")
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
        if last - first > _LONGEST_SPAN_OF_SHORT_YEARS:
            raise cells.refusal(cell, "whose century is unclear. Write the years in full.")
        cells.note(f"the years have two digits, and are read as {first} to {last}.")
    aware = any(date.aware for date in parsed.values())
    return np.array(list(map(known.get, cells.texts)), "datetime64[us]"), aware


def _spelling(level: Any) -> str:
    return tidy(str(level)).casefold().removesuffix(".0").rstrip(".")


def read_categories(cells: Cells, declared: bool) -> Array:
    """If they are `declared`, each is taken as it is written, and only a blank is missing."""
    missing = ("",) if declared else MISSING_ANYWHERE
    counts = Counter(cell for cell in cells.texts if cell.lower() not in missing)
    known: dict[str, Any] = {cell: cell for cell in counts}
    if {cell.lower() for cell in counts} <= {"true", "false"}:
        known = {cell: cell.lower() == "true" for cell in counts}
    elif not declared:
        _refuse_doubtful_categories(cells, counts)
    return np.fromiter(map(known.get, cells.texts), object)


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


def read_known_categories(cells: Cells, levels: Sequence[Any]) -> Array:
    """As the model's own `levels`, which need not be text, wherever one is meant."""
    known: dict[str, Any] = {tidy(str(level)): level for level in levels}
    spellings: dict[str, list[Any]] = {}
    for level in levels:
        spellings.setdefault(_spelling(level), []).append(level)
    new = []
    for cell in dict.fromkeys(cells.texts):
        if cell not in known and cell.lower() not in MISSING_ANYWHERE:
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
    return np.fromiter(map(known.get, cells.texts), object)
