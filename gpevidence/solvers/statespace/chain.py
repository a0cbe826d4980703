"""A kernel and its rows, as a system for the Kalman filter."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, read_only
from gpevidence.kernels import Kernel
from gpevidence.kernels.markov import Steps, Term
from gpevidence.numerics.kalman import Moments, Stretch, Sweep, stretches
from gpevidence.numerics.pattern import Pattern


class Timeline:
    """One column of X in order. `times` has its last entry twice, for the step after the end."""

    def __init__(self, X: Array, column: int) -> None:
        times, self.column = X[:, column], column
        self._order = None if (times[1:] >= times[:-1]).all() else times.argsort(kind="stable")
        self.times = np.append(self.sort(times), times.max())

    def sort(self, rows: Array) -> Array:
        return rows if self._order is None else rows[self._order]

    def unsort(self, rows: Array) -> Array:
        if self._order is None:
            return rows
        result = np.empty_like(rows)
        result[self._order] = rows
        return result


@lru_cache(256)
def _pattern(shapes: tuple[tuple[int, int, bool, bool], ...], unrolled: bool) -> Pattern:
    """Block-diagonal, from each term's size, its copies, and whether it moves and is driven."""
    places: list[tuple[int, int]] = []
    seen: list[int] = []
    restored: list[int] = []
    for size, copies, moves, driven in shapes:
        for _ in range(copies):
            states = range(len(restored), len(restored) + size)
            places += product(states, states) if moves else ()
            seen.append(states[0])
            restored += [int(driven)] * size
    rows, columns = zip(*places, strict=True) if places else ((), ())
    return Pattern(rows, columns, tuple(seen), tuple(restored), unrolled=unrolled)


@lru_cache(16)
def _prior(columns: int, size: int) -> Moments:
    return Moments(read_only(np.zeros((columns, size))), read_only(np.eye(size)))


def _stacked(arrays: list[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0]
    if len(widths := {array.shape[1] for array in arrays}) == 1:
        return np.concatenate(arrays)
    stack = np.empty((sum(map(len, arrays)), max(widths, default=1)))
    for array, place in zip(arrays, consecutive(map(len, arrays)), strict=True):
        stack[place] = array
    return stack


def consecutive(lengths: Iterable[int]) -> Iterator[slice]:
    first = 0
    for length in lengths:
        yield slice(first, first := first + length)


class Chain(NamedTuple):
    """`noise` is in order of time. `jitter` is the share of the kernel's diagonal added to it."""

    kernel: Kernel
    size: int
    unrolled: bool
    timeline: Timeline
    noise: Array
    jitter: float = 0.0

    @property
    def parts(self) -> list[slice]:
        return stretches(len(self.noise), self.size)

    def prior(self, columns: int) -> Moments:
        return _prior(columns, self.size)

    def terms(self, times: Array) -> list[Term]:
        """For a step from each of these times but the last."""
        return self.kernel.terms(Steps(times[:-1], times[1:], self.timeline.times[0]))

    def stretch(self, terms: list[Term], noise: Array, B: Array) -> Stretch:
        shapes = tuple([(len(t.change), len(t.view), t.moves, t.driven) for t in terms])
        pattern = _pattern(shapes, self.unrolled)
        change = _stacked([t.change.reshape(len(t.change) ** 2, -1) for t in terms if t.moves])
        view = _stacked([term.view for term in terms])
        if self.jitter:
            diagonal = np.add.reduce(view * view)
            noise = noise + self.jitter * (diagonal if diagonal.all() else diagonal.mean())
        return Stretch(pattern, change, view[None], noise[None], B.T[:, None])

    def terms_of(self, part: slice) -> list[Term]:
        return self.terms(self.timeline.times[part.start : part.stop + 1])

    def sweep(self, B: Array, terms_of: Callable[[slice], list[Term]] | None = None) -> Sweep:
        """Over columns of values at the rows. `terms_of` may stand in for this chain's own."""
        B, noise, terms_of = self.timeline.sort(B), self.noise, terms_of or self.terms_of
        return Sweep(
            self.parts,
            lambda part: self.stretch(terms_of(part), noise[part], B[part]),
            self.prior(B.shape[1]),
        )
