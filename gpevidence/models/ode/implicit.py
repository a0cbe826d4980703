"""One solution by SciPy's integrators, which can take stiff equations and any Python function."""

import warnings
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.ode.status import BLOWN_UP, SOLVED, STALLED


class Limits(NamedTuple):
    """On a step's relative and absolute errors, on the steps between two outputs, and on
    their length."""

    rtol: float
    atol: Array
    steps: int
    longest: float


def integrate(
    function: Any, initial: Array, edges: Array, stops: Array, limits: Limits, out: Array
) -> int:
    """`initial` has a row for each copy. These methods build on their last steps, so they start
    afresh at each of the `edges`, and keep just inside them."""
    out[:] = y = initial.ravel()
    band = initial.shape[1] - 1 if len(initial) > 1 else None
    for start, end in pairwise(edges):
        inside, hair = (stops > start) & (stops <= end), 8 * np.spacing(abs(end) + abs(start))
        first = start + hair * (start > edges[0])
        times = np.append(start, stops[inside]).clip(first, end - hair)
        times[times < first + hair] = first
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            found = _lsoda(function, y, times, band, limits)
        if found is None:
            return STALLED
        if not np.isfinite(found).all():
            return BLOWN_UP
        out[inside], y = found[1:], found[-1]
    return SOLVED


def _lsoda(function: Any, y: Array, times: Array, band: int | None, limits: Limits) -> Array | None:
    from scipy.integrate import ODEintWarning, odeint

    warnings.simplefilter("error", ODEintWarning)
    options = {"rtol": limits.rtol, "atol": limits.atol, "mxstep": limits.steps}
    options["hmax"] = limits.longest if limits.longest < np.inf else 0
    try:
        return odeint(function, y, times, ml=band, mu=band, tcrit=times[1:], tfirst=True, **options)
    except ODEintWarning as failure:
        # It gives up where stiffness sets in at a stroke, after long steps in its explicit mode.
        return _bdf(function, y, times, limits) if "convergence" in str(failure) else None


def _bdf(function: Any, y: Array, times: Array, limits: Limits) -> Array | None:
    from scipy.integrate import BDF

    warnings.simplefilter("ignore")
    found, left = [y], limits.steps + 20 * len(times)
    for start, end in pairwise(times):
        solver = BDF(function, start, found[-1], end, limits.longest, limits.rtol, limits.atol)
        while solver.status == "running" and left:
            try:
                solver.step()
            except ValueError as error:
                if hasattr(error, "__notes__"):  # from the user's function
                    raise
                return None  # the Jacobian is not finite
            left -= 1
        if solver.status != "finished":
            return None
        found.append(solver.y)
    return np.array(found)
