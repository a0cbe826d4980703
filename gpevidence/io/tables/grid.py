"""A text file split into cells. Every line is in the result, with as many cells as it has."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

DELIMITERS = (",", ";", "\t", "|")
_LINES_SNIFFED, _CHARACTERS_SNIFFED = 200, 100_000
_BETWEEN_NAMES = re.compile(r'[,;\t|"]')
# The time that CleverCSV takes over a cell can grow as the square of its length.
_LONG_RUN = re.compile(r'[^,;\t|"\n]{100,}')


class Row(NamedTuple):
    """`line` is where it begins, counted from 1. A value in quotes may run on past its end."""

    line: int
    cells: list[str]
    runs_on: bool


def read_grid(
    path: Path, delimiter: str | None, encoding: str, is_name: Callable[[str], bool]
) -> tuple[list[Row], str]:
    """And the delimiter. Unless it is given, CleverCSV chooses it from those beside the names."""
    from clevercsv.detect import Detector

    lines = io.StringIO(_text(path, encoding), newline=None).readlines()
    top = lines[:_LINES_SNIFFED]
    # Or the commas in a column of decimals or dates could outvote the header.
    named = "".join(line for line in top if any(map(is_name, _BETWEEN_NAMES.split(line))))
    if delimiter is None and (signs := [sign for sign in DELIMITERS if sign in named or not named]):
        sample = _LONG_RUN.sub("x", "".join(top))[:_CHARACTERS_SNIFFED]
        delimiter = getattr(Detector().detect(sample, signs), "delimiter", "") or signs[0]
    # A table of one column has no delimiter, and its commas need no quotes.
    reader = csv.reader(lines, delimiter=delimiter or "\x1f", skipinitialspace=True, strict=True)
    rows, done = [], 0
    try:
        for cells in reader:
            runs_on = reader.line_num > done + 1
            rows.append(Row(done + 1, list(map(str.strip, cells)), runs_on))
            done = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {done + 1}: this cannot be split into values ({error}). Check that "
            "each quote is closed where its value ends, or give --delimiter."
        ) from None
    return rows, delimiter or ","


def _text(path: Path, encoding: str) -> str:
    way_out = (
        "Save it as CSV in UTF-8, or give its --encoding: Excel writes cp1252 in Western Europe "
        "and the Americas, and utf-16 as Unicode Text."
    )
    try:
        text = path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"--encoding is {encoding!r}. Give one such as cp1252.") from None
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise ValueError(f"{path}, line {line}: this is not {encoding} text. {way_out}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path}, line {line}: this has a NUL, which is not text. {way_out}")
    return text
