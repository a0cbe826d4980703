"""Tables as plain text."""

from collections.abc import Sequence


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width * bool(title) for title, width in zip(header, widths, strict=True)]
    specs = [f"{way}{width}" for way, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, specs)).rstrip() for row in (header, rule, *rows))
