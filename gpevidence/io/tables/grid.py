"""A text file split into cells. Only blank rows are passed over, and none is padded."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

DELIMITERS = (",", ";", "\t", "|")
# A table of one column has no delimiter, and its commas need no quotes.
_ONE_COLUMN = "\x1f"
_LINES_SNIFFED, _CHARACTERS_SNIFFED = 200, 100_000
_BETWEEN_NAMES = re.compile(r'[,;\t|"]')
# The time that CleverCSV takes over a cell can grow as the square of its length.
_LONG_RUN = re.compile(r'[^,;\t|"\n]{100,}')


class Row(NamedTuple):
    """`line` is where it begins, counted from 1."""

    line: int
    cells: list[str]


class Grid:
    """The cells lie end to end, since keeping a list for each row would double the time.

    Attributes:
        lines, widths: Where each row begins, and how many cells it has.
        running_on: The rows in which a value in quotes goes past the end of its line.
    """

    def __init__(
        self, path: Path, delimiter: str | None, encoding: str, is_name: Callable[[str], bool]
    ) -> None:
        text = io.StringIO(_text(path, encoding), newline=None).readlines()
        self.delimiter = delimiter or _delimiter(text[:_LINES_SNIFFED], is_name)
        reader = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        cells: list[str] = []
        self.lines, self.widths, self.running_on = list[int](), list[int](), list[int]()
        line = 1
        try:
            for row in reader:
                if "".join(row).strip():
                    if reader.line_num > line:
                        self.running_on.append(len(self.lines))
                    cells += row
                    self.lines.append(line)
                    self.widths.append(len(row))
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {line}: this cannot be split into values ({error}). Check that "
                "each quote is closed where its value ends, or give --delimiter."
            ) from None
        self._cells = np.fromiter(map(str.strip, cells), object, len(cells))
        self._starts = np.cumsum([0, *self.widths])

    def row(self, place: int) -> Row:
        start, end = self._starts[place : place + 2]
        return Row(self.lines[place], self._cells[start:end].tolist())

    def column(self, column: int, first_row: int) -> list[str]:
        return self._cells[self._starts[first_row:-1] + column].tolist()


def _delimiter(lines: list[str], is_name: Callable[[str], bool]) -> str:
    """One of the signs beside the names, or the commas in decimals and dates could outvote it."""

    def is_beside_a_name(sign: str) -> bool:
        return any(any(map(is_name, _BETWEEN_NAMES.split(own))) for own in lines if sign in own)

    signs = [*filter(is_beside_a_name, DELIMITERS)] if is_beside_a_name("") else [*DELIMITERS]
    if len(signs) < 2:
        return signs[0] if signs else _ONE_COLUMN
    from clevercsv.detect import Detector

    sample = _LONG_RUN.sub("x", "".join(lines))[:_CHARACTERS_SNIFFED]
    return getattr(Detector().detect(sample, signs), "delimiter", "") or signs[0]


def _text(path: Path, encoding: str) -> str:
    way_out = (
        "Save it as CSV in UTF-8, or give its --encoding: Excel writes cp1252 in Western Europe "
        "and the Americas, and utf-16 as Unicode Text."
    )
    try:
        text = path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        if not isinstance(error, UnicodeDecodeError):
            raise ValueError(f"--encoding is {encoding!r}. Give one such as cp1252.") from None
        line = len(error.object[: error.end].splitlines())
        raise ValueError(f"{path}, line {line}: this is not {encoding} text. {way_out}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path}, line {line}: this has a NUL, which is not text. {way_out}")
    return text
