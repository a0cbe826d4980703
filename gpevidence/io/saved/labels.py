"""Plain values that JSON has no type for, as the labels of categories and columns can be."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np


class Label(NamedTuple):
    """`build(*arguments(value))` equals the value, and prints as it does."""

    package: str
    arguments: Callable[[Any], list[Any]]
    build: Callable[..., Any]


class NeedsPandas(ImportError):
    pass


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise NeedsPandas("The fit has labels of pandas's own types. Install pandas.") from None
    return pandas


def _text(value: Any) -> list[Any]:
    return [str(value)]


def _iso(value: Any) -> list[Any]:
    return [value.isoformat()]


def _ticks(value: Any) -> list[Any]:
    unit, step = np.datetime_data(value.dtype)
    return [int(value.astype(np.int64)) * step, unit]


LABELS = {
    "float": Label("builtins", _text, float),
    "complex": Label("builtins", lambda z: [z.real, z.imag], complex),
    "bytes": Label("builtins", lambda data: [data.hex()], bytes.fromhex),
    "tuple": Label("builtins", list, lambda *items: items),
    "frozenset": Label("builtins", lambda s: sorted(s, key=repr), lambda *items: frozenset(items)),
    "date": Label("datetime", _iso, date.fromisoformat),
    "datetime": Label("datetime", _iso, datetime.fromisoformat),
    "timedelta": Label("datetime", lambda t: [t.days, t.seconds, t.microseconds], timedelta),
    "Decimal": Label("decimal", _text, Decimal),
    "Fraction": Label("fractions", lambda f: [*f.as_integer_ratio()], lambda n, d: Fraction(n, d)),
    "UUID": Label("uuid", _text, UUID),
    "float32": Label("numpy", lambda number: [float(number)], lambda n: np.float32(float(n))),
    "datetime64": Label("numpy", _ticks, np.datetime64),
    "timedelta64": Label("numpy", _ticks, np.timedelta64),
    "Timestamp": Label("pandas", _iso, lambda text: _pandas().Timestamp(text)),
    "Timedelta": Label("pandas", lambda t: [t.to_numpy()], lambda t: _pandas().Timedelta(t)),
    "Period": Label(
        "pandas",
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    ),
    "Interval": Label(
        "pandas",
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda left, right, closed: _pandas().Interval(left, right, closed),
    ),
}


def label_type(value: object) -> str | None:
    """The name of its entry in LABELS. A subclass could compare or print differently."""
    name, package = type(value).__name__, type(value).__module__.partition(".")[0]
    return name if name in LABELS and LABELS[name].package == package else None
