"""A finalist's evidence, by importance sampling from the peaks that the search has led to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np

from gpevidence.gp.integrand import GPIntegrand
from gpevidence.gp.search.candidate import Arena, Candidate, peak_of, points_of
from gpevidence.gp.search.clock import OutOfTime
from gpevidence.gp.search.design import Design
from gpevidence.inference.descent import Descent
from gpevidence.inference.estimate import Estimate, Sample
from gpevidence.inference.evidence import Outcome
from gpevidence.inference.importance import Proposal, draw_batch, importance
from gpevidence.inference.mixture import Mixture
from gpevidence.inference.peaks import Peak
from gpevidence.inference.progress import Progress
from gpevidence.inference.skew import Skew
from gpevidence.model import Evidence
from gpevidence.model.posterior import Posterior
from gpevidence.numerics.logs import log_sum, normalised
from gpevidence.numerics.threads import threads_for

_TOLERANCE, _LARGE_ERROR = 0.2, 0.5
_FIRST_DRAWS, _MOST_DRAWS, _CHECKED_DRAWS = 128, 768, 2
# Effort is counted in rows² × base kernels, and not in seconds, so that the seed decides it all.
_MOST_WORK, _WORK_OF_A_STEP = 6e8, 60
_MOST_STARTS, _MOST_CLIMBS, _STEPS = 32, 8, 15
# In nats. A peak this far below the highest adds nothing.
_NEGLIGIBLE = 7.0
_PASSED = "its checks passed, on all the peaks that the kernel search led to"
_HURRIED = "the time ran out, so this is Laplace's estimate, with a guess for its error"


class Finalist(Evidence):
    """An `Evidence` for which the kernels that were `tried` take the place of a survey."""

    _integrand: GPIntegrand

    def __init__(
        self, arena: Arena, tried: Sequence[Candidate], seed: int, candidate: Candidate
    ) -> None:
        rng, self._seed = np.random.default_rng(seed), seed
        self._integrand = integrand = arena.integrand(candidate.design)
        self.model, self.kind = integrand._model, integrand._model.kind
        target, outcome = Posterior(integrand, arena.clock), _by_laplace(candidate, rng)
        if target.size:
            with np.errstate(all="ignore"), threads_for(integrand.rows), suppress(OutOfTime):
                peaks = _proposal(self._peaks(target, candidate, _starts(arena, candidate, tried)))
                outcome = self._sampled(target, peaks, candidate, rng)
        estimate, self._outcome, self.method = outcome.estimate, outcome, outcome.method
        self.log_evidence, self.error = estimate.log_evidence, estimate.error
        self.calls, self.failures = target.calls + integrand.own_calls, target.failures
        self.details, self.default_priors = dict(estimate.details), integrand.defaults()
        self.reliable = not estimate.doubt
        self.reason = estimate.doubt or (_PASSED if target.size else "it is exact")

    def _peaks(self, target: Posterior, own: Candidate, designs: Iterator[Design]) -> list[Peak]:
        starts = points_of(self._integrand, list(islice(designs, _MOST_STARTS)))
        peaks, ends = [own.peak], list[Descent]()
        for start in starts:
            if len(ends) == _MOST_CLIMBS:
                break
            if min(peak.squared_distances(start[None])[0] for peak in peaks) > 4 * target.size:
                end = Descent(start).run(target, 0.05, exact=False, most_steps=_STEPS, known=ends)
                if end.energy < np.inf:
                    ends.append(end)
                    if min(p.squared_distances(end.last_seen[None])[0] for p in peaks) > 4:
                        peaks.append(peak_of(end))
        return peaks

    def _sampled(
        self, target: Posterior, peaks: Mixture, own: Candidate, rng: np.random.Generator
    ) -> Outcome:
        integrand = self._integrand
        batch = draw_batch(target, Proposal(peaks, Skew.none(target.size)), _FIRST_DRAWS, rng)
        budget = self._budget(own.design)
        # With fewer draws than the most, the proposal has no room to adapt.
        wanted = _TOLERANCE if budget == _MOST_DRAWS else _LARGE_ERROR
        if batch.estimate.doubt or not batch.estimate.error < wanted:
            target.fewest_draws = 2 * _FIRST_DRAWS
            batch = importance(target, peaks, _TOLERANCE, rng, budget)
        estimate = batch.estimate
        if not np.isfinite(estimate.log_evidence + estimate.error):
            return _by_laplace(own, rng, "sampling failed, so this is Laplace's estimate")
        some = integrand.space.values(estimate.sample.equalised(_CHECKED_DRAWS, rng).points)
        doubt = (
            estimate.doubt
            or "the error is still large" * (estimate.error > _LARGE_ERROR)
            or integrand.doubt(some, estimate.log_evidence + np.log(_TOLERANCE / 2))
        )
        return Outcome("importance", estimate._replace(doubt=doubt), peaks)

    def _budget(self, design: Design) -> int:
        """The draws that it can afford."""
        rows, structure = self._integrand.rows, self._integrand._structure
        work = rows * len(design.pieces)
        if structure.solver.linear:
            states = structure.kernel_at(design.vector(self._integrand._model)).state_size()
            work = min(work, _WORK_OF_A_STEP + states**2 // 3)
        return min(int(_MOST_WORK / (1 + rows * work)), _MOST_DRAWS)

    @cached_property
    def prior_sensitivity(self) -> float:
        """From the draws at hand, weighed again. The mean's prior is felt at the best of them."""
        (points, log_weights, _), silent = self._outcome.estimate.sample, Progress("", False)
        with np.errstate(all="ignore"), threads_for(self._integrand.rows):
            old = Posterior(self._integrand, silent)
            new = Posterior(self.model._integrand(widen=True), silent)
            ratios = np.nan_to_num(new.log_prior(points) - old.log_prior(points), nan=0.0)
            best = points[[log_weights.argmax()]]
            level = new.log_densities(best)[1, 0] - old.log_densities(best)[1, 0]
        return float(log_sum(log_weights + ratios) - log_sum(log_weights) + np.nan_to_num(level))


def _starts(arena: Arena, own: Candidate, tried: Sequence[Candidate]) -> Iterator[Design]:
    """Its terms in each other's places, its cycles at y's main periods, and others' values."""
    design = own.design
    yield from design.recast(design)
    for place, term in enumerate(design.terms):
        if (first := term.pieces[0]).is_cycle:
            for period in arena.study.periods(first.columns[0])[:2]:
                yield design.replaced(place, term.replaced(0, first.at(period=period)))
    for other in tried:
        yield from design.recast(other.design)


def _proposal(peaks: list[Peak]) -> Mixture:
    """Light peaks get more than their share, which may be wrong."""
    masses = np.array([peak.log_mass for peak in peaks])
    kept = masses > masses.max() - _NEGLIGIBLE
    centres, _, roots = (np.array(each)[kept] for each in zip(*peaks, strict=True))
    return Mixture(normalised(0.7 * masses[kept]), centres, 1.1 * roots)


def _by_laplace(candidate: Candidate, rng: np.random.Generator, doubt: str = _HURRIED) -> Outcome:
    centre, _, root = candidate.peak
    points = centre + rng.standard_normal((1000, len(centre))) @ root.T
    sample = Sample(points, np.zeros(len(points)), np.full(len(points), np.nan))
    error, exact = 0.5 * float(np.sqrt(len(centre))), not len(centre)
    estimate = Estimate(candidate.log_evidence, error, sample, "" if exact else doubt)
    return Outcome("closed form" if exact else "laplace", estimate, None)
