"""Predictions that are weighted mixtures of others."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array
from gpevidence.model.prediction import Distribution

_QUANTILE_STEPS = 100


class MixturePrediction(Distribution):
    """It has no covariance, and its intervals need not be symmetric.

    Attributes:
        parts: The predictions that it mixes.
        weights: One for each part or, if they differ from row to row, of shape (rows, parts).
    """

    def __init__(self, parts: Sequence[Distribution], weights: ArrayLike) -> None:
        self.parts, self.shape = tuple(parts), parts[0].shape
        self.weights: Array = np.divide(weights, np.sum(weights, axis=-1, keepdims=True))

    def _each(self) -> Iterator[tuple[Distribution, Any]]:
        return zip(self.parts, self.weights.T, strict=True)

    def _moments(self, latent: bool) -> tuple[Array, Array]:
        each = [(weight, *part.moments(latent)) for part, weight in self._each()]
        centre: Any = sum(weight * mean for weight, mean, _ in each)
        return centre, np.sqrt(sum(w * (std**2 + (mean - centre) ** 2) for w, mean, std in each))

    @cached_property
    def _of_observations(self) -> tuple[Array, Array]:
        return self._moments(latent=False)

    def moments(self, latent: bool = False) -> tuple[Array, Array]:
        return self._moments(latent=True) if latent else self._of_observations

    def _quantile(self, q: Array, latent: bool) -> Array:
        rows = [self._one_quantile(level, latent) for level in q.ravel()]
        return np.reshape(rows, (*q.shape, *self.shape))

    def _one_quantile(self, q: Array, latent: bool) -> Array:
        """Newton's method on the distribution function, between the parts' own quantiles."""
        low, high, value = (np.full(self.shape, start) for start in (np.inf, -np.inf, 0.0))
        for part, weight in self._each():
            own = part._quantile(q, latent)
            low, high, value = np.minimum(low, own), np.maximum(high, own), value + weight * own
        stride = np.full(self.shape, np.inf)
        for _ in range(_QUANTILE_STEPS):
            short = q - self._below(value, latent)
            settled = (np.abs(short) <= 1e-10 * min(q, 1 - q)) | (stride <= 1e-15 * np.abs(value))
            if settled.all():
                break
            low, high = np.where(short > 0, value, low), np.where(short > 0, high, value)
            newton = value + short * np.exp(-self._log_density(value, latent))
            sound = (low <= newton) & (newton <= high) & (np.abs(newton - value) < 0.7 * stride)
            moved = np.where(settled, value, np.where(sound, newton, (low + high) / 2))
            value, stride = moved, np.abs(moved - value)
        return value

    def _below(self, y: Array, latent: bool) -> Array:
        return reduce(np.add, (weight * part._below(y, latent) for part, weight in self._each()))

    def _log_density(self, y: Array, latent: bool) -> Array:
        terms = (np.log(weight) + part._log_density(y, latent) for part, weight in self._each())
        return reduce(np.logaddexp, terms)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        """Each part draws only as often as some row picks it."""
        weights = np.broadcast_to(self.weights, (*self.shape, len(self.parts)))
        counts = np.moveaxis(rng.multinomial(size, weights), -1, 0)
        each = zip(self.parts, counts, strict=True)
        draws = np.concatenate([part._draw(own.max(initial=0), rng) for part, own in each])
        picked = [np.greater.outer(own, np.arange(own.max(initial=0))) for own in counts]
        kept = np.moveaxis(draws, 0, -1)[np.concatenate(picked, axis=-1)]
        return rng.permuted(np.moveaxis(kept.reshape(*self.shape, size), -1, 0), axis=0)
