"""Sums and means of numbers held as logs. SciPy's logsumexp is too slow on small arrays."""

from typing import Any

import numpy as np

from gpevidence.checks import Array


def log_sum(logs: Array, axis: int = 0) -> Any:
    top = np.maximum(logs.max(axis=axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def log_mean(logs: Array, axis: int = 0) -> Any:
    return log_sum(logs, axis) - np.log(logs.shape[axis])


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
