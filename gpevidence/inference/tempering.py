"""Population MCMC on a ladder of power posteriors, and the two estimates that are read from it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.estimate import Estimate, Sample, effective_length, error_of_mean
from gpevidence.inference.mixture import Mixture, fit_mixture
from gpevidence.inference.moves import Chains, step_sizes
from gpevidence.inference.smc import Route, explore
from gpevidence.inference.target import Target
from gpevidence.numerics.logs import log_mean

_BURN_IN = 0.1
_FEWEST_EFFECTIVE = 100


class Run(NamedTuple):
    """Log likelihoods of shape (steps, powers), and the points at power 1."""

    powers: Array
    log_likelihoods: Array
    points: Array

    def sample(self) -> Sample:
        return Sample(self.points, np.zeros(len(self.points)), self.log_likelihoods[:, -1])


class _Ladder:
    """A chain at each power. A pilot's particles give its start and its proposals."""

    def __init__(
        self, target: Target, powers: Array, route: Route, peaks: Mixture, rng: np.random.Generator
    ) -> None:
        self._powers, self._peaks, self._rng = powers, peaks, rng
        samples = [route.at(power).equalised(len(route.sample.points), rng) for power in powers]
        self._archive = np.stack([sample.points for sample in samples], axis=1)
        self._chains = Chains(target, self._archive[0])
        fitted = [fit_mixture(s.points, s.log_weights, rng, most=1) for s in samples]
        self._centres = np.concatenate([each.centres for each in fitted])
        self._roots = np.concatenate([each.roots for each in fitted])
        self._log_scales = np.concatenate([each.log_scales for each in fitted])
        self._whiten = np.linalg.inv(self._roots)

    def run(self, length: int) -> Run:
        chains, (count, d) = self._chains, self._chains.points.shape
        heights, history = np.empty((length, count)), np.empty((length, d))
        moves = (self._jump, self._to_or_from_peak, self._differential)
        for step in range(length):
            points, log_ratio = moves[step % len(moves)]()
            chains.propose(points, self._powers, log_ratio, self._rng)
            self._exchange(step % 2)
            heights[step], history[step] = chains.log_likelihoods, chains.points[-1]
        return Run(self._powers, heights, history)

    def _draw_own(self) -> Array:
        """From a t distribution fitted at each power."""
        rng, nu, shape = self._rng, self._peaks.freedom, self._centres.shape
        deviates = rng.standard_normal(shape) / np.sqrt(rng.chisquare(nu, (shape[0], 1)) / nu)
        return self._centres + (self._roots @ deviates[..., None])[..., 0]

    def _log_own(self, points: Array) -> Array:
        deviates = (self._whiten @ (points - self._centres)[..., None])[..., 0]
        return self._log_scales + self._peaks.log_shape(np.vecdot(deviates, deviates))

    def _jump(self) -> tuple[Array, Array]:
        fresh = self._draw_own()
        old, new = self._log_own(np.array([self._chains.points, fresh]))
        return fresh, old - new

    def _differential(self) -> tuple[Array, float]:
        """Along the difference of two archived points. At full length that hops between peaks."""
        points, rng = self._chains.points, self._rng
        first, second = self._archive[rng.integers(len(self._archive), size=2)]
        sizes = 1.0 if rng.random() < 0.15 else step_sizes(len(points), points.shape[1], rng)
        return points + sizes * (first - second + 1e-6 * rng.standard_normal(points.shape)), 0.0

    def _to_or_from_peak(self) -> tuple[Array, Array]:
        """Half to the known peaks, half as `_jump`. Neither alone would offer the way back."""
        count, rng = len(self._powers), self._rng
        to_peak = rng.random((count, 1)) < 0.5
        fresh = np.where(to_peak, self._peaks.draw(count, rng), self._draw_own())
        both = np.array([self._chains.points, fresh])
        at_peaks = self._peaks.log_density(both.reshape(2 * count, -1)).reshape(2, count)
        old, new = np.logaddexp(at_peaks, self._log_own(both))
        return fresh, old - new

    def _exchange(self, parity: int) -> None:
        """Offer every other pair of neighbours a swap. Alternating keeps a point moving one way."""
        heights, powers = self._chains.log_likelihoods, self._powers
        lower = np.arange(parity, len(powers) - 1, 2)
        gain = (powers[lower + 1] - powers[lower]) * (heights[lower] - heights[lower + 1])
        lower = lower[gain > -self._rng.standard_exponential(len(lower))]
        order = np.arange(len(powers))
        order[lower], order[lower + 1] = lower + 1, lower
        self._chains.select(order)


def _one_run(
    powers: Array, peaks: Mixture, length: int, target: Target, rng: np.random.Generator
) -> Run:
    ladder = _Ladder(target, powers, explore(target, rng, peaks), peaks, rng)
    ladder.run(int(_BURN_IN * length))
    return ladder.run(length)


def temper(
    target: Target,
    powers: Array,
    peaks: Mixture,
    length: int,
    chains: int,
    rng: np.random.Generator,
) -> Run:
    """Independent populations, joined end to end, so that their disagreement enters the error."""
    runs = target.map(partial(_one_run, powers, peaks, length), rng.spawn(chains))
    return Run(powers, *(np.concatenate([run[part] for run in runs]) for part in (1, 2)))


def stepping_stone(run: Run) -> Estimate:
    """Z as a product of ratios, each a mean of L to the power of a step (Xie and others, 2011)."""
    terms = np.diff(run.powers) * run.log_likelihoods[:, :-1]
    ratios = log_mean(terms, axis=0)
    weights = np.exp(terms - ratios)
    # To first order the error in the sum of logs is that in the mean of this series.
    series = weights.sum(axis=1)
    doubt = _mixing_doubt(series)
    if np.min(len(weights) / np.mean(weights**2, axis=0)) < _FEWEST_EFFECTIVE:
        doubt = "a few draws dominate one of the stones; use more stones"
    return Estimate(float(ratios.sum()), error_of_mean(series), run.sample(), doubt, _curve(run))


def thermodynamic(run: Run) -> Estimate:
    """log Z as the integral over the power of the mean log likelihood.

    The trapezoid rule is corrected with the curve's slope, which is the variance (Friel and others,
    2014). The curve rises, so its left and right sums bound the integral. What discretisation is
    left is measured against the stepping-stone estimate, which has none, and joins the error.
    """
    possible = run.log_likelihoods[:, 0] > -np.inf
    heights = run.log_likelihoods.copy()
    heights[~possible, 0] = heights[possible, 0].mean()
    widths, means, offset = np.diff(run.powers), heights.mean(axis=0), np.log(possible.mean())
    squares = (heights - means) ** 2
    low, high = widths * means[:-1], widths * means[1:]
    corrections = -(widths**2) / 12 * np.diff(squares.mean(axis=0))
    usable = np.abs(corrections) < np.abs(high - low) / 2
    value = float(
        offset
        + np.sum(
            (low + high) / 2
            + np.where(usable, corrections, (high - low) / 2 * np.sign(corrections))
        )
    )
    series = possible / possible.mean() + (heights[:, :-1] + heights[:, 1:]) @ widths / 2
    series -= np.diff(squares, axis=1) @ (usable * widths**2 / 12)
    check = stepping_stone(run)
    error = float(np.hypot(error_of_mean(series), value - check.log_evidence))
    bounds = float(offset + low.sum()), float(offset + high.sum())
    return check._replace(
        log_evidence=value, error=error, details={**check.details, "bounds": bounds}
    )


def _mixing_doubt(series: Array) -> str:
    if (worth := effective_length(series)) < _FEWEST_EFFECTIVE:
        return f"the chains mix slowly, and are worth only {worth:.0f} draws; use a greater length"
    return ""


def _curve(run: Run) -> dict[str, object]:
    means = np.mean(run.log_likelihoods, axis=0, where=run.log_likelihoods > -np.inf)
    return {"powers": run.powers, "mean_log_likelihoods": means}
