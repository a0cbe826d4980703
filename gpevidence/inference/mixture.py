"""Mixtures of multivariate t distributions: the proposals that every estimator draws from."""

from typing import NamedTuple, Self

import numpy as np
import scipy  # its `special` loads on first use

from gpevidence.checks import Array
from gpevidence.numerics.logs import log_sum, normalised

_MOST_COMPONENTS = 24
_EM_STEPS = 12
_MOST_POINTS_FITTED = 4000
# Up to this many numbers, all components are handled at once.
_CACHED = 100_000


class Mixture:
    """Components with `shares`, `centres` and lower Cholesky factors `roots` of their scales."""

    def __init__(self, shares: Array, centres: Array, roots: Array) -> None:
        self.shares, self.centres, self.roots = shares / shares.sum(), centres, roots
        d = centres.shape[1]
        # Heavy tails keep weights bounded. In many dimensions they are felt sooner, and cost more.
        self.freedom = nu = 5.0 + d / 2
        self._whiten = np.linalg.inv(roots).mT
        self.log_scales = (
            np.log(self.shares)
            - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
            + (
                scipy.special.gammaln((nu + d) / 2)
                - scipy.special.gammaln(nu / 2)
                - d / 2 * np.log(nu * np.pi)
            )
        )

    def __len__(self) -> int:
        return len(self.shares)

    def squared_distances(self, points: Array) -> Array:
        """From each centre, in its own scale: shape (components, points)."""
        if points.size * len(self) < _CACHED:
            return np.vecdot(z := (points - self.centres[:, None]) @ self._whiten, z)
        each = zip(self.centres, self._whiten, strict=True)
        return np.array([np.vecdot(z := (points - centre) @ whiten, z) for centre, whiten in each])

    def log_shape(self, squared_distances: Array) -> Array:
        """A component's log density, less its `log_scales`."""
        power = (self.freedom + self.centres.shape[1]) / 2
        return -power * np.log1p(squared_distances / self.freedom)

    def _log_parts(self, squared_distances: Array) -> Array:
        return self.log_scales[:, None] + self.log_shape(squared_distances)

    def log_density(self, points: Array) -> Array:
        return log_sum(self._log_parts(self.squared_distances(points)), axis=0)

    def _place(self, picks: Array, deviates: Array, chi_squares: Array) -> Array:
        which = np.searchsorted(np.cumsum(self.shares)[:-1], picks)
        deviates = deviates * np.sqrt(self.freedom / chi_squares)[:, None]
        if deviates.size * deviates.shape[1] < _CACHED:
            return self.centres[which] + (self.roots[which] @ deviates[..., None])[..., 0]
        for index, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            deviates[which == index] = centre + deviates[which == index] @ root.T
        return deviates

    def from_uniform(self, cube: Array) -> Array:
        """Points from rows of d + 2 uniform numbers."""
        chi_squares = 2 * scipy.special.gammainccinv(self.freedom / 2, cube[:, 1])
        return self._place(cube[:, 0], scipy.special.ndtri(cube[:, 2:]), chi_squares)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        deviates = rng.standard_normal((count, self.centres.shape[1]))
        return self._place(rng.random(count), deviates, rng.chisquare(self.freedom, count))

    def marginal(self, coordinates: Array) -> "Mixture":
        rows = self.roots[:, coordinates]
        return Mixture(self.shares, self.centres[:, coordinates], _root(rows @ rows.mT))

    def joined(self, other: Self, share: float) -> "Mixture":
        """Both, with this share for the other."""
        return Mixture(
            np.r_[(1 - share) * self.shares, share * other.shares],
            np.r_[self.centres, other.centres],
            np.r_[self.roots, other.roots],
        )


class Apart(NamedTuple):
    """Coordinates that hardly depend on the others, with a proposal of their own."""

    coordinates: Array
    mixture: Mixture


def not_apart(size: int, apart: tuple[Apart, ...]) -> Array:
    return np.delete(np.arange(size), [each for where, _ in apart for each in where])


def fit_mixture(
    points: Array,
    log_weights: Array,
    rng: np.random.Generator,
    start: Mixture | None = None,
    most: int = _MOST_COMPONENTS,
) -> Mixture:
    """By EM, from `start` if given, with as many components as the weighted points can support."""
    weights, d = normalised(log_weights), points.shape[1]
    if len(points) > _MOST_POINTS_FITTED:
        kept, counts = np.unique(resample(weights, _MOST_POINTS_FITTED, rng), return_counts=True)
        points, weights = points[kept], counts / counts.sum()
    size = 1 / np.sum(weights**2)
    wanted = int(np.clip(size / (20 + 6 * d + d * d), 1, most))
    if start is None:
        centre = weights @ points
        covariance = (points - centre).T * weights @ (points - centre)
        start = Mixture(np.ones(1), centre[None], _root(covariance + 1e-12 * np.eye(d))[None])
    mixture = start
    for step in range(_EM_STEPS if wanted > 1 or len(start) > 1 else 3):
        if step < _EM_STEPS // 2 and len(mixture) < wanted:
            mixture = _split(mixture, wanted - len(mixture), rng)
        mixture = _improve(mixture, points, weights, size)
    return mixture


def _root(covariance: Array) -> Array:
    diagonal = covariance.diagonal(axis1=-2, axis2=-1)
    return np.linalg.cholesky(covariance + 1e-10 * diagonal[..., None] * np.eye(diagonal.shape[-1]))


def _split(mixture: Mixture, most: int, rng: np.random.Generator) -> Mixture:
    """Halve the heaviest components, each along a random direction."""
    chosen = np.argsort(-mixture.shares, kind="stable")[:most]
    directions = rng.standard_normal(mixture.centres[chosen].shape)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    offsets = 0.7 * np.einsum("kij,kj->ki", mixture.roots[chosen], directions)
    shares, centres = mixture.shares.copy(), mixture.centres.copy()
    shares[chosen] /= 2
    centres[chosen] += offsets
    return Mixture(
        np.r_[shares, shares[chosen]],
        np.r_[centres, centres[chosen] - 2 * offsets],
        np.r_[mixture.roots, mixture.roots[chosen]],
    )


def _improve(mixture: Mixture, points: Array, weights: Array, size: float) -> Mixture:
    """One EM step. A component with few points keeps much of its old shape, so none collapses."""
    d, nu = points.shape[1], mixture.freedom
    distances = mixture.squared_distances(points)
    parts = mixture._log_parts(distances)
    owned = weights * np.exp(parts - log_sum(parts, axis=0))
    shares = owned.sum(axis=1)
    alive = shares * size > min(0.5, shares.max() * size / 2)
    pulls = (owned * (nu + d) / (nu + distances))[alive]
    centres = pulls @ points / pulls.sum(axis=1, keepdims=True)
    scatters = [
        (z := points - c).T * (p / p.sum()) @ z for c, p in zip(centres, pulls, strict=True)
    ]
    counts = shares[alive] ** 2 / np.sum(owned[alive] ** 2, axis=1)
    trust = np.sqrt(np.maximum(counts - d, 0) / (counts + 2 * d + 5))
    # In many dimensions the errors of d² entries add up.
    trust = np.minimum(trust, counts / (counts + d * d / 8))[:, None, None]
    old = mixture.roots[alive] @ mixture.roots[alive].mT
    # A little more than EM's scale: a proposal that is too narrow costs more than one too wide.
    return Mixture(
        shares[alive], centres, _root(trust * 1.1 * np.array(scatters) + (1 - trust) * old)
    )


def resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling: indices in which each point appears within one of its due."""
    picks = (rng.random() + np.arange(count)) / count
    return np.searchsorted(np.cumsum(weights) / np.sum(weights), picks, side="right").clip(
        max=len(weights) - 1
    )
