"""A table's header and rows, as text. What is passed over is noted, and all doubt is refused."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gpevidence.checks.wording import counted
from gpevidence.io.tables.dates import as_date
from gpevidence.io.tables.grid import DELIMITERS, Grid, Row
from gpevidence.io.tables.numbers import as_number
from gpevidence.io.tables.text import MISSING_FIGURE, lines_called, listed, loosely, quoted, tidy

_LONGEST_PREAMBLE, _SAMPLE = 1000, 2000


def sampled(cells: Sequence[str]) -> Sequence[str]:
    """Enough to judge by, evenly spread."""
    return cells[:: len(cells) // _SAMPLE + 1]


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

    @cached_property
    def marks_shown(self) -> list[str]:
        """The decimal marks that its columns of numbers leave no doubt of."""
        shown: set[str] = set()
        for column in self.columns:
            sample = sampled([cell for cell in column if cell not in MISSING_FIGURE])
            if all(numbers := [as_number(tidy(cell)) for cell in set(sample)]):
                shown.update(*(own.readings for own in numbers if own and len(own.readings) == 1))
        return sorted(shown)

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
    grid = Grid(path, style.delimiter, style.encoding, lambda text: loosely(text) in wanted)
    if not grid.lines:
        raise ValueError(f"{path} is empty.")
    given, notes = style.header_line, []
    if given is not None and given not in grid.lines:
        raise ValueError(f"--header-line is {given}, but no row of {path} begins there.")
    top = _header(grid, wanted) if given is None else grid.lines.index(given)
    header, lines = grid.row(top), grid.lines[top + 1 :]
    if not lines:
        raise ValueError(f"{path} has no rows below its header, on line {header.line}.")
    if top:
        if given is None:
            _refuse_data_above(path, grid, top)
        notes.append(
            f"The header is on line {header.line}. The text above it, which begins "
            f"{quoted(next(filter(None, grid.row(0).cells)))}, is passed over."
        )
    if long := [grid.row(place) for place in grid.running_on if place > top]:
        _refuse_data_in_quotes(path, long, grid.delimiter)
        starts = lines_called([row.line for row in long])
        notes.append(f"A value in quotes runs on past the end of {starts}.")
    width = max(column for column, name in enumerate(header.cells, 1) if name)
    _refuse_ragged(path, grid, top, width)
    columns = [grid.column(column, top + 1) for column in range(width)]
    return Sheet(path, header.cells[:width], columns, lines, grid.delimiter, style, notes)


def _header(grid: Grid, wanted: set[str]) -> int:
    widths = grid.widths[:_LONGEST_PREAMBLE]
    usual = Counter(reversed(widths)).most_common(1)[0][0]

    def claim(place: int) -> tuple[int, bool, int]:
        cells = grid.row(place).cells
        named, filled = len(wanted.intersection(map(loosely, cells))), sum(map(bool, cells))
        # A title may be the same word as a column's name, but it fills less of its row.
        return named, len(cells) == usual, filled if named else min(filled, 2)

    unbeatable = claim(0) == (len(wanted), True, usual)
    return 0 if unbeatable else max(range(len(widths)), key=claim)


def _figures(cells: Sequence[str]) -> list[int]:
    """Where the numbers and dates are."""
    return [n for n, cell in enumerate(map(str.strip, cells)) if as_number(cell) or as_date(cell)]


def _refuse_data_in_quotes(path: Path, rows: Sequence[Row], delimiter: str) -> None:
    """Two stray quotes, such as ditto marks or inches, would hide the rows between them."""
    for line, cells in rows:
        inner = (text.split(delimiter) for cell in cells for text in cell.split("\n"))
        if (usual := _figures(cells)) and any(
            len(own) == len(cells) and _figures(own) == usual for own in inner
        ):
            raise ValueError(
                f"{path}, line {line}: a quote opens here and takes in the rows below it. Remove "
                "it, or close it where its value ends."
            )


def _refuse_data_above(path: Path, grid: Grid, top: int) -> None:
    """A title may have a year in it, but has no numbers and dates just where the data do."""
    header, usual = grid.row(top), _figures(grid.row(top + 1).cells)
    for row in map(grid.row, range(top)):
        if usual and _figures(row.cells) == usual:
            raise ValueError(
                f"{path}, line {row.line}: this looks like data, but the names asked for are on "
                f"line {header.line}. Move it, or pass over it with --header-line {header.line}."
            )


def _refuse_ragged(path: Path, grid: Grid, top: int, width: int) -> None:
    """Every row may end in spare delimiters, and so may the header. One row alone may not."""
    header, widths = grid.row(top), Counter(grid.widths[top + 1 :])
    usual = widths.most_common(1)[0][0]
    if widths.keys() == {width}:
        return
    allowed = {length for length in (len(header.cells), usual) if length >= width}
    for line, cells in map(grid.row, range(top + 1, len(grid.lines))):
        if len(cells) not in allowed or any(cells[width:]):
            way_out = (
                "Give every column a name, and put quotes round a value that holds the delimiter"
                if len(cells) > width
                else "Complete the line, or remove it"
            )
            raise ValueError(
                f"{path}, line {line}: the header, on line {header.line}, names "
                f"{counted(width, 'column')}, but this line has {len(cells)}: {listed(cells, 8)}. "
                f"{way_out}. If the file is split wrongly, give --delimiter or --header-line."
            )
