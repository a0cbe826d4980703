"""The conjugate prior of linear regression, and its closed forms."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr, solve_triangular

from gpevidence.checks import Array, Immutable, as_numbers
from gpevidence.parameters import checked_value


class NormalGamma(Immutable):
    """τ = 1/noise ~ Gamma(shape, rate), and given τ the coefficients are N(mean, (τ·precision)⁻¹).

    The coefficients are the intercept, if there is one, and then the slopes. `mean` is one number
    or one for each. `precision` is one number, one for each, or a positive definite matrix.
    """

    def __init__(self, mean: ArrayLike, precision: ArrayLike, shape: float, rate: float) -> None:
        self.mean = checked_value(as_numbers(mean, "mean"), "mean", positive=False)
        self.precision = checked_value(
            as_numbers(precision, "precision"), "precision", positive=False
        )
        self.shape, self.rate = (
            float(checked_value(float(v), k)) for k, v in (("shape", shape), ("rate", rate))
        )

    def sized(self, count: int) -> "Conjugate":
        if np.shape(self.mean) not in ((), (count,)) or np.shape(self.precision) not in (
            (),
            (count,),
            (count, count),
        ):
            raise ValueError(
                f"The model has {count} coefficients, with any intercept, but the prior's mean has "
                f"shape {np.shape(self.mean)} and its precision {np.shape(self.precision)}."
            )
        precision = (
            self.precision if np.ndim(self.precision) == 2 else self.precision * np.eye(count)
        )
        try:
            root = np.linalg.cholesky(precision).T
        except np.linalg.LinAlgError:
            root = np.zeros((count, count))
        if not np.allclose(root.T @ root, precision, atol=0) or not root.diagonal().all():
            raise ValueError(
                "precision must be symmetric and positive definite, or the prior is improper."
            )
        return Conjugate(self.mean * np.ones(count), root, self.shape, self.rate)

    def __repr__(self) -> str:
        return f"NormalGamma({self.mean}, {self.precision}, {self.shape}, {self.rate})"


class Conjugate(NamedTuple):
    """A normal-gamma distribution whose precision is rootᵀroot, for an upper triangular root."""

    mean: Array
    root: Array
    shape: float
    rate: float

    def updated(self, factor: Array, rows: int) -> "Conjugate":
        """The posterior, given any F with FᵀF = [X y]ᵀ[X y]: the prior is a few more rows."""
        own = np.column_stack([self.root, self.root @ self.mean])
        R = qr(np.vstack([own, factor]), mode="r")[0][: len(own) + 1]
        root = R[:-1, :-1]
        mean = solve_triangular(root, R[:-1, -1])
        return Conjugate(mean, root, self.shape + rows / 2, self.rate + R[-1, -1] ** 2 / 2)

    @property
    def log_normaliser(self) -> float:
        log_volume = -np.log(np.abs(self.root.diagonal())).sum() + len(self.mean) / 2 * math.log(
            2 * math.pi
        )
        return log_volume + math.lgamma(self.shape) - self.shape * math.log(self.rate)

    def log_density(self, coefficients: Array, noise: float) -> tuple[float, Array, float]:
        """Of the coefficients and the noise variance, with its derivatives in each."""
        gap = self.root @ (coefficients - self.mean)
        power, load = self.shape + 1 + len(gap) / 2, self.rate + gap @ gap / 2
        value = -power * math.log(noise) - load / noise - self.log_normaliser
        return value, -self.root.T @ gap / noise, (load / noise - power) / noise

    def coefficients(self, deviates: Array, noise: Array) -> Array:
        """Rows of coefficients from rows of standard normal deviates."""
        return self.mean + np.sqrt(noise)[:, None] * (deviates @ np.linalg.inv(self.root).T)

    def deviates(self, coefficients: Array, noise: Array) -> Array:
        return (coefficients - self.mean) @ self.root.T / np.sqrt(noise)[:, None]
