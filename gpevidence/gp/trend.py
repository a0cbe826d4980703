"""Means that are linear in their coefficients: zero, a constant, or a plane."""

import numpy as np
from scipy.linalg import svd

from gpevidence.checks import Array
from gpevidence.checks.regressors import Regressors
from gpevidence.numerics.linalg import matmul
from gpevidence.parameters import Guide, Request, Value, checked_value


class Trend:
    """A mean on given rows, in a basis that is well conditioned there whatever the units.

    The natural coefficients are the constant, at X = 0, and then the slopes. Columns that are
    constant or collinear leave the basis with fewer functions than there are coefficients.
    """

    def __init__(self, regressors: Regressors, X: Array, y: Array) -> None:
        self._regressors, own = regressors, regressors.at(X)
        self._constant, self._sloped = regressors.kind != "zero", own.shape[1]
        self._rotation, self._spread = np.eye(self._constant + self._sloped), np.zeros(0)
        if self._sloped:
            offsets = own - own[0]
            self._centre = own[0] + offsets.mean(axis=0)
            self._spread = np.where(offsets.any(axis=0), offsets.std(axis=0), np.inf)
            _, sizes, axes = svd(self._standard(X) / np.sqrt(len(X)), full_matrices=False)
            self._rotation = (axes.T / np.where(sizes > 0, sizes, 1))[:, sizes > 1e-9]
        self._squares = np.square(self._rotation).sum(axis=0)
        # Side by side, as a solver takes them: what least squares leaves of y, and the basis.
        self.columns = np.empty((len(y), 1 + self._rotation.shape[1]), order="F")
        self.residual, self.H = self.columns[:, 0], self.columns[:, 1:]
        self.H[:] = self.basis(X)
        self.has_spare_rows = len(y) > self.H.shape[1]
        # The ordinary least squares fit is taken out first, so that an offset costs no digits.
        self._offset = y[0] * self._constant
        self._rough = np.einsum("ij,i", self.H, y - self._offset) / len(y)
        self.residual[:] = y - self._offset - np.einsum("ij,j", self.H, self._rough)

    def _standard(self, X: Array) -> Array:
        standard = np.ones((len(X), self._constant + self._sloped))
        if self._sloped:
            standard[:, 1:] = (self._regressors.at(X) - self._centre) / self._spread
        return standard

    def basis(self, X: Array) -> Array:
        return matmul(self._standard(X), self._rotation) if self._sloped else self._standard(X)

    def slopes(self, column: int) -> Array:
        """The basis's derivative along one column of X."""
        own = (self._regressors.columns == column) & np.isnan(self._regressors.levels)
        return np.r_[np.zeros(int(self._constant)), own / self._spread] @ self._rotation

    def at(self, H: Array, correction: Array) -> Array:
        """The mean on rows of the basis, for coefficients that correct the least squares fit."""
        return self._offset + self.change(H, correction)

    def change(self, H: Array, correction: Array) -> Array:
        """The mean's change for a change in the basis."""
        return np.vecdot(H, self._rough + correction)

    @property
    def to_natural(self) -> Array:
        """The derivative of the natural coefficients in those of the basis."""
        matrix = self._rotation.copy()
        if self._sloped:
            matrix[1:] /= self._spread[:, None]
            matrix[0] -= self._centre @ matrix[1:]
        return matrix

    def natural(self, correction: Array) -> Array:
        coefficients = self.to_natural @ (self._rough + correction)
        coefficients[:1] += self._offset
        return coefficients

    def correction(self, natural: Array) -> Array:
        """The inverse of `natural`, as far as these rows can tell."""
        standard = natural.copy()
        standard[:1] -= self._offset
        if self._sloped:
            standard[0] += self._centre @ natural[1:]
            standard[1:] *= np.where(self._spread < np.inf, self._spread, 0)
        return standard @ self._rotation / self._squares - self._rough

    def prior(self, level: float, width: float) -> tuple[Array, Array]:
        """The centres and precisions of the corrections, if the mean's height at the mean of X and
        its change over each column's standard deviation are independent normals of this width."""
        flat = np.r_[level, np.zeros(self._sloped)][: len(self._rotation)]
        return self.correction(flat), self._squares / width**2

    def design(self, X: Array) -> Array:
        """The derivative of the mean in the natural coefficients."""
        return np.column_stack([np.ones((len(X), int(self._constant))), self._regressors.at(X)])

    def requests(
        self, constant: Value, y_spread: float, prior: tuple[float, float]
    ) -> list[Request]:
        start, requests = self.natural(0 * self._rough), []
        if self._constant:
            value = checked_value(constant, "mean", positive=False)
            requests.append(
                Request("mean.constant", value, Guide.real(start[0], y_spread, prior=prior))
            )
        if self._sloped:
            slopes, spread = start[1:].squeeze()[()], (y_spread / self._spread).squeeze()[()]
            requests.append(Request("mean.slope", None, Guide.real(slopes, spread)))
        return requests
