"""New observations of a trajectory, under log-normal noise."""

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import Distribution, Prediction


class LogNormalPrediction(Distribution):
    """The trajectory times exp(error). A state with a noise of 0 is just the trajectory."""

    def __init__(self, trajectory: Array, noise: Array) -> None:
        self.shape, self._noise = trajectory.shape, noise
        self._trajectory, nothing = trajectory, np.zeros(trajectory.shape)
        self._latent = Prediction(trajectory, nothing, 0.0)
        self._errors = Prediction(nothing, nothing, noise)
        self._noisy = (noise > 0) & (trajectory > 0)

    def moments(self, latent: bool = False) -> tuple[Array, Array]:
        if latent:
            return self._latent.moments()
        mean = self._trajectory * np.exp(self._noise / 2)
        return mean, np.abs(mean) * np.sqrt(np.expm1(self._noise))

    def _quantile(self, q: Array, latent: bool) -> Array:
        return self._trajectory * np.exp(self._errors._quantile(q, latent))

    def _log_ratio(self, y: Array) -> Array:
        return np.log((y / self._trajectory).clip(min=0))

    def _below(self, y: Array, latent: bool) -> Array:
        exact = self._latent._below(y, latent)
        if latent:
            return exact
        return np.where(self._noisy, self._errors._below(self._log_ratio(y), latent), exact)

    def _log_density(self, y: Array, latent: bool) -> Array:
        exact = self._latent._log_density(y, latent)
        if latent:
            return exact
        density = self._errors._log_density(self._log_ratio(y), latent) - np.log(y)
        return np.where(self._noisy, np.where(y > 0, density, -np.inf), exact)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._trajectory * np.exp(self._errors._draw(size, rng))
