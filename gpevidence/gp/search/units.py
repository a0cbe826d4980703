"""Lengths and slopes along a column, in words that suit it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpevidence.checks.table import Table

# Each unit in days, and the least number of it that is spoken of.
_TIMES = (
    ("year", 365.25, 0.9),
    ("day", 1.0, 0.9),
    ("hour", 1 / 24, 0.9),
    ("minute", 1 / 1440, 0.9),
    ("second", 1 / 86400, 0.0),
)
_NAMED = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")


def figure(value: float, digits: int = 2) -> str:
    """To so many significant digits, with no exponent unless it is very large or small."""
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.{max(digits - 1 - math.floor(math.log10(abs(rounded))), 0)}f}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


class Units(NamedTuple):
    table: Table
    column: int

    @property
    def name(self) -> str:
        label = self.table.label(self.column)
        return label if isinstance(label, str) else f"column {label}"

    def _unit(self, length: float) -> tuple[str, float]:
        """Dates have theirs. A column of numbers has one only if that is its name."""
        if self.table.kinds[self.column].kind in ("date", "duration"):
            return next((unit, days) for unit, days, least in _TIMES if length >= least * days)
        word = self.name.strip().lower().removesuffix("s")
        return word if word in _NAMED else "unit", 1.0

    def length(self, value: float, digits: int = 2) -> str:
        unit, size = self._unit(value)
        return f"{figure(value / size, digits)} {unit}s"

    def rate(self, slope: float, extent: float) -> str:
        unit, size = self._unit(extent / 2)
        return f"{figure(slope * size)} per {unit}"
