"""The covariance matrices of many small sets of rows, factorised side by side.

Arrays have the sets along their last axis, where NumPy and Numba both go fastest.
"""

from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.kernels import Block, Kernel, Pairs
from gpevidence.numerics.linalg import slices
from gpevidence.numerics.parallel import stop_if_abandoned
from gpevidence.solvers.base import EPSILON
from gpevidence.solvers.vecchia.neighbours import ABSENT

_STRIP_ROWS = 8
_ENTRIES_AT_ONCE, _FEWEST_SETS, _MOST_ENTRIES = 400_000, 32, 8_000_000
_FELT = 1e4


def chunks(sets: int, size: int) -> Iterator[slice]:
    """So many sets at a time keep the kernel's temporaries in the cache."""
    step = max(_ENTRIES_AT_ONCE // size**2 // 8 * 8, min(_FEWEST_SETS, _MOST_ENTRIES // size**2), 1)
    return slices(0, sets, step)


class Stack:
    """K = LLᵀ for each set.

    Args:
        X: The inputs, transposed.
        members: Of shape (size, sets). `ABSENT` ones come first, and count for nothing.
        keep: Whether `pushforward` will be wanted.
        K: The kernel's upper triangles, if they are known. There is then no `pushforward`.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        noise: Array,
        members: Array,
        jitter: float,
        keep: bool = False,
        K: Array | None = None,
    ) -> None:
        from gpevidence.numerics import stacks

        stop_if_abandoned()
        self._kernel, self.members, self._jitter = kernel, members, jitter
        self._forward, self._backward = stacks.forward, stacks.backward
        size, sets = members.shape
        self._strips: list[tuple[slice, Block]] = []
        self._U = K = self._evaluated(X, keep) if K is None else K
        diagonal, noise = K.reshape(-1, sets)[:: size + 1], self.gathered(noise)[0]
        self._is_felt = keep and bool(np.any(_FELT * jitter * diagonal > noise))
        diagonal += jitter * (diagonal if diagonal.all() else diagonal.mean()) + noise
        self._absent = members == ABSENT if members[0].min() == ABSENT else None
        if self._absent is not None:
            np.copyto(K, 0, where=self._absent[:, None] | self._absent)
            diagonal[self._absent] = 1
        self.diagonal = diagonal.copy()
        stacks.cholesky(K)
        # A pivot is what is left of a diagonal entry, and carries that entry's rounding error.
        if not np.all(EPSILON * self.diagonal < 0.1 * diagonal**2):
            raise NumericalError("The covariance matrix is singular to rounding error.")

    def _evaluated(self, X: Array, keep: bool) -> Array:
        """In strips, which cover little more than the triangle that is read."""
        size, sets = self.members.shape
        self.points = points = X.take(self.members, axis=1).T
        K = np.empty((size, size, sets))
        edges = np.linspace(0, size, -(-size // _STRIP_ROWS) + 1).astype(int)
        for rows in map(slice, edges[:-1], edges[1:]):
            block = self._kernel.block(Pairs(points[:, rows], points[:, rows.start :], True))
            K[rows, rows.start :] = np.moveaxis(block.value, 0, -1)
            self._strips += [(rows, block)] * keep
        return K

    def gathered(self, *arrays: Array) -> Array:
        """The members' rows of vectors or matrices, with all their columns along the first axis."""
        each = [column for array in arrays for column in np.atleast_2d(array.T)]
        found = np.empty((len(each), *self.members.shape))
        for own, column in zip(found, each, strict=True):
            own[:] = column if len(column) == 1 else column.take(self.members)
        return found

    def whitened(self, columns: Array) -> Array:
        """L⁻¹ times each, in place."""
        if self._absent is not None:
            columns[:, self._absent] = 0
        self._forward(self._U, columns)
        return columns

    def unwhitened(self, columns: Array) -> Array:
        """L⁻ᵀ times each, in place."""
        self._backward(self._U, columns)
        return columns

    def last(self) -> Array:
        """u, such that uᵀy is the last member's error given the others, in standard deviations."""
        unit = np.zeros((1, *self.members.shape))
        unit[0, -1] = 1
        return self.unwhitened(unit)[0]

    def pushforward(self, u: Array) -> Array:
        """∂K/∂θ·u for each of the kernel's partials, along the first axis."""
        pushed: dict[int, Array] = {}
        for rows, block in self._strips:
            for index, partial in enumerate(block.partials()):
                down = partial.pushforward(u[rows.start :].T).T
                across = partial.transposed().pushforward(u[rows].T).T
                if not rows.start:
                    pushed[index] = np.zeros((len(down), *u.shape))
                pushed[index][:, rows] += down
                pushed[index][:, rows.stop :] += across[:, rows.stop - rows.start :]
        total = np.concatenate(list(pushed.values()))
        if self._is_felt:
            alone = self.points.reshape(-1, 1, self.points.shape[-1])
            own = self._kernel.block(Pairs(alone, alone, True)).pushforward(u.T.reshape(-1, 1))
            total += self._jitter * own.reshape(*u.T.shape, -1).T
        return total
