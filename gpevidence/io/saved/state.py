"""What every fit has: its values, the ranges that they were sought in, and how the search went."""

from itertools import islice
from typing import Any, TypeVar

import numpy as np

from gpevidence.checks import Array, as_count, as_numbers
from gpevidence.inference.descent import Descent, Path
from gpevidence.inference.search import Search
from gpevidence.model import Fit, Model

Record = dict[str, Any]
FitType = TypeVar("FitType", bound=Fit)

_RANGES = {
    "start": "start",
    "low": "low",
    "high": "high",
    "plausible_low": "span_low",
    "plausible_high": "span_high",
}


def shaped(value: Any, name: str, *shape: int) -> Array:
    array = as_numbers(value, name)
    if array.shape != shape or np.isnan(array).any():
        raise ValueError(f"{name} should be numbers of shape {shape}")
    return array


def positions(value: Any, name: str, low: int, high: int) -> Array:
    array = np.asarray(value)
    if array.ndim != 1 or array.dtype.kind != "i" or ((array < low) | (array >= high)).any():
        raise ValueError(f"{name} should be whole numbers from {low} to {high - 1}")
    return array


def flag(value: Any) -> bool | None:
    return None if value is None else bool(value)


def describe_state(fit: Fit, rounding: float = 0.0) -> Record:
    """`rounding` is how far, in nats, another machine's likelihood may differ beyond the usual."""
    size, search = abs(fit.log_likelihood), fit._search
    return {
        "parameters": fit.parameters,
        "ranges": {key: getattr(fit._layout, name) for key, name in _RANGES.items()},
        "log_likelihood": fit.log_likelihood,
        "energy": fit.energy,
        "tolerance": 1e-5 + 1e-9 * (size if size < np.inf else 0) + rounding,
        "converged": fit.converged,
        "search": search
        and {
            "starts": search.starts,
            "evaluations": search.evaluations,
            "failures": search.failures,
            "point": search.best.point,
            "energy": search.best.energy,
            "curvature": search.best.curvature,
            "path_lengths": [[len(path) for path in stage] for stage in search.paths],
            "paths": np.reshape(
                [np.r_[step] for stage in search.paths for path in stage for step in path],
                (-1, 1 + len(search.best.point)),
            ),
        },
    }


def values_for(model: Model[Any], state: Record) -> Array:
    """The saved values as a vector. The new model's ranges give way to the saved ones."""
    layout, saved = model._layout, state["parameters"]
    if list(saved) != (names := [slot.name for slot in layout.slots]):
        raise ValueError(f"its values are of {list(saved)}, but its model has {names}")
    values = np.zeros(layout.size)
    for slot in layout.slots:
        values[slot.where] = shaped(saved[slot.name], slot.name, *slot.shape).ravel()
    if not np.isfinite(values).all() or (values[layout.positive] < 0).any():
        raise ValueError("a value is infinite, or negative where it cannot be")
    for key, name in _RANGES.items():
        getattr(layout, name)[:] = shaped(state["ranges"][key], key, layout.size)
    if (layout.low > layout.high).any():
        raise ValueError("a range ends below its beginning")
    return values


def as_found(fit: FitType, state: Record) -> FitType:
    """A fit that was conditioned on the saved values, with what the search had found there."""
    converged, saved, search = flag(state["converged"]), state["search"], None
    if saved is not None:
        size = len(fit._energy.searched)
        best = Descent(shaped(saved["point"], "point", size))
        best.curvature = shaped(saved["curvature"], "curvature", size, size)
        if not (np.isfinite(best.point).all() and np.isfinite(best.curvature).all()):
            raise ValueError("its search ends at infinity")
        best.energy, best.converged = float(saved["energy"]), bool(converged)
        starts, evaluations, failures = (
            as_count(saved[key], key, 0) for key in ("starts", "evaluations", "failures")
        )
        search = Search(best, starts, evaluations, failures, _paths(saved, size))
    return fit._replace(_search=search, converged=converged)


def _paths(saved: Record, size: int) -> tuple[list[Path], ...]:
    lengths = [[as_count(n, "A path's length", 0) for n in own] for own in saved["path_lengths"]]
    rows = shaped(saved["paths"], "paths", sum(map(sum, lengths)), 1 + size)
    steps = ((float(row[0]), row[1:]) for row in rows)
    return tuple([list(islice(steps, length)) for length in stage] for stage in lengths)


def conditioned(model: Model[FitType], values: Array, state: Record) -> FitType:
    return as_found(model._fit_at(values, np.ones(len(values), bool), None), state)
