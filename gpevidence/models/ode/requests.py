"""The parameters that every ODE model has: its initial states and its noise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpevidence.models.ode.observations import Observations
from gpevidence.parameters import Guide, Parameter, Value
from gpevidence.parameters.defaults import noise_prior, y_spread
from gpevidence.parameters.layout import Request
from gpevidence.parameters.named import named_requests
from gpevidence.parameters.parameter import checked_value, given_value


def initial_requests(initial: Mapping[str, Value], data: Observations) -> list[Request]:
    requests = named_requests({f"{name}.initial": value for name, value in initial.items()})
    for index, (state, request) in enumerate(zip(initial, requests, strict=True)):
        _require_one_number(request)
        given, seen = request.value, data.given[data.states == index]
        assert isinstance(given, Parameter)
        if given.fixed or given.prior is not None or given.bounded or given.circular:
            continue
        if not len(seen):
            if given.value is None:
                raise ValueError(
                    f"initial[{state!r}] is None, but that state is never observed. Give a start, "
                    "or a Parameter that is fixed or has a prior."
                )
        elif data.logged and (given.value is None or given.value > 0):
            requests[index] = request._replace(guide=Guide.around(seen[0], 2, 1e30, prior=None))
        else:
            requests[index] = request._replace(guide=Guide.real(seen[0], y_spread(seen)))
    return requests


def noise_requests(noise: Any, data: Observations) -> tuple[list[Request], list[str]]:
    """And the name of each column's noise."""
    spreads = [y_spread(data.values[data.columns == column]) for column in range(len(data.names))]
    if not isinstance(noise, Mapping) and (noise is not None or len(spreads) == 1):
        return [_noise("noise", noise, max(spreads))], ["noise"] * len(spreads)
    if strangers := [name for name in noise or () if name not in data.names]:
        raise ValueError(f"noise has {strangers}, but the observed states are {data.names}.")
    requests = {
        state: _noise(f"{state}.noise", (noise or {}).get(state), spread)
        for state, spread in zip(data.names, spreads, strict=True)
    }
    return list(requests.values()), [requests[state].name for state in data.names]


def _noise(name: str, value: Value, spread: float) -> Request:
    value, prior = checked_value(value, name), noise_prior(spread)
    # A search that starts with little noise is held fast by the first feature that it fits.
    guide = Guide.around(0.5 * spread**2, 2, prior=prior)
    meanings = ("the solution passes through the observations", "the solution is far from them")
    guide = replace(guide, limits=(1e-16 * spread**2, 1e16 * spread**2), meanings=meanings)
    return _require_one_number(Request(name, value, guide))


def _require_one_number(request: Request) -> Request:
    if shape := np.shape(request.guide.start) or np.shape(given_value(request.value)):
        raise ValueError(
            f"{request.name} has shape {shape}. Give one number for each state, in a dict by name."
        )
    return request
