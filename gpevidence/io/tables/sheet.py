"""A table's header and rows, as text. What is passed over is noted, and all doubt is refused."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gpevidence.io.tables.dates import as_date
from gpevidence.io.tables.grid import DELIMITERS, Row, read_grid
from gpevidence.io.tables.numbers import as_number

_LONGEST_PREAMBLE = 1000


def loosely(name: str) -> str:
    """Without regard to case, spaces, underscores and hyphens between words, or a leading #."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"^#(?=.)|[\s_]|(?<=\w)-(?=\w)", "", name)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def listed(items: Sequence[object], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return (
        ", ".join(quoted(each) if isinstance(each, str) else str(each) for each in items[:most])
        + more
    )


def lines_called(lines: Sequence[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed(lines)}"


class Style(NamedTuple):
    """What the user says of how a file is written. None leaves it to the file to show."""

    decimal: str | None = None
    date_order: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Sheet:
    """`lines` says where each row begins, and `notes` gathers what the user should know."""

    path: Path
    header: Sequence[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]
    delimiter: str
    style: Style
    notes: list[str]

    @cached_property
    def names(self) -> list[str]:
        return [" ".join(own.split()) or f"column {n}" for n, own in enumerate(self.header, 1)]

    def matches(self, name: str) -> list[int]:
        """The columns of exactly this name or, if there are none, of much the same."""
        alike = self._by_loose_name.get(loosely(name), [])
        return [column for column in alike if self.names[column] == name] or alike

    @cached_property
    def _by_loose_name(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(loosely(name), []).append(column)
        return columns

    def find(self, name: str, asker: str) -> int:
        if len(found := self.matches(name)) == 1:
            return found[0]
        if found:
            raise ValueError(
                f"{self.path} has {len(found)} columns called {quoted(name)}, at positions "
                f"{listed([column + 1 for column in found])}. Give them different names."
            )
        names = {loosely(own): own for own in self.names}
        hint = [
            f" Did you mean {names[key]!r}?" for key in get_close_matches(loosely(name), names, 1)
        ]
        if any(as_number(own) for own in self.header):
            hint = hint or [" If those are data, add a first row of names."]
        if len(names) == 1 or any(sign in "".join(self.header) for sign in DELIMITERS):
            hint = [*hint, " If the names are split wrongly, give --delimiter."]
        raise ValueError(
            f"{self.path} has no column {quoted(name)}, which {asker} asks for. It has "
            f"{listed(self.names, 30)}.{''.join(hint)}"
        )

    def refusal(self, column: int, row: int, problem: str) -> ValueError:
        cell = self.columns[column][row]
        return ValueError(
            f"{self.path}, line {self.lines[row]}: {quoted(self.names[column])} is "
            f"{quoted(cell) if cell else 'empty'}, {problem}"
        )


def read_sheet(path: Path, expected: Collection[str] = (), style: Style = Style()) -> Sheet:  # noqa: B008
    """The header is the row with most of the `expected` names, unless the style says where."""
    wanted = set(map(loosely, expected)) - {""}
    every, delimiter = read_grid(
        path, style.delimiter, style.encoding, lambda text: loosely(text) in wanted
    )
    rows = [row for row in every if any(row.cells)]
    if not rows:
        raise ValueError(f"{path} is empty.")
    given, notes = style.header_line, []
    top = _header(rows, wanted) if given is None else _row_at(path, rows, given)
    above, header, body = rows[:top], rows[top], rows[top + 1 :]
    if above and body:
        if given is None:
            _refuse_data_above(path, above, header, body[0])
        notes.append(
            f"The header is on line {header.line}. The text above it, which begins "
            f"{quoted(next(filter(None, above[0].cells)))}, is passed over."
        )
    if not body:
        raise ValueError(f"{path} has no rows below its header, on line {header.line}.")
    if long := [row for row in body if row.runs_on]:
        _refuse_data_in_quotes(path, long, delimiter)
        starts = lines_called([row.line for row in long])
        notes.append(f"A value in quotes runs on past the end of {starts}.")
    width = max(column for column, name in enumerate(header.cells, 1) if name)
    _refuse_ragged(path, header, body, width)
    columns = [[row.cells[column] for row in body] for column in range(width)]
    lines = [row.line for row in body]
    return Sheet(path, header.cells[:width], columns, lines, delimiter, style, notes)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _header(rows: Sequence[Row], wanted: set[str]) -> int:
    rows = rows[:_LONGEST_PREAMBLE]
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]

    def claim(place: int) -> tuple[int, bool, int]:
        row = rows[place]
        named = len(wanted.intersection(map(loosely, row.cells)))
        # A title may be the same word as a column's name, but it fills less of its row.
        return named, len(row.cells) == usual, _filled(row) if named else min(_filled(row), 2)

    return max(range(len(rows)), key=claim)


def _row_at(path: Path, rows: Sequence[Row], line: int) -> int:
    for place, row in enumerate(rows):
        if row.line == line:
            return place
    raise ValueError(f"--header-line is {line}, but no row of {path} begins there.")


def _figures(cells: Sequence[str]) -> list[int]:
    """Where the numbers and dates are."""
    return [n for n, cell in enumerate(map(str.strip, cells)) if as_number(cell) or as_date(cell)]


def _refuse_data_in_quotes(path: Path, rows: Sequence[Row], delimiter: str) -> None:
    """Two stray quotes, such as ditto marks or inches, would hide the rows between them."""
    for line, cells, _ in rows:
        inner = (text.split(delimiter) for cell in cells for text in cell.split("\n"))
        if (usual := _figures(cells)) and any(
            len(own) == len(cells) and _figures(own) == usual for own in inner
        ):
            raise ValueError(
                f"{path}, line {line}: a quote opens here and takes in the rows below it. Remove "
                "it, or close it where its value ends."
            )


def _refuse_data_above(path: Path, above: Sequence[Row], header: Row, first: Row) -> None:
    """A title may have a year in it, but has no numbers and dates just where the data do."""
    usual = _figures(first.cells)
    for row in above:
        if usual and _figures(row.cells) == usual:
            raise ValueError(
                f"{path}, line {row.line}: this looks like data, but the names asked for are on "
                f"line {header.line}. Move it, or pass over it with --header-line {header.line}."
            )


def _refuse_ragged(path: Path, header: Row, body: Sequence[Row], width: int) -> None:
    """Every row may end in spare delimiters, and so may the header. One row alone may not."""
    usual = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    allowed = {length for length in (len(header.cells), usual) if length >= width}
    for line, cells, _ in body:
        if len(cells) not in allowed or any(cells[width:]):
            way_out = (
                "Give every column a name, and put quotes round a value that holds the delimiter"
                if len(cells) > width
                else "Complete the line, or remove it"
            )
            raise ValueError(
                f"{path}, line {line}: the header, on line {header.line}, names {width} "
                f"column{'s' * (width > 1)}, but this line has {len(cells)}: {listed(cells, 8)}. "
                f"{way_out}. If the file is split wrongly, give --delimiter or --header-line."
            )
