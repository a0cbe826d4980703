"""The Matérn correlation of any order, without overflow."""

import math

import numpy as np

from gpevidence.checks import Array

# The cost grows with the order, and by here the correlation is a Gaussian's to three digits.
MOST_ORDER = 1000


def _direct(order: float, s: Array) -> Array:
    """gᵥ(s) = 2¹⁻ᵛ/Γ(ν) sᵛ Kᵥ(s) for 0 < ν ≤ 2, where neither factor can overflow."""
    if order in (0.5, 1.5):
        return np.exp(-s) * (1 if order == 0.5 else 1 + s)
    from scipy.special import kv

    safe = s.astype(np.float64).clip(1e-100, 1e4)
    value = 2 ** (1 - order) / math.gamma(order) * safe**order * kv(order, safe)
    return np.where(s > 0, value, 1.0).astype(s.dtype)


def matern_correlation(order: float, s: Array) -> tuple[Array, Array]:
    """gᵥ(s), and its derivative in s², which is −gᵥ₋₁/4(ν − 1).

    Higher orders come from gᵥ₊₁ = gᵥ + s² gᵥ₋₁/4ν(ν − 1), in which every term is positive.
    """
    steps = math.ceil(order) - 1
    lowest = order - steps
    if not steps:
        from scipy.special import kv

        safe = s.astype(np.float64).clip(1e-100, 1e4)
        slope = -(2**-order) / math.gamma(order) * safe ** (order - 1) * kv(1 - order, safe)
        return _direct(order, s), np.where(s > 0, slope, 0.0).astype(s.dtype)
    below, value, squared = _direct(lowest, s), _direct(lowest + 1, s), s * s
    for step in range(1, steps):
        nu = lowest + step
        below, value = value, value + squared * below / (4 * nu * (nu - 1))
    return value, below / (-4 * (order - 1))
