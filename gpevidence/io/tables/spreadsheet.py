"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# Spreadsheets run a cell that begins with one of these as a formula, even inside quotes.
_FORMULA = re.compile(r"[\s\x00-\x1f]*[-+=@－＋＝＠]")
_SIGNED_NUMBER = re.compile(
    r"[-+][$€£¥]?[.,]?[0-9][0-9.,'’ \xa0\u202f]*([eE][-+]?[0-9]+)? ?[%$€£¥]?"
)


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    """With an apostrophe before each text that would otherwise be run."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    in_quotes = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        # Some spreadsheets split at these too, which could start a formula inside a cell.
        (in_quotes if re.search("[;\t]", "".join(row)) else plain).writerow(map(_inert, row))
    return text.getvalue()


def _inert(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell
