"""The facts about the data from which kernels choose starting values and limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.numerics.periodogram import likely_periods
from gpevidence.parameters import Guide
from gpevidence.parameters.defaults import LENGTHSCALE_WIDTH

_CANDIDATE_PERIODS = 6
# How far a lengthscale may go beyond the data. Nearly noise-free data feel a column even at 1e4.
_LONGEST = 1e6


def standardised(X: Array) -> tuple[Array, Array]:
    """X about its first row and in units of each column's spread, and those spreads.

    A constant column's spread is taken to be its size.
    """
    offsets, size = X - X[0], np.abs(X[0])
    spread = np.where(offsets.any(axis=0), offsets.std(axis=0), np.where(size, size, 1.0))
    return offsets / spread, spread


@dataclass(frozen=True)
class Survey:
    """The data as one kernel sees them.

    Attributes:
        X: The kernel's own columns.
        y: What is left for the kernel to explain.
        cycles: Counts the periods handed out, so that each starts from another peak.
        fineness: From 0 for the first term of a sum to 1 for the last. Terms start at different
            scales, because equal terms are a saddle point.
    """

    X: Array
    y: Array
    cycles: "count[int]"
    fineness: float = 0.0

    def on(self, columns: Array | None) -> "Survey":
        return self if columns is None else replace(self, X=self.X[:, columns])

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @cached_property
    def varies(self) -> Array:
        return np.ptp(self.X, axis=0) > 0

    @cached_property
    def spread(self) -> Array:
        return standardised(self.X)[1]

    def lengthscale(self, per_column: bool) -> Guide:
        d = max(int(self.varies.sum()), 1)
        gaps = np.diff(np.sort(self.X, axis=0), axis=0)
        gap = gaps.min(axis=0, initial=np.inf, where=gaps > 0).clip(1e-9 * self.spread, self.spread)
        spread = self.spread
        if not per_column:
            counted = self.varies | ~self.varies.any()
            spread, gap = np.sqrt(np.mean(spread[counted] ** 2)), gap[counted].min()
        wide = spread * np.sqrt(d)
        narrow = wide * min(0.5, 6 * len(self.X) ** (-1 / d))
        start, span = wide * (narrow / wide) ** self.fineness, (narrow, 4 * wide)
        longest, prior = _LONGEST * spread, (wide, LENGTHSCALE_WIDTH)
        if per_column:
            start, *ends = (np.where(self.varies, value, longest) for value in (start, *span))
            span = ends[0], ends[1]
        meanings = ("the term acts as noise", "the function does not change along it")
        return Guide(start, span, (0.02 * gap, longest), meanings=meanings, prior=prior)

    def period(self, per_column: bool) -> Guide:
        turn = next(self.cycles)
        peaks = np.transpose(
            [likely_periods(x, self.y, turn + _CANDIDATE_PERIODS) for x in self.X.T]
        )
        peaks, spread = peaks if per_column else peaks.mean(axis=1), self.spread
        if not per_column:
            spread = spread.max()
        # The strongest peak may be a harmonic of the true period.
        best, rest = peaks[turn], [peak for rank, peak in enumerate(peaks) if rank != turn]
        choices = np.array([rest[0], best, 2 * best, rest[1], best, rest[2], 3 * best, *rest[3:]])
        shortest = np.minimum(4 * spread / len(self.X), best)
        meanings = ("the cycle is faster than the data can show", "the data show no cycle")
        limits = (0.01 * shortest, _LONGEST * spread)
        # Two deviations each way reach from about twice the spacing of the data to their extent.
        prior = 5 * spread / np.sqrt(len(self.X)), max(1.0, np.log(len(self.X) / 2) / 4)
        return Guide(best, (shortest, 8 * spread), limits, True, choices, meanings, prior)

    def shaped(self, value: Any, per_column: bool) -> Any:
        return np.full(self.width, value) if per_column else value
