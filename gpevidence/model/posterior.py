"""An integrand as the target that inference sees: densities of unconstrained points."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.mixture import Apart
from gpevidence.inference.progress import Progress
from gpevidence.inference.target import Evaluation
from gpevidence.model.integrand import Integrand
from gpevidence.numerics.parallel import parallel_map
from gpevidence.numerics.threads import threads_for

_PRIOR_STEP, _LIKELIHOOD_STEP = 1e-4, 1e-6


class Posterior:
    def __init__(self, integrand: Integrand, progress: Progress) -> None:
        self._integrand, self._space, self._progress = integrand, integrand.space, progress
        self.size = self._space.size
        self.lower, self.upper, self.typical = np.outer(
            [-np.inf, np.inf, np.nan], np.ones(self.size)
        )
        self.survey_draws, self.survey_climbs = integrand.survey_draws, integrand.survey_climbs
        self.fewest_draws, self.terms = integrand.fewest_draws, integrand.terms()
        self.calls = self.failures = 0

    def describe(self, stage: str) -> None:
        self._progress.describe(stage)

    def from_uniform(self, cube: Array) -> Array:
        points = self._space.from_uniform(cube)
        if self._integrand.copies == 1:
            return points
        return self._space.points(self._integrand.folded(self._space.values(points)))

    def _log_terms(self, points: Array) -> tuple[Array, Array]:
        values, terms = self._space.log_terms(points)
        if (copies := self._integrand.copies) > 1:
            terms += math.log(copies) / self.size
            terms[(self._integrand.folded(values) != values).any(axis=1)] = -np.inf
        return values, terms

    def hints(self, rng: np.random.Generator) -> Array:
        """A hint on or beyond an edge of the prior is brought inside it. An angle's peak may lie
        across the cut in its circle, so the far side of the cut is hinted too."""
        integrand = self._integrand
        hints = integrand.sampled(integrand.hints(rng))
        for slot in (slot for slot in integrand.layout.slots if slot.guide.circle and slot.plain):
            for own in np.searchsorted(integrand.entries, range(integrand.layout.size)[slot.where]):
                share = hints[:, own] / slot.guide.circle % 1
                near = np.abs(share - 0.5) > 0.4
                across = hints[near]
                across[:, own] = np.where(share[near] < 0.5, 0.995, 0.005) * slot.guide.circle
                hints = np.vstack([hints, across[:32]])
        return self._space.points(hints).clip(-8, 8)

    def apart(self, rng: np.random.Generator) -> tuple[Apart, ...]:
        return self._integrand.apart(rng)

    def log_prior(self, points: Array) -> Array:
        return self._log_terms(points)[1].sum(axis=1)

    def log_densities(self, points: Array) -> Array:
        values, terms = self._log_terms(points)
        result = np.full((2, len(points)), -np.inf)
        result[0] = np.add.reduce(terms, axis=1)
        possible = np.flatnonzero(result[0] > -np.inf)
        chunk = self._integrand.chunk
        for first in range(0, len(possible), chunk):
            rows = possible[first : first + chunk]
            result[1, rows] = self._integrand.log_likelihoods(values[rows])
            self._count(len(rows))
        if (failed := np.flatnonzero(~(result[1] < np.inf))).size:
            self._fail(points[failed])
            result[1, failed] = -np.inf
        return result

    def _count(self, calls: int) -> None:
        self.calls += calls
        self._progress.step(count=calls)

    def _fail(self, points: Array) -> None:
        self.failures += len(points)
        for point in points[~self._space.is_far(points)][:1]:
            self._integrand.on_failure(self._space.values(point))

    def __call__(self, point: Array, rough: bool = False) -> Evaluation:
        """Minus the log posterior density, for climbing to a peak."""
        if not self._integrand.has_slopes:
            return self._by_differences(point)
        values, terms = self._log_terms(
            point + np.outer([0, -1, 1], np.full(self.size, _PRIOR_STEP))
        )
        if not terms.min() > -np.inf:
            raise NumericalError("The point is outside the prior.")
        self._count(1)
        found = self._integrand.with_slopes(values[0])
        if not abs(found.value) < np.inf:
            if found.value != -np.inf:
                self._fail(point[None])
            raise NumericalError("The likelihood is not finite.")

        def slopes() -> tuple[Array, Array | None]:
            gradient, curvature = found.slopes(self._space.stretch(point), True)
            gradient = -gradient - (terms[2] - terms[1]) / (2 * _PRIOR_STEP)
            if curvature is not None:
                bend = (2 * terms[0] - terms[1] - terms[2]) / _PRIOR_STEP**2
                curvature = curvature + np.diag(bend.clip(min=0.01))
            return _finite(gradient), None if curvature is None else _finite(curvature)

        return Evaluation(-found.value - terms[0].sum(), point, slopes, found.rounding)

    def _by_differences(self, point: Array) -> Evaluation:
        """The prior costs the same for one point or many, so the neighbours are done at once."""
        steps = _LIKELIHOOD_STEP * np.eye(self.size)
        energies = -self.log_densities(point + np.vstack([0 * point, steps, -steps])).sum(axis=0)
        ahead, behind = _finite(energies)[1:].reshape(2, -1)
        gradient = (ahead - behind) / (2 * _LIKELIHOOD_STEP)
        return Evaluation(energies[0], point, lambda: (gradient, None), 1e-14 * abs(energies[0]))

    def map(self, function: Callable[[Any, Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function(target, item)` for each item, in parallel, with the calls counted here."""
        outcomes = parallel_map(partial(self._counted, function), items)
        self.calls += sum(calls for _, calls, _ in outcomes)
        self.failures += sum(failures for _, _, failures in outcomes)
        return [result for result, _, _ in outcomes]

    def _counted(self, function: Callable[[Any, Any], Any], item: Any) -> tuple[Any, int, int]:
        own = copy.copy(self)
        own.calls = own.failures = 0
        with np.errstate(all="ignore"), threads_for(self._integrand.rows):
            return function(own, item), own.calls, own.failures


def _finite(array: Array) -> Array:
    if not np.isfinite(array).all():
        raise NumericalError("The posterior density is zero, or too steep, at this point.")
    return array
