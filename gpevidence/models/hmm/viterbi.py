"""Viterbi's recursion, in Numba. It is apart from the others so that a fit does not compile it."""

import numpy as np
from numba import types

from gpevidence.checks import Array
from gpevidence.numerics.compiled import INDICES, compiled, given, written


def viterbi(
    lengths: Array, segment: Array, log_initial: Array, log_moves: Array, log_chances: Array
) -> Array:
    """The most likely states, for one lane."""
    states, rows = log_chances.shape
    origins, path = np.zeros((rows, states), np.uint8), np.empty(rows, np.intp)
    _fill(
        lengths, segment, log_initial, log_moves, log_chances, np.empty((2, states)), origins, path
    )
    return path


@compiled(INDICES, INDICES, *given(1, 3, 2), *written(2), types.uint8[:, ::1], types.intp[::1])
def _fill(
    lengths: Array,
    segment: Array,
    log_initial: Array,
    log_moves: Array,
    log_chances: Array,
    scores: Array,
    origins: Array,
    path: Array,
) -> None:
    states, before, now, first = len(log_initial), scores[0], scores[1], 0
    for length in lengths:
        for row in range(first, first + length):
            for k in range(states):
                best, origin = log_initial[k] if row == first else -np.inf, 0
                for j in range(states if row > first else 0):
                    score = before[j] + log_moves[j, k, segment[row]]
                    if score > best:
                        best, origin = score, j
                now[k], origins[row, k] = best + log_chances[k, row], origin
            before, now = now, before
        state = 0
        for k in range(states):
            state = k if before[k] > before[state] else state
        for row in range(first + length - 1, first - 1, -1):
            path[row] = state
            state = origins[row, state]
        first += length
