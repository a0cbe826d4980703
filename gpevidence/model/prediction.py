"""The predictive distribution at some inputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, Immutable, as_inputs, as_numbers, as_row_values


class Prediction(Immutable):
    """A normal distribution for each row.

    Attributes:
        mean: The expected value, of the function and of a new observation alike.
        std: The standard deviation of a new observation, noise included.
        latent_std: The standard deviation of the function itself.
    """

    def __init__(
        self, mean: Array, latent_variance: Array, noise: Any, covariance: Array | None = None
    ) -> None:
        # Rounding can take a variance a hair below zero where the data pin the function down.
        latent_variance = np.maximum(latent_variance, 0)
        self.mean = mean
        self.latent_std = np.sqrt(latent_variance)
        self.std = np.sqrt(latent_variance + noise)
        self._covariance = covariance

    def _covariance_with(self, std: Array) -> Array:
        if self._covariance is None:
            raise AttributeError("No covariance was computed. Use predict(X, covariance=True).")
        covariance = self._covariance.copy()
        np.fill_diagonal(covariance, std**2)
        return covariance

    @property
    def covariance(self) -> Array:
        """The covariance of new observations at the rows."""
        return self._covariance_with(self.std)

    @property
    def latent_covariance(self) -> Array:
        """The covariance of the function at the rows."""
        return self._covariance_with(self.latent_std)

    def quantile(self, q: ArrayLike, *, latent: bool = False) -> Array:
        """The value that each row falls below with probability q. Several q give a row each."""
        from scipy.special import ndtri

        std = self.latent_std if latent else self.std
        return self.mean + np.multiply.outer(ndtri(as_probability(q, "q")), std)

    def interval(self, level: float = 0.95, *, latent: bool = False) -> tuple[Array, Array]:
        """The ends of the central interval for a new observation, or for the `latent` function."""
        lower = self.quantile((1 - as_probability(level, "level")) / 2, latent=latent)
        return lower, 2 * self.mean - lower

    def log_density(self, y: ArrayLike) -> Array:
        """The log density of each row's observation."""
        if self.mean.ndim == 1:
            y = as_row_values(y, "y", len(self.mean), signed=True)
        elif (y := as_inputs(y, "y")).shape != self.mean.shape:
            raise ValueError(f"y has shape {y.shape}. Give it the mean's, {self.mean.shape}.")
        misfit = y - self.mean
        std = np.maximum(self.std, np.finfo(float).tiny)
        with np.errstate(over="ignore"):
            return -0.5 * (misfit / std) ** 2 - np.log(std) - 0.5 * np.log(2 * np.pi)

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=8, linewidth=200):
            return f"Prediction(mean={self.mean}, std={self.std}, latent_std={self.latent_std})"


def as_probability(value: ArrayLike, name: str) -> Array:
    array = as_numbers(value, name)
    if not ((array > 0) & (array < 1)).all():
        raise ValueError(f"{name} is {value!r}. It must lie between 0 and 1, as 0.95 does.")
    return array
