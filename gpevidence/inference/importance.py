"""Adaptive importance sampling with randomised quasi-Monte Carlo."""

from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.estimate import Estimate, Sample, pareto_k, pooled
from gpevidence.inference.mixture import Apart, Mixture, fit_mixture, not_apart, resample
from gpevidence.inference.peaks import sobol
from gpevidence.inference.skew import Skew
from gpevidence.inference.target import Target
from gpevidence.numerics.logs import log_mean, log_sum, normalised

_REPLICATES = 16
# This share of the draws comes from the prior, which bounds the weights on a plateau.
_DEFENCE = 1 / 32
_MOST_PARETO_K = 0.7
# The Pareto fit mistakes a few mildly raised weights for a heavy tail. When the effective size is
# this share of the draws, no weight is large enough to matter.
_HARMLESS_EFFICIENCY = 0.35
_FEWEST_EFFECTIVE = 250
_FAR_FROM_NORMAL = 0.03
_POINTS_FOR_SKEW = 1000


class Proposal(NamedTuple):
    """A mixture in evened coordinates, others for those `apart`, and a few draws from the prior."""

    mixture: Mixture
    skew: Skew
    apart: tuple[Apart, ...] = ()

    def log_density(self, points: Array, log_priors: Array) -> Array:
        even, slopes = self.skew.even(points[:, not_apart(points.shape[1], self.apart)])
        own = self.mixture.log_density(even) + np.log(slopes).sum(axis=1)
        own += sum(mixture.log_density(points[:, where]) for where, mixture in self.apart)
        return np.logaddexp(np.log1p(-_DEFENCE) + own, np.log(_DEFENCE) + log_priors)

    def from_uniform(self, cube: Array) -> Array:
        """Each mixture takes two numbers, and one for each of its coordinates."""
        size = cube.shape[1] - 2 * (1 + len(self.apart))
        points, together = np.empty((len(cube), size)), not_apart(size, self.apart)
        for where, mixture in (Apart(together, self.mixture), *self.apart):
            own, cube = np.hsplit(cube, [len(where) + 2])
            points[:, where] = mixture.from_uniform(own)
        points[:, together] = self.skew.uneven(points[:, together])
        return points

    @property
    def symmetric(self) -> Mixture:
        """Much the same as its `mixture`, in the target's own coordinates."""
        return self.skew.unevened(self.mixture)


class Batch(NamedTuple):
    """Draws from one proposal, and the estimate that they give."""

    estimate: Estimate
    proposal: Proposal
    log_priors: Array

    @property
    def size(self) -> int:
        return len(self.log_priors)

    @property
    def efficiency(self) -> float:
        return self.estimate.sample.effective_size / self.size


def draw_batch(target: Target, proposal: Proposal, size: int, rng: np.random.Generator) -> Batch:
    width = target.size + 2 * (1 + len(proposal.apart))
    cube = sobol(size // _REPLICATES, width, _REPLICATES, rng).reshape(size, -1)
    defensive = cube[:, 0] > 1 - _DEFENCE
    cube[:, 0] /= 1 - _DEFENCE
    points = proposal.from_uniform(cube)
    points[defensive] = target.from_uniform(cube[defensive, -target.size :])
    log_priors, log_likelihoods = target.log_densities(points)
    log_weights = log_priors + log_likelihoods - proposal.log_density(points, log_priors)
    value, error = pooled(log_mean(log_weights.reshape(_REPLICATES, -1), axis=1))
    sample = Sample(points, log_weights, log_likelihoods)
    k, doubt = np.inf, "no draw had any weight"
    if value > -np.inf:
        k = pareto_k(log_weights)
        healthy = k < _MOST_PARETO_K or sample.effective_size > _HARMLESS_EFFICIENCY * size
        if sample.effective_size < _HARMLESS_EFFICIENCY * size:
            # Toward k = ½ the weights' variance lies more and more in draws that were not made.
            error *= float(1 + 3 * np.clip(k - 0.35, 0, 0.35))
        doubt = "" if healthy else f"a few importance weights dominate (Pareto k = {k:.2f})"
    return Batch(Estimate(value, error, sample, doubt, {"pareto_k": k}), proposal, log_priors)


def importance(
    target: Target,
    start: Mixture,
    tolerance: float,
    rng: np.random.Generator,
    budget: int,
    apart: tuple[Apart, ...] = (),
) -> Batch:
    """Draw ever larger batches, refitting the proposal to them all, until one meets the tolerance.

    The batch that gives the answer must be as large as the one before it said was needed, or be
    well inside the tolerance: stopping at a small error favours batches that missed large weights.
    """
    size = _power_of_two(max(target.fewest_draws, 24 * target.size))
    batches: list[Batch] = []
    if apart:
        apart = tuple(Apart(where, own.joined(start.marginal(where), 0.1)) for where, own in apart)
        start = start.marginal(not_apart(target.size, apart))
    proposal, needed = Proposal(start, Skew.none(start.centres.shape[1]), apart), 0.0
    while True:
        last = draw_batch(target, proposal, size, rng)
        if apart or (batches and batches[0].efficiency < _FAR_FROM_NORMAL):
            # The proposal has crept out along thin tails, and only as far as the tolerance asked.
            # It is slowest where those join coordinates that it draws apart.
            error = float(np.hypot(last.estimate.error, tolerance / (2 if apart else 5)))
            last = last._replace(estimate=last.estimate._replace(error=error))
        batches.append(last)
        found, spent = last.estimate, sum(batch.size for batch in batches)
        met = not found.doubt and found.error <= tolerance
        ample = found.error < tolerance / 2 and size * last.efficiency > _FEWEST_EFFECTIVE
        ample = ample and (len(batches) == 1 or found.details["pareto_k"] < _MOST_PARETO_K)
        if met and (size >= needed > 0 or (ample and (len(batches) > 1 or last.efficiency > 0.5))):
            return last
        if spent + size > budget or found.log_evidence == -np.inf:
            return last
        if last.efficiency < 0.6 or found.doubt:
            proposal = _refit(batches, rng)
        needed = max(
            size * min(found.error / tolerance, 100) ** 2, _FEWEST_EFFECTIVE / last.efficiency
        )
        improving = len(batches) == 1 or last.efficiency > 2 * batches[-2].efficiency
        if (needed > size or found.doubt) and not improving and spent + 2 * size <= budget:
            size *= 2


def _power_of_two(least: float) -> int:
    return int(2 ** np.ceil(np.log2(least)))


def _refit(batches: list[Batch], rng: np.random.Generator) -> Proposal:
    """To the latest draws, weighted as if they had come from all their proposals together."""
    first, batches = batches[0].proposal.apart, batches[-4:]
    points, _, log_likelihoods = map(
        np.concatenate, zip(*(b.estimate.sample for b in batches), strict=True)
    )
    log_priors = np.concatenate([batch.log_priors for batch in batches])
    each = np.array([np.log(b.size) + b.proposal.log_density(points, log_priors) for b in batches])
    log_weights = log_priors + log_likelihoods - log_sum(each, axis=0)
    # A few huge weights would draw the whole fit onto themselves.
    ceiling = np.sort(log_weights)[-min(10 + 2 * points.shape[1], np.sum(log_weights > -np.inf))]
    log_weights = log_weights.clip(max=ceiling)
    # The error comes from the squared weights, so they draw components to where they are needed.
    blend = normalised(log_weights) + normalised(2 * log_weights)
    # EM drops the peaks that no draw has met, so the first proposal keeps half the say.
    apart = tuple(
        Apart(where, own.joined(fit_mixture(points[:, where], np.log(blend), rng, own), 0.5))
        for where, own in first
    )
    points = points[:, not_apart(points.shape[1], apart)]
    skew = Skew.fitted(points[resample(blend, _POINTS_FOR_SKEW, rng)])
    start = skew.evened(batches[-1].proposal.symmetric)
    return Proposal(fit_mixture(skew.even(points)[0], np.log(blend), rng, start), skew, apart)
