"""Many Metropolis chains, moved together, on the prior times a power of the likelihood."""

from typing import Any, Self

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.estimate import Sample
from gpevidence.inference.mixture import Mixture
from gpevidence.inference.target import Target


class Chains:
    def __init__(self, target: Target, points: Array) -> None:
        self.target, self.points = target, points.copy()
        self.log_priors, self.log_likelihoods = target.log_densities(points)

    @classmethod
    def from_prior(cls, target: Target, count: int, rng: np.random.Generator) -> Self:
        chains = cls(target, target.from_uniform(rng.random((count, target.size))))
        if chains.log_likelihoods.max() == -np.inf:
            raise NumericalError(
                f"The likelihood is zero at all of {count} draws from the prior. Narrow the priors."
            )
        return chains

    def select(self, rows: Array) -> None:
        self.points, self.log_priors = self.points[rows], self.log_priors[rows]
        self.log_likelihoods = self.log_likelihoods[rows]

    def sample(self) -> Sample:
        return Sample(self.points, np.zeros(len(self.points)), self.log_likelihoods)

    def propose(self, points: Array, power: Any, log_ratio: Any, rng: np.random.Generator) -> Array:
        """Accept or refuse new points. `log_ratio` is log q(old) − log q(new)."""
        log_priors, log_likelihoods = self.target.log_densities(points)
        # At power 0 a likelihood of zero counts as any other.
        rise = np.where(power > 0, power * (log_likelihoods - self.log_likelihoods), 0)
        accepted = rise + log_priors - self.log_priors + log_ratio > -rng.standard_exponential(
            len(points)
        )
        np.copyto(self.points, points, where=accepted[:, None])
        np.copyto(self.log_priors, log_priors, where=accepted)
        np.copyto(self.log_likelihoods, log_likelihoods, where=accepted)
        return accepted

    def sweep(self, power: float, proposal: Mixture, rng: np.random.Generator) -> float:
        """A jump to a fresh draw from the proposal, then a random step. Returns the share jumping.

        The steps come in many sizes, for the places that the proposal fits badly.
        """
        count, d = self.points.shape
        fresh = proposal.draw(count, rng)
        ratio = proposal.log_density(self.points) - proposal.log_density(fresh)
        jumped = self.propose(fresh, power, ratio, rng)
        centred = Mixture(proposal.shares, 0 * proposal.centres, proposal.roots)
        steps = centred.draw(count, rng) * (step_sizes(count, d, rng) * np.sqrt(2))
        self.propose(self.points + steps, power, 0.0, rng)
        return float(jumped.mean())


def step_sizes(count: int, d: int, rng: np.random.Generator) -> Array:
    """Multiples of a difference of two draws: the best for a normal target, and smaller ones."""
    return 1.7 / np.sqrt(d) * 30 ** -(rng.random((count, 1)) ** 2)
