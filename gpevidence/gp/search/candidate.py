"""One candidate, taken to the peak of its posterior, and Laplace's estimate of its evidence."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.gp.integrand import GPIntegrand
from gpevidence.gp.model import GP
from gpevidence.gp.observations import Observations
from gpevidence.gp.search.clock import Clock, OutOfTime
from gpevidence.gp.search.design import Design
from gpevidence.gp.search.study import Study
from gpevidence.inference.descent import Descent
from gpevidence.inference.peaks import Peak, _root_of_inverse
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


def integrand_of(model: GP) -> GPIntegrand:
    with np.errstate(all="ignore"):
        integrand = GPIntegrand(model, widen=False)
    integrand.chunk = 4 if integrand.rows > 250 else 32  # the clock is read between chunks
    return integrand


def points_of(integrand: GPIntegrand, designs: Sequence[Design]) -> Array:
    vectors = np.array([design.vector(integrand._model) for design in designs])
    return integrand.space.points(integrand.sampled(vectors)).clip(-_FARTHEST, _FARTHEST)


def climb(
    study: Study, data: Observations, clock: Clock, steps: int, starts: Sequence[Design]
) -> Candidate | None:
    """From the best of these starts, which are of one form. None if it fails, or has no time."""
    if clock.left < 0:
        return None
    model = study.model(starts[0], data)
    integrand = integrand_of(model)
    target = Posterior(integrand, clock)
    with np.errstate(all="ignore"), threads_for(integrand.rows):
        points = points_of(integrand, starts)
        descent = Descent(points[0])
        with suppress(OutOfTime, NumericalError):
            if not target.size:
                height = float(target.log_densities(points[:1]).sum())
                return Candidate(starts[0], Peak(points[0], height, np.eye(0)), True)
            if len(points) > 1:
                descent = Descent(points[target.log_densities(points).sum(axis=0).argmax()])
            descent.run(Posterior(integrand, clock.rationed(steps)), _TOLERANCE, exact=False)
        if descent.energy == np.inf:
            return None
        point = descent.last_seen
        values = integrand.full(integrand.space.values(point[None]))
        design = starts[0].at(model, integrand._structure.turned(values, to_centre=False)[0])
    peak = Peak(point, -descent.energy, _root_of_inverse(descent.curvature))
    return Candidate(design, peak, descent.converged)
