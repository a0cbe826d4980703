"""A finalist's evidence, by importance sampling from the peak that the search found."""

from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, permutations, product

import numpy as np

from gpevidence.gp.integrand import GPIntegrand
from gpevidence.gp.observations import Observations
from gpevidence.gp.search.candidate import Candidate, integrand_of
from gpevidence.gp.search.clock import Clock, OutOfTime
from gpevidence.gp.search.study import Study
from gpevidence.inference.estimate import Estimate, Sample
from gpevidence.inference.evidence import Outcome
from gpevidence.inference.importance import Proposal, draw_batch, importance
from gpevidence.inference.mixture import Mixture
from gpevidence.inference.peaks import Landscape
from gpevidence.inference.progress import Progress
from gpevidence.inference.skew import Skew
from gpevidence.model import Evidence
from gpevidence.model.posterior import Posterior
from gpevidence.numerics.logs import log_sum
from gpevidence.numerics.threads import threads_for

_TOLERANCE, _LARGE_ERROR = 0.2, 0.5
_FEWEST_DRAWS, _SURVEY_DRAWS, _SURVEY_CLIMBS = 128, 64, 8
# Effort is counted in rows² × base kernels, and not in seconds, so that the seed decides it all.
_WORK, _WORK_OF_A_CALL, _CALLS_A_VALUE, _CALLS_FOR_A_SURVEY = 3e8, 1e5, 300, 100
_MOST_ORDERS, _CHECKED_DRAWS = 6, 4
_UNSURVEYED = "only the search's own peak was integrated, and others may add to it"
_HURRIED = "the time ran out, so this is Laplace's estimate, with a guess for its error"


class Finalist(Evidence):
    """An `Evidence` for a fixed, small effort. Its model's `evidence()` spares none."""

    _integrand: GPIntegrand

    def __init__(
        self, study: Study, data: Observations, clock: Clock, seed: int, candidate: Candidate
    ) -> None:
        rng, model = np.random.default_rng(seed), study.model(candidate.design, data)
        self.model, self.kind = model, model.kind
        self._integrand = integrand = integrand_of(model)
        integrand.fewest_draws = _FEWEST_DRAWS
        integrand.survey_draws = _SURVEY_DRAWS if integrand.space.size > 1 else _SURVEY_DRAWS // 4
        integrand.survey_climbs = _SURVEY_CLIMBS
        target, outcome = Posterior(integrand, clock), _by_laplace(candidate, rng)
        with np.errstate(all="ignore"), threads_for(integrand.rows), suppress(OutOfTime):
            outcome = self._sampled(target, candidate, rng) if target.size else outcome
        estimate = outcome.estimate
        self._outcome, self._seed, self.method = outcome, seed, outcome.method
        self.log_evidence, self.error = estimate.log_evidence, estimate.error
        self.calls, self.failures = target.calls + integrand.own_calls, target.failures
        self.details, self.default_priors = dict(estimate.details), integrand.defaults()
        self.reliable = not estimate.doubt
        passed = "its checks passed, and a short search from the prior found no missed mass"
        self.reason = estimate.doubt or (passed if target.size else "it is exact")
        _ = self.prior_sensitivity

    def _sampled(self, target: Posterior, found: Candidate, rng: np.random.Generator) -> Outcome:
        integrand, landscape = self._integrand, Landscape(target)
        model, work = integrand._model, integrand.rows**2 * len(found.design.pieces)
        if integrand._structure.solver.linear:
            states = model._structure.kernel_at(found.design.vector(model)).state_size()
            work = integrand.rows * (8 + states**2 // 8)
        calls = min(int(_WORK / (_WORK_OF_A_CALL + work)), _CALLS_A_VALUE * target.size)
        peaks, doubt = _in_every_order(integrand, found), _UNSURVEYED
        if calls > _CALLS_FOR_A_SURVEY * target.size**1.5:
            landscape.climb(peaks.centres)
            landscape.survey(rng)
            if landscape.peaks:
                peaks = landscape.proposal()
                doubt = "the posterior has more peaks than were climbed" * landscape.rugged
        if calls < 4 * _FEWEST_DRAWS:
            batch = draw_batch(target, Proposal(peaks, Skew.none(target.size)), _FEWEST_DRAWS, rng)
        else:
            batch = importance(target, peaks, _TOLERANCE, rng, calls)
        estimate = batch.estimate
        if not np.isfinite(estimate.log_evidence + estimate.error):
            return _by_laplace(found, rng, "sampling failed, so this is Laplace's estimate")
        some = integrand.space.values(estimate.sample.equalised(_CHECKED_DRAWS, rng).points)
        doubt = (
            estimate.doubt
            or doubt
            or landscape.missed(estimate)
            or "the error is still large" * (estimate.error > _LARGE_ERROR)
            or integrand.doubt(some, estimate.log_evidence + np.log(_TOLERANCE / 2))
        )
        return Outcome("importance", estimate._replace(doubt=doubt), peaks)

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


def _by_laplace(candidate: Candidate, rng: np.random.Generator, doubt: str = _HURRIED) -> Outcome:
    centre, _, root = candidate.peak
    points = centre + rng.standard_normal((1000, len(centre))) @ root.T
    sample = Sample(points, np.zeros(len(points)), np.full(len(points), np.nan))
    error, exact = 0.5 * float(np.sqrt(len(centre))), not len(centre)
    estimate = Estimate(candidate.log_evidence, error, sample, "" if exact else doubt)
    return Outcome("closed form" if exact else "laplace", estimate, None)


def _in_every_order(integrand: GPIntegrand, candidate: Candidate) -> Mixture:
    """Terms of one form can change places, and each order is a peak of its own."""
    terms, (centre, _, root) = candidate.design.terms, candidate.peak
    forms = [term.form for term in terms]
    groups = [[i for i, form in enumerate(forms) if form == own] for own in dict.fromkeys(forms)]
    binding, layout = integrand._model._binding, integrand.layout
    labels = [binding.label(node) for node in binding.kernel.walk() if node.parameter_names]
    owners = np.repeat(np.arange(len(terms)), [len(term.pieces) for term in terms])
    owner = np.full(layout.size, -1)
    for slot in layout.slots:
        if terms and (stem := slot.name.partition(".")[0]) in labels:
            owner[slot.where] = owners[labels.index(stem)]
    owner, centres, roots = owner[integrand.entries], [], []
    for orders in islice(product(*map(permutations, groups)), _MOST_ORDERS):
        taken = np.arange(len(centre))
        for place, other in zip(chain(*groups), chain(*orders), strict=True):
            taken[owner == place] = np.flatnonzero(owner == other)
        centres.append(centre[taken])
        roots.append(1.1 * np.linalg.qr(root[taken].T)[1].T)
    lower = np.array(roots)
    lower *= np.sign(lower.diagonal(axis1=1, axis2=2))[:, None]
    return Mixture(np.ones(len(centres)), np.array(centres), lower)
