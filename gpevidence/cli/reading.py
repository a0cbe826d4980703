"""The options that say how a table is written, for every command that reads one."""

import argparse
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.wording import counted, worded
from gpevidence.cli.output import WORDING, tell
from gpevidence.io.tables.dates import ORDERS
from gpevidence.io.tables.numbers import MARKS
from gpevidence.io.tables.sheet import Sheet, Style, read_sheet
from gpevidence.io.tables.text import lines_called

NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where the file is ambiguous").add_argument
    add("--decimal", choices=MARKS, help="the decimal mark")
    add("--date-order", choices=ORDERS, help="the order of day, month and year")
    add("--delimiter", type=_delimiter, metavar="CHAR", help='between fields: one sign, or "tab"')
    add("--header-line", type=int, metavar="N", help="the line with the names, counted from 1")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16 (utf-8)")


def number(wanted: str, test: Callable[[Any], bool], kind: type = float) -> Callable[[str], Any]:
    """An option's type, so that a bad value is refused before anything is read."""

    def convert(text: str) -> Any:
        with suppress(ValueError):
            if test(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"give {wanted}, not {text!r}")

    return convert


def _delimiter(text: str) -> str:
    sign = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(sign) != 1 or sign in '"\r\n':
        raise argparse.ArgumentTypeError(
            f'give one sign other than a quote, or "tab", not {text!r}'
        )
    return sign


@contextmanager
def table(path: Path, expected: Collection[str], options: argparse.Namespace) -> Iterator[Sheet]:
    """Its notes go to standard error afterwards, or ahead of an error, which they may explain."""
    sheet = read_sheet(path, expected, Style(*(getattr(options, key) for key in Style._fields)))
    try:
        yield sheet
    finally:
        tell(*sheet.notes)


def named(sheet: Sheet, names: Sequence[str], option: str) -> list[int]:
    """The columns that an option names, which it may join with commas."""
    each = (part for name in names for part in ([name] if sheet.matches(name) else name.split(",")))
    return list(dict.fromkeys(sheet.find(name, option) for name in each if name.strip()))


def incomplete_rows(sheet: Sheet, values: dict[int, Array], way_out: str, outcome: str) -> Array:
    """A mask of the rows with a missing value. They are refused, unless there is no `way_out`."""
    gaps = np.isnan(np.column_stack(list(values.values())))
    rows = np.flatnonzero(mask := gaps.any(axis=1)).tolist()
    if rows and way_out:
        column = list(values)[gaps[rows[0]].argmax()]
        count = f"{counted(len(rows), 'row')} of {len(mask):,}"
        problem = (
            f"which counts as missing. Values are missing in {count}. Fill them in, or {way_out}."
        )
        raise sheet.refusal(column, rows[0], problem)
    if rows:
        lines = lines_called([sheet.lines[row] for row in rows])
        sheet.notes.append(f"Rows with a missing value {outcome}: {lines}.")
    return mask


def rows_as_lines(path: Path, lines: Sequence[int]) -> AbstractContextManager[None]:
    """The library counts rows from 0, and the user knows only the file's lines."""
    return worded(WORDING._replace(source=str(path), lines=lines))
