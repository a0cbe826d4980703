"""The Matérn correlation of any order, without overflow."""

import math
from functools import lru_cache

import numpy as np

from gpevidence.checks import Array

# The cost grows with the order, and by here the correlation is a Gaussian's to three digits.
MOST_ORDER = 1000
# Polynomials of this degree, on pieces of log s this wide, are as exact as SciPy's own function.
_DEGREE, _WIDTH, _LEAST_LOG, _MOST_LOG = 5, 1 / 128, -16, 7


def _scaled(order: float, s: Array) -> Array:
    from scipy.special import kve

    return s**order * kve(abs(order), s)


@lru_cache(64)
def _pieces(order: float) -> Array:
    """A column of coefficients for each piece of `_scaled`, from the highest power down."""
    nodes = 0.5 + 0.5 * np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
    logs = np.arange(_LEAST_LOG, _MOST_LOG + _WIDTH, _WIDTH) + _WIDTH * nodes[:, None]
    return np.linalg.solve(np.vander(nodes), _scaled(order, np.exp(logs)))


def _bessel(order: float, s: Array, at_zero: float) -> Array:
    """sᵛ Kᵥ(s), from a table, since SciPy takes ten times as long."""
    exact = s.astype(np.float64)
    place = (np.log(exact.clip(math.exp(_LEAST_LOG), math.exp(_MOST_LOG))) - _LEAST_LOG) / _WIDTH
    piece = np.nan_to_num(place).astype(int)
    place -= piece
    value = np.zeros(s.shape)
    for coefficients in _pieces(order):
        value *= place
        value += coefficients.take(piece)
    near = exact[close := exact < math.exp(_LEAST_LOG)]
    value[close] = np.where(near > 0, _scaled(order, near.clip(min=1e-100)), at_zero)
    return value * np.exp(-exact)


def _direct(order: float, s: Array) -> Array:
    """gᵥ(s) = 2¹⁻ᵛ/Γ(ν) sᵛ Kᵥ(s) for 0 < ν ≤ 2, where neither factor can overflow."""
    if order in (0.5, 1.5):
        return np.exp(-s) * (1 if order == 0.5 else 1 + s)
    peak = 2 ** (order - 1) * math.gamma(order)
    return (_bessel(order, s, peak) / peak).astype(s.dtype)


def matern_correlation(order: float, s: Array) -> tuple[Array, Array]:
    """gᵥ(s), and its derivative in s², which is −gᵥ₋₁/4(ν − 1).

    Higher orders come from gᵥ₊₁ = gᵥ + s² gᵥ₋₁/4ν(ν − 1), in which every term is positive.
    """
    steps = math.ceil(order) - 1
    lowest = order - steps
    if not steps:
        slope = -(2**-order) / math.gamma(order) * _bessel(order - 1, s, 0.0)
        return _direct(order, s), slope.astype(s.dtype)
    below, value, squared = _direct(lowest, s), _direct(lowest + 1, s), s * s
    for step in range(1, steps):
        nu = lowest + step
        below, value = value, value + squared * below / (4 * nu * (nu - 1))
    return value, below / (-4 * (order - 1))
