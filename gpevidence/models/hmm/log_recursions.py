"""The forward and backward recursions in logs, for chains with impossible starts or moves.

Scaling rounds a very unlikely state down to zero. That is harmless while every state can be entered
from every other, but otherwise it may be the only way to explain what comes later.
"""

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.compiled import INDICES, compiled, given, helper, written


@helper
def _log_predicted(filtered: Array, log_moves: Array) -> float:
    total = -np.inf
    for j in range(len(filtered)):
        total = np.logaddexp(total, filtered[j] + log_moves[j])
    return total


@compiled(INDICES, INDICES, *given(3, 4, 3), *written(3, 2))
def forward(
    lengths: Array,
    segment: Array,
    log_initial: Array,
    log_moves: Array,
    log_chances: Array,
    filtered: Array,
    log_totals: Array,
) -> None:
    """As the scaled one, but every probability is a log."""
    states, lanes, _ = filtered.shape
    for lane in range(lanes):
        first = 0
        for unit, length in enumerate(lengths):
            log_totals[lane, unit] = 0
            for row in range(first, first + length):
                total = -np.inf
                for k in range(states):
                    predicted = log_initial[k, lane, unit]
                    if row > first:
                        into = log_moves[:, k, lane, segment[row]]
                        predicted = _log_predicted(filtered[:, lane, row - 1], into)
                    filtered[k, lane, row] = joint = predicted + log_chances[k, lane, row]
                    total = np.logaddexp(total, joint)
                for k in range(states if total > -np.inf else 0):
                    filtered[k, lane, row] -= total
                log_totals[lane, unit] += total
            first += length


@compiled(INDICES, INDICES, *given(2, 4), *written(3, 4, 1))
def backward(
    lengths: Array,
    segment: Array,
    weights: Array,
    log_moves: Array,
    states: Array,
    counts: Array,
    predicted: Array,
) -> None:
    """As the scaled one, but `log_moves` and the filtered `states` come in as logs."""
    size, lanes, _ = states.shape
    for lane in range(lanes):
        first = 0
        for unit, length in enumerate(lengths):
            last = first + length - 1
            for k in range(size):
                states[k, lane, last] = np.exp(states[k, lane, last]) * weights[lane, unit]
            for row in range(last, first, -1):
                own = segment[row]
                for k in range(size):
                    predicted[k] = _log_predicted(
                        states[:, lane, row - 1], log_moves[:, k, lane, own]
                    )
                for j in range(size):
                    total = 0.0
                    for k in range(size):
                        if predicted[k] > -np.inf:
                            log = (
                                states[j, lane, row - 1] + log_moves[j, k, lane, own] - predicted[k]
                            )
                            pair = np.exp(log) * states[k, lane, row]
                            counts[j, k, lane, own] += pair
                            total += pair
                    states[j, lane, row - 1] = total
            first += length
