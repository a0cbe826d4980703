"""The times and values at which some states were observed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpevidence.checks import Array, as_choice, as_inputs, as_numbers, as_series, read_only


def as_times(t: Any, name: str, t0: float = -np.inf) -> Array:
    times = as_inputs(np.atleast_1d(as_numbers(t, name)), name)
    if times.shape[1] != 1:
        raise ValueError(f"{name} has shape {times.shape}. Give a flat array of times.")
    if times.min() < t0:
        raise ValueError(
            f"{name} has {times.min()} at row {times.argmin()}, before the initial time {t0}. "
            "Build the model with an earlier t0."
        )
    return times[:, 0]


def as_states(names: Any, argument: str, states: Sequence[str]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if not names:
        raise ValueError(f"{argument} is empty. Name at least one state.")
    return [as_choice(name, f"A name in {argument}", states) for name in names]


class Observations:
    """Checked copies of the data.

    Attributes:
        t, y: As given, y with a column for each of `names`, unless it was flat.
        times, states, columns, values: For each value that is not missing, in order of time:
            when, of which state, in which column of y, and its value, or the log of it if `logged`.
    """

    def __init__(self, t: Any, y: Any, states: Sequence[str], observed: Any, logged: bool) -> None:
        self.t, self.logged = as_times(t, "t"), logged
        self.names, self.y = _named(y, states, observed, len(self.t))
        table, order = self.y.reshape(len(self.t), -1), self.t.argsort(kind="stable")
        if logged and (table <= 0).any():
            row, column = np.argwhere(table <= 0)[0]
            raise ValueError(
                f"y has {table[row, column]} for {self.names[column]} at row {row}, but log-normal "
                'noise needs positive values. Make it NaN, or use distribution="normal".'
            )
        rows, self.columns = np.nonzero(~np.isnan(table[order]))
        self.given = table[order[rows], self.columns]
        self.times, self.values = self.t[order[rows]], np.log(self.given) if logged else self.given
        self.states = np.array([states.index(name) for name in self.names])[self.columns]
        self.counts = np.bincount(self.columns, minlength=len(self.names))
        if not self.counts.all():
            raise ValueError(
                f"y has no observed values of {self.names[self.counts.argmin()]}. Leave it out."
            )

    def sizes(self, states: int) -> Array:
        """The size at which each state has to be accurate, or NaN where the data do not say."""
        sizes, extreme = np.full(states, np.nan), np.fmin if self.logged else np.fmax
        extreme.at(sizes, self.states, np.where(self.given, np.abs(self.given), np.nan))
        return sizes


def _named(y: Any, states: Sequence[str], observed: Any, rows: int) -> tuple[list[str], Array]:
    names = None if observed is None else as_states(observed, "observed", states)
    keys = list(y if isinstance(y, Mapping) else getattr(y, "columns", ()))
    if isinstance(y, Mapping) or any(isinstance(key, str) for key in keys):
        names = names or keys
        if strangers := [name for name in names if name not in states]:
            raise ValueError(
                f"y has {strangers}, which are not among the states {list(states)}. Rename them, "
                "or choose the columns to use with observed=[...]."
            )
        if absent := [name for name in names if name not in keys]:
            raise ValueError(f"y lacks {absent}, which are in observed. It has {keys}.")
        columns = [as_numbers(y[name], f"y[{name!r}]") for name in names]
        for name, column in zip(names, columns, strict=True):
            if column.shape != (rows,):
                raise ValueError(
                    f"y[{name!r}] has shape {column.shape}, but t has {rows} times. Give a value "
                    "for each, with NaN where there is none."
                )
        return names, as_series(np.transpose(columns))
    if names is None and (title := getattr(y, "name", None)) in states:
        names = [str(title)]
    array, names = as_series(y), names or list(states)
    if array.reshape(len(array), -1).shape != (rows, len(names)):
        raise ValueError(
            f"y has shape {array.shape}. Give a row for each of the {rows} times and a column for "
            f"each of {names}, or name the states that it holds with observed=[...]."
        )
    return names, read_only(array)
