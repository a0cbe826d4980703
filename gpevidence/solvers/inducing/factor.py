"""K ≈ AAᵀ + N, with the penalty ½ Σ (kᵢᵢ − |aᵢ|²)/Nᵢ.

With LLᵀ the covariance of the points Z, A = K(X, Z)·L⁻ᵀ. Each pass streams over its rows, and
returns only sums, of which the chief is M = I + AᵀN⁻¹A.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from gpevidence.checks import Array, NumericalError
from gpevidence.kernels import Block, Kernel
from gpevidence.numerics.linalg import cholesky, matmul
from gpevidence.numerics.parallel import Shards
from gpevidence.solvers.approximate import Frozen, sample_rows
from gpevidence.solvers.base import (
    EPSILON,
    Factor,
    Lazy,
    Moves,
    Predictor,
    left_out_by_blocks,
    part_slices,
    rows_of_groups,
)
from gpevidence.solvers.inducing import passes
from gpevidence.solvers.inducing.basis import Basis, Tile
from gpevidence.solvers.inducing.passes import Part
from gpevidence.solvers.inducing.predictor import InducingPredictor

if TYPE_CHECKING:
    from gpevidence.solvers.inducing import Inducing

_FELT = 1e-3
# Rows × points², for a step of about a second.
_MOST_WORK, _FEWEST_POINTS_FELT = 1.5e10, 300


class ThroughPoints(Frozen):
    def __init__(self, solver: "Inducing", X: Array, Z: Array) -> None:
        self.solver, self.X, self.Z = solver, X, np.asfortranarray(Z)
        self.rank, self.affordable = len(Z), _MOST_WORK // max(len(Z), _FEWEST_POINTS_FELT) ** 2

    @cached_property
    def shards(self) -> Shards:
        each = part_slices(len(self.X), 16 * len(self.Z))
        return Shards([Part(rows, np.asfortranarray(self.X[rows])) for rows in each], False)

    def stand_in(self, count: int, seed: int = 0) -> tuple[Array, Frozen]:
        rows = sample_rows(len(self.X), count, seed)
        return rows, ThroughPoints(self.solver, self.X[rows], self.Z)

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
        work = partial(passes.sums_of, self._basis, self._found is None)
        products, squares, logs, missed, size, S = self._layout.shards.total(work, self._noise, B)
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
        is_known = self._found is not None and B is self._found.B
        products = self._settled.products if is_known else self._summed(B)[0]
        return lapack.dpotrs(self._settled.root, products, lower=1)[0]

    def gram(self, B: Array) -> Array:
        products, squares = self._summed(B)
        white = self._white(products)
        return squares - matmul(white.T, white)

    def solve(self, B: Array) -> Array:
        work = partial(passes.solved, self._basis, self._weights(B))
        return np.concatenate(list(self._layout.shards.map(work, self._noise, B)))

    def inverse_diagonal(self) -> Array:
        work = partial(passes.inverse_diagonal, self._basis, self._settled.root)
        return np.concatenate(list(self._layout.shards.map(work, self._noise)))

    def missed(self) -> Array:
        return np.concatenate(
            list(self._layout.shards.map(partial(passes.missed, self._basis), self._noise))
        )

    def _factor_of_block(self, rows: Array) -> Array:
        tile = Tile(self._basis, self._layout.X[rows], self._noise[rows])
        white = self._white(tile.A.T * tile.precision)
        return cholesky((np.diag(tile.precision) - matmul(white.T, white)).T)

    def groups_left_out(self, B: Array, groups: Array) -> tuple[Array, Array]:
        """Large groups are taken out of the sums, which costs less than their blocks of K⁻¹."""
        basis, sums = self._basis, self._settled
        if np.sum(np.bincount(groups) ** 3.0 - len(basis.Z) ** 3 / 8) < 0:
            errors, variances = left_out_by_blocks(self.solve(B), groups, self._factor_of_block)
            return errors, variances + self.missed()
        errors, variances, products = B.copy(), self._noise.copy(), self._summed(B)[0]
        for rows in rows_of_groups(groups):
            part = Part(rows, self._layout.X[rows])
            own, *_, S = passes.sums_of(basis, True, part, self._noise[rows], B[rows])
            root = cholesky(np.asfortranarray(sums.S - S + np.eye(len(S))))
            beta = lapack.dpotrs(root, products - own, lower=1)[0]
            means, doubts = InducingPredictor(basis, beta, root, None).moments(part.X)
            errors[rows] -= means
            variances[rows] += doubts
        return errors, variances

    def slopes(
        self, B: Array, mixture: Array, moves: Moves, curvature: bool
    ) -> tuple[Array, Array | None]:
        basis, sums, beta = self._basis, self._settled, self._weights(B) @ mixture
        explained = lapack.dpotrs(sums.root, sums.S, lower=1)[0]
        a, pull = basis.back(beta), basis.back(explained).T
        to_gradient, to_directions = moves.matrices(B.shape[1])
        work = partial(
            passes.slopes,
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
        size = np.abs(missed).sum() + 1e-12 * (tile.variance @ tile.precision)
        rates = slopes @ to_directions / (size or 1)  # white noise alone leaves nothing to miss
        return self.penalty * np.outer(rates, rates)

    def predict(self, B: Array, mixture: Array, term: int | None = None) -> Predictor:
        beta = self._weights(B) @ mixture
        return InducingPredictor(self._basis, beta, self._settled.root, term)

    def notes(self) -> Iterator[str]:
        yield (
            f"The likelihood is a lower bound, from {len(self._layout.Z):,} inducing points. What "
            f"they miss of the function is {2 * self.penalty / len(self._noise):.2g} of the noise "
            f"variance, and costs the bound {self.penalty:,.1f} nats."
        )
