"""One column's text, and the checks that hold whatever it stands for."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from gpevidence.io.tables.dates import Date
from gpevidence.io.tables.numbers import Number
from gpevidence.io.tables.sheet import Sheet, quoted

Parsed = TypeVar("Parsed", Number, Date)

# Among categories, "none" or a dash is as likely to be one of them.
MISSING_ANYWHERE = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null"))
_MISSING = MISSING_ANYWHERE | {"nat", "none", "-", "--", "–", "—", ".", "..", "?"}
_SAMPLE = 2000


def tidy(cell: str) -> str:
    """One spelling for what looks the same: accents, full-width letters and kinds of space."""
    if not cell.isascii():
        cell = re.sub("[！-～]", lambda wide: unicodedata.normalize("NFKC", wide[0]), cell)
        cell = unicodedata.normalize("NFC", cell)
    return " ".join(cell.split())


class Cells:
    def __init__(self, sheet: Sheet, column: int) -> None:
        self.sheet, self.column, self.name = sheet, column, sheet.names[column]
        self.texts = list(map(tidy, sheet.columns[column]))

    @cached_property
    def present(self) -> list[str]:
        """Less those that would be a missing number or date."""
        return [cell for cell in self.texts if cell.lower() not in _MISSING]

    @property
    def sample(self) -> list[str]:
        """Enough to judge by, evenly spread."""
        return self.present[:: len(self.present) // _SAMPLE + 1]

    @cached_property
    def never_varies(self) -> bool:
        texts = set(self.texts)
        return len(texts) == 1 or all(cell.lower() in MISSING_ANYWHERE for cell in texts)

    def option(self, option: str) -> str:
        """As it would be typed for this column."""
        return f"--{option} " + (self.name if self.name.isidentifier() else f'"{self.name}"')

    def note(self, remark: str) -> None:
        self.sheet.notes.append(f"In {quoted(self.name)}, {remark}")

    def refusal(self, cell: str, problem: str) -> ValueError:
        return self.sheet.refusal(self.column, self.texts.index(cell), problem)

    def parsed(self, parse: Callable[[str], Parsed | None], problem: str) -> dict[str, Parsed]:
        """Each different text that is present. One that has no reading is refused."""
        parsed = {}
        for cell in dict.fromkeys(self.present):
            if (value := parse(cell)) is None or not value.readings:
                raise self.refusal(cell, problem)
            parsed[cell] = value
        return parsed

    def ways(self, parsed: Mapping[str, Parsed], ways: Sequence[str], what: str) -> list[str]:
        """Those of the ways to read a cell that suit the whole column."""
        left, decider = list(ways), ""
        for cell, value in parsed.items():
            if not (own := [way for way in left if way in value.readings]):
                source = f"{quoted(decider)} has" if decider else "was asked for"
                problem = f"which does not have the {what} that {source}. Write them all alike."
                raise self.refusal(cell, problem)
            left, decider = own, cell if own != left else decider
        return left

    def require_alike(self, traits: Mapping[str, object], how: str) -> None:
        first = next(iter(traits), "")
        for cell, trait in traits.items():
            if trait != traits[first]:
                raise self.refusal(cell, f"unlike {quoted(first)} {how}")
