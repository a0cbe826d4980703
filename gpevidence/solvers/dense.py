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
from scipy.linalg import blas, lapack, qr

from gpevidence.checks import Array, NumericalError, require_memory
from gpevidence.kernels import Block, Kernel, Pairs
from gpevidence.numerics.linalg import (
    cholesky,
    invert_factorised,
    invert_lower,
    matmul,
    routine,
    slices,
)
from gpevidence.numerics.threads import threads_for
from gpevidence.solvers.base import (
    EPSILON,
    Factor,
    Gradient,
    Predictor,
    Prepared,
    Solver,
    Whole,
    left_out_by_blocks,
    with_least_jitter,
)

_TILE_ROWS, _TILE_COLUMNS = 128, 512
_TILE = _TILE_ROWS * _TILE_COLUMNS
# Up to this size of K the tiles' intermediates are kept for the gradient, not computed again.
_MOST_BYTES_KEPT = 17e6
# Triangular products need this many queries at once to run at full speed.
_QUERIES_AT_ONCE = 1024
_MOST_ROWS_INVERTED, _MOST_ROUNDING_INVERTED = 3000, 1e-8
_EPSILON_32 = float(np.finfo(np.float32).eps)
# Float32 is used where it saves time and moves the log likelihood by less than this.
_FEWEST_ROWS_ROUGH, _MOST_ROUNDING = 200, 1.0


class Dense(Solver):
    name = "dense"

    def prepare(self, X: Array, kernel: Kernel) -> Prepared:
        require_memory(len(X), 1.1, "An exact Gaussian process")
        return _Inputs(X)


class _Inputs(Prepared):
    def __init__(self, X: Array) -> None:
        self.X = X

    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        return with_least_jitter(lambda jitter: self._factor(kernel, noise, jitter, rough), kernel)

    def trial(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        return self._factor(kernel, noise, Dense().jitter_floor(len(noise)), rough)

    def _factor(self, kernel: Kernel, noise: Array, jitter: float, rough: bool) -> Factor:
        if rough and len(noise) >= _FEWEST_ROWS_ROUGH:
            with suppress(NumericalError):
                return _Cholesky(self.X, kernel, noise, jitter, np.float32)
        return _Cholesky(self.X, kernel, noise, jitter, np.float64)


def _tiles(X: Array, dtype: type) -> Iterator[tuple[slice, slice, Pairs]]:
    """The upper triangle, in strips of equal height."""
    n = len(X)
    for rows in slices(0, n, -(-n // max(1, round(n / _TILE_ROWS)))):
        for columns in slices(rows.start, n, _TILE_COLUMNS):
            yield rows, columns, Pairs(X[rows], X[columns], columns.start == rows.start, dtype)


@cache
def _upper_weights(size: int, dtype: type) -> Array:
    return (np.triu(np.ones((size, size))) - 0.5 * np.eye(size)).astype(dtype)


class _Cholesky(Whole, Factor):
    solver = Dense()

    def __init__(
        self,
        X: Array,
        kernel: Kernel,
        noise: Array,
        jitter: float,
        dtype: type,
        known: tuple[Array, Array] | None = None,
    ) -> None:
        """`known` is the factor and K's diagonal, if they are."""
        self._X, self._kernel, self._noise, self._dtype = X, kernel, noise, dtype
        self.jitter, self.rough = jitter, dtype is np.float32
        self._blocks: dict[tuple[int, int], Block] = {}
        self._inverse: Array | None = None
        self._extends = known is not None
        self._L: Array | None
        self._L, self._diagonal = known or self._factorised()
        pivots = np.square(self.L.diagonal(), dtype=np.float64)
        # A pivot is what is left of a diagonal entry, and carries that entry's rounding error.
        errors = (_EPSILON_32 if self.rough else EPSILON) * self._diagonal / pivots
        if not errors.max() < 0.1:
            raise NumericalError("The covariance matrix is singular to rounding error.")
        self.logdet = float(np.log(pivots).sum())
        self.rounding = (2.0 if self.rough else 0.3) * float(errors.sum())
        if self.rough and not (self.rounding < _MOST_ROUNDING and 1e-20 < pivots.min() < 1e20):
            raise NumericalError("The covariance matrix needs double precision.")

    @property
    def L(self) -> Array:
        """The factor. `pullback` overwrites it, after which it is computed again on demand."""
        if self._L is None:
            self._L = self._factorised()[0]
        return self._L

    def _factorised(self) -> tuple[Array, Array]:
        n = len(self._noise)
        K: Array = np.empty((n, n), self._dtype)
        with threads_for(_TILE_ROWS):
            for rows, columns, pairs in _tiles(self._X, self._dtype):
                block = self._kernel.block(pairs)
                K[rows, columns] = block.value
                if K.nbytes <= _MOST_BYTES_KEPT:
                    self._blocks[rows.start, columns.start] = block
        diagonal = K.reshape(-1)[:: n + 1]
        if self.jitter:
            diagonal += self.jitter * (diagonal if diagonal.all() else diagonal.mean())
        diagonal += self._noise
        diagonal = diagonal.copy()
        return cholesky(K.T), diagonal

    def solve(self, B: Array) -> Array:
        if self._inverse is not None:
            solution = routine(blas, "symm", self._dtype)(1.0, self._inverse, B, lower=1)
        elif B.shape[1] <= 2 and len(B) > _TILE_ROWS:  # the matrix form first repacks all of L
            trsv, L = routine(blas, "trsv", self._dtype), self.L
            solution = np.array([trsv(L, trsv(L, b, lower=1), lower=1, trans=1) for b in B.T]).T
        else:
            solution = routine(lapack, "potrs", self._dtype)(self.L, B, lower=1)[0]
        return solution.astype(np.float64, copy=False)

    def gram(self, B: Array) -> Array:
        if self._inverse is not None or self.rough:
            return super().gram(B)
        if B.shape[1] <= 2:
            white = np.array([blas.dtrsv(self.L, b, lower=1) for b in B.T]).T
        else:
            white = blas.dtrsm(1.0, self.L, B, lower=1)
        return matmul(white.T, white)

    def _root_of_inverse(self) -> Array:
        """L⁻ᵀ, whose rows' inner products are K⁻¹."""
        require_memory(len(self.L), 2.1, "Leave-one-out")
        root = invert_lower(self.L.copy("F")).T
        for rows in slices(0, len(root), _TILE_ROWS):
            root[rows, : rows.stop] = np.triu(root[rows, : rows.stop], rows.start)
        return root

    def inverse_diagonal(self) -> Array:
        root = self._root_of_inverse()
        return np.vecdot(root, root)

    def groups_left_out(self, B: Array, groups: Array) -> tuple[Array, Array]:
        root = self._root_of_inverse()
        # A QR keeps the digits that forming the block would lose on noise-free data.
        return left_out_by_blocks(self.solve(B), groups, lambda g: qr(root[g].T, mode="raw")[1].T)

    def pullback(self, B: Array, mixture: Array, *, directions: bool = False) -> Gradient:
        """Contract W = ½(ααᵀ − K⁻¹), with α = K⁻¹R, against each partial of each tile."""
        alpha = self.solve(matmul(B, mixture))
        if self._inverse is None:
            self._inverse, self._L = invert_factorised(self.L), None
        inverse = self._inverse.T
        along: Array = alpha.astype(self._dtype)
        first = np.ascontiguousarray(along[:, 0])
        gradient: Any = 0.0
        pushed = None
        with threads_for(_TILE_ROWS):
            for rows, columns, pairs in _tiles(self._X, self._dtype):
                block = self._blocks.get((rows.start, columns.start)) or self._kernel.block(pairs)
                W = matmul(along[rows], along[columns].T)
                W -= inverse[rows, columns]
                # Each entry off the diagonal stands for its mirror image too.
                square = len(W) if pairs.same else 0
                if square:
                    W[:, :square] *= _upper_weights(square, self._dtype)
                    W.reshape(-1)[:: W.shape[1] + 1] *= 1 + self.jitter
                block = block.linearised()
                gradient += block.pullback(W)
                if directions:
                    pushed = np.zeros((len(B), np.size(gradient))) if pushed is None else pushed
                    pushed[rows] += block.pushforward(first[columns])
                    if square < W.shape[1]:
                        mirrored = block.transposed().pushforward(first[rows])
                        pushed[columns.start + square : columns.stop] += mirrored[square:]
        noise = 0.5 * (np.square(alpha).sum(axis=1) - inverse.diagonal())
        return Gradient(alpha[:, 0], np.asarray(gradient), noise, pushed)

    def extended(self, X: Array, noise: Array) -> Factor | None:
        old, n = len(self._X), len(X)
        if n == old:
            return self
        L, new = np.empty((n, n), order="F"), X[old:]
        L[:old, :old] = self.L
        L[old:, :old] = side = blas.dtrsm(
            1.0, self.L, self._kernel.block(Pairs(self._X, new)).value, lower=1
        ).T
        corner = self._kernel.block(Pairs(new, new, same=True)).value + 0.0
        np.fill_diagonal(corner, diagonal := corner.diagonal() * (1 + self.jitter) + noise[old:])
        L[old:, old:], failed = lapack.dpotrf(corner - matmul(side, side.T), lower=1)
        with suppress(NumericalError):
            known = L, np.r_[self._diagonal, diagonal]
            return (
                None
                if failed
                else _Cholesky(X, self._kernel, noise, self.jitter, np.float64, known)
            )
        return None

    def predict(self, B: Array, mixture: Array, term: int | None = None) -> Predictor:
        B = matmul(B, mixture)
        self._blocks, self._inverse = {}, None
        invert = len(B) <= _MOST_ROWS_INVERTED and self.rounding < _MOST_ROUNDING_INVERTED
        kernel = self._kernel if term is None else self._kernel.parts[term]
        return _DensePredictor(self._X, kernel, self.L, self.solve(B), invert and not self._extends)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_blocks": {}}


class _DensePredictor(Predictor):
    """With `invert` it multiplies by L⁻¹, which is faster than solving, but keeps fewer digits."""

    def __init__(self, X: Array, kernel: Kernel, L: Array, solved: Array, invert: bool) -> None:
        self._X, self._kernel, self._L, self._solved, self._invert = X, kernel, L, solved, invert
        self._batch = max(_QUERIES_AT_ONCE, 2**21 // len(X))

    @cached_property
    def _inverse(self) -> Array:
        return invert_lower(self._L.copy("F"))

    def _tiles(self, X: Array) -> Iterator[tuple[slice, slice, Array]]:
        X, n = np.asfortranarray(X), len(self._X)
        for rows in slices(0, len(X), max(_TILE_ROWS, _TILE // n)):
            for columns in slices(0, n, max(_TILE_COLUMNS, _TILE // len(X))):
                yield rows, columns, self._kernel.block(Pairs(X[rows], self._X[columns])).value

    def _cross(self, X: Array) -> Array:
        if len(X) * len(self._X) <= _TILE:
            return self._kernel.block(Pairs(X, self._X)).value
        cross = np.empty((len(X), len(self._X)))
        for rows, columns, tile in self._tiles(X):
            cross[rows, columns] = tile
        return cross

    def _whiten(self, cross: Array) -> Array:
        """Rows of L⁻¹k, overwriting the rows k."""
        triangle = self._inverse if self._invert else self._L
        if len(cross) == 1:
            return (blas.dtrmv if self._invert else blas.dtrsv)(triangle, cross[0], lower=1)[None]
        apply = blas.dtrmm if self._invert else blas.dtrsm
        return apply(1.0, triangle, cross.T, lower=1, overwrite_b=1).T

    def means(self, X: Array) -> Array:
        means = np.zeros((len(X), self._solved.shape[1]))
        for rows, columns, tile in self._tiles(X):
            means[rows] += tile @ self._solved[columns]
        return means

    def moments(self, X: Array) -> tuple[Array, Array]:
        if len(X) > self._batch:
            batches = (self.moments(X[rows]) for rows in slices(0, len(X), self._batch))
            means, variances = map(np.concatenate, zip(*batches, strict=True))
            return means, variances
        cross = self._cross(X)
        means, white = matmul(cross, self._solved), self._whiten(cross)
        return means, self._kernel.diagonal(X) - np.vecdot(white, white)

    def covariance(self, X: Array) -> Array:
        require_memory(len(X), 4 + len(self._X) / max(len(X), 1), "A full covariance")
        white, covariance = self._whiten(self._cross(X)), np.empty((len(X), len(X)))
        for rows in slices(0, len(X), _TILE_ROWS):
            rest = slice(rows.start, None)
            prior = self._kernel.block(Pairs(X[rows], X[rest], same=True)).value
            covariance[rows, rest] = strip = prior - matmul(white[rows], white[rest].T)
            covariance[rest, rows] = strip.T
            covariance[rows, rows] = 0.5 * (covariance[rows, rows] + strip[:, : len(strip)])
        return covariance
