"""The forward and backward recursions, in Numba.

Arrays have the axes (states, lanes, rows). A row is entered by `moves[j, k, lane, segment[row]]`.
"""

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.compiled import INDICES, compiled, given, written

_TINY = 1e-30


@compiled(INDICES, INDICES, *given(3, 4, 3), *written(3, 2))
def forward(
    lengths: Array,
    segment: Array,
    initial: Array,
    moves: Array,
    chances: Array,
    filtered: Array,
    log_totals: Array,
) -> None:
    """Each unit's log likelihood, and the odds of each row's state given the rows up to it.

    They are scaled to sum to 1 only at a unit's end, or when they grow tiny.
    """
    states, lanes, _ = filtered.shape
    for lane in range(lanes):
        first = 0
        for unit, length in enumerate(lengths):
            log_totals[lane, unit] = 0
            for row in range(first, first + length):
                total, own = 0.0, segment[row]
                for k in range(states):
                    predicted = initial[k, lane, unit]
                    if row > first:
                        predicted = 0.0
                        for j in range(states):
                            predicted += filtered[j, lane, row - 1] * moves[j, k, lane, own]
                    filtered[k, lane, row] = joint = predicted * chances[k, lane, row]
                    total += joint
                if total < _TINY or row == first + length - 1:
                    log_totals[lane, unit] += np.log(total)
                    scale = 1 / total if total > 1e-300 else 0.0
                    for k in range(states):
                        filtered[k, lane, row] *= scale
            first += length


@compiled(INDICES, INDICES, *given(2, 4), *written(3, 4, 1))
def backward(
    lengths: Array,
    segment: Array,
    weights: Array,
    moves: Array,
    states: Array,
    counts: Array,
    ratios: Array,
) -> None:
    """Turn filtered `states` into those given the whole unit, and add up the expected `counts` of
    each move. Both are multiplied by the weight of their lane and unit. `ratios` is room for a
    number for each state."""
    size, lanes, _ = states.shape
    for lane in range(lanes):
        first = 0
        for unit, length in enumerate(lengths):
            last = first + length - 1
            for k in range(size):
                states[k, lane, last] *= weights[lane, unit]
            for row in range(last, first, -1):
                own = segment[row]
                for k in range(size):
                    predicted = 1e-300
                    for j in range(size):
                        predicted += states[j, lane, row - 1] * moves[j, k, lane, own]
                    ratios[k] = states[k, lane, row] / predicted
                for j in range(size):
                    filtered, total = states[j, lane, row - 1], 0.0
                    for k in range(size):
                        pair = filtered * moves[j, k, lane, own] * ratios[k]
                        counts[j, k, lane, own] += pair
                        total += pair
                    states[j, lane, row - 1] = total
            first += length
