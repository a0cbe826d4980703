"""Short pulses in a right-hand side, which a long step would pass over without a sign of error."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array

_ROUNDING = 1e-9
# Each peak is measured against a window of points. This limits the windows' total.
_MOST_COMPARED = 2**26


class Pulses(NamedTuple):
    """Times at which a step has to end, and the longest step."""

    stops: Array = np.zeros(0)
    longest: float = np.inf


def find_pulses(
    sweep: Callable[[Array, Array], Array], rows: Array, knots: Array, points: int
) -> Pulses:
    """A stop inside each pulse or, if they move with the values, steps too short to miss one.

    Args:
        sweep: The derivatives at one row of values and many times, with the states held still.
        rows: A few plausible rows of values.
        knots: Sorted times. Half the points are spread evenly, and half shared among their gaps.
    """
    shared = np.interp(np.linspace(0, len(knots) - 1, points // 2), range(len(knots)), knots)
    grid = np.union1d(shared, np.linspace(knots[0], knots[-1], points // 2))
    found = [_spans(sweep(values, grid)) for values in rows]
    starts, ends = np.interp(np.hstack(found), np.arange(len(grid)), grid)
    if all(each.shape == found[0].shape and np.allclose(each, found[0], 0, 1) for each in found):
        return Pulses((starts + ends)[: found[0].shape[1]] / 2)
    return Pulses(longest=float((ends - starts).min()) / 4)


def _spans(derivatives: Array) -> Array:
    """The rows at which each peak and trough starts and ends, at half its height."""
    from scipy.signal import find_peaks

    spans = [np.zeros((2, 0))]
    for column in np.nan_to_num(derivatives, posinf=0, neginf=0).T:
        least = _ROUNDING * np.abs(column).max()
        for signed in (column, -column) if np.ptp(column) else ():
            window = _MOST_COMPARED // (len(find_peaks(signed)[0]) + 1)
            with warnings.catch_warnings(action="ignore"):  # of a plateau wider than the window
                peaks = find_peaks(signed, prominence=least, width=0, wlen=window)[1]
            spans.append(np.array([peaks["left_ips"], peaks["right_ips"]]))
    return np.hstack(spans)
