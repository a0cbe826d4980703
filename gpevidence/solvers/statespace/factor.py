"""K, factorised by the Kalman filter. Nothing is kept of it, so each use filters again."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.kernels.markov import Term
from gpevidence.numerics.kalman import Moments, Smoothed
from gpevidence.numerics.linalg import inner, matmul
from gpevidence.numerics.threads import threads_for
from gpevidence.solvers.base import (
    EPSILON,
    Gradient,
    Lazy,
    Predictor,
    Whole,
    with_least_jitter,
)
from gpevidence.solvers.statespace.chain import Chain
from gpevidence.solvers.statespace.left_out import left_out
from gpevidence.solvers.statespace.predictor import KalmanPredictor
from gpevidence.solvers.statespace.pushforward import Pushforward

# Up to here no product wakes BLAS's threads, and holding them back would itself take longer.
_FEW_ROWS = 2000


class _Settled(NamedTuple):
    """The chain with the least jitter that works, and what the pass that found it left."""

    chain: Chain
    logdet: float
    rounding: float
    columns: Array
    checkpoints: list[Moments]


class KalmanFactor(Whole, Lazy[_Settled]):
    def __init__(self, chain: Chain, jitters: tuple[float, ...]) -> None:
        self._unsettled, self._jitters, self._terms = chain, jitters, _LastTerms(chain)
        self._noise = chain.noise

    def gram(self, B: Array) -> Array:
        return with_least_jitter(partial(self._attempt, B), self._unsettled.kernel, self._jitters)

    def _attempt(self, B: Array, jitter: float) -> Array:
        """The innovations' variances are the pivots of K's Cholesky factor."""
        gram, logdet, errors = np.zeros((B.shape[1],) * 2), 0.0, float(len(B))
        chain = self._unsettled._replace(jitter=jitter) if jitter else self._unsettled
        sweep = chain.sweep(B, self._terms)
        for _, _, filtered in sweep.forward():
            logdet, errors = logdet + filtered.logdet, errors + filtered.shares
            if not (math.isfinite(logdet) and EPSILON * filtered.most_share < 0.1):
                raise NumericalError("The covariance matrix is singular to rounding error.")
            rows = filtered.innovations[:, 0]
            gram += filtered.misfit if len(rows) == 1 else matmul(rows / filtered.variances, rows.T)
        if self._found is None:
            rounding = 0.3 * EPSILON * errors
            self._found = _Settled(chain, logdet, rounding, B, sweep.checkpoints)
            self._jitters = (jitter,)
        return gram

    @cached_property
    def jitter(self) -> float:  # type: ignore[override]
        return self._settled.chain.jitter

    def solve(self, B: Array) -> Array:
        chain, solved = self._settled.chain, np.empty(B.shape, order="F")
        for part, _, _, smoothed in chain.sweep(B).backward():
            solved[part] = smoothed.alpha[:, 0].T
        return chain.timeline.unsort(solved)

    def inverse_diagonal(self) -> Array:
        chain = self._settled.chain
        passes = chain.sweep(np.zeros((len(chain.noise), 0))).backward()
        backward = [smoothed.precisions[0] for _, _, _, smoothed in passes]
        return chain.timeline.unsort(np.concatenate(backward[::-1]))

    def groups_left_out(self, B: Array, groups: Array) -> tuple[Array, Array]:
        return left_out(self._settled.chain, B, groups)

    def pullback(self, B: Array, mixture: Array, *, directions: bool = False) -> Gradient:
        chain, *_, columns, checkpoints = self._settled
        count = sum(len(node.parameter_names) for node in chain.kernel.walk())
        gradient, terms = np.zeros(count), self._terms
        alpha, noise = np.empty(len(B)), np.empty(len(B))
        sweep = chain.sweep(matmul(mixture.T, B.T).T, terms)
        if B is columns and len(sweep.parts) > 1:
            sweep.resume(checkpoints, mixture)
        pushed = Pushforward(chain, count) if directions else None
        with threads_for(len(B) > _FEW_ROWS):
            for part, stretch, _, smoothed in sweep.backward():
                alpha[part], noise[part] = smoothed.alpha[0, 0], smoothed.noise[0]
                if chain.jitter:
                    pull = noise[part] if stretch.view.shape[-1] > 1 else noise[part].sum()
                    smoothed.view[:] += 2 * chain.jitter * stretch.view * pull
                own = [term.linearised() for term in terms(part)] if directions else terms(part)
                for index, slope in _contracted(own, smoothed):
                    gradient[index] += slope
                if pushed:
                    pushed.add(part, own, alpha, backward=True)
            if pushed:
                for part in sweep.parts:
                    pushed.add(part, terms(part), alpha, backward=False)
        unsort = chain.timeline.unsort
        along = unsort(pushed.columns) if pushed else None
        return Gradient(unsort(alpha), gradient, unsort(noise), along)

    def predict(self, B: Array, mixture: Array, term: int | None = None) -> Predictor:
        chain, states = self._settled.chain, slice(None)
        if term is not None:
            ends = np.cumsum([0, *(part.state_size() for part in chain.kernel.parts)])
            states = slice(ends[term], ends[term + 1])
        return KalmanPredictor(chain, B @ mixture, states)


class _LastTerms:
    """`Chain.terms_of`, remembering the last."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._last: tuple[slice, list[Term]] = slice(0), []

    def __call__(self, part: slice) -> list[Term]:
        if part != (last := self._last)[0]:
            self._last = last = part, self._chain.terms_of(part)
        return last[1]

    def __reduce__(self) -> tuple[type, tuple[Chain]]:
        return _LastTerms, (self._chain,)


def _contracted(terms: list[Term], smoothed: Smoothed) -> Iterator[tuple[int, float]]:
    entries = copies = slice(0)
    for term in terms:
        entries = slice(entries.stop, entries.stop + len(term.change) ** 2 * term.moves)
        copies = slice(copies.stop, copies.stop + len(term.view))
        for index, change, view in term.slopes():
            if change is not None:
                yield index, _inner(change.reshape(len(change) ** 2, -1), smoothed.change[entries])
            if view is not None:
                yield index, _inner(view, smoothed.view[0, copies])


def _inner(slope: Array, pull: Array) -> float:
    return inner(slope, pull if slope.shape == pull.shape else pull.sum(axis=-1, keepdims=True))
