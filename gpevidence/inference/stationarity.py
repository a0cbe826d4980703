"""Whether a chain of log likelihoods is going somewhere."""

from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.estimate import effective_length

# Independent draws seldom score above 5. A slow but stationary chain looks like a trend, and gives
# itself away by few independent wiggles about it, so the limit for refusal rises as they get fewer.
_SUSPECT, _PLAIN, _FOR_FEW_WIGGLES = 6.0, 10.0, 600.0
# In a posterior of d parameters log L has a spread of about √(d/2). So any chain may wander by
# the first of these, while a spread of the second takes 20,000 parameters, and the third 2,000,000.
_HARMLESS_RANGE, _VAST_SPREAD, _IMPOSSIBLE_SPREAD = 2.5, 100.0, 1000.0


class Drift(NamedTuple):
    """The two ends of the trend, and how sure it is."""

    start: float
    end: float
    suspect: bool
    plain: bool


def find_drift(log_likelihoods: Array) -> Drift:
    """By the best monotone curve, which follows a slope, a jump and a left-over burn-in alike.

    Ranks are tried too: a chain that cools towards the prior hides its trend in its growing noise.
    """
    if log_likelihoods.std() > _IMPOSSIBLE_SPREAD:  # whatever its shape
        start, end = log_likelihoods[sorted([log_likelihoods.argmin(), log_likelihoods.argmax()])]
        return Drift(float(start), float(end), suspect=True, plain=True)
    _, which, counts = np.unique(log_likelihoods, return_inverse=True, return_counts=True)
    trend, score, limit = _trend(log_likelihoods)
    _, rank_score, rank_limit = _trend((counts.cumsum() - counts / 2)[which])
    suspect = max(score, rank_score) > _SUSPECT
    plain = score > limit or rank_score > rank_limit or (suspect and trend.std() > _VAST_SPREAD)
    plain = plain and np.ptp(trend) > _HARMLESS_RANGE
    return Drift(float(trend[0]), float(trend[-1]), bool(suspect), bool(plain))


def _trend(series: Array) -> tuple[Array, float, float]:
    """The curve, its spread in standard errors of the noise about it, and the limit for that."""
    from scipy.optimize import isotonic_regression

    trend = max((isotonic_regression(series, increasing=up).x for up in (True, False)), key=np.var)
    residuals = series - trend
    # The curve can pass through every point of a short chain. Its steps then stand for the noise.
    noise = np.sqrt(max(residuals.var(), np.median(np.diff(series) ** 2) / 2))
    if not noise or (trend.std() <= noise / 2 and np.ptp(trend) <= 10 * noise):
        return trend, 0.0, _PLAIN  # however certain, it is too slight to matter
    worth = effective_length(residuals)
    return trend, float(np.sqrt(worth) * trend.std() / noise), _PLAIN + _FOR_FEW_WIGGLES / worth
