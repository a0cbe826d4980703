"""Estimates from draws of the posterior, ours or anyone's: bridge sampling and harmonic means."""

import math

import numpy as np
from scipy.special import expit

from gpevidence.checks import Array
from gpevidence.inference.estimate import Estimate, Sample, effective_length, error_of_mean
from gpevidence.inference.mixture import Mixture, fit_mixture
from gpevidence.inference.target import Target
from gpevidence.numerics.logs import log_mean

_BOOTSTRAP_REPLICATES = 1000
_FEWEST_EFFECTIVE = 100
# Far beyond this many standard errors apart, two estimates of one number are not both right.
_DISAGREEMENT = 5.0


def bridge(target: Target, sample: Sample, peaks: Mixture, rng: np.random.Generator) -> Estimate:
    """Meng and Wong's optimal bridge to a mixture, for equally weighted draws in the order drawn.

    The first third of the draws fits the mixture and the rest meet it, since using the same draws
    for both biases the estimate.
    """
    third = len(sample.points) // 3
    distinct, counts = np.unique(sample.points[:third], axis=0, return_counts=True)
    mixture, rest = (
        fit_mixture(distinct, np.log(counts), rng, peaks),
        sample.take(slice(third, None)),
    )
    fresh = mixture.draw(len(rest.points), rng)
    own = target.log_prior(rest.points) + rest.log_likelihoods - mixture.log_density(rest.points)
    other = target.log_densities(fresh).sum(axis=0) - mixture.log_density(fresh)

    # With equal numbers of each, Z makes them as often mistaken for one another.
    value = float(np.median(own))
    for _ in range(200):
        mistaken = expit(value - own), expit(other - value)
        change = np.log(max(mistaken[1].mean(), 1e-300) / mistaken[0].mean())
        value += change
        if abs(change) < 1e-9:
            break
    error = _relative_error(*mistaken)

    doubt = ""
    worth = min(effective_length(column) for column in (rest.log_likelihoods, *rest.points.T))
    # The share mistaken, weighted another way, gives Z again only if the draws are the posterior's.
    again = [mistaken[0] * (1 - mistaken[0]), mistaken[1] ** 2]
    gap = abs(np.log(max(again[1].mean(), 1e-300) / max(again[0].mean(), 1e-300)))
    if worth < _FEWEST_EFFECTIVE:
        doubt = f"the draws are worth only {worth:.0f} independent ones"
    elif mistaken[0].sum() < _FEWEST_EFFECTIVE / 4:
        doubt = "the draws hardly overlap the distribution fitted to them"
    elif gap > _DISAGREEMENT * _relative_error(*again):
        doubt = "the draws do not follow this model's posterior"
    return Estimate(float(value), error, sample, doubt)


def _relative_error(*series: Array) -> float:
    """Of a ratio of the means of independent series."""
    return math.hypot(*(error_of_mean(each) / max(each.mean(), 1e-300) for each in series))


def harmonic_mean(
    log_likelihoods: Array, delta: float, rng: np.random.Generator
) -> tuple[float, float]:
    """log Z where mean(1/(δ + (1 − δ)Lᵢ/Z)) = 1, and its bootstrap standard error.

    δ = 0 is the plain harmonic mean; δ = 0.01 is Newton and Raftery's smoothed one, as in Tracer.
    """
    count = len(log_likelihoods)
    value = _solve(log_likelihoods, delta, float(-log_mean(-log_likelihoods)))
    picks = (rng.integers(count, size=count) for _ in range(_BOOTSTRAP_REPLICATES))
    return value, float(
        np.std([_solve(log_likelihoods[rows], delta, value) for rows in picks], ddof=1)
    )


def _solve(log_likelihoods: Array, delta: float, value: float) -> float:
    """Newton's method on log Z, kept inside the range of the likelihoods, where the root lies."""
    if not delta:
        return float(-log_mean(-log_likelihoods))
    low, high = log_likelihoods.min(), log_likelihoods.max()
    for _ in range(100):
        # Each term is this share of 1/δ.
        shares = expit(value - log_likelihoods + np.log(delta / (1 - delta)))
        mean = max(shares.mean(), 1e-300)
        low, high = (low, value) if mean > delta else (value, high)
        step = np.log(delta / mean) * mean / max(np.mean(shares * (1 - shares)), 1e-300)
        if abs(step) < 1e-10 or high - low < 1e-10:
            break
        value = value + step if low < value + step < high else (low + high) / 2
    return float(value)
