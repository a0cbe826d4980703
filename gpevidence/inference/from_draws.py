"""Estimates from draws, ours or anyone's: bridge sampling, harmonic means and stepping stones."""

import math

import numpy as np
import scipy  # its `special` loads on first use

from gpevidence.checks import Array
from gpevidence.inference.estimate import Estimate, Sample, effective_length, error_of_mean
from gpevidence.inference.mixture import Mixture, fit_mixture
from gpevidence.inference.target import Target
from gpevidence.numerics.logs import log_mean, log_sum, normalised

_BOOTSTRAP_REPLICATES = 1000
_POOLS = 600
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
        mistaken = scipy.special.expit(value - own), scipy.special.expit(other - value)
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
    The bootstrap takes the draws as independent, so its spread is widened by the root of the
    autocorrelation time of the terms of that mean.
    """
    count, ordered = len(log_likelihoods), np.sort(log_likelihoods)
    value = float(_solve(ordered, np.full((1, count), 1 / count), delta, ordered[0])[0])

    # A replicate is a count of each draw. The lowest draws decide the estimate and stay apart. The
    # rest are pooled with their neighbours in rank, so that a long chain costs no more.
    starts = np.unique(np.geomspace(1, count + 1, _POOLS, endpoint=False).astype(int)) - 1
    sizes = np.diff(starts, append=count)
    picks = rng.multinomial(count, sizes / count, _BOOTSTRAP_REPLICATES)
    replicates = _solve(np.add.reduceat(ordered, starts) / sizes, picks / count, delta, value)

    odds = np.log(delta / (1 - delta)) if delta else -np.inf
    terms = normalised(-np.logaddexp(odds, log_likelihoods - value))
    return value, float(replicates.std(ddof=1) * np.sqrt(count / effective_length(terms)))


def _solve(ordered: Array, weights: Array, delta: float, start: float) -> Array:
    """log Z for each row of weights, by Newton's method inside the range of the likelihoods."""
    if not delta:
        with np.errstate(divide="ignore"):
            return -log_sum(np.log(weights) - ordered, axis=1)
    value, low, high = (np.full(len(weights), each) for each in (start, ordered[0], ordered[-1]))
    moving = np.arange(len(weights))
    for _ in range(100):
        # Each term is this share of 1/δ.
        now = value[moving]
        shares = scipy.special.expit(now[:, None] - ordered + np.log(delta / (1 - delta)))
        weighted = weights[moving] * shares
        mean = np.maximum(weighted.sum(axis=1), 1e-300)
        high[moving[mean > delta]], low[moving[mean <= delta]] = (
            now[mean > delta],
            now[mean <= delta],
        )
        step = np.log(delta / mean) * mean / np.maximum(np.vecdot(weighted, 1 - shares), 1e-300)
        left = (np.abs(step) > 1e-10) & ((high - low)[moving] > 1e-10)
        moving, trial = moving[left], (now + step)[left]
        if not len(moving):
            break
        inside = (low[moving] < trial) & (trial < high[moving])
        value[moving] = np.where(inside, trial, (low + high)[moving] / 2)
    return value


def stone(log_likelihoods: Array, step: float) -> tuple[float, float, float]:
    """One term of a stepping-stone sum, log mean(L^step), from a chain run apart from the others.

    With it come its standard error, and how many draws carry its weight.
    """
    weights = normalised(step * log_likelihoods)
    error = len(weights) * weights.std(ddof=1) / np.sqrt(effective_length(weights))
    return float(log_mean(step * log_likelihoods)), float(error), float(1 / (weights @ weights))
