"""The exact solver: a Cholesky factorisation in one n×n array.

Only one triangle is built, tile by tile so that the kernel's temporaries stay in cache. LAPACK
then factorises and inverts it in place, and the gradient is contracted tile by tile. The array is
row-major, so that its upper triangle is LAPACK's lower one.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gpevidence.checks import Array, NumericalError, require_memory
from gpevidence.kernels import Block, Kernel, Pairs
from gpevidence.numerics.linalg import matmul
from gpevidence.solvers.base import Factor, Gradient, Predictor, Prepared, Solver

_TILE_ROWS, _TILE_COLUMNS = 128, 512
# Up to here a tile's intermediates are kept for the gradient; beyond it they are computed again.
_MOST_ROWS_KEPT = 1000
# Triangular products need this many queries at once to run at full speed.
_QUERIES_AT_ONCE = 1024
_HALVED = (80, 1200)
_EPSILON = float(np.finfo(np.float64).eps)
_EPSILON_32 = float(np.finfo(np.float32).eps)
_MOST_JITTER = 1e-4
# Float32 is used where it saves time and moves the log likelihood by less than this.
_FEWEST_ROWS_ROUGH, _MOST_ROUNDING = 200, 0.5


class Dense(Solver):
    name = "dense"

    def prepare(self, X: Array, kernel: Kernel) -> Prepared:
        require_memory(len(X), 1.1, "An exact Gaussian process")
        return _Inputs(X)


class _Inputs(Prepared):
    def __init__(self, X: Array) -> None:
        self.X = X

    def factor(
        self, kernel: Kernel, noise: Array, *, searching: bool = False, rough: bool = False
    ) -> Factor:
        jitter = 10 * len(noise) * _EPSILON if searching else 0.0
        if rough and self._suits_float32(kernel, noise):
            with suppress(NumericalError):
                return _Cholesky(self.X, kernel, noise, jitter, np.float32)
        while True:
            try:
                return _Cholesky(self.X, kernel, noise, jitter, np.float64)
            except NumericalError:
                if searching or jitter > _MOST_JITTER:
                    raise
            jitter = max(10 * jitter, 10 * _EPSILON)

    def _suits_float32(self, kernel: Kernel, noise: Array) -> bool:
        """No pivot is below the noise, which bounds the rounding error in advance."""
        if len(noise) < _FEWEST_ROWS_ROUGH or not 1e-20 < noise.min() < 1e20:
            return False
        return bool(_EPSILON_32 * np.sum(kernel.diagonal(self.X) / noise) < _MOST_ROUNDING)


def _tiles(X: Array, dtype: type) -> Iterator[tuple[slice, slice, Pairs]]:
    """The upper triangle, in strips of equal height."""
    n = len(X)
    for rows in _slices(0, n, -(-n // max(1, round(n / _TILE_ROWS)))):
        for columns in _slices(rows.start, n, _TILE_COLUMNS):
            yield rows, columns, Pairs(X[rows], X[columns], columns.start == rows.start, dtype)


def _slices(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


@cache
def _upper_weights(size: int, dtype: type) -> Array:
    return (np.triu(np.ones((size, size))) - 0.5 * np.eye(size)).astype(dtype)


class _Cholesky(Factor):
    def __init__(self, X: Array, kernel: Kernel, noise: Array, jitter: float, dtype: type) -> None:
        self._X, self._kernel, self._noise, self._dtype = X, kernel, noise, dtype
        self.jitter, self.rough = jitter, dtype is np.float32
        self._blocks: list[Block] = []
        self._inverse: Array | None = None
        pivots = np.square(self.L.diagonal(), dtype=np.float64)
        # A pivot is what is left of a diagonal entry, and carries that entry's rounding error.
        errors = (_EPSILON_32 if self.rough else _EPSILON) * self._diagonal / pivots
        if not errors.max() < 0.1:
            raise NumericalError("The covariance matrix is singular to rounding error.")
        self.logdet = float(np.log(pivots).sum())
        self.rounding = (2.0 if self.rough else 0.3) * float(errors.sum())

    def _routine(self, library: Any, name: str) -> Any:
        return getattr(library, ("s" if self.rough else "d") + name)

    @cached_property
    def L(self) -> Array:
        """The factor. `pullback` overwrites it, after which it is computed again on demand."""
        n = len(self._noise)
        K: Array = np.empty((n, n), self._dtype)
        self._blocks = []
        for rows, columns, pairs in _tiles(self._X, self._dtype):
            block = self._kernel.block(pairs)
            K[rows, columns] = block.value
            if n <= _MOST_ROWS_KEPT:
                self._blocks.append(block)
        diagonal = K.reshape(-1)[:: n + 1]
        if self.jitter:
            diagonal += self.jitter * (diagonal if diagonal.all() else diagonal.mean())
        diagonal += self._noise
        self._diagonal = diagonal.copy()
        L, failed = self._routine(lapack, "potrf")(K.T, lower=1, clean=0, overwrite_a=1)
        if failed:
            raise NumericalError("The covariance matrix is not positive definite.")
        return L

    def solve(self, B: Array) -> Array:
        if self._inverse is not None:
            solution = self._routine(blas, "symm")(1.0, self._inverse, B, lower=1)
        elif B.shape[1] <= 2 and len(B) > _TILE_ROWS:  # the matrix form first repacks all of L
            trsv, L = self._routine(blas, "trsv"), self.L
            solution = np.array([trsv(L, trsv(L, b, lower=1), lower=1, trans=1) for b in B.T]).T
        else:
            solution = self._routine(lapack, "potrs")(self.L, B, lower=1)[0]
        return solution.astype(np.float64, copy=False)

    def _inverted(self, L: Array) -> Array:
        """L⁻¹, overwriting L. At middling sizes halving it into products beats LAPACK's own."""
        if not _HALVED[0] < len(L) <= _HALVED[1]:
            return self._routine(lapack, "trtri")(L, lower=1, overwrite_c=1)[0]
        half, trmm = len(L) // 2, self._routine(blas, "trmm")
        L[:half, :half] = first = self._inverted(L[:half, :half].copy("F"))
        L[half:, half:] = second = self._inverted(L[half:, half:].copy("F"))
        corner = trmm(-1.0, first, L[half:, :half], side=1, lower=1)
        L[half:, :half] = trmm(1.0, second, corner, lower=1, overwrite_b=1)
        return L

    def inverse_diagonal(self) -> Array:
        require_memory(len(self.L), 2.1, "Leave-one-out")
        inverse = self._inverted(self.L.copy("F")).T
        return np.array([row[i:] @ row[i:] for i, row in enumerate(inverse)])

    def pullback(self, R: Array, *, directions: bool = False) -> Gradient:
        """Contract W = ½(ααᵀ − K⁻¹), with α = K⁻¹R, against each partial of each tile."""
        alpha = self.solve(R)
        if self._inverse is None:
            half = self._inverted(self.L)
            self._inverse = self._routine(lapack, "lauum")(half, lower=1, overwrite_c=1)[0]
            del self.__dict__["L"]
        inverse, along = self._inverse.T, alpha.astype(self._dtype)
        first = np.ascontiguousarray(along[:, 0])
        gradient, pushed = 0.0, None
        for index, (rows, columns, pairs) in enumerate(_tiles(self._X, self._dtype)):
            block = self._blocks[index] if self._blocks else self._kernel.block(pairs)
            W = matmul(along[rows], along[columns].T)
            W -= inverse[rows, columns]
            # Each entry off the diagonal stands for its mirror image too.
            square = len(W) if pairs.same else 0
            if square:
                W[:, :square] *= _upper_weights(square, self._dtype)
                W.reshape(-1)[:: W.shape[1] + 1] *= 1 + self.jitter
            pulled, across, down = [], [], []
            for partial in block.partials():
                pulled.append(partial.pullback(W))
                if directions:
                    across.append(partial.pushforward(first[columns]))
                    if square < W.shape[1]:
                        down.append(partial.transposed().pushforward(first[rows])[square:])
            gradient += np.hstack(pulled)
            if directions:
                if pushed is None:
                    pushed = np.zeros((len(R), np.size(gradient)))
                pushed[rows] += np.concatenate(across, axis=1)
                if down:
                    pushed[columns.start + square : columns.stop] += np.concatenate(down, axis=1)
        noise = 0.5 * (np.square(alpha).sum(axis=1) - inverse.diagonal())
        return Gradient(np.asarray(gradient), noise, pushed)

    def predict(self, B: Array) -> Predictor:
        self._blocks, self._inverse = [], None
        return _DensePredictor(self._X, self._kernel, self.L, self.solve(B))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_blocks": []}


class _DensePredictor(Predictor):
    def __init__(self, X: Array, kernel: Kernel, L: Array, solved: Array) -> None:
        self._X, self._kernel, self._L, self._solved = X, kernel, L, solved

    def _cross(self, X: Array) -> Array:
        n = len(self._X)
        height = max(_TILE_ROWS, _TILE_ROWS * _TILE_COLUMNS // n)
        if len(X) <= height and len(X) * n <= _TILE_ROWS * _TILE_COLUMNS:
            return self._kernel.block(Pairs(X, self._X)).value
        cross = np.empty((len(X), n))
        for rows in _slices(0, len(X), height):
            for columns in _slices(0, n, _TILE_COLUMNS):
                cross[rows, columns] = self._kernel.block(Pairs(X[rows], self._X[columns])).value
        return cross

    def _whiten(self, cross: Array) -> Array:
        """Rows of L⁻¹k, overwriting the rows k."""
        if len(cross) == 1:
            return blas.dtrsv(self._L, cross[0], lower=1)[None]
        return blas.dtrsm(1.0, self._L, cross.T, lower=1, overwrite_b=1).T

    def _batches(self, X: Array) -> Iterator[slice]:
        return _slices(0, len(X), max(_QUERIES_AT_ONCE, 2**20 // len(self._X)))

    def means(self, X: Array) -> Array:
        means = np.empty((len(X), self._solved.shape[1]))
        for rows in self._batches(X):
            means[rows] = matmul(self._cross(X[rows]), self._solved)
        return means

    def moments(self, X: Array) -> tuple[Array, Array]:
        means, variances = np.empty((len(X), self._solved.shape[1])), np.empty(len(X))
        for rows in self._batches(X):
            cross = self._cross(X[rows])
            means[rows] = matmul(cross, self._solved)
            white = self._whiten(cross)
            variances[rows] = self._kernel.diagonal(X[rows]) - np.einsum("ij,ij->i", white, white)
        return means, variances

    def covariance(self, X: Array) -> Array:
        require_memory(len(X), 4 + len(self._X) / len(X), "A full covariance")
        white = self._whiten(self._cross(X))
        covariance = matmul(white, white.T)
        for rows in _slices(0, len(X), _TILE_ROWS):
            rest = slice(rows.start, None)
            prior = self._kernel.block(Pairs(X[rows], X[rest], same=True)).value
            covariance[rows, rest] = prior - covariance[rows, rest]
        return np.triu(covariance) + np.triu(covariance, 1).T
