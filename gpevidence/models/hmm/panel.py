"""The units' sequences, laid end to end."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpevidence.checks import Array

_ROW_FIELDS = ("y", "seen", "trials", "constant", "covariates", "transition_covariates")


@dataclass(frozen=True)
class Panel:
    """Every array but `lengths` and `weights`, which are of units, has the rows as its last axis.

    Attributes:
        y, seen: Where a value is not seen, y holds a harmless one.
        constant: The part of each row's log density that no parameter changes.
    """

    lengths: Array
    weights: Array
    y: Array
    seen: Array
    trials: Array
    constant: Array
    covariates: Array
    transition_covariates: Array

    @property
    def rows(self) -> int:
        return len(self.y)

    @cached_property
    def firsts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def unit_of_row(self) -> Array:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def row_weights(self) -> Array:
        return np.repeat(self.weights, self.lengths)

    @cached_property
    def typical_covariates(self) -> Array:
        weights = self.row_weights * self.seen
        return np.sum(self.covariates * weights, axis=1) / (weights.sum() or 1)

    @property
    def typical_weight(self) -> float:
        """Below 1 where the weights are proportions, which make every gain in nats look small."""
        return min(max(float(self.weights.mean()), 1e-3), 1.0)

    @cached_property
    def has_gaps(self) -> bool:
        return not self.seen.all()

    def totals(self, rows: Array) -> Array:
        """Sums over each unit, along the last axis."""
        return np.add.reduceat(rows, self.firsts, axis=-1)

    def rows_of(self, units: Array, most_steps: int = sys.maxsize) -> Array:
        lengths = self.lengths[units].clip(max=most_steps)
        moves = self.firsts[units] - (np.cumsum(lengths) - lengths)
        return np.repeat(moves, lengths) + np.arange(lengths.sum())

    def take(self, units: Array, most_steps: int = sys.maxsize) -> "Panel":
        """These units, which may repeat, up to so many steps of each."""
        rows = self.rows_of(units, most_steps)
        taken = (getattr(self, name).take(rows, axis=-1) for name in _ROW_FIELDS)
        return Panel(self.lengths[units].clip(max=most_steps), self.weights[units], *taken)

    def cut(self, steps: int) -> "Panel":
        """With each long unit in equal stretches of at least so many steps, taken for units."""
        counts = np.maximum(self.lengths // steps, 1)
        unit = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(unit)) - (np.cumsum(counts) - counts)[unit]
        lengths = (self.lengths[unit] + place) // counts[unit]
        return replace(self, lengths=lengths, weights=self.weights[unit])
