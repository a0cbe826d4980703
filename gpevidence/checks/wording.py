"""How messages count, and name options and rows: as in Python, or in an interface's own words."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Wording(NamedTuple):
    """`terms` replace Python's, and `lines` says where each row stands in the file `source`."""

    terms: Mapping[str, str] = {}
    source: str = ""
    lines: Sequence[int] = ()


_WORDING = ContextVar("wording", default=Wording())  # noqa: B039


@contextmanager
def worded(wording: Wording) -> Iterator[None]:
    token = _WORDING.set(wording)
    try:
        yield
    finally:
        _WORDING.reset(token)


def term(in_python: str) -> str:
    return _WORDING.get().terms.get(in_python, in_python)


def rows_called(*rows: int) -> str:
    """Such as "row 3", or "lines 5 and 9 of data.csv"."""
    _, source, lines = _WORDING.get()
    plural = "s" * (len(rows) > 1)
    if max(rows) >= len(lines):
        return f"row{plural} {' and '.join(map(str, rows))}"
    return f"line{plural} {' and '.join(str(lines[row]) for row in rows)} of {source}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_shape(rows: int, columns: int) -> str:
    return f"{counted(rows, 'row')} and {counted(columns, 'column')}"
