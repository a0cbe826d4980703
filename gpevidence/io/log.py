"""The tab-separated logs that samplers write: comments, a header, then a row for each state."""

import gzip
import zlib
from array import array
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.arrays import LARGEST

_MOST_SHAPES = 10_000


class Columns(NamedTuple):
    """`values` has a row for each column asked for, and `lines` says where each state stood."""

    states: Array
    values: Array
    lines: Array
    notices: tuple[str, ...]


class Log:
    """A file's header. `read` goes through its rows, and keeps only the columns that are needed."""

    def __init__(self, path: Path) -> None:
        self.path, self.comments = path, list[str]()
        if path.is_fifo():  # it would lose its first rows on being opened again
            raise ValueError(f"{path} is a pipe. Save the log to a file, which may be gzipped.")
        with closing(self._lines()) as lines:
            for self._header_line, line in lines:
                if line.startswith(("#", "[")):
                    self.comments.append(line.strip())
                elif line.strip():
                    break
            else:
                raise ValueError(f"{path} has no header and no samples.")
        self.names = [name.strip(' "') for name in _fields(line)]
        if len(self.names) < 2 or _is_number(self.names[0]) or "\0" in line:
            raise self.damage(
                self._header_line,
                f"{line.strip()[:40]!r} is not a header of names with tabs between them. Give the "
                "log as BEAST or MrBayes wrote it, in plain text (UTF-8)",
            )

    def damage(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {problem}.")

    def _lines(self) -> Generator[tuple[int, str], None, None]:
        opener = gzip.open if self.path.suffix == ".gz" else open
        try:
            with opener(self.path, "rt", encoding="utf-8-sig", errors="replace") as file:
                yield from enumerate(file, 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{self.path} cannot be unzipped: {error}.") from None

    def read(self, names: Sequence[str]) -> Columns:
        """These columns must be finite. The others may hold NaN, or text in every row."""
        wanted = [0, *map(self.names.index, names)]
        last, values, numbers = max(wanted), array("d"), array("q")
        notices: list[str] = []
        rows = self._whole_rows(notices)
        first = list(islice(rows, 2))
        numeric = {i for _, row in first for i, x in enumerate(_fields(row)) if _is_number(x)}
        checked = [i for i in range(len(self.names)) if i in numeric or i in wanted]
        # Converting every field would take most of the time. A row is checked in full only if its
        # tabs, points and letters fall in a new pattern, as a lost or garbled field makes them.
        shapes: set[bytes] = set()
        for number, line in chain(first, rows):
            shape = line.encode().translate(None, b"0123456789+-eE")
            if shape not in shapes or "\t\t" in line:
                self._check(number, line, checked)
                if len(shapes) < _MOST_SHAPES:
                    shapes.add(shape)
            fields = line.rstrip().split("\t", last + 1)
            try:
                for index in wanted:
                    values.append(float(fields[index]))
            except (IndexError, ValueError):
                self._check(number, line, checked)
                raise
            numbers.append(number)
        if not numbers:
            raise ValueError(f"{self.path} has a header but no samples yet.")
        table, lines = np.asarray(values).reshape(-1, len(wanted)), np.asarray(numbers)
        for row, column in np.argwhere(~(np.abs(table) <= LARGEST))[:1]:
            found = f"{self.names[wanted[column]]} is {table[row, column]}"
            raise self.damage(lines[row], f"{found}, not a finite number below {LARGEST}")
        return Columns(table[:, 0], table.T[1:], lines, tuple(notices))

    def _whole_rows(self, notices: list[str]) -> Iterator[tuple[int, str]]:
        """Each row is held back until the next is seen, since the last may be half written."""
        before, held = (0, ""), (0, "")
        for row in islice(self._lines(), self._header_line, None):
            if row[1][0] != "#" and not row[1].isspace():
                if held[0]:
                    yield held
                before, held = held, row
        if held[0] and self._is_cut(held[1], before[1]):
            notices.append(f"line {held[0]}, the last, is cut short and is left out")
        elif held[0]:
            yield held

    def _is_cut(self, line: str, before: str) -> bool:
        fields = _fields(line)
        if len(fields) != len(self.names):
            return len(fields) < len(self.names) and _is_number(fields[0])
        if line[-1].isspace():
            return False
        # The last number may have lost digits. Only MrBayes writes a fixed number of them.
        decimals = {len(row.rstrip().rpartition(".")[2]) for row in (line, before)}
        return not (self.run_id and len(decimals) == 1)

    @property
    def run_id(self) -> str:
        """What MrBayes stamps on every file of one analysis. It is empty for other programs."""
        return next((line for line in self.comments if line.startswith("[ID:")), "")

    def _check(self, number: int, line: str, numeric: Sequence[int]) -> None:
        fields = _fields(line)
        if fields[0].strip(' "') == self.names[0] or line.startswith("[ID:"):
            raise self.damage(number, "a second header begins. Give each run a file of its own")
        if len(fields) != len(self.names):
            problem = f"the header has {len(self.names)} fields, and this line has {len(fields)}"
            raise self.damage(number, f"{problem}. Mend or remove it")
        for index in numeric:
            if not _is_number(fields[index]):
                problem = f"{self.names[index]} is {fields[index][:40]!r}, which is not a number"
                raise self.damage(number, f"{problem}. Mend or remove the line")


def _fields(line: str) -> list[str]:
    return line.rstrip().split("\t")  # BEAST 2 ends each line with a tab


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
