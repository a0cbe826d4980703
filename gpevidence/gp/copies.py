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


class Repeats(NamedTuple):
    """What the data say about their repeated rows.

    Attributes:
        twin: For each row, the first row that is exactly like it.
        are_copies: Whether there are more ties than chance explains.
        conflict: Two rows with the same input and different y, if there are any.
        noise_floor: Where ties would let the noise fall to 0, the variance of y's rounding.
    """

    twin: Array
    are_copies: bool = False
    conflict: tuple[int, int] | None = None
    noise_floor: float = 0.0


def find_repeats(X: Array, y: Array, y_error: Array, order: Array) -> Repeats:
    """`order` sorts the rows by X, then y, then y_error."""
    X, y, y_error = X[order], y[order], y_error[order]
    new_input = np.r_[True, (X[1:] != X[:-1]).any(axis=1)]
    new_value = new_input | np.r_[True, y[1:] != y[:-1]]
    new_row = new_value | np.r_[True, y_error[1:] != y_error[:-1]]
    twin = np.empty_like(order)
    twin[order] = order[new_row][np.cumsum(new_row) - 1]
    differing = np.flatnonzero(new_value & ~new_input)
    conflict = (int(order[differing[0] - 1]), int(order[differing[0]])) if len(differing) else None
    if new_row.all():
        return Repeats(twin, conflict=conflict)

    group, tie = np.cumsum(new_input) - 1, np.cumsum(new_value) - 1
    sizes, tie_sizes = np.bincount(group), np.bincount(tie)
    tied_pairs = tie_sizes * (tie_sizes - 1) // 2
    tied, pairs = int(tied_pairs.sum()), int((sizes * (sizes - 1) // 2).sum())

    # One estimate of the chance of a tie: how many of the other inputs have the same y.
    levels, level, inputs = np.unique(y[new_value], return_inverse=True, return_counts=True)
    chance = np.average((inputs[level] - 1) / max(len(sizes) - 1, 1), weights=tied_pairs)
    step = np.diff(levels).min() if len(levels) > 1 else 0.0
    if conflict:
        # Another: the step between values of y, against the spread of replicates that differ.
        deviations = y - (np.bincount(group, y - y[0]) / sizes + y[0])[group]
        spread = np.sqrt(np.sum(sizes[group] * deviations**2) / (pairs - tied))
        chance = max(chance, min(1.0, step / (spread * np.sqrt(2 * np.pi))))
        if chance >= _COARSE:
            return Repeats(twin, conflict=conflict)

    from scipy.special import bdtrc

    generous = _ODDS_ALLOWANCE * chance / (1 + (_ODDS_ALLOWANCE - 1) * chance)
    if bdtrc(tied - 1, pairs, generous) < _SIGNIFICANCE:
        return Repeats(twin, True, conflict)
    return Repeats(twin, False, conflict, 0.0 if conflict else step**2 / 12)
