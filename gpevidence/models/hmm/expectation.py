"""The expected counts of Baum and Welch's method, for eight sets of values at once, in Numba.

A step has to wait for the one before it, and the processor fills that wait with the other lanes.
"""

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled

LANES = 8
# No move is less likely than 1e-12, so the product of this many steps' chances cannot underflow.
_STEPS_UNSCALED = 16


@compiled()
def add_counts(
    each_state: tuple[int, ...],
    lengths: Array,
    weights: Array,
    symbols: Array,
    moves: Array,
    chances: Array,
    filtered: Array,
    moved: Array,
    emitted: Array,
    log_totals: Array,
) -> None:
    """From `moves` on, every array has the lanes as its last axis.

    Args:
        each_state: A tuple's length is part of its type, so the loops over states are unrolled.
        symbols: For each row, its place in `chances` and `emitted`, which are by state.
        moves, moved: With one more row, for the move into a unit's first state. The counts are
            still to be multiplied by `moves`.
        filtered: Room for each step's states and their scale, and for two steps more.
    """
    behind, ahead, states, first = filtered[-1], filtered[-2], len(each_state), 0
    for unit, length in enumerate(lengths):
        for step in range(length):
            symbol = symbols[first + step]
            for k in range(states):
                for q in range(LANES):
                    predicted = 0.0 if step else moves[states, k, q]
                    for j in range(states if step else 0):
                        predicted += filtered[step - 1, j, q] * moves[j, k, q]
                    filtered[step, k, q] = predicted * chances[symbol, k, q]
            for q in range(LANES):
                filtered[step, states, q] = 1.0
            for q in range(0 if (length - 1 - step) % _STEPS_UNSCALED else LANES):
                total = 0.0
                for k in range(states):
                    total += filtered[step, k, q]
                for k in range(states + 1):
                    filtered[step, k, q] *= 1 / total
                log_totals[q] += weights[unit] * np.log(total)
        for k in range(states):
            for q in range(LANES):
                behind[k, q] = weights[unit]
        for step in range(length - 1, -1, -1):
            symbol = symbols[first + step]
            for k in range(states):
                for q in range(LANES):
                    later = behind[k, q]
                    ahead[k, q] = later * (chances[symbol, k, q] * filtered[step, states, q])
                    emitted[symbol, k, q] += filtered[step, k, q] * later
            for j in range(states if step else 0):
                for q in range(LANES):
                    total, before = 0.0, filtered[step - 1, j, q]
                    for k in range(states):
                        later = ahead[k, q]
                        total += moves[j, k, q] * later
                        moved[j, k, q] += before * later
                    behind[j, q] = total
        for k in range(states):
            for q in range(LANES):
                moved[states, k, q] += ahead[k, q]
        first += length
