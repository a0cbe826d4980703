"""The parameters of a user's own function, which come with no data to guide them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpevidence.parameters.guide import Guide
from gpevidence.parameters.layout import Request
from gpevidence.parameters.parameter import Parameter, Value, checked_value
from gpevidence.parameters.priors import check_proper


def named_requests(parameters: Any) -> list[Request]:
    if not isinstance(parameters, Mapping):
        raise TypeError('parameters must be a dict, as in {"a": Parameter(prior=stats.norm())}.')
    with np.errstate(all="ignore"):  # a vague prior's quantiles overflow
        return [_request(name, value) for name, value in parameters.items()]


def _request(name: str, value: Value) -> Request:
    """The prior, the bounds or else the value itself sets the scale."""
    if value is None:
        return Request(name, Parameter(), Guide.real(0.0, 1.0))
    value = checked_value(value, name, positive=False)
    given = value if isinstance(value, Parameter) else Parameter(value)
    if given.circular:
        return Request(name, given, Guide.angle(given.circular, np.asarray(given.value).shape))
    if given.simplex:
        shape = np.broadcast(np.asarray(given.value), getattr(given.prior, "alpha", 1)).shape
        if not shape:
            raise ValueError(
                f"{name} is on a simplex. Give it starting shares or a Dirichlet prior."
            )
        return Request(name, given, Guide.shares(np.full(shape, 1 / shape[-1])))
    low, high = given.support
    positive = bool(np.all(low >= 0) and np.all(high == np.inf) and np.all(given.value != 0))
    if given.prior is not None:
        check_proper(given.prior, name)
        start, span = given.prior.ppf(0.5), (given.prior.ppf(0.05), given.prior.ppf(0.95))
    elif np.all(np.isfinite(high - low)):
        start, span = (low + high) / 2, (low, high)
    else:
        start = np.clip(0.0, low + np.maximum(np.abs(np.nan_to_num(low, neginf=0)), 1), np.inf)
        start = np.minimum(start, high - 1) if given.value is None else given.value
        reach = np.where(start, np.abs(start), 1.0)
        span = (start / 3, start * 3) if positive else (start - reach, start + reach)
    shape = np.broadcast_shapes(
        *map(np.shape, (start, low, high, 0 if given.value is None else given.value))
    )
    if positive:
        start, span = (
            np.clip(start, 1e-100, 1e100),
            (np.clip(span[0], 1e-100, 1e99), np.clip(span[1], 1e-99, 1e100)),
        )
    limits = (1e-30 * span[0], 1e30 * span[1]) if positive else (-np.inf, np.inf)
    return Request(name, given, Guide(np.broadcast_to(start, shape), span, limits, positive))
