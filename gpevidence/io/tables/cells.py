"""One column's text, and the checks that hold whatever it stands for."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gpevidence.checks import Array
from gpevidence.io.tables.dates import Date
from gpevidence.io.tables.numbers import Number
from gpevidence.io.tables.sheet import Sheet
from gpevidence.io.tables.text import MISSING_ANYWHERE, MISSING_FIGURE, quoted, tidy

Parsed = TypeVar("Parsed", Number, Date)


class Cells:
    def __init__(self, sheet: Sheet, column: int) -> None:
        self.sheet, self.column, self.name = sheet, column, sheet.names[column]
        whole = "".join(texts := sheet.columns[column])
        is_tidy = whole.isascii() and whole.isprintable() and "  " not in whole
        self.texts = texts if is_tidy else list(map(tidy, texts))

    @cached_property
    def present(self) -> Sequence[str]:
        """Less those that would be a missing number or date."""
        if MISSING_FIGURE.isdisjoint(self.texts):
            return self.texts
        return [cell for cell in self.texts if cell not in MISSING_FIGURE]

    def with_gaps(self, values: Array, gap: Any) -> Array:
        """From a value for each cell that is present, one for each row."""
        if len(values) == len(self.texts):
            return values
        every = np.full(len(self.texts), gap, values.dtype)
        every[[cell not in MISSING_FIGURE for cell in self.texts]] = values
        return every

    @cached_property
    def never_varies(self) -> bool:
        first = self.texts[0]
        return all(map(first.__eq__, self.texts)) or MISSING_ANYWHERE.issuperset(self.texts)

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
