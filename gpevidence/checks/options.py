"""Checks of arguments that are not data."""

from collections.abc import Collection
from numbers import Integral
from typing import TypeAlias

import numpy as np

Seed: TypeAlias = "int | np.random.Generator | None"


def as_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")
    return value


def as_count(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} is {value!r}. It must be a whole number, {least} or more.")
    return int(value)
