"""K ≈ AAᵀ + N, with the penalty ½ Σ (kᵢᵢ − |aᵢ|²)/Nᵢ.

With LLᵀ the covariance of the points Z, A = K(X, Z)·L⁻ᵀ. Each pass streams over its rows, and
returns only sums, of which the chief is M = I + AᵀN⁻¹A.
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack, lstsq

from gpevidence.checks import Array, NumericalError
from gpevidence.kernels import Block, Kernel
from gpevidence.numerics.linalg import matmul
from gpevidence.numerics.parallel import Shards
from gpevidence.solvers.base import (
    EPSILON,
    Factor,
    Lazy,
    Moves,
    Predictor,
    Prepared,
    part_slices,
)
from gpevidence.solvers.inducing.basis import Basis, Tile
from gpevidence.solvers.inducing.predictor import InducingPredictor

if TYPE_CHECKING:
    from gpevidence.solvers.inducing import Inducing


_FELT = 1e-3


class _Part(NamedTuple):
    rows: slice
    X: Array


class ThroughPoints(Prepared):
    def __init__(self, solver: "Inducing", X: Array, Z: Array) -> None:
        self.solver, self.X, self.Z = solver, X, np.asfortranarray(Z)
        parts = [
            _Part(rows, np.asfortranarray(X[rows])) for rows in part_slices(len(X), 16 * len(Z))
        ]
        self.shards = Shards(parts, threaded=False)

    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        is_felt = self._jitter * kernel.diagonal(self.Z).max() > _FELT * noise.min()
        return _Bound(self, Basis(kernel, self.Z, self._jitter if is_felt else 0.0), noise)

    def trial(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        return _Bound(self, Basis(kernel, self.Z, self._jitter), noise)

    @property
    def _jitter(self) -> float:
        """With less noise than this, the sums over the rows would cancel to nothing."""
        return 100 * len(self.X) * EPSILON


class _Sums(NamedTuple):
    """`root` is M's lower Cholesky factor, and `products` is AᵀN⁻¹B."""

    S: Array
    root: Array
    logdet: float
    penalty: float
    rounding: float
    B: Array
    products: Array


class _Bound(Lazy[_Sums]):
    def __init__(self, layout: ThroughPoints, basis: Basis, noise: Array) -> None:
        self._layout, self._basis, self._noise, self.solver = layout, basis, noise, layout.solver
        self.jitter = basis.jitter

    def _summed(self, B: Array) -> tuple[Array, Array]:
        """AᵀN⁻¹B and BᵀN⁻¹B. The first pass also factorises."""
        work = partial(_sums, self._basis, self._found is None)
        products, squares, S, logs, missed, size = self._layout.shards.total(work, self._noise, B)
        if self._found is None:
            S = np.tril(S) + np.tril(S, -1).T
            root, failed = lapack.dpotrf(S + np.eye(len(S)), lower=1)
            logdet, rounding = logs + 2 * np.log(root.diagonal()).sum(), EPSILON * size
            if failed or not np.isfinite(logdet + missed):
                raise NumericalError(
                    "The noise is too small beside the kernel for inducing points."
                )
            self._found = _Sums(S, root, logdet, max(missed, 0) / 2, rounding, B, products)
        return products, squares

    penalty = property(lambda self: self._settled.penalty)

    def _white(self, products: Array) -> Array:
        return blas.dtrsm(1.0, self._settled.root, products, lower=1)

    def _weights(self, B: Array) -> Array:
        """M⁻¹AᵀN⁻¹B, which is also AᵀK⁻¹B."""
        products = None
        if (found := self._found) is not None:
            # A fit asks for mixtures of the columns that it began with, which need no new pass.
            mixture = np.eye(B.shape[1]) if B is found.B else lstsq(found.B, B)[0]
            if B is found.B or np.all(
                np.abs(B - found.B @ mixture) <= 1e-13 * np.abs(B).max(axis=0)
            ):
                products = found.products @ mixture
        products = self._summed(B)[0] if products is None else products
        return lapack.dpotrs(self._settled.root, products, lower=1)[0]

    def gram(self, B: Array) -> Array:
        products, squares = self._summed(B)
        white = self._white(products)
        return squares - matmul(white.T, white)

    def solve(self, B: Array) -> Array:
        work = partial(_solved, self._basis, self._weights(B))
        return np.concatenate(list(self._layout.shards.map(work, self._noise, B)))

    def inverse_diagonal(self) -> Array:
        work = partial(_inverse_diagonal, self._basis, self._settled.root)
        return np.concatenate(list(self._layout.shards.map(work, self._noise)))

    def missed(self) -> Array:
        return np.concatenate(
            list(self._layout.shards.map(partial(_missed, self._basis), self._noise))
        )

    def inverse_block(self, rows: Array) -> Array:
        tile = Tile(self._basis, self._layout.X[rows], self._noise[rows])
        white = self._white(tile.A.T * tile.precision)
        return np.diag(tile.precision) - matmul(white.T, white)

    def slopes(
        self, B: Array, mixture: Array, moves: Moves, curvature: bool
    ) -> tuple[Array, Array | None]:
        basis, sums, beta = self._basis, self._settled, self._weights(B) @ mixture
        explained = lapack.dpotrs(sums.root, sums.S, lower=1)[0]
        a, pull = basis.back(beta), basis.back(explained).T
        to_gradient, to_directions = moves.matrices(B.shape[1])
        work = partial(
            _slopes,
            basis,
            beta,
            a,
            pull,
            mixture,
            len(moves.noise),
            to_directions if curvature else None,
        )
        pulls, *more = self._layout.shards.total(work, self._noise, B, *moves.arrays)
        own, partials = basis.block().linearised(), len(moves.kernel)
        W = matmul(a, a.T) + basis.back(matmul(sums.S, pull))
        pulls[:partials] -= 0.5 * basis.pullback(own, W)
        if not curvature:
            return pulls @ to_gradient, None

        # V = D + A·s, where s is the part of ∂Q·α that comes through the points' side of Q.
        squares, products, pushed = more
        s = basis.forward((pushed - own.pushforward(a[:, 0])) @ to_directions[:partials])
        crossed, whole = matmul(products.T, s), products + matmul(sums.S, s)
        white = self._white(whole)
        information = squares + crossed + matmul(s.T, whole) - matmul(white.T, white)
        return pulls @ to_gradient, information + 2 * self._penalty_curvature(
            own, moves, to_directions
        )

    def _penalty_curvature(self, own: Block, moves: Moves, to_directions: Array) -> Array:
        """As if the penalty were a power of the values, with its slopes from a sample of rows."""
        basis, layout = self._basis, self._layout
        rows = slice(None, None, max(len(layout.X) // 256, 1))
        tile = Tile(basis, layout.X[rows], self._noise[rows])
        P, slopes = basis.back(tile.A.T).T, np.zeros(len(to_directions))
        weighted, missed = P * tile.precision[:, None], tile.missed * tile.precision
        in_kernel = tile.diagonal(False).pullback(tile.precision[:, None, None])
        in_kernel += basis.pullback(own, matmul(P.T, weighted)) - 2 * tile.block.pullback(weighted)
        in_noise = [-(missed * tile.precision) @ slope[rows] for _, slope in moves.noise]
        slopes[: len(in_kernel) + len(in_noise)] = np.r_[in_kernel, in_noise]
        rates = (
            slopes
            @ to_directions
            / (np.abs(missed).sum() + 1e-12 * (tile.variance @ tile.precision))
        )
        return self.penalty * np.outer(rates, rates)

    def predict(self, B: Array, term: int | None = None) -> Predictor:
        return InducingPredictor(self._basis, self._weights(B), self._settled.root, term)

    def notes(self) -> Iterator[str]:
        yield (
            f"The likelihood is a lower bound, from {len(self._layout.Z):,} inducing points. What "
            f"they miss of the function is {2 * self.penalty / len(self._noise):.2g} of the noise "
            f"variance, and costs the bound {self.penalty:,.1f} nats."
        )


def _sums(basis: Basis, first: bool, part: _Part, noise: Array, B: Array) -> list[Any]:
    sums: list[Any] = [0.0] * 6
    S = np.zeros((len(basis.Z),) * 2, order="F") if first else 0.0
    for rows, tile in basis.tiles(part.X, noise):
        scale = np.sqrt(tile.precision)[:, None]
        A, own = np.multiply(tile.A, scale, out=tile.A), B[rows] * scale
        if first:
            S = blas.dsyrk(1.0, A.T, 1.0, S, lower=1, overwrite_c=1)
        size, logs = tile.variance @ tile.precision, -np.log(tile.precision).sum()
        each: Any = (
            matmul(A.T, own),
            matmul(own.T, own),
            0.0,
            logs,
            tile.missed @ tile.precision,
            size,
        )
        sums = list(map(np.add, sums, each))
    sums[2] = S
    return sums


def _solved(basis: Basis, beta: Array, part: _Part, noise: Array, B: Array) -> Array:
    tiles = basis.tiles(part.X, noise)
    return np.vstack([(B[rows] - matmul(t.A, beta)) * t.precision[:, None] for rows, t in tiles])


def _missed(basis: Basis, part: _Part, noise: Array) -> Array:
    return np.concatenate([tile.missed.clip(min=0) for _, tile in basis.tiles(part.X, noise)])


def _inverse_diagonal(basis: Basis, root: Array, part: _Part, noise: Array) -> Array:
    found = []
    for _, tile in basis.tiles(part.X, noise):
        white = blas.dtrsm(1.0, root, tile.A.T, lower=1).T
        found.append(tile.precision * (1 - tile.precision * np.vecdot(white, white)))
    return np.concatenate(found)


def _slopes(
    basis: Basis,
    beta: Array,
    a: Array,
    pull: Array,
    mixture: Array,
    noises: int,
    to_directions: Array | None,
    part: _Part,
    noise: Array,
    B: Array,
    *arrays: Array,
) -> list[Any]:
    """The bound's slope in K(X, Z) is αaᵀ + N⁻¹A·pull, where a = L⁻ᵀβ and pull = (I − M⁻¹)L⁻¹."""
    sums: list[Any] = [0.0] * (1 if to_directions is None else 4)
    for rows, tile in basis.tiles(part.X, noise):
        precision, block = tile.precision, tile.block.linearised()
        given = np.array([np.broadcast_to(each, len(part.X))[rows] for each in arrays])
        given = given.reshape(-1, len(precision))
        alpha = (B[rows] @ mixture - matmul(tile.A, beta)) * precision[:, None]
        W = matmul(tile.A, pull)
        unexplained = tile.variance - np.vecdot(W, block.value)
        in_noise = 0.5 * (np.square(alpha).sum(axis=1) - precision + unexplained * precision**2)
        W *= precision[:, None]
        W += matmul(alpha, a.T)
        ones = np.ones((len(precision), 1))
        smooth = tile.diagonal(False).pushforward(ones)[:, 0]
        white = basis.jitter * smooth
        if basis.has_white:
            white += tile.diagonal(True).pushforward(ones)[:, 0] - smooth
        in_kernel = block.pullback(W) - 0.5 * precision @ smooth + in_noise @ white
        each = [np.r_[in_kernel, given[:noises] @ in_noise, given[noises:] @ alpha[:, 0], 0 * B[0]]]
        if to_directions is not None:
            first = alpha[:, :1]
            moved = block.pushforward(a[:, 0]) + white * first, given[:noises].T * first
            D = matmul(np.hstack([*moved, given[noises:].T, B[rows]]), to_directions)
            weighted = D * precision[:, None]
            each += (
                matmul(D.T, weighted),
                matmul(tile.A.T, weighted),
                block.transposed().pushforward(alpha[:, 0]),
            )
        sums = list(map(np.add, sums, each))
    return sums
