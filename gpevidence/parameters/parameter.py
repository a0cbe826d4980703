"""What a user says about one parameter."""

from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, Immutable, as_numbers, read_only
from gpevidence.parameters.priors import check_prior, describe_prior, support
from gpevidence.parameters.shares import Dirichlet


class Parameter(Immutable):
    """A parameter with more than a starting value. One object used twice is one parameter.

    Args:
        value: The starting value, or the value if `fixed`. None chooses it from the data.
        prior: A frozen `scipy.stats` distribution of the value in its natural units. It applies
            to each entry of an array. Shares take `stats.dirichlet`, or a list of one a row.
        bounds: `(low, high)`, where None leaves that side open.
        fixed: Hold the parameter at `value`.
        circular: True for an angle in radians, or any other length of a full turn. It is reported
            from 0 up to that, and its prior is uniform. Only a function of your own can have one.
        simplex: True for shares that sum to 1 along the last axis, as a Dirichlet prior implies.
    """

    def __init__(
        self,
        value: ArrayLike | None = None,
        *,
        prior: Any = None,
        bounds: tuple[ArrayLike | None, ArrayLike | None] | None = None,
        fixed: bool = False,
        circular: bool | float = False,
        simplex: bool = False,
    ) -> None:
        self.value = None if value is None else _finite(value, "A Parameter's value")
        self.prior: Any = Dirichlet.of(prior) or prior
        self.simplex = bool(simplex) or isinstance(self.prior, Dirichlet)
        self.bounds = (-np.inf, np.inf) if bounds is None else _checked_bounds(bounds)
        if np.ndim(fixed):
            raise ValueError("fixed holds all of a Parameter's entries. Give True or False.")
        self.fixed = bool(fixed)
        self.circular = 2 * np.pi if circular is True else float(_finite(circular, "circular"))
        if self.circular < 0 or (self.circular and (prior is not None or bounds is not None)):
            raise ValueError("A circular Parameter has a positive turn, and no prior or bounds.")
        if fixed and value is None:
            raise ValueError("A fixed Parameter needs a value, as in Parameter(1.0, fixed=True).")
        if prior is not None:
            if fixed:
                raise ValueError("A Parameter is both fixed and given a prior. Drop one of them.")
            if not isinstance(self.prior, Dirichlet):
                check_prior(prior)
        low, high = self.support
        if np.any(low >= high):
            raise ValueError(f"{self} has a prior with no mass inside its bounds. Widen them.")
        if self.value is not None and np.any((self.value < low) | (self.value > high)):
            raise ValueError(f"{self} has a value outside {low} to {high}. Start inside them.")

    @property
    def support(self) -> tuple[Any, Any]:
        """The least and greatest values that the bounds and the prior allow."""
        if self.prior is None:
            return self.bounds
        low, high = support(self.prior)
        return np.maximum(low, self.bounds[0]), np.minimum(high, self.bounds[1])

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.bounds[0]).any() or np.isfinite(self.bounds[1]).any())

    def __repr__(self) -> str:
        parts = [] if self.value is None else [repr(np.asarray(self.value).tolist())]
        if self.prior is not None:
            parts.append(f"prior={describe_prior(self.prior)}")
        if self.bounded:
            parts.append(f"bounds={tuple(np.asarray(side).tolist() for side in self.bounds)}")
        if self.circular:
            parts.append(f"circular={self.circular:.6g}")
        if self.simplex and self.prior is None:
            parts.append("simplex=True")
        return f"Parameter({', '.join(parts + ['fixed=True'] * self.fixed)})"


Value: TypeAlias = ArrayLike | Parameter | None


class Days(float):
    """A duration that the user gave, which only a column of dates or durations can take."""


def _in_days(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_in_days(each) for each in value]
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in "YM":
        value = value.astype("timedelta64[s]")
    if isinstance(value, np.timedelta64):
        return Days(value / np.timedelta64(1, "D"))
    return Days(value / timedelta(1)) if isinstance(value, timedelta) else value


def _finite(value: Any, name: str) -> float | Array:
    array = as_numbers(value := _in_days(value), name)
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} is {value!r}. It must be finite.")
    return read_only(array) if array.ndim else value if isinstance(value, Days) else float(array)


def _checked_bounds(bounds: Any) -> tuple[Any, Any]:
    if isinstance(bounds, str) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds is {bounds!r}. Give (low, high), with None for an open side.")
    low, high = (
        default if side is None else read_only(as_numbers(_in_days(side), "bounds"))[()]
        for side, default in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if not np.all(low < high):
        raise ValueError(f"bounds is {bounds!r}. Put low below high, or use fixed=True.")
    return low, high


def given_value(value: Value) -> Any:
    """The number or array in a value, or None."""
    return value.value if isinstance(value, Parameter) else value


def checked_value(value: Value, name: str, *, positive: bool = True) -> Any:
    """A user's value as None, a Parameter, a float or a read-only array."""
    if value is not None and not isinstance(value, Parameter):
        if hasattr(value, "logpdf"):
            raise TypeError(f"{name} is a distribution. Pass it as Parameter(prior=...).")
        value = _finite(value, name)
    number = given_value(value)
    never_positive = isinstance(value, Parameter) and np.any(value.support[1] <= 0)
    if positive and (never_positive or (number is not None and np.any(number <= 0))):
        raise ValueError(f"{name} is {value}. It must be positive, or None to let the data choose.")
    return value
