"""The expected counts of Baum and Welch's method, for eight sets of values at once, in Numba."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled
from gpevidence.numerics.lanes import LANES, as_lanes, in_every_lane

# No move is less likely than 1e-12, so the product of this many steps' chances cannot underflow.
_STEPS_UNSCALED = 16


@compiled(allocates=False)
def add_counts(
    lengths: Array,
    weights: Array,
    symbols: Array,
    moves: Array,
    chances: Array,
    work: Array,
    moved: Array,
    emitted: Array,
    log_totals: Array,
) -> None:
    """Every array but the first three has the lanes as its last axis.

    Args:
        symbols: For each row, its place in `chances` and `emitted`, which are by state.
        moves, moved: With one more row, for the move into a unit's first state. The counts are
            still to be multiplied by `moves`.
        work: Of shape (longest unit + 2, states + 1, lanes).
    """
    A, B, pairs, held = as_lanes(moves), as_lanes(chances), as_lanes(moved), as_lanes(emitted)
    filtered, zero, one = as_lanes(work), in_every_lane(0.0), in_every_lane(1.0)
    behind, ahead, states, first = filtered[-1], filtered[-2], len(A) - 1, 0
    for unit in range(len(lengths)):
        length = lengths[unit]
        for step in range(length):
            total, symbol = zero, symbols[first + step]
            for k in range(states):
                predicted = zero if step else A[states, k]
                for j in range(states if step else 0):
                    predicted += filtered[step - 1, j] * A[j, k]
                filtered[step, k] = joint = predicted * B[symbol, k]
                total += joint
            filtered[step, states] = one
            if (length - 1 - step) % _STEPS_UNSCALED == 0:
                filtered[step, states] = scale = one / total
                for k in range(states):
                    filtered[step, k] *= scale
                for lane in range(LANES):
                    log_totals[lane] -= weights[unit] * np.log(work[step, states, lane])
        for k in range(states):
            behind[k] = in_every_lane(weights[unit])
        for step in range(length - 1, -1, -1):
            symbol = symbols[first + step]
            for k in range(states):
                held[symbol, k] += filtered[step, k] * behind[k]
                ahead[k] = behind[k] * (B[symbol, k] * filtered[step, states])
            for j in range(states if step else 0):
                total = zero
                for k in range(states):
                    total += A[j, k] * ahead[k]
                    pairs[j, k] += filtered[step - 1, j] * ahead[k]
                behind[j] = total
        for k in range(states):
            pairs[states, k] += ahead[k]
        first += length
