"""One candidate, taken to the peak of its posterior, and Laplace's estimate of its evidence."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.gp.integrand import GPIntegrand
from gpevidence.gp.observations import Observations
from gpevidence.gp.search.clock import Clock, OutOfTime
from gpevidence.gp.search.design import Design
from gpevidence.gp.search.study import Study
from gpevidence.inference.descent import Descent
from gpevidence.inference.peaks import Peak, normal_root
from gpevidence.model.posterior import Posterior
from gpevidence.numerics.threads import threads_for

_TOLERANCE = 0.05
# In deviations of the prior. Only a start on an edge of it lies further out.
_FARTHEST = 15.0


class Candidate(NamedTuple):
    """A design at its peak, or on the way there, in the coordinates of its default priors."""

    design: Design
    peak: Peak
    converged: bool

    @property
    def log_evidence(self) -> float:
        return self.peak.log_mass


class Arena(NamedTuple):
    """The rows on which designs compete, and the time that they have."""

    study: Study
    data: Observations
    clock: Clock

    def integrand(self, design: Design) -> GPIntegrand:
        model = self.study.model(design, self.data)
        with np.errstate(all="ignore"):
            integrand = GPIntegrand(model, widen=False)
        integrand.chunk = 4 if integrand.rows > 250 else 32  # the clock is read between chunks
        return integrand

    def climb(self, steps: int, starts: Sequence[Design]) -> Candidate | None:
        """From the best of these starts, which are of one form. None if it fails or is late."""
        if self.clock.left < 0:
            return None
        integrand = self.integrand(starts[0])
        target = Posterior(integrand, self.clock)
        rationed = Posterior(integrand, self.clock.rationed(steps))
        with np.errstate(all="ignore"), threads_for(integrand.rows):
            points = points_of(integrand, starts)
            descent = Descent(points[0])
            with suppress(OutOfTime, NumericalError):
                if not target.size:
                    height = float(target.log_densities(points[:1]).sum())
                    return Candidate(starts[0], Peak(points[0], height, np.eye(0)), True)
                if len(points) > 1:
                    descent = Descent(points[target.log_densities(points).sum(axis=0).argmax()])
                descent.run(rationed, _TOLERANCE, exact=False)
            if descent.energy == np.inf:
                return None
            values = integrand.full(integrand.space.values(descent.last_seen[None]))
            stated = integrand._structure.turned(values, to_centre=False)[0]
            design = starts[0].at(integrand._model, stated)
        return Candidate(design, peak_of(descent), descent.converged)


def points_of(integrand: GPIntegrand, designs: Sequence[Design]) -> Array:
    vectors = np.array([design.vector(integrand._model) for design in designs])
    return integrand.space.points(integrand.sampled(vectors)).clip(-_FARTHEST, _FARTHEST)


def peak_of(descent: Descent) -> Peak:
    return Peak(descent.last_seen, -descent.energy, normal_root(descent.curvature))
