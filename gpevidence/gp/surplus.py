"""A term of the mean that the data hardly need, as a planet too many.

Its posterior is a plateau with a narrow peak at each period that chance favours: too many to climb
with a factorisation at each step. With K held, a point costs only a call of the function.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.functions import Function
from gpevidence.gp.likelihood import MarginalLikelihood
from gpevidence.gp.scan import Scan
from gpevidence.inference.mixture import Apart, Mixture, fit_mixture
from gpevidence.inference.peaks import Peak, around, distinct, normal_root, sobol
from gpevidence.parameters import Slot
from gpevidence.parameters.space import Prior, PriorSpace
from gpevidence.solvers import Factor

# In nats. The peak of a term that gains more than this outweighs all those of chance.
_NEEDED = 30.0
# A scan of fewer draws than this has few peaks to find.
_FEWEST_DRAWS = 2500
_CANDIDATES, _ROUNDS, _CLIMBS = 4096, 4, 64
_STEPS, _DIFFERENCE = 6, 1e-7
_PLATEAU_SHARE = 0.4


class Surplus:
    """The `terms` that gain little at the best fit."""

    def __init__(self, likelihood: MarginalLikelihood[Factor], best: Array) -> None:
        self._likelihood, self._best = likelihood, best
        self._solution = solution = likelihood.solve(best)
        self._spare = np.zeros((len(solution.columns), 0))
        if likelihood.solved.any():
            self._spare = solution.factor.solve(likelihood.trend.H) @ solution.root()
        self.terms, self._shapes = list[Function](), list[Array]()
        for function in likelihood.structure.functions:
            shape = function.at(likelihood.raw, len(solution.columns), best)
            if _free(function) and shape @ self._weighed(shape[:, None])[:, 0] / 2 < _NEEDED:
                self.terms.append(function)
                self._shapes.append(shape)

    def _weighed(self, B: Array) -> Array:
        """K⁻¹B, less what the linear mean can take up."""
        return self._solution.factor.solve(B) - self._spare @ (self._spare.T @ B)

    def proposals(self, rng: np.random.Generator) -> Iterator[Apart]:
        """For those with many peaks, as entries of the values."""
        left = self._solution.residual[:, 0] + sum(self._shapes)
        for function, shape in zip(self.terms, self._shapes, strict=True):
            if any(slot.ties or slot.guide.simplex for slot in _free(function)):
                continue
            term = _Term(function, self._likelihood.raw, left - shape, self._weighed, self._best)
            if proposal := term.proposal(rng):
                yield Apart(term.entries, proposal)


def _free(function: Function) -> list[Slot]:
    own = (slot for slot in function.slots.values() if not slot.parameter.fixed)
    return sorted(own, key=lambda slot: slot.where.start)


class _Term(Scan):
    """In the coordinates that its priors have in the whole posterior."""

    @cached_property
    def entries(self) -> Array:
        return np.hstack([slot.entries.ravel() for slot in _free(self._function)])

    @cached_property
    def space(self) -> PriorSpace:
        return PriorSpace(list(map(Prior.of, _free(self._function))))

    def proposal(self, rng: np.random.Generator) -> Mixture | None:
        """Draws from the prior show where the plateau is, and draws from that find the peaks."""
        if (count := self._draws_needed(rng)) < _FEWEST_DRAWS:
            return None
        size = 2 ** int(np.log2(count))
        points = self.space.from_uniform(sobol(size, self.space.size, 1, rng)[0])
        gains = self._gains(points)
        # K would give way to a term that the data dislike, so the plateau is wider than it seems.
        plateau = fit_mixture(points, 0.5 * gains.clip(max=np.quantile(gains, 0.99)), rng, most=6)
        more = plateau.from_uniform(sobol(2 * size, self.space.size + 2, 1, rng)[0])
        points, gains = np.vstack([points, more]), np.r_[gains, self._gains(more)]
        points = points[np.argsort(-gains)[:_CANDIDATES]]
        heights, proposal, peaks = self._heights(points), plateau, list[Peak]()
        for _ in range(_ROUNDS):
            unexplained = np.argsort(proposal.log_density(points) - heights)[:_CLIMBS]
            peaks = distinct([*peaks, *self._climbed(points[unexplained])])
            proposal = around(peaks, 1.2).joined(plateau, _PLATEAU_SHARE)
        return proposal

    def _trials(self, points: Array) -> Array:
        trials = np.tile(self._best, (len(points), 1))
        trials[:, self.entries] = self.space.values(points)
        return trials

    def _gains(self, points: Array) -> Array:
        along, size = self._products(self._trials(points))
        return np.nan_to_num(along - size / 2, nan=-1e300, posinf=-1e300, neginf=-1e300)

    def _heights(self, points: Array) -> Array:
        return self._gains(points) + self.space.log_terms(points)[1].sum(axis=1)

    def _climbed(self, points: Array) -> Iterator[Peak]:
        """Gauss–Newton steps from all the points at once, taking the prior as N(0, I)."""
        (count, d), heights = points.shape, self._heights(points)
        offsets, stride = _DIFFERENCE * np.eye(d + 1, d, -1), np.ones((count, 1))
        for _ in range(_STEPS):
            shapes = self._shapes(self._trials((points[:, None] + offsets).reshape(-1, d)))
            f, weighed = (a.reshape(count, d + 1, -1) for a in (shapes, self._solve(shapes.T).T))
            J, weighed_J = ((a[:, 1:] - a[:, :1]) / _DIFFERENCE for a in (f, weighed))
            curvature = J @ weighed_J.mT + np.eye(d)
            gradient = np.vecdot(J, self._pull - weighed[:, :1]) - points
            moved = points + stride * np.linalg.solve(curvature, gradient[..., None])[..., 0]
            higher = (there := self._heights(moved)) > heights
            points[higher], heights[higher] = moved[higher], there[higher]
            stride[~higher] /= 3
        return map(Peak, points, heights, normal_root(curvature))
