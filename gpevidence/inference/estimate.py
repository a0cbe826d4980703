"""What every estimator of the evidence returns, and the statistics that they share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.mixture import resample
from gpevidence.numerics.logs import log_mean, normalised

# An error estimated from 16 to 25 replicates is itself uncertain. Widening it by this much keeps
# ±2 errors at their nominal 95%, and allows for the skew of weights.
_ALLOWANCE = 1.25
_BATCHES = 25


class Sample(NamedTuple):
    """Weighted points from the posterior."""

    points: Array
    log_weights: Array
    log_likelihoods: Array

    @property
    def effective_size(self) -> float:
        return float(1 / np.sum(normalised(self.log_weights) ** 2))

    def take(self, rows: Array | slice) -> "Sample":
        return Sample(*(column[rows] for column in self))

    def equalised(self, count: int, rng: np.random.Generator) -> "Sample":
        """So many equally weighted points, in random order."""
        rows = rng.permutation(resample(normalised(self.log_weights), count, rng))
        return self.take(rows)._replace(log_weights=np.zeros(count))

    def spread_out(self, count: int, rng: np.random.Generator) -> Array:
        """So many equally weighted points, which cover the posterior more evenly than by chance.

        A tree's order keeps neighbours together, so each cell of it gets within one of its due.
        """
        from scipy.spatial import KDTree

        points = self.points
        order = KDTree(points, leafsize=1).indices if points.size else np.arange(len(points))
        return points[order[resample(normalised(self.log_weights[order]), count, rng)]]


class Estimate(NamedTuple):
    """`doubt` says why the error bar cannot be trusted, and is empty if nothing does."""

    log_evidence: float
    error: float
    sample: Sample
    doubt: str = ""
    details: Mapping[str, Any] = {}


def pooled(log_estimates: Array) -> tuple[float, float]:
    """The log of the mean of independent unbiased estimates of Z, and its standard error."""
    value = float(log_mean(log_estimates))
    if value == -np.inf:
        return value, np.inf
    relative = np.exp(log_estimates - value).std(ddof=1)
    # When one replicate dominates, the first spread saturates and the second tells the truth.
    spread = max(relative, log_estimates[log_estimates > -np.inf].std())
    return value, float(_ALLOWANCE * spread / np.sqrt(len(log_estimates)))


def error_of_mean(series: Array) -> float:
    """By batch means, which allow for autocorrelation much shorter than the series."""
    means = [batch.mean() for batch in np.array_split(series, min(_BATCHES, len(series)))]
    return float(_ALLOWANCE * np.std(means, ddof=1) / np.sqrt(len(means)))


def effective_length(series: Array) -> float:
    """The number of independent draws that a series is worth, by Geyer's initial sequence."""
    from scipy.fft import next_fast_len

    centred = series - series.mean()
    if not centred.any():
        return len(series)
    size = 2 * next_fast_len(len(series), real=True)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(centred, size)) ** 2)[: len(series) // 2 * 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1) / covariances[0]
    positive = pairs[: np.argmax(np.append(pairs, 0) <= 0)]
    return float(len(series) / max(2 * positive.sum() - 1, 1))


def pareto_k(log_weights: Array) -> float:
    """The shape of the largest weights' tail: their variance is finite below ½, their mean below 1.

    It is Zhang and Stephens's (2009) posterior mean, on the tail of Vehtari and others (2024).
    """
    count = int(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights))))
    top = np.exp(np.sort(log_weights)[-count - 1 :] - log_weights.max())
    excess = top[1:] - top[0]
    if not excess[count // 4] > 0:
        return np.inf if top[0] < 1e-9 else -np.inf
    grid = 30 + int(np.sqrt(count))
    rates = 1 / excess[-1] + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (
        3 * excess[count // 4]
    )
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = normalised(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    shape = np.log1p(-rate * excess).mean()
    return float((count * shape + 5) / (count + 10))
