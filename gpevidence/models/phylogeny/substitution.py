"""Transition probabilities in closed form, and the rates of the gamma categories.

Under HKY85 the chance that base i has become j is

    P[i, j] = stay[class of i]·(i = j) + frequency[j]·(within[class of i] or across),

the classes being purines (A, G) and pyrimidines (C, T). JC69 has κ = 1 and equal frequencies.
"""

import numpy as np
from scipy.special import gammainc, gammaincinv

from gpevidence.checks import Array

_COMPLEX_STEP, _SHAPE_STEP = 1e-100, 1e-5


def transition_terms(distances: Array, kappa: Array, frequencies: Array) -> Array:
    """Stay and within for each class, and across, along a new last axis.

    `distances` has shape (vectors, rates, branches), in expected substitutions per site.
    """
    a, c, g, t = frequencies.T[..., None, None]
    kappa, purines, pyrimidines = kappa[:, None, None], a + g, c + t
    exponent = distances / (-2 * (purines * pyrimidines + kappa * (a * g + c * t)))
    terms = np.empty((*exponent.shape, 5), exponent.dtype)
    terms[..., 4] = across = -np.expm1(exponent)
    for side, (own, other) in enumerate([(purines, pyrimidines), (pyrimidines, purines)]):
        gone = -np.expm1(exponent * (other + own * kappa))
        terms[..., side], terms[..., side + 2] = 1 - gone, (gone - other * across) / own
    return terms


def transition_slopes(
    lengths: Array, rates: Array, rate_slopes: Array | None, kappa: float, frequencies: Array | None
) -> Array:
    """Slopes of the terms in the length, in the shape if there are `rate_slopes`, and in κ and the
    frequencies if those are given. They are complex steps, and so exact to rounding."""
    steps = 1j * _COMPLEX_STEP * np.eye(6)[: 1 if frequencies is None else 6]
    slopes = transition_terms(
        np.outer(rates, lengths) + steps[:, :1, None],
        kappa + steps[:, 1],
        (0.25 if frequencies is None else frequencies) + steps[:, 2:],
    ).imag
    factors = [rates[:, None]] + ([] if rate_slopes is None else [np.outer(rate_slopes, lengths)])
    along = [slopes[:1] * factor[..., None] for factor in factors]
    return np.concatenate([*along, slopes[1:]]) / _COMPLEX_STEP


def gamma_rates(shapes: Array, categories: int) -> Array:
    """The mean of each of so many equally likely parts of a gamma distribution with mean 1."""
    shapes = shapes[:, None]
    cuts = gammaincinv(shapes, np.arange(1, categories) / categories)
    return categories * np.diff(gammainc(shapes + 1, cuts), prepend=0, append=1)


def gamma_rate_slopes(shape: float, categories: int) -> Array:
    """By differences, since the incomplete gamma function has no closed slope in its shape."""
    above, below = gamma_rates(shape * (1 + _SHAPE_STEP * np.array([1, -1])), categories)
    return (above - below) / (2 * _SHAPE_STEP * shape)
