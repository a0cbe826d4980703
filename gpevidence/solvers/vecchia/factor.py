"""K⁻¹ ≈ UUᵀ, where each column of U has a row's own entry and its neighbours'.

U is never held. Each pass streams over the rows' small matrices, and returns only sums.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels import Kernel
from gpevidence.numerics.parallel import Shards, threaded_map
from gpevidence.solvers.approximate import Frozen
from gpevidence.solvers.base import (
    EPSILON,
    JITTERS,
    Lazy,
    Moves,
    Predictor,
    part_slices,
    with_least_jitter,
)
from gpevidence.solvers.vecchia.neighbours import ABSENT, Ordering
from gpevidence.solvers.vecchia.pairs import DistinctPairs
from gpevidence.solvers.vecchia.predictor import VecchiaPredictor
from gpevidence.solvers.vecchia.stack import Stack, chunks

if TYPE_CHECKING:
    from gpevidence.solvers.vecchia import Vecchia

_ROWS_CHECKED = 1000
# Rows × neighbours², for about 300 MB.
_MOST_ENTRIES_PAIRED = 1e8


class _Part(NamedTuple):
    """Some rows' sets. `members` are places in `rows`, and a set counts `weights` times."""

    rows: Array
    X: Array
    members: Array
    weights: Array
    pairs: DistinctPairs | None

    @classmethod
    def of(cls, X: Array, members: Array, weights: Array, paired: bool) -> "_Part":
        used = np.zeros(len(X) + 1, bool)
        used[members] = True
        rows, places = np.flatnonzero(used[:-1]), np.empty(len(used), np.int32)
        places[rows], places[ABSENT] = np.arange(len(rows)), ABSENT
        members = places[members]
        pairs = DistinctPairs(members, len(rows)) if paired else None
        return cls(rows, np.ascontiguousarray(X[rows].T), members, weights, pairs)

    def stacks(
        self, kernel: Kernel, noise: Array, jitter: float, keep: bool = False
    ) -> Iterator[tuple[Stack, Array]]:
        known = repeat(None) if keep or not self.pairs else self.pairs.matrices(kernel, self.X)
        for some, K in zip(chunks(*self.members.shape[::-1]), known, strict=False):
            members = self.members[:, some].astype(np.intp)
            yield Stack(kernel, self.X, noise, members, jitter, keep, K), self.weights[some]


class Conditioned(Frozen):
    """With `sample`, about so many of the rows' terms stand for them all."""

    lift, _paired = 0.0, False

    def __init__(self, solver: "Vecchia", ordering: Ordering, sample: int | None = None) -> None:
        self.solver, self.ordering, self._sample = solver, ordering, sample
        self.neighbours = min(solver.neighbours, len(ordering.X) - 1)

    def sampled(self, count: int, neighbours: int | None = None) -> "Conditioned":
        solver = self.solver if neighbours is None else self.solver._replace(neighbours=neighbours)
        return Conditioned(solver, self.ordering, count)

    def stand_in(self, count: int, seed: int = 0) -> tuple[None, Frozen]:
        return None, self.sampled(count)

    def for_many_calls(self, lift: float) -> Frozen:
        """The same, set up for hundreds of values, with `lift` added to its log likelihood."""
        own, entries = (
            Conditioned(self.solver, self.ordering),
            len(self.ordering.X) * self.neighbours**2,
        )
        own.lift, own._paired = lift, entries < _MOST_ENTRIES_PAIRED
        return own

    @cached_property
    def shards(self) -> Shards:
        ordering, n = self.ordering, len(self.ordering.X)
        rows, weights = ordering.together, np.ones(n)
        if self._sample is not None and self._sample < n:
            # The first rows are the only ones that see the long range, so most of them are kept.
            chances = np.minimum(
                1, self._sample / (16 * np.arange(1, n + 1)) + self._sample / (2 * n)
            )
            ranks = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
            rows, weights = ordering.order[ranks], 1 / chances[ranks]
            weights *= n / weights.sum()
        members = ordering.earlier(rows, self.neighbours)

        def part(some: slice) -> _Part:
            return _Part.of(ordering.X, members[:, some], weights[some], self._paired)

        return Shards(threaded_map(part, part_slices(len(rows), 2048)), threaded=True)

    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> "VecchiaFactor":
        return VecchiaFactor(self, kernel, noise, JITTERS)

    def trial(self, kernel: Kernel, noise: Array, rough: bool = False) -> "VecchiaFactor":
        return VecchiaFactor(self, kernel, noise, (self.solver.jitter_floor(len(noise)),))


class _Settled(NamedTuple):
    jitter: float
    logdet: float
    rounding: float


class VecchiaFactor(Lazy[_Settled]):
    def __init__(
        self, layout: Conditioned, kernel: Kernel, noise: Array, jitters: Sequence[float]
    ) -> None:
        self._layout, self._kernel, self._noise, self._jitters = layout, kernel, noise, jitters
        self.solver, self.penalty = layout.solver, -layout.lift

    def gram(self, B: Array) -> Array:
        def attempt(jitter: float) -> Array:
            work = partial(_sums, self._kernel, jitter)
            gram, logdet, errors = self._layout.shards.total(work, self._noise, B)
            self._found = _Settled(jitter, float(logdet), np.sqrt(errors) + 1e-15 * abs(logdet))
            return gram

        jitters = self._jitters if self._found is None else [self._found.jitter]
        return with_least_jitter(attempt, self._kernel, jitters)

    jitter = property(lambda self: self._settled.jitter)

    def slopes(
        self, B: Array, mixture: Array, moves: Moves, curvature: bool
    ) -> tuple[Array, Array | None]:
        matrices = moves.matrices(B.shape[1])
        work = partial(_slopes, self._kernel, self.jitter, mixture, len(moves.noise), *matrices)
        gradient, information = self._layout.shards.total(work, self._noise, B, *moves.arrays)
        return gradient, information if curvature else None

    def solve(self, B: Array) -> Array:
        shards, solved = self._layout.shards, np.zeros(B.shape)
        each = shards.map(partial(_solved, self._kernel, self.jitter), self._noise, B)
        for part, own in zip(shards.parts, each, strict=True):
            solved[part.rows] += own
        return solved

    def inverse_diagonal(self) -> Array:
        return 1 / self.rows_left_out(np.zeros((len(self._noise), 0)))[1]

    def rows_left_out(self, B: Array) -> tuple[Array, Array]:
        return self.groups_left_out(B, None)

    def groups_left_out(self, B: Array, groups: Array | None) -> tuple[Array, Array]:
        return VecchiaPredictor(self._layout, self._kernel, self._noise, B).left_out(groups)

    def predict(self, B: Array, mixture: Array, term: int | None = None) -> Predictor:
        return VecchiaPredictor(self._layout, self._kernel, self._noise, B @ mixture, term)

    def notes(self) -> Iterator[str]:
        layout, n = self._layout, len(self._noise)
        m, more = layout.neighbours, min(layout.solver.prediction_neighbours, n)
        samples = (layout.sampled(_ROWS_CHECKED, count) for count in (m, 2 * m))
        own, wider = (each.factor(self._kernel, self._noise).logdet for each in samples)
        gain = max(own - wider, 0) / 2
        yield (
            f"Vecchia's approximation conditions each row on {m} neighbours, and each prediction "
            f"on {more}. Twice as many would add about {gain / n:.2g} nats a row to the log "
            f"likelihood, {gain:,.1f} in all."
        )


def _sums(kernel: Kernel, jitter: float, part: _Part, noise: Array, B: Array) -> tuple[Any, ...]:
    gram, logdet, errors = 0.0, 0.0, 0.0
    for stack, weights in part.stacks(kernel, noise, jitter):
        u = stack.last()
        white = np.einsum("cis,is->cs", stack.gathered(B), u)
        gram += (white * weights) @ white.T
        logdet -= 2 * weights @ np.log(u[-1])
        errors += np.square(
            EPSILON * weights * np.einsum("is,is,is->s", u, u, stack.diagonal)
        ).sum()
    return gram, logdet, errors


def _solved(kernel: Kernel, jitter: float, part: _Part, noise: Array, B: Array) -> Array:
    solved = np.zeros((B.shape[1], len(part.rows)))
    for stack, _ in part.stacks(kernel, noise, jitter):
        u = stack.last()
        for own, white in zip(solved, np.einsum("cis,is->cs", stack.gathered(B), u), strict=True):
            np.add.at(own, stack.members.ravel(), (u * white).ravel())
    return solved.T


def _slopes(
    kernel: Kernel,
    jitter: float,
    mixture: Array,
    noises: int,
    to_gradient: Array,
    to_directions: Array,
    part: _Part,
    noise: Array,
    B: Array,
    *arrays: Array,
) -> tuple[Any, Any]:
    """A row's term is its set's likelihood less its neighbours', so it moves by aᵀ·∂K·u.

    With z = uᵀr and v the neighbours' own K⁻¹r, a = zv + ½(z² − 1)u. The direction √2·v + zu in
    place of a gives one number for each row whose mean square is twice the information.
    """
    gradient, information = 0.0, 0.0
    for stack, weights in part.stacks(kernel, noise, jitter, keep=True):
        u, columns, given = stack.last(), stack.gathered(B), stack.gathered(*arrays)
        v = stack.whitened(np.ascontiguousarray(np.einsum("cis,cr->ris", columns, mixture)))
        z = v[:, -1].copy()
        v[:, -1] = 0
        stack.unwhitened(v)
        a = np.einsum("ris,rs->is", v, z) + 0.5 * (np.square(z).sum(axis=0) - 1) * u
        pushed = np.concatenate([stack.pushforward(u), given[:noises] * u])
        white = np.einsum("cis,is->cs", np.concatenate([given[noises:], columns]), u)
        pulls = np.vstack([np.einsum("pis,is->ps", pushed, a), white * z[0]])
        moves = np.vstack([np.einsum("pis,is->ps", pushed, np.sqrt(2) * v[0] + z[0] * u), white])
        gradient += (pulls @ weights) @ to_gradient
        directions = to_directions.T @ moves
        information += (directions * weights) @ directions.T
    return gradient, information
