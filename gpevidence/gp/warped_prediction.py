"""A normal prediction, taken back through a warp to y's own units."""

from functools import cache, cached_property

import numpy as np

from gpevidence.checks import Array
from gpevidence.model.prediction import Distribution, Prediction
from gpevidence.warps.chain import Transform

_NODES, _ROWS_AT_ONCE = 80, 1000


@cache
def _rule() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    return nodes, weights / weights.sum()


class WarpedPrediction(Distribution):
    """Quantiles and densities are exact. Means and deviations come from Gauss–Hermite quadrature.

    Attributes:
        warped: The normal prediction, on the warped scale.
    """

    def __init__(self, warped: Prediction, transform: Transform) -> None:
        self.warped, self._transform, self.shape = warped, transform, warped.shape

    def _moments(self, std: Array) -> tuple[Array, Array]:
        (nodes, weights), result = _rule(), np.empty((2, len(self)))
        for first in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            values = self._transform.inverse(self.warped.mean[rows, None] + std[rows, None] * nodes)
            with np.errstate(all="ignore"):
                mean = values @ weights
                result[:, rows] = mean, np.sqrt(np.square(values - mean[:, None]) @ weights)
        return result[0], np.where(np.isnan(result[1]), np.inf, result[1])

    @cached_property
    def _of_observations(self) -> tuple[Array, Array]:
        return self._moments(self.warped.std)

    @cached_property
    def _of_function(self) -> tuple[Array, Array]:
        return self._moments(self.warped.latent_std)

    def moments(self, latent: bool = False) -> tuple[Array, Array]:
        return self._of_function if latent else self._of_observations

    @property
    def covariance(self) -> Array:
        raise ValueError(
            "A warped prediction is not normal, and has no covariance in closed form. Use sample "
            "paths, or prediction.warped.covariance on the warped scale."
        )

    latent_covariance = covariance

    def _quantile(self, q: Array, latent: bool) -> Array:
        return self._transform.inverse(self.warped._quantile(q, latent))

    def _below(self, y: Array, latent: bool) -> Array:
        return self.warped._below(self._transform.forward(y)[0], latent)

    def _log_density(self, y: Array, latent: bool) -> Array:
        z, log_slope = self._transform.forward(y)
        return np.where(np.isfinite(z), self.warped._log_density(z, latent) + log_slope, -np.inf)

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._transform.inverse(self.warped._draw(size, rng))
