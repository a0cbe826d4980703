"""The likelihood of linear regression, from statistics whose size does not grow with the rows."""

import numpy as np
from scipy.linalg import qr

from gpevidence.checks import Array
from gpevidence.model import LogLikelihood
from gpevidence.models.normal_gamma import Conjugate


def least_variance(y: Array) -> float:
    """That of y's rounding in floating point."""
    return float((1e-14 * np.abs(y).max()) ** 2 or 1e-28)


class Regression:
    """The data, reduced to a triangle F with FᵀF = [1 X y]ᵀ[1 X y].

    It is found from centred columns, so that an offset costs no digits. Each row may count
    some other number of times than once.
    """

    def __init__(self, X: Array, y: Array, intercept: bool, counts: Array | None = None) -> None:
        table = np.empty((len(y), X.shape[1] + 1), order="F")
        table[:, :-1], table[:, -1] = X, y
        table -= (first := table[0].copy())
        table -= (shift := np.average(table, axis=0, weights=counts))
        rows, centre = len(y) if counts is None else counts.sum(), first + shift
        if counts is not None:
            table *= np.sqrt(counts)[:, None]
        factor = np.zeros((min(table.shape) + 1, len(centre) + 1))
        factor[0] = np.sqrt(rows) * np.append(1.0, centre)
        factor[1:, 1:] = qr(table, overwrite_a=True, mode="raw", check_finite=False)[1]
        self.factor, self.rows, self.centre = factor[:, 1 - intercept :], rows, centre[:-1]
        self.count, self._intercept = X.shape[1] + intercept, intercept
        spreads = np.linalg.norm(factor[int(intercept) :, 1:-1], axis=0) / np.sqrt(rows)
        self.spreads = np.where(
            spreads > 0, spreads, np.where(self.centre, np.abs(self.centre), 1.0)
        )

    def least_squares(self) -> tuple[Array, float]:
        """The shortest solution in standard units, and its mean squared residual."""
        first = int(self._intercept)
        slopes = np.linalg.lstsq(
            self.factor[first:, first:-1] / self.spreads, self.factor[first:, -1]
        )[0]
        slopes = slopes / self.spreads
        top = self.factor[0]
        solution = np.r_[(top[-1] - top[1:-1] @ slopes) / top[0], slopes] if first else slopes
        return solution, float(np.sum(self.misfits(solution) ** 2)) / self.rows

    def misfits(self, coefficients: Array) -> Array:
        return self.factor[:, -1] - coefficients @ self.factor[:, :-1].T

    def log_likelihoods(self, values: Array) -> Array:
        misfits, noise = self.misfits(values[:, :-1]), values[:, -1]
        return -0.5 * (np.vecdot(misfits, misfits) / noise + self.rows * np.log(2 * np.pi * noise))


class RegressionLikelihood:
    """The likelihood, times the joint prior if there is one, with its Fisher information."""

    def __init__(self, data: Regression, prior: Conjugate | None = None) -> None:
        self._data, self._prior, self.solved = data, prior, np.zeros(data.count + 1, bool)

    def information(self, noise: float) -> Array:
        design = self._data.factor[:, :-1]
        root = design if self._prior is None else np.vstack([design, self._prior.root])
        return root / np.sqrt(noise)

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        data, noise = self._data, values[-1]
        misfits = data.misfits(values[:-1])
        value = float(data.log_likelihoods(values[None])[0])
        gradient = (
            np.r_[misfits @ data.factor[:, :-1], (misfits @ misfits / noise - data.rows) / 2]
            / noise
        )
        weight = data.rows / 2
        if self._prior is not None:
            log_prior, in_coefficients, in_noise = self._prior.log_density(values[:-1], noise)
            value, gradient, weight = (
                value + log_prior,
                gradient + np.r_[in_coefficients, in_noise],
                weight + self._prior.shape,
            )

        def with_stretch(stretch: Array, curvature: bool) -> tuple[Array, Array]:
            root, fisher = self.information(noise) * stretch[:-1], np.zeros((len(values),) * 2)
            fisher[:-1, :-1], fisher[-1, -1] = root.T @ root, weight * (stretch[-1] / noise) ** 2
            return gradient * stretch, fisher

        return LogLikelihood(value, values, with_stretch, 1e-15 * abs(value))
