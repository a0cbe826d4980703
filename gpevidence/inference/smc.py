"""Sequential Monte Carlo: particles carried from the prior to the posterior by tempering.

A pilot run chooses the powers and fits the proposals. Replicates then follow that route with
nothing adapted, so that their estimates are unbiased and their spread is an honest error.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.estimate import Estimate, Sample, pooled
from gpevidence.inference.mixture import Mixture, fit_mixture, resample
from gpevidence.inference.moves import Chains
from gpevidence.inference.target import Target
from gpevidence.numerics.logs import log_mean, normalised

_KEPT_SHARE = 0.6
_REPLICATES, _GROUPS = 16, 4
_MOST_SPREAD, _FEWEST_PARTICLES = 0.25, 128


class Leg(NamedTuple):
    """A rise to `power`, and the pilot's particles before it."""

    before: Sample
    power: float
    proposal: Mixture
    sweeps: int


class Route(NamedTuple):
    """The pilot's path, its rough estimate of log Z, and its particles at the end."""

    legs: list[Leg]
    log_evidence: float
    sample: Sample

    @property
    def least_calls(self) -> int:
        """What following it costs at the least."""
        return _FEWEST_PARTICLES * _REPLICATES * (1 + 2 * sum(leg.sweeps for leg in self.legs))

    def at(self, power: float) -> Sample:
        """Weighted particles from the prior times this power of the likelihood."""
        powers = [0.0, *(leg.power for leg in self.legs)]
        index = int(np.searchsorted(powers, power, side="right")) - 1
        sample = [*(leg.before for leg in self.legs), self.sample][index]
        rise = power - powers[index]
        return sample._replace(log_weights=rise * sample.log_likelihoods) if rise else sample


def explore(target: Target, rng: np.random.Generator, peaks: Mixture, effort: int = 1) -> Route:
    """The pilot run. Some of its proposals go to the peaks that are already known."""
    count = effort * max(target.fewest_draws, 4 * target.size**2, 50 * target.size)
    chains = Chains.from_prior(target, count, rng)
    power, log_evidence, legs, fitted = 0.0, 0.0, [], None
    while power < 1:
        rise = _next_rise(chains.log_likelihoods, 1 - power)
        power = 1.0 if rise == 1 - power else power + rise
        log_weights = rise * chains.log_likelihoods
        log_evidence += float(log_mean(log_weights))
        fitted = fit_mixture(chains.points, log_weights, rng, fitted, most=12)
        proposal = fitted.joined(peaks, 0.15)
        before = chains.sample()
        chains.select(resample(normalised(log_weights), count, rng))
        sweeps, renewed = 0, 0.0
        while renewed < 1.2 and sweeps < 8 + target.size:
            renewed += chains.sweep(power, proposal, rng)
            sweeps += 1
        legs.append(Leg(before, power, proposal, sweeps))
    return Route(legs, log_evidence, chains.sample())


def _next_rise(log_likelihoods: Array, most: float) -> float:
    """The rise in power that leaves the particles their share of effective size."""
    alive = log_likelihoods[log_likelihoods > -np.inf]

    def keeps_enough(rise: float) -> bool:
        return bool(np.sum(normalised(rise * alive) ** 2) * len(alive) * _KEPT_SHARE <= 1)

    if keeps_enough(most):
        return most
    low, high = -700.0, np.log(most)
    for _ in range(18):
        middle = (low + high) / 2
        low, high = (middle, high) if keeps_enough(np.exp(middle)) else (low, middle)
    return float(np.exp(low))


def _follow(
    route: Route, count: int, target: Target, rng: np.random.Generator
) -> tuple[Array, Sample]:
    """Several replicates side by side, each of `count` particles."""
    islands = _REPLICATES // _GROUPS
    chains, power, estimates = (
        Chains.from_prior(target, islands * count, rng),
        0.0,
        np.zeros(islands),
    )
    for leg in route.legs:
        log_weights = ((leg.power - power) * chains.log_likelihoods).reshape(islands, count)
        estimates += log_mean(log_weights, axis=1)
        log_weights[estimates == -np.inf] = 0
        picks = [i * count + resample(normalised(w), count, rng) for i, w in enumerate(log_weights)]
        chains.select(np.concatenate(picks))
        for _ in range(leg.sweeps):
            chains.sweep(leg.power, leg.proposal, rng)
        power = leg.power
    return estimates, chains.sample()._replace(log_weights=np.repeat(estimates, count))


def replicate(
    target: Target, route: Route, tolerance: float, rng: np.random.Generator, budget: int
) -> Estimate:
    """Follow the route with as many particles as the tolerance needs and the budget allows."""
    count, per_particle = _FEWEST_PARTICLES, route.least_calls // _FEWEST_PARTICLES
    while True:
        results = target.map(partial(_follow, route, count), rng.spawn(_GROUPS))
        value, error = pooled(np.concatenate([estimates for estimates, _ in results]))
        budget -= per_particle * count
        more = int(min(1.3 * count * min(error / tolerance, 100) ** 2, budget / per_particle))
        if error <= tolerance or more < 1.3 * count:
            break
        count = more
    sample = Sample(*map(np.concatenate, zip(*(sample for _, sample in results), strict=True)))
    doubt = "independent runs of the sampler disagree" if error > _MOST_SPREAD else ""
    return Estimate(
        value, error, sample, doubt, {"powers": np.array([leg.power for leg in route.legs])}
    )
