"""Each new input is predicted exactly from its own neighbours among the training rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array, require_memory
from gpevidence.kernels import Block, Kernel, Pairs
from gpevidence.numerics.linalg import matmul, slices
from gpevidence.numerics.parallel import threaded_map
from gpevidence.solvers.base import JITTERS, Predictor, with_least_jitter
from gpevidence.solvers.vecchia.neighbours import ABSENT, Finder, Ordering
from gpevidence.solvers.vecchia.stack import Stack, chunks

if TYPE_CHECKING:
    from gpevidence.solvers.vecchia.factor import Conditioned

_QUERIES_AT_ONCE = 256


class VecchiaPredictor(Predictor):
    def __init__(
        self, layout: "Conditioned", kernel: Kernel, noise: Array, B: Array, term: int | None = None
    ) -> None:
        self._ordering, self._solver = layout.ordering, layout.solver
        self._kernel, self._noise, self._B = kernel, noise, np.asfortranarray(B)
        self._term = kernel if term is None else kernel.parts[term]
        self._X = np.ascontiguousarray(layout.ordering.X.T)

    def _stack(
        self, X: Array, noise: Array, members: Array, jitters: Sequence[float] = JITTERS
    ) -> Stack:
        return with_least_jitter(
            partial(Stack, self._kernel, X, noise, members), self._kernel, jitters
        )

    def _each(self, X: Array, read: Callable[[Stack, Block], tuple[Array, ...]]) -> list[Array]:
        """What is read from each query's neighbours and its covariance with them, joined."""

        def batch(first: int) -> list[tuple[Array, ...]]:
            own, found = X[first : first + _QUERIES_AT_ONCE], []
            members = self._ordering.around(own, self._solver.prediction_neighbours)
            for some in chunks(len(own), len(members)):
                stack = self._stack(self._X, self._noise, members[:, some])
                found.append(read(stack, self._term.block(Pairs(own[some, None], stack.points))))
            return found

        batches = threaded_map(batch, range(0, len(X), _QUERIES_AT_ONCE))
        return list(map(np.concatenate, zip(*(e for each in batches for e in each), strict=True)))

    def _whitened(self, stack: Stack, *crosses: Array) -> tuple[Array, Array]:
        """Those covariances, and the neighbours' rows of B."""
        white = stack.whitened(
            np.array([*(c[:, 0].T for c in crosses), *stack.gathered(self._B)], order="C")
        )
        return white[: len(crosses)], white[len(crosses) :]

    def means(self, X: Array) -> Array:
        return self.moments(X)[0]

    def moments(self, X: Array) -> tuple[Array, Array]:
        def read(stack: Stack, cross: Block) -> tuple[Array, Array]:
            [k], B = self._whitened(stack, cross.value)
            return np.einsum("is,cis->sc", k, B), np.einsum("is,is->s", k, k)

        if not len(X):
            return np.zeros((0, self._B.shape[1])), np.zeros(0)
        means, explained = self._each(X, read)
        return means, self._term.diagonal(X) - explained

    def left_out(self, groups: Array | None) -> tuple[Array, Array]:
        """As `Factor.groups_left_out`, with each row predicted as a new input would be."""
        errors, variances = np.empty(self._B.shape), np.empty(len(self._B))

        def batch(neighbours: Finder, rows: Array) -> None:
            members = np.vstack([neighbours(rows), rows])
            for some in chunks(len(rows), len(members)):
                stack = self._stack(self._X, self._noise, members[:, some])
                u = stack.last()
                errors[rows[some]] = np.einsum("cis,is->sc", stack.gathered(self._B), u / u[-1])
                variances[rows[some]] = u[-1] ** -2

        for rows, neighbours in self._ordering.outside(groups, self._solver.prediction_neighbours):
            batches = [rows[some] for some in slices(0, len(rows), _QUERIES_AT_ONCE)]
            threaded_map(partial(batch, neighbours), batches)
        return errors, variances

    def slopes(self, X: Array, columns: Sequence[int]) -> tuple[Array, Array]:
        def read(stack: Stack, cross: Block) -> tuple[Array, Array]:
            moved = (cross.moved(column, 1.0, 0.0) + 0 * cross.value for column in columns)
            k, B = self._whitened(stack, cross.value, *moved)
            return np.einsum("dis,cis->sdc", k[1:], B), 2 * np.einsum("dis,is->sd", k[1:], k[0])

        means, explained = self._each(X, read)
        return means, explained

    def _innovations(self, X: Array) -> tuple[Any, Array]:
        """A sparse triangle T, and the order of its rows, where T·(f − its mean) is white noise.

        Each query is conditioned on its training neighbours, and on queries before it.
        """
        from scipy import sparse

        solver, q, n = self._solver, len(X), len(self._noise)
        ordering = Ordering(X, self._ordering.place)
        count = q - 1 if solver.neighbours >= n - 1 else min(q - 1, 2 * solver.neighbours)
        queries = ordering.earlier(ordering.order, count)
        trained = self._ordering.around(X[ordering.order], solver.prediction_neighbours)
        used, places = np.unique(trained, return_inverse=True)
        inputs = np.hstack([X.T, self._X[:, used]])
        noise = np.r_[np.zeros(q), self._noise[used]]
        members = np.vstack([queries[:-1], q + places, queries[-1:]])
        own = np.r_[:count, -1]

        def entries(some: slice) -> Array:
            # Queries have no noise, and those that are close would magnify each other's rounding.
            return self._stack(inputs, noise, members[:, some], JITTERS[4:]).last()[own]

        values = np.hstack(threaded_map(entries, list(chunks(q, len(members)))))
        present = queries != ABSENT
        # Some versions of SciPy's triangular solver take only 32-bit indices.
        entry = np.array([np.nonzero(present)[1], ordering.rank[queries[present]]], np.int32)
        return sparse.csr_array((values[present], entry), (q, q)), ordering.rank

    def _coloured(self, X: Array, white: Array) -> Array:
        from scipy.sparse.linalg import spsolve_triangular

        if not len(X):
            return white
        triangle, rank = self._innovations(X)
        return spsolve_triangular(triangle, white)[rank]

    def deviations(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        return self._coloured(X, rng.standard_normal((len(X), count))).T

    def covariance(self, X: Array) -> Array:
        require_memory(len(X), 4, "A full covariance")
        root = self._coloured(X, np.eye(len(X)))
        root *= np.sqrt(self.moments(X)[1].clip(min=0) / np.vecdot(root, root))[:, None]
        return matmul(root, root.T)
