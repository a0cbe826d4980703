"""The Kalman filter and smoother, for Gaussian processes and state-space models alike.

At each step the outputs yₒ = hₒ·x + noise are observed one by one, and then the state moves:

    x ← (I + E) x + drift + shock,    P ← (I + E)(P − C)(I + E)ᵀ + C + Q.

C is 1 on the diagonal for states whose shocks restore them to unit variance, and is otherwise 0.
Giving the change E, and not the transition, keeps tiny steps exact. Several columns of data are
filtered at once, since they share the covariance. Steps lie along the last axis of a system's
arrays, which has length 1 if they are all alike. Long series go a stretch at a time.
"""

from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.linalg import slices
from gpevidence.numerics.pattern import MOST_UNROLLED, Pattern

# Not a power of two, or the rows of a stretch would compete for the same lines of the cache.
_MOST_STEPS, _MOST_KEPT = 12_300, 1_000_000
# Columns that carry no data are dropped once they have decayed to this, before they underflow.
_FORGOTTEN = 1e-100


@cache
def _recursions() -> ModuleType:
    """Numba takes a while to import."""
    from gpevidence.numerics import recursions

    return recursions


class Stretch(NamedTuple):
    """Consecutive steps of a system.

    Attributes:
        change, shocks: The pattern's entries of E and of Q.
        view: h, by output and seen state.
        noise: Each output's variance, which is infinite if it is missing.
        data, drift: By column, and output or state. Columns beyond these have zeros.
    """

    pattern: Pattern
    change: Array
    view: Array
    noise: Array
    data: Array
    shocks: Array = np.zeros((0, 1))
    drift: Array = np.zeros((0, 0, 1))


class Moments(NamedTuple):
    """A mean for each column and their one covariance or, going backward, r and N."""

    means: Array
    covariance: Array

    def copy(self) -> "Moments":
        return Moments(self.means.copy(), self.covariance.copy())


class Filtered(NamedTuple):
    """
    Attributes:
        innovations, variances: v by column, output and step, and their variances S.
        history, gains: By step and output, if they were kept.
        logdet, misfit: Σ log S over what is not missing, and Σ v²/S for the first column.
        shares, most_share: The sum and the greatest of h·h/S, by which rounding is magnified.
    """

    end: Moments
    innovations: Array
    variances: Array
    history: Moments
    gains: Array
    logdet: float
    misfit: float
    shares: float
    most_share: float


class Smoothed(NamedTuple):
    """
    Attributes:
        start: r and N before the first observation.
        alpha, precisions: K⁻¹·data, and the diagonal of K⁻¹.
        change, shocks, drift, view: Slopes of −½(log|K| + Σ dataᵀK⁻¹data) in those of the stretch.
        history: r and N after each step's observations, if they were kept.
    """

    start: Moments
    alpha: Array
    precisions: Array
    change: Array
    shocks: Array
    drift: Array
    view: Array
    history: Moments

    @property
    def noise(self) -> Array:
        """The slope in each output's noise."""
        return 0.5 * (np.add.reduce(self.alpha * self.alpha) - self.precisions)


_NO_HISTORY = Moments(*np.zeros((2, 0, 0, 0, 0))), np.zeros((0, 0, 0))


def run_filter(stretch: Stretch, start: Moments, keep: bool = False) -> Filtered:
    pattern, change, view, noise, data, shocks, drift = stretch
    end, (columns, d), (_, outputs, steps) = start.copy(), start.means.shape, data.shape
    innovations, variances = np.empty((columns, outputs, steps)), np.empty((outputs, steps))
    history, gains = _NO_HISTORY
    if keep:
        history = Moments(np.empty((steps, outputs, columns, d)), np.empty((steps, outputs, d, d)))
        gains = np.empty((steps, outputs, d))
    system = change, shocks, drift, view, noise, data
    run = _recursions().forward(pattern.compiled)
    sums = run(pattern.arrays, *system, *end, innovations, variances, *history, gains)
    return Filtered(end, innovations, variances, history, gains, *sums)


def run_smoother(
    stretch: Stretch, filtered: Filtered, end: Moments | None, keep: bool = False
) -> Smoothed:
    """From r and N at the `end`, which are None where no data follow."""
    pattern, (_, innovations, variances, history, gains, *_) = stretch.pattern, filtered
    columns, d, kept = len(innovations), pattern.size, len(gains) * keep
    start = Moments(np.zeros((columns, d)), np.zeros((d, d)))
    if end is not None:
        start.means[: len(end.means)], start.covariance[:] = end
    given = stretch.change, stretch.shocks, stretch.drift, stretch.view
    results = np.empty_like(innovations), np.empty_like(variances)
    slopes = [np.zeros(array.shape) for array in given]
    later = Moments(np.empty((kept, columns, d)), np.empty((kept, d, d)))
    known = stretch.change, stretch.view, innovations, variances, *history, gains
    run = _recursions().backward(pattern.compiled)
    run(pattern.arrays, *known, *start, *results, *slopes, *later)
    return Smoothed(start, *results, slopes[0], slopes[1], slopes[2], slopes[3], later)


def smoothed_moments(filtered: Moments, later: Moments) -> Moments:
    """m + Pr and P − PNP, for stacks of steps."""
    P = filtered.covariance
    return Moments(filtered.means + later.means @ P, P - P @ later.covariance @ P)


def run_tangent(unrolled: bool, change: Array, *others: Any) -> None:
    """See `recursions.tangent`."""
    size = len(change)
    _recursions().tangent(size * (unrolled and size <= MOST_UNROLLED))(change, *others)


def stretches(
    stop: int, size: int, outputs: int = 1, columns: int = 1, first: int = 0
) -> list[slice]:
    """Short enough for a history to stay in cache, and long enough to keep few checkpoints."""
    steps, kept = stop - first, outputs * size * (size + columns)
    if 0 < steps <= _MOST_STEPS and steps * kept <= _MOST_KEPT:
        return [slice(first, stop)]
    return list(slices(first, stop, int(min(max(_MOST_KEPT // kept, steps**0.5, 1), _MOST_STEPS))))


class Sweep:
    """A whole series. The forward pass leaves checkpoints, from which the backward pass filters
    each stretch again, so that memory does not grow with the size of the state."""

    def __init__(
        self,
        parts: list[slice],
        stretch_at: Callable[[slice], Stretch],
        start: Moments,
    ) -> None:
        self.parts, self.stretch_at = parts, stretch_at
        self.checkpoints = [start]

    def forward(self, keep: bool = False) -> Iterator[tuple[slice, Stretch, Filtered]]:
        checkpoints = self.checkpoints[:1]
        for part in self.parts:
            stretch = self.stretch_at(part)
            filtered = run_filter(stretch, checkpoints[-1], keep)
            end, fed = filtered.end, max(len(stretch.data), len(stretch.drift))
            if 0 < fed < len(end.means) and np.abs(end.means[fed:]).max() < _FORGOTTEN:
                end = Moments(end.means[:fed], end.covariance)
            checkpoints.append(end)
            yield part, stretch, filtered
        self.checkpoints = checkpoints

    def resume(self, checkpoints: list[Moments], mixture: Array) -> None:
        """Spare the forward pass, given one over columns of which these are a mixture."""
        self.checkpoints = []
        for means, covariance in checkpoints:
            live = mixture if len(means) == len(mixture) else mixture[: len(means), : len(means)]
            self.checkpoints.append(Moments(live.T @ means, covariance))

    def end(self) -> Moments:
        for _ in self.forward():
            pass
        return self.checkpoints[-1]

    def backward(
        self, keep: bool = False, end: Moments | None = None
    ) -> Iterator[tuple[slice, Stretch, Filtered, Smoothed]]:
        if len(self.checkpoints) < len(self.parts):
            self.end()
        for part, start in reversed(list(zip(self.parts, self.checkpoints, strict=False))):
            stretch = self.stretch_at(part)
            filtered = run_filter(stretch, start, keep=True)
            smoothed = run_smoother(stretch, filtered, end, keep)
            end = smoothed.start
            yield part, stretch, filtered, smoothed
