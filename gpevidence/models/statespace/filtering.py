"""A linear system on its data: the likelihood, its slopes, and the states.

Diffuse states are exact (de Jong, 1991). Each has a column of its own through the filter, and its
starting value is then integrated out under a flat prior, by least squares on the innovations.
"""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack

from gpevidence.checks import Array, NumericalError
from gpevidence.models.statespace.series import Series, identity, pattern_of
from gpevidence.models.statespace.system import Matrices
from gpevidence.numerics.kalman import Moments, Stretch, Sweep, smoothed_moments, stretches
from gpevidence.numerics.pattern import Pattern

# A diffuse direction is unknown while its column is this nearly a mixture of the others.
_UNDETERMINED = 1e-6
_VAGUE = 100.0
# The filter can carry a start's uncertainty once it has this share of all the information on it.
_SETTLED = 1e-5


@lru_cache(16)
def _upper(size: int) -> Array:
    return np.tri(size).T


def cut(array: Array, part: slice) -> Array:
    return array if array.shape[-1] == 1 else array[..., part]


class Filtering:
    """The observation noise must be diagonal. `widths` are the variances of priors on the diffuse
    states' columns, which are otherwise flat."""

    def __init__(
        self,
        matrices: Matrices,
        series: Series,
        pattern: Pattern | None = None,
        widths: Array | None = None,
    ) -> None:
        self.matrices, self.series = matrices, series
        self.pattern = pattern = pattern or pattern_of([matrices], series)
        rows, columns, _, seen, _, above, beside = pattern.arrays
        self.whole = Stretch(
            pattern,
            (matrices.transition - identity(pattern.size))[rows, columns],
            matrices.observation[:, seen],
            matrices.observation_noise.diagonal().T + series.gaps,
            (series.values - matrices.offset)[None],
            matrices.process_noise[above, beside],
            matrices.drift[None],
        )
        self._diffuse = matrices.diffuse.nonzero()[0]
        self._sharpness = np.zeros(len(self._diffuse)) if widths is None else widths**-0.5
        self._parts = stretches(series.steps, pattern.size, series.outputs, 1 + len(self._diffuse))

    def for_states(self) -> "Filtering":
        """With columns for vague starts too, as their smoothed variances would cancel."""
        covariance, flat = self.matrices.initial_covariance, self.matrices.diffuse > 0
        if flat.all():
            return self
        reach, own = reach_of_shocks(self.matrices, len(flat)).diagonal(), covariance.diagonal()
        vague = (np.count_nonzero(covariance, axis=1) == 1) & (own > _VAGUE * reach) & ~flat
        if not vague.any():
            return self
        matrices = self.matrices._replace(
            initial_covariance=covariance * ~vague, diffuse=1.0 * (flat | vague)
        )
        widths = np.where(vague, own - reach, np.inf)[flat | vague]
        return Filtering(matrices, self.series, self.pattern, widths)

    def _sweep(self, start: Moments, parts: list[slice] | None = None) -> Sweep:
        def stretch_at(part: slice) -> Stretch:
            if part.stop - part.start == self.series.steps:
                return self.whole
            return Stretch(self.pattern, *(cut(array, part) for array in self.whole[1:]))

        return Sweep(self._parts if parts is None else parts, stretch_at, start)

    @cached_property
    def start(self) -> Moments:
        """Any variance may be added to a flat prior. This much spares the filter from dividing by
        zero where there is no observation noise."""
        matrices, d, diffuse = self.matrices, self.pattern.size, self._diffuse
        covariance = matrices.initial_covariance.copy()
        if len(diffuse):
            covariance.reshape(-1)[:: d + 1] += (
                reach_of_shocks(matrices, d).diagonal() * matrices.diffuse
            )
        means = np.concatenate([matrices.initial_mean[None], identity(d)[diffuse, :, 0]])
        return Moments(means, covariance)

    @cached_property
    def _first_pass(self) -> tuple[float, float, Array, list[Moments]]:
        """The log likelihood, its rounding, the columns' mixture, and the checkpoints.

        The mixture's first column puts the diffuse states at their estimate. The rest are a root of
        that estimate's covariance.
        """
        q, sweep, series = len(self._diffuse), self._sweep(self.start), self.series
        triangle, order = np.zeros((q + 1, q + 1)), [*range(1, q + 1), 0]
        triangle.reshape(-1)[: -1 : q + 2] = self._sharpness
        logdet = misfit = sharpest = 0.0
        for _, _, filtered in sweep.forward():
            logdet += filtered.logdet
            sharpest = max(sharpest, *(series.largest / np.sqrt(filtered.variances.min(axis=1))))
            if len(innovations := filtered.innovations) == 1:
                misfit += filtered.misfit
            else:
                white = (innovations / np.sqrt(filtered.variances)).reshape(len(innovations), -1)
                stack = np.concatenate([triangle.T, white[order]], axis=1).T
                triangle = lapack.dgeqrf(stack, overwrite_a=1)[0][: q + 1] * _upper(q + 1)
        if not math.isfinite(logdet + misfit + triangle.sum()):
            raise NumericalError(
                "The filter overflowed, or met an observation with no variance. Check that the "
                "transition does not explode, and that every output has some noise in it."
            )
        mixture = identity(q + 1)[..., 0].copy()
        if q:
            pivots = np.abs(triangle.diagonal()[:q])
            if (lost := pivots <= _UNDETERMINED**2 * np.abs(triangle[:, :q]).max(axis=0)).any():
                raise NumericalError(
                    f"y does not determine the diffuse start of state {self._diffuse[lost][0]}. "
                    "Give more rows, or an initial_covariance."
                )
            mixture[1:, 1:] = lapack.dtrtri(triangle[:q, :q])[0]
            mixture[1:, 0] = mixture[1:, 1:] @ -triangle[:q, q]
            logdet, misfit = logdet + 2 * np.log(pivots).sum(), misfit + triangle[q, q] ** 2
        value = -0.5 * (logdet + misfit + (series.count - q) * math.log(2 * math.pi))
        rounding = 2e-16 * (abs(value) + series.count + sharpest * math.sqrt(series.count))
        return float(value), float(rounding), mixture, sweep.checkpoints

    @property
    def log_likelihood(self) -> float:
        return self._first_pass[0]

    @property
    def rounding(self) -> float:
        return self._first_pass[1]

    def _resumed(self) -> Sweep:
        sweep = self._sweep(self.start)
        sweep.resume(self._first_pass[3], self._first_pass[2])
        return sweep

    def end(self, size: int) -> Moments:
        """Of so many of the states, at the step after the last."""
        means, covariance = self._resumed().checkpoints[-1]
        return Moments(means[0, :size], (covariance + means[1:].T @ means[1:])[:size, :size])

    def slopes(self) -> Matrices:
        """Of the log likelihood, in each entry that the pattern has."""
        slopes, outputs = Matrices(*(np.zeros(M.shape) for M in self.matrices)), self.series.outputs
        (rows, columns, _, seen, _, above, beside), own = self.pattern.arrays, np.arange(outputs)
        for part, _, _, smoothed in self._resumed().backward():
            for target, entries, slope in (
                (slopes.transition, (rows, columns), smoothed.change),
                (slopes.observation, (slice(None), seen), smoothed.view),
                (slopes.process_noise, (above, beside), smoothed.shocks),
                (slopes.observation_noise, (own, own), smoothed.noise),
                (slopes.drift, (), smoothed.drift[0]),
                (slopes.offset, (), smoothed.alpha[0]),
            ):
                if target.shape[-1] < slope.shape[-1] and target.shape[-1] == 1:
                    slope = np.add.reduce(slope, axis=-1, keepdims=True)
                cut(target, part)[entries] += slope
        r, N = smoothed.start
        slopes.initial_mean[:], slopes.initial_covariance[:] = r[0], 0.5 * (r.T @ r - N)
        return slopes

    def innovations(self, like: "Filtering") -> tuple[Array, Array]:
        """And their precisions, flat, from where `like` puts the diffuse states."""
        start = Moments(like._first_pass[2][:, :1].T @ self.start.means, self.start.covariance)
        passes = [filtered for _, _, filtered in self._sweep(start).forward()]
        innovations = np.concatenate([each.innovations for each in passes], axis=None)
        return innovations, 1 / np.concatenate([each.variances for each in passes], axis=None)

    def smoothed(self) -> Iterator[tuple[slice, Array, Array]]:
        """The means and covariances of the states given all the data, a stretch at a time."""
        for part, _, filtered, smoothed in self._resumed().backward(keep=True):
            now = Moments(*(each[:, -1] for each in filtered.history))
            means, covariances = smoothed_moments(now, smoothed.history)
            yield part, means[:, 0], covariances + means[:, 1:].mT @ means[:, 1:]

    def filtered(self) -> Iterator[tuple[slice, Array, Array]]:
        """The same given the data so far. A state of which they say nothing yet has a mean of NaN
        and an infinite variance."""
        (means, covariance), mixture, first = self.start, self._first_pass[2], 0
        steps, shape = self.series.steps, (self.pattern.size, self.series.outputs)
        means = np.concatenate([mixture[:, :1].T @ means, means[1:]])
        prior = np.concatenate([mixture[1:, :1].T, np.eye(len(means) - 1)]) * self._sharpness
        gram, root = prior @ prior.T, mixture[1:, 1:]
        while len(means) > 1 and first < steps:
            part = slice(first, min(first + min(first + len(means), self._parts[0].stop), steps))
            _, _, filtered = next(self._sweep(Moments(means, covariance), [part]).forward(True))
            white = (filtered.innovations / np.sqrt(filtered.variances)).transpose(2, 0, 1)
            grams = gram + np.cumsum(white @ white.mT, axis=0)
            m, P = filtered.history
            yield part, *_collapsed(m[:, -1], P[:, -1], grams)
            (means, covariance), gram, first = filtered.end, grams[-1], part.stop
            if np.linalg.eigvalsh(known := root.T @ gram[1:, 1:] @ root)[0] > _SETTLED:
                effects = root.T @ means[1:]
                weights = np.linalg.solve(known, effects)
                means = means[:1] - gram[:1, 1:] @ root @ weights
                covariance = covariance + 0.5 * (effects.T @ weights + weights.T @ effects)
        rest = self._sweep(Moments(means, covariance), stretches(steps, *shape, first=first))
        for part, _, filtered in rest.forward(keep=True):
            yield part, filtered.history.means[:, -1, 0], filtered.history.covariance[:, -1]


def _collapsed(means: Array, covariances: Array, grams: Array) -> tuple[Array, Array]:
    """With the diffuse start estimated, at each step, from the running products of innovations."""
    squares = grams.diagonal(axis1=1, axis2=2)[:, 1:, None]
    scale = np.where(squares > 0, squares, 1.0) ** -0.5
    sizes, axes = np.linalg.eigh(grams[:, 1:, 1:] * scale * scale.mT)
    known, effects = (sizes > _UNDETERMINED**2)[..., None], means[:, 1:] * scale
    loadings, pulls = axes.mT @ effects, axes.mT @ (grams[:, 1:, :1] * scale)
    weighted = loadings * known / np.where(known, sizes[..., None], 1)
    mean, covariance = (
        means[:, 0] - (pulls * weighted).sum(axis=1),
        covariances + loadings.mT @ weighted,
    )
    least = _UNDETERMINED * np.abs(effects).max(axis=1, keepdims=True)
    steps, states = np.nonzero(np.any(~known & (np.abs(loadings) > least), axis=1))
    mean[steps, states] = covariance[steps, states] = covariance[steps, :, states] = np.nan
    covariance[steps, states, states] = np.inf
    return mean, covariance


def reach_of_shocks(matrices: Matrices, steps: int) -> Array:
    """The state's covariance after so many of the first steps, from a known start."""
    A, Q = matrices.transition[..., 0], matrices.process_noise[..., 0]
    total = Q
    for _ in range(steps - 1):
        total = A @ total @ A.T + Q
    return total
