"""Matrix products and small decompositions, all on SciPy's BLAS.

NumPy and SciPy each ship a BLAS with its own pool of threads. Idle threads spin, so
alternating between the two slows both.
"""

import numpy as np
from scipy.linalg import blas, lapack

from gpevidence.checks import Array, NumericalError

# Below this many multiplications no BLAS wakes a thread, and NumPy's call is the cheaper.
_UNTHREADED = 200_000
_UNTHREADED_DOT = 10_000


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


def square_root(covariance: Array) -> Array:
    """R with RRᵀ = covariance, of as many columns as its numerical rank. No jitter is needed."""
    L, pivots, rank, _ = lapack.dpstrf(covariance, lower=True)
    return np.tril(L[:, :rank])[np.argsort(pivots)]
