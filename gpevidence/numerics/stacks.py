"""Cholesky factors of many small matrices at once, in Numba.

The matrices lie along the last axis, so that each operation is done for several in one instruction.
Only the upper triangle is read, and it is overwritten by U, where UᵀU is the matrix.
"""

import numpy as np
from numba import types

from gpevidence.checks import Array
from gpevidence.numerics.compiled import compiled, written


@compiled(*written(1), types.Array(types.uint32, 2, "C"), *written(3))
def scatter(values: Array, places: Array, K: Array) -> None:
    """Fill the upper triangles, row by row, with the values at these places."""
    size, _, lanes = K.shape
    entry = 0
    for i in range(size):
        for j in range(i, size):
            for b in range(lanes):
                K[i, j, b] = values[places[entry, b]]
            entry += 1


@compiled(*written(3))
def cholesky(K: Array) -> None:
    """A matrix that is not positive definite is left with NaN."""
    size, _, lanes = K.shape
    row = np.empty((size, lanes))
    for i in range(size):
        for j in range(i, size):
            for b in range(lanes):
                row[j, b] = K[i, j, b]
        for k in range(0, i - 3, 4):
            for j in range(i, size):
                for b in range(lanes):
                    row[j, b] -= (
                        K[k, i, b] * K[k, j, b]
                        + K[k + 1, i, b] * K[k + 1, j, b]
                        + K[k + 2, i, b] * K[k + 2, j, b]
                        + K[k + 3, i, b] * K[k + 3, j, b]
                    )
        for k in range(i - i % 4, i):
            for j in range(i, size):
                for b in range(lanes):
                    row[j, b] -= K[k, i, b] * K[k, j, b]
        scale = 1 / np.sqrt(row[i])
        for j in range(i, size):
            for b in range(lanes):
                K[i, j, b] = row[j, b] * scale[b]


@compiled(*written(3, 3))
def forward(U: Array, columns: Array) -> None:
    """Overwrite each of the `columns`, of shape (size, lanes), with U⁻ᵀ times it."""
    size, _, lanes = U.shape
    done = np.empty(lanes)
    for x in columns:
        for i in range(size):
            for b in range(lanes):
                done[b] = x[i, b] / U[i, i, b]
            for b in range(lanes):
                x[i, b] = done[b]
            for j in range(i + 1, size):
                for b in range(lanes):
                    x[j, b] -= U[i, j, b] * done[b]


@compiled(*written(3, 3))
def backward(U: Array, columns: Array) -> None:
    """The same with U⁻¹."""
    size, _, lanes = U.shape
    total = np.empty(lanes)
    for x in columns:
        for i in range(size - 1, -1, -1):
            total[:] = 0
            for j in range(i + 1, size):
                for b in range(lanes):
                    total[b] += U[i, j, b] * x[j, b]
            for b in range(lanes):
                x[i, b] = (x[i, b] - total[b]) / U[i, i, b]
