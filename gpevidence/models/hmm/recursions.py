"""The forward, backward and Viterbi recursions, in Numba.

Arrays have the axes (states, lanes, rows). A row is entered by `moves[j, k, lane, segment[row]]`.
"""

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.compiled import INDICES, compiled, given, written

_TINY = 1e-100


@compiled(INDICES, INDICES, *given(2, 4, 3), *written(3, 2))
def forward(
    lengths: Array,
    segment: Array,
    initial: Array,
    moves: Array,
    chances: Array,
    filtered: Array,
    log_totals: Array,
) -> None:
    """Each row's state given the rows up to it, and each unit's log likelihood."""
    states, lanes, _ = filtered.shape
    before, now = np.empty(states), np.empty(states)
    for lane in range(lanes):
        first = 0
        for unit, length in enumerate(lengths):
            product, log_total = 1.0, 0.0
            for row in range(first, first + length):
                total, own = 0.0, segment[row]
                for k in range(states):
                    predicted = initial[k, lane]
                    if row > first:
                        predicted = 0.0
                        for j in range(states):
                            predicted += before[j] * moves[j, k, lane, own]
                    now[k] = predicted * chances[k, lane, row]
                    total += now[k]
                scale = 1 / total if total > 1e-300 else 0.0
                for k in range(states):
                    before[k] = filtered[k, lane, row] = now[k] * scale
                # A log at every row would take most of the time.
                if total < _TINY or product < _TINY:
                    log_total += np.log(product) + np.log(total)
                    product = 1.0
                else:
                    product *= total
            log_totals[lane, unit] = log_total + np.log(product)
            first += length


@compiled(INDICES, INDICES, *given(2, 4), *written(3, 4))
def backward(
    lengths: Array, segment: Array, weights: Array, moves: Array, states: Array, counts: Array
) -> None:
    """Turn filtered `states` into those given the whole unit, and add up the expected `counts` of
    each move. Both are multiplied by the weight of their lane and unit."""
    size, lanes, _ = states.shape
    ratios = np.empty(size)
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


@compiled(INDICES, INDICES, *given(1, 3, 2))
def viterbi(
    lengths: Array, segment: Array, log_initial: Array, log_moves: Array, log_chances: Array
) -> Array:
    """The most likely states, for one lane."""
    states, rows = log_chances.shape
    path, origins = np.empty(rows, np.intp), np.zeros((rows, states), np.int32)
    before, now = np.empty(states), np.empty(states)
    first = 0
    for length in lengths:
        for row in range(first, first + length):
            for k in range(states):
                best = log_initial[k] if row == first else -np.inf
                for j in range(states if row > first else 0):
                    score = before[j] + log_moves[j, k, segment[row]]
                    if score > best:
                        best, origins[row, k] = score, j
                now[k] = best + log_chances[k, row]
            before, now = now, before
        state = np.argmax(before)
        for row in range(first + length - 1, first - 1, -1):
            path[row] = state
            state = origins[row, state]
        first += length
    return path
