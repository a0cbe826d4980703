"""Prediction by the Kalman smoother: a new time is a step at which nothing is observed."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, require_memory
from gpevidence.kernels.markov import Term
from gpevidence.numerics.kalman import (
    Filtered,
    Moments,
    Smoothed,
    Stretch,
    Sweep,
    run_filter,
    run_smoother,
    stretches,
)
from gpevidence.solvers.base import EPSILON, Predictor
from gpevidence.solvers.statespace.chain import Chain, consecutive

# Up to this many times, paths are drawn from their covariance, which is quicker than simulating.
_FEW_QUERIES = 300
_MOST_SIMULATED = 4_000_000


class _Queries(NamedTuple):
    """Steps at which nothing is observed.

    Attributes:
        covariances: The filter's P.
        shared: Ph, the function's covariance with the state, given the earlier observations.
        seen: h − NPh. It turns a covariance with the state, given the earlier observations, into
            one with the function, given them all.
    """

    means: Array
    covariances: Array
    shared: Array
    seen: Array


class KalmanPredictor(Predictor):
    """It keeps the state of both passes between stretches, and goes over only those asked about."""

    def __init__(self, chain: Chain, B: Array, states: slice = slice(None)) -> None:
        self._chain, self._B, self._shown = chain, B, np.zeros(chain.size)
        self._shown[states] = 1

    @cached_property
    def _checkpoints(self) -> tuple[Array, list[Moments], list[Moments | None]]:
        """B in order of time, and for each stretch the moments before it, and r and N after it."""
        sweep = self._chain.sweep(self._B)
        later: list[Moments | None] = [smoothed.start for _, _, _, smoothed in sweep.backward()]
        return self._chain.timeline.sort(self._B), sweep.checkpoints, [*later[-2::-1], None]

    def _smooth(self, X: Array) -> Iterator[tuple[Array, _Queries]]:
        """In order of time, each batch with its places in X."""
        chain, (B, starts, ends) = self._chain, self._checkpoints
        times, parts = chain.timeline.times, chain.parts
        new = X[:, chain.timeline.column]
        order = new.argsort(kind="stable")
        cuts = np.searchsorted(new[order], [times[part.start] for part in parts[1:]])
        cuts = np.concatenate([[0], cuts, [len(new)]])
        for number in np.flatnonzero(np.diff(cuts)):
            part, inside = parts[number], order[cuts[number] : cuts[number + 1]]
            for batch in stretches(len(inside), chain.size):
                where = inside[batch]
                merged, noise, data, asked = _merged(chain, B, part, new[where])
                stretch = chain.stretch(chain.terms(merged), noise, data)
                filtered = run_filter(stretch, starts[number], keep=True)
                smoothed = run_smoother(stretch, filtered, ends[number], keep=True)
                yield where, answers(stretch, filtered, smoothed, asked, self._shown)

    def means(self, X: Array) -> Array:
        return self.moments(X)[0]

    def moments(self, X: Array) -> tuple[Array, Array]:
        means, variances = np.empty((len(X), self._B.shape[1])), np.empty(len(X))
        for where, some in self._smooth(X):
            means[where], variances[where] = some.means, np.vecdot(some.shared, some.seen)
        return means, variances

    def covariance(self, X: Array) -> Array:
        """The filter carries each earlier time's covariance with the state on to the next."""
        require_memory(len(X), 3, "A full covariance")
        chain, covariance = self._chain, np.empty((len(X), len(X)))
        if not len(X):
            return covariance
        batches = ((where, *some) for where, some in self._smooth(X))
        order, _, covariances, shared, seen = map(np.concatenate, zip(*batches, strict=True))
        new = X[order, chain.timeline.column]
        cuts = np.searchsorted(chain.timeline.times[:-1], new, side="right")
        for j in range(len(new)):
            if j:
                between = slice(cuts[j - 1], cuts[j])
                shared[:j] = shared[:j] @ self._carry(
                    new[j - 1], between, new[j], covariances[j - 1]
                )
            earlier = order[: j + 1]
            covariance[order[j], earlier] = covariance[earlier, order[j]] = (
                shared[: j + 1] @ seen[j]
            )
        return covariance

    def _carry(self, first: float, rows: slice, last: float, covariance: Array) -> Array:
        """What becomes of each unit mean, as rows, when all that is observed on the way is zero."""
        chain = self._chain
        times = np.concatenate([[first], chain.timeline.times[rows], [last]])
        noise = np.concatenate([[np.inf], chain.noise[rows]])
        moments = Moments(np.eye(chain.size), covariance)
        for part in stretches(len(noise), chain.size, columns=chain.size):
            terms, nothing = (
                chain.terms(times[part.start : part.stop + 1]),
                noise[part, None][:, :0],
            )
            moments = run_filter(chain.stretch(terms, noise[part], nothing), moments).end
        return moments.means

    def deviations(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Matheron's rule: a path from the prior, less its prediction from its own noisy values."""
        if len(X) <= _FEW_QUERIES:
            return super().deviations(X, count, rng)
        chain, rows = self._chain, len(self._B)
        order = (new := X[:, chain.timeline.column]).argsort(kind="stable")
        times, noise, _, asked = _merged(chain, self._B[:, :0], slice(0, rows), new[order])
        paths, at_once = np.empty((count, len(X))), min(max(_MOST_SIMULATED // len(times), 1), 32)
        for some in np.array_split(paths, -(-count // at_once)):
            prior = _simulated(chain, times, len(some), rng)
            errors = np.sqrt(chain.noise)[:, None] * rng.standard_normal((rows, len(some)))
            observed = chain.timeline.unsort(prior[noise < np.inf] + errors)
            some[:, order] = (prior[asked] - KalmanPredictor(chain, observed).means(X[order])).T
        return paths


def _merged(chain: Chain, B: Array, part: slice, new: Array) -> tuple[Array, Array, Array, Array]:
    """The times, noise and data of some rows with sorted new times among them, and their places."""
    times = chain.timeline.times
    after = np.searchsorted(times[part], new, side="right")
    merged = np.append(np.insert(times[part], after, new), max(times[part.stop], new[-1]))
    noise, data = np.insert(chain.noise[part], after, np.inf), np.insert(B[part], after, 0, axis=0)
    return merged, noise, data, after + np.arange(len(new))


def answers(
    stretch: Stretch, filtered: Filtered, smoothed: Smoothed, asked: Array, shown: Array | float
) -> _Queries:
    """At the `asked` steps, for the part of the function whose states are `shown`."""
    r, N = (each[asked] for each in smoothed.history)
    m, P = (each[asked, 0] for each in filtered.history)
    h, view = np.zeros((len(asked), stretch.pattern.size)), stretch.view[0]
    h[:, stretch.pattern.seen] = (view[:, asked] if view.shape[1] > 1 else view).T
    h *= shown
    shared = np.einsum("kij,kj->ki", P, h)
    means = np.einsum("kci,ki->kc", m, h) + np.einsum("kci,ki->kc", r, shared)
    return _Queries(means, P, shared, h - np.einsum("kij,kj->ki", N, shared))


def _simulated(chain: Chain, times: Array, count: int, rng: np.random.Generator) -> Array:
    """Paths from the prior, as columns. With nothing observed, the filter just runs the process."""

    def stretch_at(part: slice) -> Stretch:
        terms, steps = chain.terms(times[part.start : part.stop + 1]), part.stop - part.start
        drift = np.zeros((count, chain.size, steps))
        places = consecutive(len(term.change) * len(term.view) for term in terms)
        for term, states in zip(terms, places, strict=True):
            if term.driven:
                deviates = rng.standard_normal((steps, len(term.change), count))
                drift[:, states] = (_root_of_shocks(term) @ deviates).T
        return chain.stretch(terms, np.full(1, np.inf), np.zeros((steps, 0)))._replace(drift=drift)

    start = Moments(rng.standard_normal((count, chain.size)), np.eye(chain.size))
    sweep = Sweep(stretches(len(times) - 1, chain.size, columns=count), stretch_at, start)
    return -np.concatenate([filtered.innovations[:, 0].T for _, _, filtered in sweep.forward()])


def _root_of_shocks(term: Term) -> Array:
    """Of I − AAᵀ at each step, raised by its rounding error."""
    E, size = np.ascontiguousarray(term.change.transpose(2, 0, 1)), len(term.change)
    lift = 20 * size * EPSILON * np.abs(E).max(axis=(1, 2), keepdims=True) + 1e-300
    return np.linalg.cholesky(lift * np.eye(size) - E - E.mT - E @ E.mT)
