"""Each method of estimating the evidence, and the default that escalates from one to the next."""

from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference import from_draws, smc, tempering
from gpevidence.inference.estimate import Estimate, Sample
from gpevidence.inference.importance import Batch, importance
from gpevidence.inference.mixture import Apart, Mixture, fit_mixture
from gpevidence.inference.moves import Chains
from gpevidence.inference.peaks import Landscape, hilltops, laplace
from gpevidence.inference.target import Target
from gpevidence.numerics.logs import log_mean, log_sum, normalised

METHODS = (
    "auto",
    "laplace",
    "importance",
    "smc",
    "stepping-stone",
    "thermodynamic",
    "bridge",
    "harmonic-mean",
)
_BY_IMPORTANCE = ("auto", "importance")
_ESCALATIONS = 3
_POSTERIOR_DRAWS, _DRAWS_REWEIGHED = 3000, 16
_ROUGHLY = 0.1
_RUGGED = "the posterior has more peaks than a search from the prior could climb"


class Options(NamedTuple):
    """As in `Model.evidence`. `draws` are the user's, as points in the order drawn."""

    tolerance: float
    max_calls: int
    stones: int = 50
    length: int = 5000
    chains: int = 1
    delta: float = 0.01
    draws: Array | None = None


class Outcome(NamedTuple):
    """The method that gave the answer in the end, the answer, and a proposal at the peaks."""

    method: str
    estimate: Estimate
    peaks: Mixture | None
    apart: tuple[Apart, ...] = ()


def estimate_evidence(
    target: Target, method: str, options: Options, rng: np.random.Generator
) -> Outcome:
    if method == "harmonic-mean" and options.draws is not None:
        return Outcome(method, _harmonic(_given(target, options.draws), options, rng), None)
    landscape = Landscape(target)
    target.describe("finding peaks")
    landscape.climb(target.hints(rng))
    landscape.survey(rng)
    if method in _BY_IMPORTANCE:
        landscape.set_apart(rng)
    if landscape.rugged or not landscape.peaks:
        landscape.survey(rng, effort=2 if landscape.peaks else 8)
    if not landscape.peaks:
        raise NumericalError(
            "The likelihood is zero at every draw from the prior. Narrow the priors."
        )
    target.describe(method)
    method, estimate = _estimate(target, landscape, method, options, rng)
    return Outcome(method, estimate, landscape.proposal(), landscape.apart)


def reweighed(outcome: Outcome, old: Target, new: Target, rng: np.random.Generator) -> float:
    """How far the log evidence moves under other priors, which share the old ones' coordinates.

    The draws at hand serve, unless a few of them would take up the change in weight.
    """
    sample, before = outcome.estimate.sample, outcome.estimate.log_evidence
    ratios = np.nan_to_num(new.log_prior(sample.points) - old.log_prior(sample.points))
    moved = sample._replace(log_weights=sample.log_weights + ratios)
    error = np.linalg.norm(normalised(moved.log_weights) - normalised(sample.log_weights))
    if error < max(_ROUGHLY / 2, min(outcome.estimate.error, 2 * _ROUGHLY)):
        # The prior of whatever is integrated out is felt in the likelihood, much alike everywhere.
        some = moved.spread_out(_DRAWS_REWEIGHED, rng)
        level = log_mean(new.log_densities(some)[1] - old.log_densities(some)[1])
        if np.isfinite(level):
            return float(log_sum(moved.log_weights) - log_sum(sample.log_weights) + level)
    proposal = fit_mixture(sample.points, sample.log_weights, rng, outcome.peaks)

    def roughly(target: Target) -> float:
        batch = importance(target, proposal, _ROUGHLY, rng, 16 * new.fewest_draws, outcome.apart)
        return batch.estimate.log_evidence

    if outcome.estimate.doubt or outcome.estimate.error > _ROUGHLY:
        before = roughly(old)
    return roughly(new) - before


def _estimate(
    target: Target, landscape: Landscape, method: str, options: Options, rng: np.random.Generator
) -> tuple[str, Estimate]:
    if landscape.apart:  # tempering from the prior would seldom find the terms that are needed
        method = "importance"
    if method == "auto":
        return automatic(target, landscape, options, rng)
    if method == "laplace":
        return method, laplace(target, landscape, rng)
    if method == "harmonic-mean":
        return method, _harmonic(_posterior_draws(target, landscape, options, rng)[0], options, rng)

    peaks, tolerance = landscape.proposal(), options.tolerance
    if method == "importance":
        found = importance(
            target, peaks, tolerance, rng, options.max_calls, landscape.apart
        ).estimate
        doubt = _RUGGED if landscape.rugged else ""
    elif method == "bridge":
        sample, doubt = _posterior_draws(target, landscape, options, rng)
        found = from_draws.bridge(target, sample, peaks, rng)
    else:
        # Chains alone seldom enter a narrow neck, so they also jump by a proposal fitted to it.
        pilot = importance(target, peaks, _ROUGHLY, rng, options.max_calls // 4)
        found = _tempered(
            target, pilot.proposal.symmetric.joined(peaks, 0.25), method, options, rng
        )
        doubt = landscape.unreached(found)
        if _outweighs(pilot.estimate, found):
            doubt = doubt or "sampling at the peaks found mass that tempering missed"
    return method, found._replace(doubt=found.doubt or landscape.missed(found) or doubt)


def _outweighs(one: Estimate, other: Estimate) -> bool:
    """No sampler can overstate the evidence by much, so the clearly higher is nearer the truth."""
    return bool(one.log_evidence - other.log_evidence > 3.5 * np.hypot(one.error, other.error))


def _tempered(
    target: Target, peaks: Mixture, method: str, options: Options, rng: np.random.Generator
) -> Estimate:
    if method == "smc":
        route = smc.explore(target, rng, peaks)
        return smc.replicate(target, route, options.tolerance, rng, options.max_calls)
    exponent, read = {
        "stepping-stone": (1 / 0.3, tempering.stepping_stone),
        "thermodynamic": (5.0, tempering.thermodynamic),
    }[method]
    powers = np.linspace(0, 1, options.stones + 1) ** exponent
    return read(tempering.temper(target, powers, peaks, options.length, options.chains, rng))


def automatic(
    target: Target, landscape: Landscape, options: Options, rng: np.random.Generator
) -> tuple[str, Estimate]:
    """Importance sampling from the peaks. If that or the survey leaves doubt, tempering.

    Each tempering run first tests the last estimate for missed mass, and then improves the next.
    """
    tolerance, budget = options.tolerance, options.max_calls
    # Tempering costs dozens of batches, so a small budget is better spent without it.
    first = max(budget // 8, min(budget, 32 * target.fewest_draws))
    batch = importance(target, landscape.proposal(), tolerance, rng, first)
    doubt, finished = _doubt(batch, landscape), batch.estimate.error <= tolerance
    if not doubt and not landscape.rugged and (finished or first > budget / 2):
        return "importance", batch.estimate

    for level in range(_ESCALATIONS):
        target.describe(f"tempering from the prior, round {level + 1}")
        if landscape.rugged and level:
            landscape.survey(rng, effort=2 ** (level + 1))
        route = smc.explore(target, rng, landscape.proposal(), effort=2**level)
        points = route.sample.points
        heights = target.log_prior(points) + route.sample.log_likelihoods
        landscape.climb(points[hilltops(points, heights)[: target.survey_climbs]])
        doubt = _doubt(batch, landscape) or _missed(batch, route, target)
        if not doubt and batch.estimate.error <= tolerance:
            return "importance", batch.estimate
        if target.calls > budget / 2 or level == _ESCALATIONS - 1:
            break
        proposal = batch.proposal.symmetric.joined(route.legs[-1].proposal, 0.5)
        batch = importance(target, proposal, tolerance, rng, (budget - target.calls) // 4)
    if not doubt or route.least_calls > budget:
        return "importance", batch.estimate._replace(doubt=doubt)

    unresolved, found = doubt, smc.replicate(target, route, tolerance, rng, budget - target.calls)
    doubt = found.doubt or landscape.missed(found) or landscape.unreached(found)
    if _outweighs(batch.estimate, found) or (doubt and batch.estimate.error < found.error / 3):
        return "importance", batch.estimate._replace(doubt=unresolved)
    return "smc", found._replace(doubt=doubt)


def _doubt(batch: Batch, landscape: Landscape) -> str:
    return batch.estimate.doubt or landscape.missed(batch.estimate)


def _missed(batch: Batch, route: smc.Route, target: Target) -> str:
    """Whether tempered particles lie where the importance sample was too thin to have gone."""
    points, _, log_likelihoods = route.sample
    log_priors, estimate = target.log_prior(points), batch.estimate
    log_weights = log_priors + log_likelihoods - batch.proposal.log_density(points, log_priors)
    unseen = np.mean(log_weights > estimate.log_evidence + np.log(batch.size * estimate.error))
    if unseen > max(estimate.error, 2 / len(points)):
        return "tempering from the prior found mass that importance sampling missed"
    return ""


def _harmonic(sample: Sample, options: Options, rng: np.random.Generator) -> Estimate:
    value, error = from_draws.harmonic_mean(sample.log_likelihoods, options.delta, rng)
    doubt = "the harmonic mean hardly feels the prior, and overstates Z by far more than its error"
    return Estimate(value, error, sample, doubt)


def _given(target: Target, points: Array) -> Sample:
    sample = Chains(target, points).sample()
    if impossible := np.count_nonzero(sample.log_likelihoods == -np.inf):
        raise ValueError(f"draws has {impossible} points where the posterior is zero. Check them.")
    return sample


def _posterior_draws(
    target: Target, landscape: Landscape, options: Options, rng: np.random.Generator
) -> tuple[Sample, str]:
    """The user's draws or, made distinct and independent by MCMC, ours; and any doubt of them."""
    if options.draws is not None:
        return _given(target, options.draws), _RUGGED if landscape.rugged else ""
    _, found = automatic(target, landscape, options, rng)
    proposal = fit_mixture(found.sample.points, found.sample.log_weights, rng, landscape.proposal())
    chains = Chains(
        target, found.sample.equalised(max(_POSTERIOR_DRAWS, 200 * target.size), rng).points
    )
    renewed = 0.0
    for _ in range(12):
        if (renewed := renewed + chains.sweep(1.0, proposal, rng)) > 3.5:
            break
    return chains.sample(), found.doubt
