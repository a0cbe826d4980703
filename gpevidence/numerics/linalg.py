"""Matrix products and small decompositions, all on SciPy's BLAS.

NumPy and SciPy each ship a BLAS with its own pool of threads. Idle threads spin, so
alternating between the two slows both.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gpevidence.checks import Array, NumericalError
from gpevidence.numerics.threads import threads_for

# Below this many multiplications no BLAS wakes a thread, and NumPy's call is the cheaper.
_UNTHREADED = 200_000
_UNTHREADED_DOT = 10_000
# OpenBLAS's threaded syrk, which its potrf, lauum and pstrf call, overruns a buffer and kills the
# process from about 15,000 rows. Panels avoid that and let Ctrl-C in, but take longer.
_MOST_ROWS_AT_ONCE, _PANEL = 12_000, 1024

# Until glibc has freed one large block, it returns the memory of every tile's temporaries to the
# system and faults it in again, which can double a kernel's time. See mallopt(3).
np.empty(2**21)


def routine(library: Any, name: str, dtype: Any) -> Any:
    return getattr(library, ("s" if dtype == np.float32 else "d") + name)


def slices(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


def matmul(A: Array, B: Array) -> Array:
    """A @ B, for two matrices or two stacks of matrices."""
    if A.shape[-1] == 1:
        return A * B
    if A.ndim > 2 or A.size * B.shape[-1] < _UNTHREADED:
        return A @ B
    gemm = blas.sgemm if A.dtype == B.dtype == np.float32 else blas.dgemm
    # BLAS is column-major, so form BᵀAᵀ from whichever view of each needs no copy.
    flip_a, flip_b = A.flags.f_contiguous, B.flags.f_contiguous
    return gemm(1.0, B if flip_b else B.T, A if flip_a else A.T, trans_a=flip_b, trans_b=flip_a).T


def inner(A: Array, B: Array) -> float:
    """Σ A∘B, for arrays of one shape."""
    if A.size < _UNTHREADED_DOT:
        return float(np.vdot(A, B))
    dot = blas.sdot if A.dtype == B.dtype == np.float32 else blas.ddot
    return dot(A.ravel(), B.ravel())


def solve_positive(A: Array, B: Array) -> Array:
    """A⁻¹B for a small positive definite A."""
    if not len(A):
        return B
    _, solution, failed = lapack.dposv(A, B)
    if failed:
        raise NumericalError("A matrix is not positive definite.")
    return solution


def cholesky(K: Array) -> Array:
    """Overwrite the lower triangle of a column-major matrix with its factor."""
    if len(K) <= _MOST_ROWS_AT_ONCE:
        L, failed = routine(lapack, "potrf", K.dtype)(K, lower=1, clean=0, overwrite_a=1)
        if failed:
            raise NumericalError("The covariance matrix is not positive definite.")
        return L
    for first in range(0, len(K), _PANEL):
        own, rest = slice(first, first + _PANEL), slice(first + _PANEL, None)
        K[own, own] = np.tril(K[own, own])
        K[first:, own] -= (K[own, :first] @ K[first:, :first].T).T
        K[own, own] = corner = cholesky(K[own, own].copy("F"))
        if first + _PANEL < len(K):
            trsm = routine(blas, "trsm", K.dtype)
            K[rest, own] = trsm(1.0, corner, K[rest, own], side=1, lower=1, trans_a=1)
    return K


def invert_factorised(L: Array) -> Array:
    """The lower triangle of (LLᵀ)⁻¹, overwriting L."""
    half = invert_lower(L)
    if len(L) <= _MOST_ROWS_AT_ONCE:
        return routine(lapack, "lauum", L.dtype)(half, lower=1, overwrite_c=1)[0]
    for own in slices(0, len(L), _PANEL):
        half[own, : own.stop] = half[own.start :, own].T @ half[own.start :, : own.stop]
    return half


def invert_lower(L: Array) -> Array:
    """L⁻¹, overwriting L. At middling sizes halving it into products beats LAPACK's own."""
    if len(L) > _MOST_ROWS_AT_ONCE:
        for own in slices(0, len(L), _PANEL):
            L[own, own] = corner = np.tril(invert_lower(L[own, own].copy("F")))
            left = -corner @ L[own, : own.start]
            for some in slices(0, own.start, _PANEL):
                L[own, some] = left[:, some.start :] @ L[some.start : own.start, some]
        return L
    if not 80 < len(L) <= 1200:
        return routine(lapack, "trtri", L.dtype)(L, lower=1, overwrite_c=1)[0]
    half, trmm = len(L) // 2, routine(blas, "trmm", L.dtype)
    L[:half, :half] = first = invert_lower(L[:half, :half].copy("F"))
    L[half:, half:] = second = invert_lower(L[half:, half:].copy("F"))
    corner = trmm(-1.0, first, L[half:, :half], side=1, lower=1)
    L[half:, :half] = trmm(1.0, second, corner, lower=1, overwrite_b=1)
    return L


def root_of_inverse(precision: Array) -> Array:
    """R with RRᵀ = precision⁻¹, for a small positive definite matrix."""
    return np.linalg.inv(np.linalg.cholesky(precision)).T


def square_root(covariance: Array) -> Array:
    """R with RRᵀ = covariance, of as many columns as its numerical rank. No jitter is needed."""
    with threads_for(1 if len(covariance) > _MOST_ROWS_AT_ONCE else 0):
        L, pivots, rank, _ = lapack.dpstrf(covariance, lower=True)
    return np.tril(L[:, :rank])[np.argsort(pivots)]
