"""The predictive distribution at some inputs."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import (
    Array,
    Immutable,
    NumericalError,
    Seed,
    as_count,
    as_inputs,
    as_numbers,
    as_row_values,
)
from gpevidence.checks.wording import rows_called


class Distribution(Immutable, ABC):
    """What every prediction has: a distribution for each row."""

    shape: tuple[int, ...]

    @abstractmethod
    def moments(self, latent: bool = False) -> tuple[Array, Array]:
        """The mean and standard deviation of a new observation, or of the `latent` function."""

    @abstractmethod
    def _quantile(self, q: Array, latent: bool) -> Array:
        """With the axes of q first."""

    @abstractmethod
    def _below(self, y: Array, latent: bool) -> Array:
        """The distribution function."""

    @abstractmethod
    def _log_density(self, y: Array, latent: bool) -> Array: ...

    @abstractmethod
    def _draw(self, size: int, rng: np.random.Generator) -> Array: ...

    @property
    def mean(self) -> Array:
        """The expected value of a new observation."""
        return self.moments()[0]

    @property
    def std(self) -> Array:
        """The standard deviation of a new observation, noise included."""
        return self.moments()[1]

    @property
    def latent_std(self) -> Array:
        """The standard deviation of the function itself."""
        return self.moments(latent=True)[1]

    @property
    def median(self) -> Array:
        return self.quantile(0.5)

    def quantile(self, q: ArrayLike, *, latent: bool = False) -> Array:
        """The value that each row falls below with probability q. Several q give a row each."""
        with np.errstate(all="ignore"):
            return self._quantile(_as_probability(q, "q"), latent)

    def interval(self, level: float = 0.95, *, latent: bool = False) -> tuple[Array, Array]:
        """The ends of the central interval for a new observation, or for the `latent` function."""
        tail = (1 - _as_probability(level, "level")) / 2
        return self.quantile(tail, latent=latent), self.quantile(1 - tail, latent=latent)

    def log_density(self, y: ArrayLike) -> Array:
        """The log density of each row's observation, or NaN where it is missing."""
        if len(self.shape) == 1:
            y = as_row_values(y, "y", len(self), signed=True, allow_missing=True)
        elif (y := as_inputs(y, "y", allow_missing=True)).shape != self.shape:
            raise ValueError(f"y has shape {y.shape}. Give it the mean's, {self.shape}.")
        with np.errstate(all="ignore"):
            return np.where(np.isnan(y), np.nan, self._log_density(y, latent=False))

    def sample(self, size: int = 1, *, seed: Seed = 0) -> Array:
        """New observations, of shape (size, rows). Each row is drawn independently."""
        return self._draw(as_count(size, "size"), np.random.default_rng(seed))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=8, linewidth=200):
            figures = f"mean={self.mean}, std={self.std}, latent_std={self.latent_std}"
        return f"{type(self).__name__}({figures})"


class Prediction(Distribution):
    """A normal distribution for each row."""

    def __init__(
        self, mean: Array, latent_variance: Array, noise: Any, covariance: Array | None = None
    ) -> None:
        # Rounding can take a variance a hair below zero where the data pin the function down.
        latent_variance = np.maximum(latent_variance, 0)
        self.shape, self._mean, self._covariance = mean.shape, mean, covariance
        self._stds = np.sqrt(latent_variance + noise), np.sqrt(latent_variance)

    def moments(self, latent: bool = False) -> tuple[Array, Array]:
        return self._mean, self._stds[bool(latent)]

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

    def _quantile(self, q: Array, latent: bool) -> Array:
        from scipy.special import ndtri

        return self._mean + np.multiply.outer(ndtri(q), self._stds[bool(latent)])

    def _standardised(self, y: Array, latent: bool) -> tuple[Array, Array]:
        std = np.maximum(self._stds[bool(latent)], np.finfo(float).tiny)
        return (y - self._mean) / std, std

    def _below(self, y: Array, latent: bool) -> Array:
        from scipy.special import ndtr

        return ndtr(self._standardised(y, latent)[0])

    def _log_density(self, y: Array, latent: bool) -> Array:
        z, std = self._standardised(y, latent)
        return -0.5 * z * z - np.log(std) - 0.5 * np.log(2 * np.pi)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._mean + self.std * rng.standard_normal((size, *self.shape))


def finite(array: Array) -> Array:
    if not np.isfinite(array).all():
        row = np.flatnonzero(~np.isfinite(array))[0]
        raise NumericalError(f"The prediction overflows at {rows_called(row)}, far from the data.")
    return array


def _as_probability(value: ArrayLike, name: str) -> Array:
    array = as_numbers(value, name)
    if not ((array > 0) & (array < 1)).all():
        raise ValueError(f"{name} is {value!r}. It must lie between 0 and 1, as 0.95 does.")
    return array
