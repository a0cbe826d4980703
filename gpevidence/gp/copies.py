"""Whether rows that repeat exactly are copies, or real ties.

If every repeated input has the same y, the likelihood grows without bound as the noise goes to 0.
A copy carries no information and must be merged. A tie in a count or a rounded y is an observation
and must be kept. They are told apart by how often y would tie by chance.
"""

from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array

# Where replicates tie this often by chance, nothing in the data could single out a copy.
_COARSE = 0.1
# Ties are copies if so many would be this unlikely, even at thrice the estimated odds of a tie.
_SIGNIFICANCE, _ODDS_ALLOWANCE = 0.01, 3.0
# Values that agree to this share of their size, and of their column's range, are the same value:
# a copy may have been through single precision, and no kernel could tell the two apart.
_SAME_INPUT, _SAME_OUTPUT = 1e-7, 1e-6
# But only if the gap is also this small beside the column's wider gaps, as a clock's tick is not.
_SAME_GAP = 1e-4
# If fewer of the repeated inputs than this have differing y, those are taken for corrections.
_RARE = 0.1


class Repeats(NamedTuple):
    """What the data say about their repeated rows.

    Attributes:
        order: Sorts the rows by their values alone.
        twin: For each row, the first in that order that is like it.
        conflict: Two rows with the very same input, no error bars and different y, if any.
        are_copies: Whether there are more ties than chance explains.
        noise_floor: Where ties would let the noise fall to 0, the variance of y's rounding.
    """

    order: Array
    twin: Array
    conflict: Array | None
    are_copies: bool = False
    noise_floor: float = 0.0


def _snapped(values: Array, tolerance: float) -> Array:
    """Each value, or the least of those that it is the same as."""
    ordered = np.sort(values)
    gaps, extent = ordered[1:] - ordered[:-1], ordered[-1] - ordered[0]
    steps, gaps = ordered[1:][gaps > 0], gaps[gaps > 0]
    usual = np.sort(gaps)[int(0.85 * (len(gaps) - 1))] if len(gaps) else 0.0
    apart = gaps > np.minimum(tolerance * np.minimum(np.abs(steps), extent), _SAME_GAP * usual)
    if apart.all():
        return values
    # Few move, so each value is sought among those alone.
    least = np.maximum.accumulate(np.where(apart, steps, ordered[0]))[~apart]
    moving = steps[~apart]
    place = moving.searchsorted(values).clip(max=len(moving) - 1)
    return np.where(moving[place] == values, least[place], values)


def _sorted_by(keys: tuple[Array, ...]) -> Array:
    """As `np.lexsort`, but reading the other keys only for rows that tie in the last."""
    order = keys[-1].argsort(kind="stable")
    same = np.diff(keys[-1][order]) == 0
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    order[tied] = order[tied][np.lexsort([key[order[tied]] for key in keys])]
    return order


def find_repeats(X: Array, y: Array, y_error: Array, weights: Array) -> Repeats:
    inputs = np.array([_snapped(column, _SAME_INPUT) for column in X.T])
    outputs = _snapped(y, _SAME_OUTPUT)
    order = _sorted_by((y, *X.T, -weights, y_error, outputs, *inputs[::-1]))
    X, inputs, y, y_error = X[order], inputs[:, order], outputs[order], y_error[order]
    new_input = np.r_[True, (inputs[:, 1:] != inputs[:, :-1]).any(axis=0)]
    new_value = new_input | np.r_[True, y[1:] != y[:-1]]
    new_row = new_value | np.r_[True, y_error[1:] != y_error[:-1]]
    twin = np.empty_like(order)
    twin[order] = order[new_row][np.cumsum(new_row) - 1]
    differing = np.flatnonzero(new_value & ~new_input)
    same_place = (X[differing] == X[differing - 1]).all(axis=1)
    clash = differing[same_place & (y_error[differing] + y_error[differing - 1] == 0)]
    repeats = Repeats(order, twin, order[[clash[0] - 1, clash[0]]] if len(clash) else None)
    if new_row.all():
        return repeats

    group, tie = np.cumsum(new_input) - 1, np.cumsum(new_value) - 1
    sizes, tie_sizes = np.bincount(group), np.bincount(tie)
    tied_pairs = tie_sizes * (tie_sizes - 1) // 2
    tied, pairs = int(tied_pairs.sum()), int((sizes * (sizes - 1) // 2).sum())

    # One estimate of the chance of a tie: how many of the other inputs have the same y.
    levels, level, inputs = np.unique(y[new_value], return_inverse=True, return_counts=True)
    chance = float(np.average((inputs[level] - 1) / max(len(sizes) - 1, 1), weights=tied_pairs))
    step = np.diff(levels).min() if len(levels) > 1 else 0.0
    varied = len(np.unique(group[differing]))
    replicated = varied >= _RARE * np.count_nonzero(sizes > 1)
    if replicated:
        # Another: the step between values of y, against the spread of replicates that differ.
        deviations = y - (np.bincount(group, y - y[0]) / sizes + y[0])[group]
        spread = np.sqrt(np.sum(sizes[group] * deviations**2) / (pairs - tied))
        chance = max(chance, min(1.0, step / (spread * np.sqrt(2 * np.pi))))
        if chance >= _COARSE:
            return repeats
    else:  # the ties at one input are not independent trials
        tied = int(np.minimum(tie_sizes - 1, 2).sum())
        pairs = tied + varied

    from scipy.special import bdtrc

    generous = _ODDS_ALLOWANCE * chance / (1 + (_ODDS_ALLOWANCE - 1) * chance)
    if bdtrc(tied - 1, pairs, generous) < _SIGNIFICANCE:
        return repeats._replace(are_copies=True)
    return repeats if replicated else repeats._replace(noise_floor=step**2 / 12)
