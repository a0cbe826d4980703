"""Neighbouring sets share most of their pairs of rows, so the kernel need see each only once.

Finding them costs about ten passes, and 2m² bytes a row.
"""

from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import Kernel, Pairs
from gpevidence.numerics.linalg import slices
from gpevidence.solvers.vecchia.stack import chunks

_PAIRS_AT_ONCE = 2**14


class DistinctPairs:
    """Of sets whose `members` are places among so many `rows`."""

    def __init__(self, members: Array, rows: int) -> None:
        self._size, sets = members.shape
        a, b = (members[each].astype(np.int64) % rows for each in np.triu_indices(self._size))
        # Sorted by their gap, so that each row's pair with itself comes first.
        keys = np.r_[np.arange(rows), (np.abs(a - b) * rows + np.minimum(a, b)).ravel()]
        distinct, places = np.unique(keys, return_inverse=True)
        gaps, first = np.divmod(distinct[rows:], rows)
        self._ends, places = (
            np.array([first, first + gaps], np.int32),
            places[rows:].reshape(a.shape),
        )
        self._places = [places[:, some].astype(np.uint32, "C") for some in chunks(sets, self._size)]

    def matrices(self, kernel: Kernel, X: Array) -> Iterator[Array]:
        """For each chunk of the sets, the kernel's upper triangles. X is transposed."""
        from gpevidence.numerics.stacks import scatter

        def between(some: slice) -> Array:
            A, B = (X.take(end, axis=1).T[:, None] for end in self._ends[:, some])
            return kernel.block(Pairs(A, B)).value[:, 0, 0]

        each = map(between, slices(0, self._ends.shape[1], _PAIRS_AT_ONCE))
        values = np.concatenate([kernel.diagonal(X.T), *each])
        for places in self._places:
            scatter(values, places, K := np.empty((self._size, self._size, places.shape[1])))
            yield K
