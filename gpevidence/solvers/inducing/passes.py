"""What a worker does with its part of the rows, in the terms of `factor`."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from gpevidence.checks import Array
from gpevidence.numerics.linalg import matmul
from gpevidence.solvers.inducing.basis import Basis


class Part(NamedTuple):
    rows: Array | slice
    X: Array


def sums_of(basis: Basis, first: bool, part: Part, noise: Array, B: Array) -> list[Any]:
    """AᵀN⁻¹B, BᵀN⁻¹B, log|N|, Σ missed/N, Σ variance/N and, if `first`, AᵀN⁻¹A's lower half."""
    sums: list[Any] = [0.0] * 5
    S = np.zeros((len(basis.Z),) * 2, order="F") if first else 0.0
    for rows, tile in basis.tiles(part.X, noise):
        precision, scale = tile.precision, np.sqrt(tile.precision)[:, None]
        A, own = np.multiply(tile.A, scale, out=tile.A), B[rows] * scale
        if first:
            S = blas.dsyrk(1.0, A.T, 1.0, S, lower=1, overwrite_c=1)
        traces = -np.log(precision).sum(), tile.missed @ precision, tile.variance @ precision
        sums = list(map(np.add, sums, [matmul(A.T, own), matmul(own.T, own), *traces]))
    return [*sums, S]


def solved(basis: Basis, beta: Array, part: Part, noise: Array, B: Array) -> Array:
    tiles = basis.tiles(part.X, noise)
    return np.vstack([(B[rows] - matmul(t.A, beta)) * t.precision[:, None] for rows, t in tiles])


def missed(basis: Basis, part: Part, noise: Array) -> Array:
    return np.concatenate([tile.missed.clip(min=0) for _, tile in basis.tiles(part.X, noise)])


def inverse_diagonal(basis: Basis, root: Array, part: Part, noise: Array) -> Array:
    found = []
    for _, tile in basis.tiles(part.X, noise):
        white = blas.dtrsm(1.0, root, tile.A.T, lower=1).T
        found.append(tile.precision * (1 - tile.precision * np.vecdot(white, white)))
    return np.concatenate(found)


def slopes(
    basis: Basis,
    beta: Array,
    a: Array,
    pull: Array,
    mixture: Array,
    noises: int,
    to_directions: Array | None,
    part: Part,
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
