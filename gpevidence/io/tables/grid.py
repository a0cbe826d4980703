"""A text file split into cells. Every line is in the result, with as many cells as it has."""

import csv
import gzip
import io
import zlib
from pathlib import Path
from typing import NamedTuple

DELIMITERS = (",", ";", "\t", "|")
_LINES_SNIFFED, _CHARACTERS_SNIFFED = 200, 100_000


class Row(NamedTuple):
    """`line` is where it begins, counted from 1, and `text` is that line as it was written."""

    line: int
    cells: list[str]
    text: str


def read_grid(path: Path, delimiter: str | None, encoding: str) -> tuple[list[Row], str]:
    """And the delimiter, which CleverCSV finds unless it is given."""
    from clevercsv.detect import Detector

    lines = io.StringIO(_text(path, encoding), newline=None).readlines()
    if delimiter is None:
        # Left to itself, it would split a lone column of dates at their hyphens.
        dialect = Detector().detect(
            "".join(lines[:_LINES_SNIFFED])[:_CHARACTERS_SNIFFED], DELIMITERS
        )
        delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, done = [], 0
    try:
        for cells in reader:
            rows.append(Row(done + 1, list(map(str.strip, cells)), lines[done]))
            done = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {done + 1}: this cannot be split at {delimiter!r} ({error}). Check that "
            "each quote is closed where its value ends, or give --delimiter."
        ) from None
    return rows, delimiter


def _text(path: Path, encoding: str) -> str:
    data = path.read_bytes()
    way_out = (
        "Save it as CSV in UTF-8, or give its --encoding: Excel writes cp1252 in Western Europe "
        "and the Americas, and utf-16 as Unicode Text."
    )
    try:
        data = gzip.decompress(data) if path.suffix.lower() == ".gz" else data
        text = data.decode(encoding).removeprefix("\ufeff")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be unzipped: {error}.") from None
    except LookupError:
        raise ValueError(f"--encoding is {encoding!r}. Give one such as cp1252.") from None
    except UnicodeDecodeError as error:
        line = len(data[: error.end].splitlines())
        raise ValueError(f"{path}, line {line}: this is not {encoding} text. {way_out}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path}, line {line}: this has a NUL, which is not text. {way_out}")
    return text
