"""The noise variance as a parameter: one in all, or one for each group of rows."""

from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array, Immutable
from gpevidence.checks.table import Key
from gpevidence.gp.observations import Observations
from gpevidence.parameters import Guide, Parameter, Request, Value, checked_value, given_value
from gpevidence.parameters.defaults import noise_prior, y_spread


class Noise(Immutable):
    """A noise variance for each value of the column `by`. `value` is a start or a Parameter."""

    def __init__(self, value: Value = None, *, by: Key) -> None:
        self.value, self.by = checked_value(value, "Noise's value"), by

    def __repr__(self) -> str:
        return f"Noise({'' if self.value is None else f'{self.value}, '}by={self.by!r})"


class Groups(NamedTuple):
    """The column that says which noise a row has, and its values, in order."""

    column: int
    levels: Array

    @classmethod
    def of(cls, noise: Noise, data: Observations) -> "Groups":
        column = data.table.position(noise.by, noise)
        levels, rows = np.unique(data.rows.X[:, column]), len(data.rows.y)
        if len(levels) > max(rows / 2, 2):
            raise ValueError(
                f"{noise} has {len(levels):,} groups in {rows:,} rows, too many to learn. Choose "
                "a column of categories, or give y_error."
            )
        return cls(column, levels)

    def places(self, X: Array) -> Array:
        """Each row's group, or one past the last if it is new."""
        own = X[:, self.column]
        places = np.searchsorted(self.levels, own).clip(max=len(self.levels) - 1)
        return np.where(self.levels[places] == own, places, len(self.levels))


class NoiseMap(NamedTuple):
    """From a model's values to each row's noise. A new group has the mean of the others."""

    entries: slice
    groups: Groups | None

    def at(self, values: Array, X: Array) -> Any:
        own = values[self.entries]
        return (
            float(own[0])
            if self.groups is None
            else np.append(own, own.mean())[self.groups.places(X)]
        )

    def spread(self, per_row: Array, X: Array) -> Array:
        """Times the derivative of each row's noise in each entry, as columns."""
        if self.groups is None:
            return per_row[:, None]
        count = len(self.groups.levels)
        return (
            per_row[:, None]
            * np.vstack([np.eye(count), np.full(count, 1 / count)])[self.groups.places(X)]
        )


def checked_noise(noise: Value) -> Any:
    """As any positive value, except that 0 means none."""
    noise = checked_value(noise, "noise", positive=False)
    number = given_value(noise)
    if np.ndim(number):
        raise ValueError(
            "noise is an array, but it is one variance for all rows. Pass known standard "
            "deviations as y_error, or relative precisions as weights."
        )
    if number is not None and number < 0:
        raise ValueError(
            f"noise is {number}, but it is a variance. Give 0 or more, or None to fit it."
        )
    if number == 0 and (not isinstance(noise, Parameter) or noise.fixed):
        return Parameter(0.0, fixed=True)
    return checked_value(noise, "noise")


def noise_request(
    noise: Value, variance: float, data: Observations, groups: Groups | None
) -> Request:
    """`variance` is that of what the mean leaves of y."""
    weight = float(np.median(data.rows.weights))
    size = variance * weight
    low, meaning = 1e-16 * size, "the data are free of noise"
    if data.noise_floor:
        low, meaning = data.noise_floor, "the rounding of y is all the noise there is"
    elif data.rows.y_error.any():
        meaning = "y_error is all the noise there is"
    meanings = (meaning, "y is all noise")
    span = (max(1e-3 * size, low), max(0.5 * size, low))
    prior = noise_prior(y_spread(data.rows.y) * np.sqrt(weight))
    guide = Guide(
        np.full(() if groups is None else len(groups.levels), max(0.1 * size, low))[()],
        span,
        (low, 1e6 * max(size, low)),
        meanings=meanings,
        prior=prior,
        floor=data.noise_floor,
    )
    return Request("noise", noise, guide)
