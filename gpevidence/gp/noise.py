"""The noise variance as a parameter."""

from typing import Any

import numpy as np

from gpevidence.gp.observations import Observations
from gpevidence.parameters import Guide, Parameter, Request, Value, checked_value, given_value
from gpevidence.parameters.defaults import noise_prior, y_spread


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


def noise_request(noise: Value, variance: float, data: Observations) -> Request:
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
        max(0.1 * size, low),
        span,
        (low, 1e6 * size),
        meanings=meanings,
        prior=prior,
        floor=data.noise_floor,
    )
    return Request("noise", noise, guide)
