"""The default beyond the dense solver's reach: whichever approximation suits the values."""

from functools import cache, cached_property

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.memory import memory_limit
from gpevidence.kernels import Kernel, Sum
from gpevidence.solvers.approximate import Frozen
from gpevidence.solvers.base import Factor, Prepared, Solver
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.inducing import Inducing
from gpevidence.solvers.inducing.factor import ThroughPoints
from gpevidence.solvers.inducing.points import Candidates, greedy_points
from gpevidence.solvers.vecchia import Neighbours, Vecchia
from gpevidence.solvers.vecchia.factor import Conditioned

# One exact factorisation of this many rows takes about a minute, and 8 GB.
_MOST_ROWS_FACTORISED = 32_000
# It pays if four times the neighbours would take this share off the variance of a prediction.
_WORTH_EXACTNESS = 0.02
# Rows × points², for a pass of about ten seconds.
_MOST_INDUCING_WORK, _FEWEST_POINTS, _MOST_POINTS = 4e11, 200, 1000
# In nats: points are added until their penalty is this small.
_SMALL_PENALTY = 10.0
# What points miss also biases the values toward missing more, and so it counts several times.
_PENALTY_WEIGHT = 4
# In nats a row. If the nearest rows leave this much of the function, so would any points. Not
# so for a sum, each of whose terms may have other rows nearest.
_HOPELESS = 0.15
# In nats a row: points whose penalty is below this leave neighbours nothing to win.
_SURE, _MOST_ROWS_ORDERED_FIRST = 1e-4, 200_000
_ROWS_SAMPLED, _ROWS_PREDICTED = 1000, 48


def can_factorise_once(rows: int) -> bool:
    return rows <= _MOST_ROWS_FACTORISED and 8 * rows**2 < 0.5 * memory_limit()


class Automatic(Solver):
    name, kind = "auto", "approximate"

    def jitter_floor(self, rows: int) -> float:
        return Vecchia().jitter_floor(rows)

    def prepare(self, X: Array, kernel: Kernel) -> Prepared:
        return _Choice(Vecchia(), X)


class _Choice(Neighbours):
    """Both approximations lose likelihood, and the one that is expected to lose less is taken."""

    def near(self, kernel: Kernel, noise: Array) -> Frozen:
        level = self._level(kernel, noise)
        return self._laid_out("solver", kernel, lambda k: self._suited(k, level, kernel), level)

    def factor(self, kernel: Kernel, noise: Array, rough: bool = False) -> Factor:
        """One factorisation, unlike a search's many, may be worth doing exactly."""
        level, near = self._level(kernel, noise), self.near(kernel, noise)
        pays = self._laid_out("exact", kernel, lambda k: self._pays(k, level, near), level)
        return (Dense().prepare(self.X, kernel) if pays else near).factor(kernel, noise)

    def _level(self, kernel: Kernel, noise: Array) -> float:
        """The noise counts only through how many doublings it lies below the kernel's size."""
        ratio = self.space.size(kernel) * np.mean(1 / noise.clip(min=1e-250))
        return float(np.round(np.log2(np.clip(ratio, 1e-30, 1e30))))

    @property
    def _most_points(self) -> int:
        affordable = np.sqrt(_MOST_INDUCING_WORK / len(self.X))
        return int(np.clip(affordable, _FEWEST_POINTS, _MOST_POINTS))

    @cached_property
    def _candidates(self) -> Candidates:
        return Candidates.of(self.X, self._most_points)

    def _even_noise(self, kernel: Kernel, level: float) -> Array:
        return np.full(len(self.X), self.space.size(kernel) / 2**level)

    def _suited(self, kernel: Kernel, level: float, unrounded: Kernel) -> Frozen:
        """Each one's expected loss is from a sample of rows, and beyond that of the noise alone."""
        n, noise = len(self.X), self._even_noise(kernel, level)

        @cache
        def on_neighbours() -> float:
            sample = self.conditioned(unrounded).sampled(_ROWS_SAMPLED).factor(kernel, noise)
            return 0.5 * (sample.logdet - n * np.log(noise[0]))

        # Whichever is the cheaper to lay out is tried first, and may spare the other.
        is_sum = any(isinstance(node, Sum) for node in kernel.walk())
        if n < _MOST_ROWS_ORDERED_FIRST and not is_sum and on_neighbours() > _HOPELESS * n:
            return self.conditioned(unrounded)
        candidates, lonely = self._candidates
        enough = 2 * _SMALL_PENALTY / (n * 2**level)
        Z = greedy_points(candidates, kernel, self._most_points, enough)
        # Fewer rows with less noise say as much, but lonely ones stand only for themselves.
        some = np.random.default_rng(1).choice(n, min(n, 2 * _ROWS_SAMPLED), replace=False)
        less = np.r_[noise[some] * len(some) / (n - len(lonely)), noise[: len(lonely)]]
        bound = ThroughPoints(Inducing(), np.vstack([self.X[some], lonely]), Z).factor(kernel, less)
        on_points = 0.5 * (bound.logdet - np.log(less).sum()) + _PENALTY_WEIGHT * bound.penalty
        is_sure = n >= _MOST_ROWS_ORDERED_FIRST and bound.penalty < _SURE * n
        if is_sure or on_points < on_neighbours():
            return ThroughPoints(Inducing(len(Z)), self.X, Z)
        return self.conditioned(unrounded)

    def _pays(self, kernel: Kernel, level: float, approximation: Prepared) -> bool:
        n = len(self.X)
        if not (isinstance(approximation, Conditioned) and can_factorise_once(n)):
            return False
        noise, usual = self._even_noise(kernel, level), approximation.solver.prediction_neighbours
        samples = (approximation.sampled(_ROWS_PREDICTED, times * usual) for times in (1, 4))
        own, wider = (sample.factor(kernel, noise).logdet for sample in samples)
        if own / n < np.log(Dense().jitter_floor(n) * self.space.size(kernel)):
            return False  # one large matrix would lose more to rounding
        return (own - wider) / n > _WORTH_EXACTNESS
