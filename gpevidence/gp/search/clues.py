"""What a fit's residuals say is worth trying next."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import TypeVar

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.observations import Observations
from gpevidence.gp.search.design import Design
from gpevidence.gp.search.study import Study
from gpevidence.kernels.survey import standardised
from gpevidence.numerics.periodogram import likely_periods

Clue = TypeVar("Clue")

_MOST_COLUMNS, _MOST_PERIODS, _MOST_LEVELS, _MOST_PAIRED = 3, 3, 50, 12
_WAVES, _WAVES_EACH = 5, 3
# In nats. A clue that is weaker than this is not followed.
_FAINT_CYCLE, _CLEAR, _SURE = 2.0, 5.0, 10.0


class Clues:
    """Each is ranked by what adding its functions to the mean would gain, with K held.

    Attributes:
        noise: The typical variance of what the design cannot predict.
    """

    def __init__(self, study: Study, data: Observations, design: Design) -> None:
        model = study.model(design, data)
        with np.errstate(all="ignore"):
            solution = model._at_best_mean.solve(design.vector(model))
        self._study, self._design, self._factor = study, design, solution.factor
        self.X, self._Z = data.rows.X, standardised(data.rows.X)[0]
        self._Z -= self._Z.mean(axis=0)
        self._alpha = self._factor.solve(solution.residual)[:, 0]
        self.noise = float(np.exp(self._factor.logdet / len(self.X)))

    def _gain(self, basis: Array) -> float:
        """Less the half a nat that each function gains by chance."""
        basis = basis - basis.mean(axis=0)
        pull = self._alpha @ basis
        best, _, rank, _ = np.linalg.lstsq(self._factor.gram(basis), pull, rcond=1e-10)
        return float(np.round(0.5 * (pull @ best - rank), 6))

    def _waves(self, column: int, count: int) -> Array:
        ranks = np.unique(self.X[:, column], return_inverse=True)[1]
        return np.cos(np.outer(ranks / (ranks.max() or 1), np.pi * np.arange(1, count + 1)))

    def _members(self, column: int, most: int) -> Array:
        levels, counts = np.unique(self.X[:, column], return_counts=True)
        return 1.0 * (self.X[:, [column]] == levels[np.argsort(-counts, kind="stable")[:most]])

    @cached_property
    def _curves(self) -> dict[int, float]:
        return {column: self._gain(self._waves(column, _WAVES)) for column in self._study.axes}

    @cached_property
    def _products(self) -> dict[tuple[int, int], float]:
        used = {column for piece in self._design.pieces for column in piece.columns}
        some = sorted(self._study.axes, key=lambda column: column not in used)[:_MOST_PAIRED]
        pairs = combinations(sorted(some), 2)
        return {(a, b): self._gain(self._Z[:, [a]] * self._Z[:, [b]]) for a, b in pairs}

    @cached_property
    def _offsets(self) -> dict[int, float]:
        return {c: self._gain(self._members(c, _MOST_LEVELS)) for c in self._study.categories}

    @cached_property
    def _contrasts(self) -> dict[tuple[int, int], float]:
        """Curves that differ by category, beyond the one that all share."""
        gains = {}
        for column in list(self._study.axes)[:_MOST_PAIRED]:
            waves = self._waves(column, _WAVES_EACH)
            shared = self._gain(waves)
            for category in self._study.categories[:_MOST_PAIRED]:
                own = self._members(category, _MOST_PAIRED)[:, :, None] * waves[:, None]
                gains[column, category] = self._gain(own.reshape(len(own), -1)) - shared
        return gains

    @cached_property
    def _cycles(self) -> dict[tuple[int, float], float]:
        known = [(p.columns[0], p.values["period"]) for p in self._design.pieces if p.is_cycle]
        gains = {}
        for column, axis in self._study.axes.items():
            x = self.X[:, column]
            for period in [*self._study.periods(column), *likely_periods(x, self._alpha, 2)]:
                turns = (axis.extent * abs(1 / period - 1 / p) for c, p in known if c == column)
                if axis.shows(period) and min(turns, default=1) > 0.5:
                    angle = 2 * np.pi / period * (x - axis.low)
                    known.append((column, float(period)))
                    gains[known[-1]] = self._gain(np.column_stack([np.cos(angle), np.sin(angle)]))
        return gains

    def columns(self) -> list[int]:
        """Of numbers, along which most is left."""
        return _best(self._curves, _MOST_COLUMNS)

    def slopes(self) -> list[int]:
        """All the columns along which a slope is clearly left."""
        return [c for c in self._study.axes if self._gain(self._Z[:, [c]]) > _CLEAR]

    def pairs(self) -> list[tuple[int, int]]:
        """The two columns whose product is most clearly left, if any is."""
        return _best(self._products, 1, _CLEAR)

    def categories(self) -> list[int]:
        return _best(self._offsets, _MOST_COLUMNS)

    def contrasts(self) -> list[tuple[int, int]]:
        """The column and the category by which its effect most clearly differs, if any does."""
        return _best(self._contrasts, 1, _CLEAR) if self._study.categories else []

    def periods(self) -> list[tuple[int, float]]:
        """Columns and periods, from y and from the residuals, that the design does not have."""
        return _best(self._cycles, _MOST_PERIODS, _FAINT_CYCLE)

    def are_sure(self) -> bool:
        """Whether any is beyond chance. A period is the best of as many as there are rows."""
        gains = [*self._curves.values(), *self._products.values(), *self._offsets.values()]
        gains += self._contrasts.values()
        gains += [gain - math.log(len(self.X)) for gain in self._cycles.values()]
        return max(gains, default=0) > _SURE


def _best(gains: Mapping[Clue, float], count: int, least: float = -math.inf) -> list[Clue]:
    ranked = sorted(gains, key=gains.__getitem__, reverse=True)
    return [clue for clue in ranked[:count] if gains[clue] > least]
