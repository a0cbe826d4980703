"""The kernel through its inducing points Z, whose covariance is LLᵀ."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from gpevidence.checks import Array, NumericalError
from gpevidence.kernels import Block, Kernel, Pairs
from gpevidence.numerics.linalg import slices
from gpevidence.solvers.base import EPSILON
from gpevidence.solvers.inducing.points import smooth_diagonal

_ENTRIES_AT_ONCE, _FEWEST_ROWS = 2**18, 256


class Basis:
    """White noise in the kernel is left out of Z's covariance, and joins the rows' noise.

    So does `jitter` times each row's variance. Z has a little jitter always, which only loosens
    the bound.
    """

    def __init__(self, kernel: Kernel, Z: Array, jitter: float) -> None:
        self.kernel, self.Z, self.jitter = kernel, Z, jitter
        self._own_jitter = 10 * len(Z) * EPSILON
        K = np.array(self.block().value)
        diagonal = K.reshape(-1)[:: len(Z) + 1]
        self.has_white = bool(np.any(kernel.diagonal(Z) > smooth_diagonal(kernel, Z) * (1 + 1e-14)))
        diagonal += self._own_jitter * np.where(diagonal > 0, diagonal, diagonal.mean() or 1)
        self.L, failed = lapack.dpotrf(K, lower=1)
        if failed:
            raise NumericalError("The inducing points' covariance is not positive definite.")

    def block(self) -> Block:
        return self.kernel.block(Pairs(self.Z, self.Z))

    def pullback(self, block: Block, W: Array) -> Array:
        """Through Z's own block, jitter and all."""
        return block.pullback(W + np.diag(self._own_jitter * W.diagonal()))

    def forward(self, columns: Array) -> Array:
        return blas.dtrsm(1.0, self.L, columns, lower=1)

    def back(self, columns: Array) -> Array:
        return blas.dtrsm(1.0, self.L, columns, lower=1, trans_a=1)

    def slices(self, rows: int) -> Iterator[slice]:
        step = max(_ENTRIES_AT_ONCE // len(self.Z), _FEWEST_ROWS)
        return slices(0, max(rows, 1), step)

    def tiles(self, X: Array, noise: Array) -> Iterator[tuple[slice, "Tile"]]:
        noise = np.broadcast_to(noise, len(X))
        return ((rows, Tile(self, X[rows], noise[rows])) for rows in self.slices(len(X)))


class Tile:
    """A few rows of A = K(X, Z)·L⁻ᵀ, their `variance`, and what A has `missed` of that."""

    def __init__(self, basis: Basis, X: Array, noise: Array) -> None:
        self._kernel, self._X = basis.kernel, X
        self.block = basis.kernel.block(Pairs(X, basis.Z))
        self.A = basis.forward(self.block.value.T).T
        self.variance = whole = basis.kernel.diagonal(X)
        if basis.has_white:
            self.variance = smooth_diagonal(basis.kernel, X)
        self.precision = 1 / (noise + (whole - self.variance) + basis.jitter * self.variance)
        self.missed = self.variance - np.vecdot(self.A, self.A)

    def diagonal(self, with_white: bool) -> Block:
        return self._kernel.block(Pairs(self._X[:, None], self._X[:, None], with_white))
