"""Summaries and their tables, as plain text and HTML."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from html import escape
from math import floor, isfinite, log10
from typing import Any, NamedTuple

from gpevidence.checks import Immutable

WIDTH = 100
# Notebooks would set whatever lies between two dollar signs as a formula.
_NO_FORMULAS = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


class Summarised(Immutable, ABC):
    """A result that prints as its summary, in IPython too."""

    @abstractmethod
    def summary(self) -> str: ...

    def __str__(self) -> str:
        return self.summary()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.summary())


class Grid(NamedTuple):
    """The arguments of `format_table`."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    alignments: str


Section = Grid | list[str]


class Sectioned(Summarised):
    """A summary made of tables and of lists of lines, which notebooks show as HTML."""

    @abstractmethod
    def _sections(self) -> Iterable[Section]: ...

    def summary(self) -> str:
        """What it prints."""
        return "\n\n".join(
            format_table(*each) if isinstance(each, Grid) else "\n".join(each)
            for each in self._sections()
            if each
        )

    def _repr_html_(self) -> str:
        parts = (
            html_table(*each) if isinstance(each, Grid) else _html_lines(each)
            for each in self._sections()
            if each
        )
        return _NO_FORMULAS.format("".join(parts))


def wrapped(notes: Iterable[str]) -> list[str]:
    return [textwrap.fill(note, WIDTH) for note in notes]


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width * bool(title) for title, width in zip(header, widths, strict=True)]
    specs = [f"{way}{width}" for way, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, specs)).rstrip() for row in (header, rule, *rows))


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str = "") -> str:
    styles = [' style="text-align: left"' * (way == "<") for way in alignments.ljust(len(header))]

    def line(cells: Sequence[str], tag: str) -> str:
        pairs = zip(styles, map(escape, cells), strict=True)
        return "<tr>" + "".join(f"<{tag}{style}>{cell}</{tag}>" for style, cell in pairs) + "</tr>"

    body = "".join(line(row, "td") for row in rows)
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"


def _html_lines(lines: Iterable[str]) -> str:
    """Indented lines stay so, which plain spaces would not."""
    texts = ("&#8195;" * line.startswith(" ") + escape(line) for line in lines)
    return f"<p>{'<br>'.join(texts)}</p>"


def with_error(value: float, error: float) -> str:
    """To the digits that the error supports. An exact value has four decimals."""
    if not (error and isfinite(error)):
        return "0" if value == error == 0 else f"{value:.4f}" + f" ± {error}" * bool(error)
    digits = min(max(1 - floor(log10(error)), 1), 6)
    return f"{value:.{digits}f} ± {error:.{digits}f}"
