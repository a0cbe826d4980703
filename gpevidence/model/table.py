"""Summaries and their tables, as plain text and HTML."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from math import floor, isfinite, log10
from typing import Any

from gpevidence.checks import Immutable

WIDTH = 100


class Summarised(Immutable, ABC):
    """A result that prints as its summary, in IPython too."""

    @abstractmethod
    def summary(self) -> str: ...

    def __str__(self) -> str:
        return self.summary()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.summary())


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width * bool(title) for title, width in zip(header, widths, strict=True)]
    specs = [f"{way}{width}" for way, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, specs)).rstrip() for row in (header, rule, *rows))


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line(row, "td") for row in rows)
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"


def with_error(value: float, error: float) -> str:
    """To the digits that the error supports. An exact value has four decimals."""
    if not (error and isfinite(error)):
        return "0" if value == error == 0 else f"{value:.4f}" + f" ± {error}" * bool(error)
    digits = min(max(1 - floor(log10(error)), 1), 6)
    return f"{value:.{digits}f} ± {error:.{digits}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_shape(rows: int, columns: int) -> str:
    return f"{counted(rows, 'row')} and {counted(columns, 'column')}"
