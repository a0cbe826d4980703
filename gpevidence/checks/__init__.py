"""Errors, and turning users' arrays into checked ones."""

from gpevidence.checks.arrays import (
    Array,
    as_inputs,
    as_numbers,
    as_queries,
    as_row_values,
    as_series,
    column_names,
    is_repeated,
    name_of,
    read_only,
    repeated,
)
from gpevidence.checks.errors import NumericalError, TooLargeError
from gpevidence.checks.immutable import Immutable
from gpevidence.checks.memory import require_memory
from gpevidence.checks.options import Seed, as_choice, as_count

__all__ = [
    "Array",
    "Immutable",
    "NumericalError",
    "Seed",
    "TooLargeError",
    "as_choice",
    "as_count",
    "as_inputs",
    "as_numbers",
    "as_queries",
    "as_row_values",
    "as_series",
    "column_names",
    "is_repeated",
    "name_of",
    "read_only",
    "repeated",
    "require_memory",
]
