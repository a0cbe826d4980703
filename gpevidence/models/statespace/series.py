"""The observations of a state-space model, and the pattern in which the filter takes its system."""

from functools import lru_cache

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.statespace.system import Matrices
from gpevidence.numerics.pattern import Pattern

_FEWEST_STEPS_UNROLLED = 20_000


class Series:
    """y by output and step, with zeros where it is missing, and there an infinite `gaps`."""

    def __init__(self, y: Array) -> None:
        self.given, missing = y, np.isnan(y.T)
        self.values = np.ascontiguousarray(np.where(missing, 0.0, y.T))
        self.gaps = np.where(missing, np.inf, 0.0) if missing.any() else np.zeros((y.shape[1], 1))
        self.outputs, self.steps = self.values.shape
        self.count, self.largest = y.size - int(missing.sum()), np.abs(self.values).max(axis=1)


def pattern_of(systems: list[Matrices], series: Series) -> Pattern:
    """It covers the nonzeros of them all."""
    first = systems[0]
    stacks = (
        first.transition != identity(len(first.diffuse)),
        first.observation,
        first.process_noise,
    )
    masks = [np.logical_or.reduce(stack, axis=2) for stack in stacks]
    for other in systems[1:]:
        for mask, own, base in zip(masks, other, first, strict=False):
            mask |= np.logical_or.reduce(own != base, axis=2)
    unrolled = series.steps >= _FEWEST_STEPS_UNROLLED
    moves, views, shocks = (mask.tobytes() for mask in masks)
    return _pattern(moves, views, shocks, series.outputs, unrolled)


@lru_cache(16)
def identity(size: int) -> Array:
    return np.eye(size)[..., None]


@lru_cache(256)
def _pattern(moves: bytes, views: bytes, shocks: bytes, outputs: int, unrolled: bool) -> Pattern:
    d = len(views) // outputs
    A, Z, Q = (np.frombuffer(mask, bool).reshape(-1, d) for mask in (moves, views, shocks))
    each = *A.nonzero(), np.flatnonzero(Z.any(axis=0)), np.zeros(d, int), *(Q | Q.T).nonzero()
    rows, columns, seen, restored, above, beside = (tuple(part.tolist()) for part in each)
    return Pattern(rows, columns, seen, restored, above, beside, outputs, unrolled)
