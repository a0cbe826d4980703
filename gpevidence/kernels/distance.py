"""Scaled squared distances and inner products, with their derivatives in the scales."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels.block import FAR, Pairs, Partial
from gpevidence.numerics.linalg import matmul

# Pairs with r² below this share of |a|² have lost too many digits in |a|² − 2a·b + |b|².
_CLOSE: dict[Any, float] = {np.float64: 1e-6, np.float32: 1e-4}
_FEW_LENGTHSCALES = 20


class Distance:
    """r² = Σₖ ((aₖ − bₖ)/ℓₖ)² for every pair.

    One row, or a few columns, are subtracted directly. More take one matrix product, and the close
    pairs, where that product cancels, are computed again directly. That is needless if the
    function of r² is `smooth`, with a finite slope at 0, and the inputs span few lengthscales.
    """

    def __init__(self, pairs: Pairs, lengthscale: Array, smooth: bool) -> None:
        self._pairs, self._lengthscale = pairs, lengthscale
        self._pattern = None
        if len(lengthscale) <= 2 or pairs.A.ndim > 2:
            differences = (pairs.difference(*column) for column in enumerate(lengthscale))
            self._squares: Any = [np.square(each, out=each) for each in differences]
            self.squared = reduce(np.add, self._squares)
        elif len(pairs.A) == 1:
            scaled = ((pairs.B - pairs.A) * (1 / lengthscale)).T
            self._squares = np.minimum(scaled * scaled, FAR**2)[:, None].astype(
                pairs.dtype, copy=False
            )
            self.squared = np.add.reduce(self._squares)
        else:
            self.squared, self._pattern = _expand(pairs, lengthscale, smooth)

    def partials(self, slope: Array) -> Iterator[Partial]:
        """The partials in each lengthscale of a function whose derivative in r² is `slope`."""
        factors = -2 / self._lengthscale
        if self._pattern is None:
            for square, factor in zip(self._squares, factors, strict=True):
                yield Partial(slope * square, factor)
        else:
            yield Partial(slope, factors, self._pattern)

    def along(self, slope: Array, column: int, da: Any, db: Any) -> Array:
        """The same function's derivative in the inputs."""
        unit = self._lengthscale[column]
        return slope * self._pairs.difference(column, unit) * ((da - db) * (2 / unit))


def _powers(X: Array, origin: Array, lengthscale: Array, dtype: type) -> Array:
    """Rows of 1, of each scaled column, and of its square."""
    d = len(lengthscale)
    powers: Array = np.empty((2 * d + 1, len(X)), dtype)
    powers[0] = 1
    ((X - origin) * (1 / lengthscale)).T.clip(-FAR, FAR, out=powers[1 : d + 1], casting="same_kind")
    np.square(powers[1 : d + 1], out=powers[d + 1 :])
    return powers


def _expand(pairs: Pairs, lengthscale: Array, smooth: bool) -> tuple[Array, "_SquaredDifferences"]:
    d, rows = len(lengthscale), len(pairs.A)
    origin = np.add.reduce(pairs.B) / len(pairs.B)
    b = _powers(pairs.B, origin, lengthscale, pairs.dtype)
    a = b[:, :rows] if pairs.same else _powers(pairs.A, origin, lengthscale, pairs.dtype)
    norm_a, norm_b = np.add.reduce(a[d + 1 :]), np.add.reduce(b[d + 1 :])
    left = np.concatenate([norm_a[None], -2 * a[1 : d + 1], a[:1]])
    squared = matmul(left.T, np.concatenate([b[: d + 1], norm_b[None]]))

    diagonal = squared.reshape(-1)[:: len(pairs.B) + 1][: rows * pairs.same]
    diagonal[:] = np.inf
    close, farthest = None, norm_a.max()
    if smooth and farthest < _FEW_LENGTHSCALES**2:
        np.abs(squared, out=squared)
    elif squared.min() <= _CLOSE[pairs.dtype] * farthest:
        threshold = _CLOSE[pairs.dtype] * norm_a
        i, j = np.divmod(np.flatnonzero(squared <= threshold[:, None]), len(pairs.B))
        squares = np.square(((pairs.A[i] - pairs.B[j]) / lengthscale).clip(-FAR, FAR))
        squared[i, j] = squares.sum(axis=1)
        close = i, j, squares
    diagonal[:] = 0
    return squared, _SquaredDifferences(a, b, close)


class _SquaredDifferences(NamedTuple):
    """Pₖ = (aₖ − bₖ)², contracted through its expansion. `close` pairs are summed directly."""

    a: Array
    b: Array
    close: tuple[Array, Array, Array] | None

    def _rows(self, M: Array, v: Array | None) -> Array:
        d = len(self.a) // 2
        if self.close is not None:
            i, j, squares = self.close
            direct = squares * (M[i, j] if v is None else M[i, j] * v[j])[:, None]
            M = M.copy(order="K")
            M[i, j] = 0
        sums = matmul(self.b if v is None else self.b * v, M.T)
        rows = self.a[d + 1 :] * sums[0] - 2 * self.a[1 : d + 1] * sums[1 : d + 1] + sums[d + 1 :]
        if self.close is not None:
            rows += [np.bincount(i, column, len(M)) for column in direct.T]
        return rows

    def total(self, M: Array) -> Array:
        return np.add.reduce(self._rows(M, None), axis=1, dtype=np.float64)

    def apply(self, M: Array, v: Array) -> Array:
        return self._rows(M, v).T

    def transposed(self) -> "_SquaredDifferences":
        close = self.close and (self.close[1], self.close[0], self.close[2])
        return _SquaredDifferences(self.b, self.a, close)


class Products(NamedTuple):
    """Pₖ = aₖbₖ, for inputs that are already scaled."""

    a: Array
    b: Array

    @classmethod
    def of(cls, pairs: Pairs, origin: Array, unit: Array) -> "Products":
        return cls(*(((X - origin) / unit).astype(pairs.dtype) for X in (pairs.A, pairs.B)))

    def sum(self) -> Array:
        return matmul(self.a, self.b.mT)

    def along(self, unit: Array, column: int, da: Any, db: Any) -> Array:
        """The derivative of their sum in the inputs, which were divided by `unit`."""
        a, b = self.a[..., :, None, column], self.b[..., None, :, column]
        return (da * b + a * db) / unit[column]

    def total(self, M: Array) -> Array:
        return (self.a * matmul(M, self.b)).reshape(-1, self.a.shape[-1]).sum(axis=0)

    def apply(self, M: Array, v: Array) -> Array:
        return self.a * matmul(M, self.b * v[..., None])

    def transposed(self) -> "Products":
        return Products(self.b, self.a)
