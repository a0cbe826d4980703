"""A normal prediction, taken back through a warp to y's own units."""

from functools import cache, cached_property

import numpy as np

from gpevidence.checks import Array
from gpevidence.model.prediction import Distribution, Prediction
from gpevidence.warps.chain import Transform

_NODES, _ROWS_AT_ONCE = 80, 200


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

    def chained(self, in_mean: Array, in_std: Array, latent: bool) -> tuple[Array, Array]:
        """The slopes of `moments`, from those of the warped mean and standard deviation."""
        (nodes, weights), (mean, std) = _rule(), self.moments(latent)
        z = self.warped.mean[:, None] + self.warped.moments(latent)[1][:, None] * nodes
        values = self._transform.inverse(z)
        rates = np.nan_to_num(weights * np.exp(-self._transform.forward(values)[1]), posinf=0)
        spread = rates * (values - mean[:, None]) / std.clip(min=1e-300)[:, None]
        first, second = (
            r.sum(axis=1)[:, None] * in_mean + (r @ nodes)[:, None] * in_std
            for r in (rates, spread)
        )
        return first, second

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
