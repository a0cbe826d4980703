"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from gpevidence.io.tables.numbers import PLAIN, as_number
from gpevidence.io.tables.text import tidy

# Spreadsheets run a cell that begins with one of these as a formula, even inside quotes.
_FORMULA = re.compile(r'[\s\x00-\x1f"]*[-+=@－＋＝＠]')
# Where semicolons or tabs part the cells, a comma's quotes go unseen, and a cell begins after each.
_BREAK = re.compile("([;\t\n])")


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    """With an apostrophe before each text that would otherwise be run."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    in_quotes = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        if _BREAK.search("".join(row)):
            in_quotes.writerow("".join(map(_inert, _BREAK.split(cell))) for cell in row)
        else:
            plain.writerow(map(_inert, row))
    return text.getvalue()


def _inert(cell: str) -> str:
    if not _FORMULA.match(cell) or PLAIN.fullmatch(cell):
        return cell
    number = as_number(text := tidy(cell))
    is_phone_number = text.startswith("+") and " " in text
    is_number = number and not is_phone_number and not any(map(str.isalpha, number.unit))
    return cell if is_number else f"'{cell}"
