"""The peaks of a posterior, and the search from the prior for any that have been missed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.descent import Descent
from gpevidence.inference.estimate import Estimate, Sample
from gpevidence.inference.mixture import Apart, Mixture, not_apart
from gpevidence.inference.target import Target
from gpevidence.numerics.logs import log_sum, normalised

_CLIMB_TOLERANCE = 0.01
_RANDOM_STARTS, _PEAKS_LOOSENED = 4, 8
_FEW_DIMENSIONS = 6
# Peaks this many nats below the highest, and a few more a dimension, cannot hold real mass.
_IRRELEVANT = 12.0
# No posterior is taken to be wider than twice the prior, whose scale is 1.
_LEAST_CURVATURE = 0.25


class Peak(NamedTuple):
    """A local maximum, with the normal distribution that has its height and curvature."""

    centre: Array
    log_height: float
    root: Array

    @property
    def log_mass(self) -> float:
        volume = np.log(self.root.diagonal()).sum() + 0.5 * len(self.centre) * np.log(2 * np.pi)
        return float(self.log_height + volume)

    def squared_distances(self, points: Array) -> Array:
        return np.square(np.linalg.solve(self.root, (points - self.centre).T)).sum(axis=0)


def distinct(peaks: Iterable[Peak]) -> list[Peak]:
    """Climbs that stopped short leave several on one hill, of which the highest is kept."""
    left, kept = sorted(peaks, key=lambda peak: -peak.log_height), []
    while left:
        kept.append(top := left[0])
        distances = top.squared_distances(np.array([peak.centre for peak in left]))
        left = [peak for peak, distance in zip(left, distances, strict=True) if distance > 4]
    return kept


def around(peaks: list[Peak], widening: float = 1.1) -> Mixture:
    """A component on each peak. Light ones get more than their share, which may be wrong."""
    centres, _, roots = map(np.array, zip(*peaks, strict=True))
    masses = np.array([peak.log_mass for peak in peaks])
    shares = 0.7 * normalised(masses) + 0.3 * normalised(0.3 * masses)
    return Mixture(shares, centres, widening * roots)


def _loosened(peak: Peak, term: Array) -> tuple[Array, Array]:
    """Its centre and root, but with some coordinates as free as the prior leaves them."""
    centre, covariance = peak.centre.copy(), 1.3 * peak.root @ peak.root.T
    centre[term] = covariance[term] = covariance[:, term] = 0
    covariance[term, term] = 1
    return centre, np.linalg.cholesky(covariance)


class Landscape:
    """The peaks found so far.

    Attributes:
        rugged: Whether the last survey was still finding new peaks, or left hills unclimbed.
        apart: Proposals for the terms whose peaks the target has found by its own means.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._ends: list[Descent] = []
        self._peaks: dict[int, Peak] = {}
        self.rugged = False
        self.apart: tuple[Apart, ...] = ()

    def climb(self, starts: Array) -> int:
        """Climb from each start, and count the new peaks."""
        before, steps = len(self._ends), 50 + 3 * self._target.size
        for start in starts:
            end = Descent(start).run(
                self._target, _CLIMB_TOLERANCE, exact=False, most_steps=steps, known=self._ends
            )
            if end.energy < np.inf and not any(known.reaches(end) for known in self._ends):
                self._ends.append(end)
        return len(self._ends) - before

    def survey(self, rng: np.random.Generator, effort: int = 1) -> None:
        """Draw from the prior, and climb from each draw that is higher than all its neighbours.

        That finds a narrow peak from a draw on its flank, however low the draw is.
        """
        target = self._target
        points = target.from_uniform(sobol(effort * target.survey_draws, target.size, 1, rng)[0])
        heights = target.log_densities(points).sum(axis=0)
        points, heights = points[heights > -np.inf], heights[heights > -np.inf]
        hills = hilltops(points, heights)
        most = effort * target.survey_climbs
        # In many dimensions most hills are chance, and all lead to the same place.
        new = self.climb(points[hills[:_RANDOM_STARTS]])
        if target.size <= _FEW_DIMENSIONS or len(self._ends) > 1:
            new += self.climb(points[hills[_RANDOM_STARTS:most]])
        self.rugged = new > most // 2 or (self.rugged and len(hills) > most)
        self.climb(points[rng.permutation(len(points))[:_RANDOM_STARTS]])
        if self.peaks:
            self._survey_bulk(rng, effort)

    def set_apart(self, rng: np.random.Generator) -> None:
        """Peaks that differ only in the terms set apart no longer make it rugged."""
        apart = self._target.apart(rng) if self.peaks else ()
        if apart and (others := not_apart(self._target.size, apart)).size:
            self.apart, rest = apart, around(self.peaks).marginal(others)
            far = rest.squared_distances(rest.centres)[0] > 4 + 4 * len(others)
            self.rugged = self.rugged and far.sum() > _RANDOM_STARTS

    def _survey_bulk(self, rng: np.random.Generator, effort: int) -> None:
        """Draw around the known peaks, and climb from where the posterior is higher than they
        explain. That finds a spike which stands on one of them."""
        proposal = self.proposal()
        points = proposal.draw(effort * self._target.survey_draws, rng)
        ratios = self._target.log_densities(points).sum(axis=0) - proposal.log_density(points)
        highest = np.argsort(-ratios, kind="stable")[:_RANDOM_STARTS]
        self.climb(
            points[highest[ratios[highest] > np.quantile(ratios, 0.9, method="lower") + 0.5]]
        )

    @property
    def peaks(self) -> list[Peak]:
        """Those that might hold some of the mass, heaviest first."""
        lowest = min((end.energy for end in self._ends), default=np.inf)
        for index, end in enumerate(self._ends):
            near = end.energy < lowest + _IRRELEVANT + 3 * self._target.size
            if near and index not in self._peaks:
                self._peaks[index] = measure(
                    self._target, _top(self._target, end), end.curvature, step=1.0
                )
        peaks = sorted(distinct(self._peaks.values()), key=lambda peak: -peak.log_mass)
        return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _IRRELEVANT]

    def proposal(self) -> Mixture:
        mixture = around(peaks := self.peaks)
        # A term that is not needed has its mass spread over its prior, and not at any peak.
        loose = [
            _loosened(peak, term) for peak in peaks[:_PEAKS_LOOSENED] for term in self._target.terms
        ]
        if not loose or self.apart:
            return mixture
        centres, roots = map(np.array, zip(*loose, strict=True))
        return mixture.joined(Mixture(np.ones(len(loose)), centres, roots), 0.5)

    def unreached(self, estimate: Estimate) -> str:
        """Whether a sampler stayed far below the highest point, as outside a funnel's neck."""
        points, _, log_likelihoods = estimate.sample
        highest = np.max(self._target.log_prior(points) + log_likelihoods)
        if highest < -min(end.energy for end in self._ends) - 6 - self._target.size:
            return "the draws stayed far below the posterior's highest point"
        return ""

    def missed(self, estimate: Estimate) -> str:
        """Names a peak that an estimate's draws never came near, if it would change the answer."""
        drawn = estimate.sample.points[normalised(estimate.sample.log_weights) > 1e-9]
        for peak in self.peaks:
            matters = peak.log_mass > estimate.log_evidence + np.log(max(estimate.error / 2, 2e-3))
            if matters and peak.squared_distances(drawn).min() > 4 + 2 * self._target.size:
                return "a search from the prior found a peak that the draws never visited"
        return ""


def _top(target: Target, end: Descent) -> Array:
    return end.point if target.log_densities(end.point[None]).sum() > -np.inf else end.last_seen


def hilltops(points: Array, heights: Array) -> Array:
    """The points that are higher than their nearest neighbours, highest first."""
    from scipy.spatial import KDTree

    count, d = points.shape
    if count < 3:
        return np.argsort(-heights)
    # Beyond a few dimensions no tree helps, and only the highest points are worth the search.
    order = np.argsort(-heights, kind="stable")[: count if d <= _FEW_DIMENSIONS else 256]
    neighbours = KDTree(points).query(points[order], min(count, 4 + 3 * d, 25))[1]
    return order[
        (heights[neighbours[:, 1:]] < heights[order, None]).all(axis=1) | (order == order[0])
    ]


def measure(target: Target, centre: Array, curvature: Array, step: float) -> Peak:
    """The curvature at a peak, by differences over `step` standard deviations.

    The differences are taken along the axes of the last estimate, until the two agree.
    """
    d = len(centre)
    first, second = np.triu_indices(d, 1)
    offsets = step * np.vstack([np.eye(d), (np.eye(d)[first] + np.eye(d)[second]) / np.sqrt(2)])
    height, root = target.log_densities(centre[None]).sum(), normal_root(curvature)
    for _ in range(6):
        moves = offsets @ root.T
        beside = target.log_densities(centre + np.vstack([moves, -moves])).sum(axis=0)
        # A cliff is taken for a steep slope.
        bends = (height - beside).clip(max=50 * step**2).reshape(2, -1).sum(axis=0) / step**2
        local = np.diag(bends[:d])
        local[first, second] = local[second, first] = bends[d:] - (bends[first] + bends[second]) / 2
        sizes, axes = np.linalg.eigh(local)
        sizes, whiten = np.abs(sizes).clip(min=1e-2), np.linalg.inv(root).T @ axes
        root, last = normal_root(whiten * sizes @ whiten.T), root
        if np.abs(np.log(np.linalg.svd(np.linalg.solve(last, root), compute_uv=False))).max() < 0.5:
            break
    return Peak(centre, height, root)


def normal_root(curvature: Array) -> Array:
    """The Cholesky factor of the covariance that has this curvature, or of each in a stack."""
    sizes, axes = np.linalg.eigh(curvature)
    scaled = axes / np.sqrt(sizes.clip(min=_LEAST_CURVATURE))[..., None, :]
    triangle = np.linalg.qr(scaled.mT)[1].mT
    return triangle * np.sign(triangle.diagonal(axis1=-2, axis2=-1))[..., None, :]


def sobol(count: int, size: int, replicates: int, rng: np.random.Generator) -> Array:
    """Independent randomisations of one scrambled Sobol set, by digital shifts."""
    from scipy.stats import qmc

    digits = (qmc.Sobol(size, bits=30, rng=rng).random(count) * 2**30).astype(np.int64)
    return ((digits ^ rng.integers(2**30, size=(replicates, 1, size))) + 0.5) / 2**30


def laplace(target: Target, landscape: Landscape, rng: np.random.Generator) -> Estimate:
    """The normal approximation, summed over the peaks.

    Its error is a guess: how far the sum moves when the curvature is measured over a wider step.
    """

    def again(peak: Peak, centre: Array, step: float) -> Peak:
        whiten = np.linalg.inv(peak.root)
        return measure(target, centre, whiten.T @ whiten, step)

    tops = (
        (peak, _top(target, Descent(peak.centre).run(target, 1e-7))) for peak in landscape.peaks
    )
    peaks = distinct(again(peak, top, 0.03) for peak, top in tops)
    narrow = np.array([peak.log_mass for peak in peaks])
    broad = np.array([again(peak, peak.centre, 2.0).log_mass for peak in peaks])
    centres, _, roots = map(np.array, zip(*peaks, strict=True))
    which = rng.choice(len(peaks), 4000, p=normalised(narrow))
    deviates = rng.standard_normal((len(which), target.size, 1))
    points = centres[which] + (roots[which] @ deviates)[..., 0]
    sample = Sample(points, np.zeros(len(points)), np.full(len(points), np.nan))
    doubt = "Laplace's method assumes a normal posterior, and does not check it"
    return Estimate(
        float(log_sum(narrow)), float(abs(log_sum(narrow) - log_sum(broad))), sample, doubt
    )
