"""Predictions that are weighted mixtures of normal ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, Immutable
from gpevidence.model.prediction import Prediction, as_probability

_QUANTILE_STEPS = 60


class MixturePrediction(Immutable):
    """Has what a `Prediction` has, but for the covariance. Its intervals need not be symmetric."""

    def __init__(
        self, parts: Sequence["Prediction | MixturePrediction"], weights: ArrayLike
    ) -> None:
        self._parts: list[tuple[Prediction, float]] = []
        for part, weight in zip(parts, np.divide(weights, np.sum(weights)), strict=True):
            inner = part._parts if isinstance(part, MixturePrediction) else [(part, 1.0)]
            self._parts.extend((each, weight * share) for each, share in inner)
        self.mean: Array = sum(weight * part.mean for part, weight in self._parts)  # type: ignore[assignment]
        between = sum(weight * (part.mean - self.mean) ** 2 for part, weight in self._parts)
        self.std = np.sqrt(between + sum(w * part.std**2 for part, w in self._parts))
        self.latent_std = np.sqrt(between + sum(w * part.latent_std**2 for part, w in self._parts))

    def _quantile(self, q: float, latent: bool) -> Array:
        """Newton's method on the distribution function, inside Chebyshev's bracket."""
        from scipy.special import ndtr, ndtri

        spread = self.latent_std if latent else self.std
        low, high = self.mean - spread / np.sqrt(q), self.mean + spread / np.sqrt(1 - q)
        value = self.mean + spread * ndtri(q)
        for _ in range(_QUANTILE_STEPS):
            below, density = np.zeros((2, len(value)))
            for part, weight in self._parts:
                std = np.maximum(part.latent_std if latent else part.std, 1e-300)
                z = ((value - part.mean) / std).clip(-40, 40)
                below += weight * ndtr(z)
                density += weight * np.exp(-0.5 * z * z) / (std * np.sqrt(2 * np.pi))
            low, high = np.where(below < q, value, low), np.where(below < q, high, value)
            newton = value + (q - below) / density
            last, value = (
                value,
                np.where((low <= newton) & (newton <= high), newton, (low + high) / 2),
            )
            if (np.abs(value - last) <= 1e-9 * spread).all():
                break
        return value

    def quantile(self, q: ArrayLike, *, latent: bool = False) -> Array:
        levels = as_probability(q, "q")
        with np.errstate(all="ignore"):
            rows = [self._quantile(level, latent) for level in levels.ravel()]
        return np.reshape(rows, (*levels.shape, len(self)))

    def interval(self, level: float = 0.95, *, latent: bool = False) -> tuple[Array, Array]:
        tail = (1 - as_probability(level, "level")) / 2
        return self.quantile(tail, latent=latent), self.quantile(1 - tail, latent=latent)

    def log_density(self, y: ArrayLike) -> Array:
        total = np.full(len(self), -np.inf)
        for part, weight in self._parts:
            total = np.logaddexp(total, np.log(weight) + part.log_density(y))
        return total

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=8, linewidth=200):
            return (
                f"MixturePrediction(mean={self.mean}, std={self.std}, of {len(self._parts)} parts)"
            )
