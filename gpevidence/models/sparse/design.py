"""The basis functions on the data, and the decompositions that all outputs share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack, svd

from gpevidence.checks import Array, as_inputs, require_memory
from gpevidence.kernels import Kernel, Pairs
from gpevidence.numerics.linalg import matmul
from gpevidence.numerics.threads import threads_for

Basis = Kernel | Callable[[Array], Any] | None
_TILE = 40_000
# A function that varies by less than this share of its size is the intercept over again.
_CONSTANT = 1e-13


def _products(rows: Array) -> Array:
    half = blas.dsyrk(1.0, rows.T, trans=1)
    return half + np.triu(half, 1).T


class Design:
    """`functions` has a row for each basis function, centred if there is an intercept.

    A kernel, whose parameters are numbers by now, gives a function centred on each row of X.
    """

    def __init__(self, X: Array, basis: Basis, intercept: bool) -> None:
        self.X, self.basis, self.intercept, self.rows = X, basis, intercept, len(X)
        if isinstance(basis, Kernel):
            require_memory(len(X), 1.2, "A kernel basis")
            self.functions, X = np.empty((len(X), len(X))), np.asfortranarray(X)
        else:
            self.functions = self.at(X).T.copy()
        self.count, height = len(self.functions), max(1, _TILE // len(X))
        self.centres, self.squares = np.zeros((2, self.count))
        with threads_for(1):
            for some in (slice(first, first + height) for first in range(0, self.count, height)):
                tile = self.functions[some]
                if isinstance(basis, Kernel):
                    tile[:] = basis.block(Pairs(X[some], X)).value
                if intercept:
                    self.centres[some] = tile.mean(axis=1)
                    tile -= self.centres[some, None]
                self.squares[some] = np.einsum("ij,ij->i", tile, tile)
        constant = self.squares <= len(X) * (_CONSTANT * self.centres) ** 2
        self.functions[constant] = self.squares[constant] = 0
        self._crosses: dict[int, Array] = {}
        self._last_gram: tuple[Array, Array] = np.array([-1]), np.zeros((1, 1))

    def at(self, X: Array, which: Any = slice(None)) -> Array:
        """Some of the functions, uncentred, as columns."""
        if not (len(X) and np.size(which)):
            return np.zeros((len(X), np.size(which)))
        if isinstance(self.basis, Kernel):
            return self.basis.block(Pairs(X, self.X[which])).value
        if self.basis is None:
            return X[:, which] if isinstance(which, slice) else X.take(which, axis=1)
        columns = as_inputs(self.basis(X), "What basis returned")
        if len(columns) != len(X):
            raise ValueError(f"basis returned {len(columns)} rows for {len(X)}. Return one each.")
        return columns[:, which]

    def remoteness(self, X: Array) -> Array:
        """The mean square of the standardised functions, which averages 1 on the data. A kernel's
        functions fade away from the data, where doubt must not, so for those it is always 1."""
        if isinstance(self.basis, Kernel):
            return np.ones(len(X))
        varied = np.flatnonzero(self.squares)
        centred, weights = self.at(X, varied) - self.centres[varied], 1 / self.squares[varied]
        return np.einsum("ij,ij,j->i", centred, centred, weights * self.rows) / max(len(varied), 1)

    @property
    def gram_is_cheap(self) -> bool:
        return self.count <= 700

    @cached_property
    def _gram(self) -> Array:
        return _products(self.functions)

    def gram(self, which: Array) -> Array:
        """The inner products of some functions, in order, with one another."""
        if self.gram_is_cheap:
            return self._gram.take(which, 0).take(which, 1)
        known, gram = self._last_gram
        places = np.searchsorted(known, which).clip(max=len(known) - 1)
        if (known[places] == which).all():
            return gram.take(places, 0).take(places, 1)
        self._last_gram = which, (gram := _products(self.functions[which]))
        return gram.copy()

    def cross(self, which: Array, vector: Array) -> tuple[Array, Array]:
        """The inner products of some functions, and of a vector, with them all: in one pass."""
        if self.gram_is_cheap:
            return self._gram[which], matmul(self.functions, vector[:, None])[:, 0]
        known = self._crosses
        fresh = [index for index in which.tolist() if index not in known]
        products = matmul(np.vstack([self.functions[fresh], vector]), self.functions.T)
        known = known | dict(zip(fresh, products, strict=False))
        wanted = {index: known[index] for index in which.tolist()}
        self._crosses = known if len(known) < 3 * len(wanted) + 100 else wanted
        return np.reshape(list(wanted.values()), (len(which), self.count)), products[-1]

    @cached_property
    def _decomposed(self) -> tuple[Array, Array, Array, Array, Array]:
        """Φ = QR, with Q as reflections in two arrays, and R = U diag(s) Vᵀ, as U, s and V."""
        rank = min(self.functions.shape)
        packed, blocks, _ = lapack.dgeqrt(min(rank, 32), self.functions.T)
        U, sizes, axes = svd(np.triu(packed[:rank]), full_matrices=False, check_finite=False)
        return packed[:, :rank], blocks, U, sizes, axes.T

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """Φ's right singular vectors V, and its singular values, but for those of rounding."""
        *_, sizes, axes = self._decomposed
        kept = sizes > 1e-14 * sizes[0]
        return axes[:, kept], sizes[kept]

    def rotated(self, y: Array) -> tuple[Array, float]:
        """y along the left singular vectors, and the squared length of the rest of it."""
        (packed, blocks, U, *_), kept = self._decomposed, len(self.spectrum[1])
        turned = lapack.dgemqrt(packed, blocks, y[:, None], trans="T")[0][:, 0]
        turned[: len(U)] = np.einsum("i,ij", turned[: len(U)], U)
        return turned[:kept], float(np.einsum("i,i", turned[kept:], turned[kept:]))
