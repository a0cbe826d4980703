"""The parameters of a hidden Markov model, with starts and default priors from the data."""

from collections.abc import Collection
from itertools import permutations
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.hmm.effects import Effect
from gpevidence.models.hmm.observations import Observations
from gpevidence.parameters import Guide
from gpevidence.parameters.defaults import coefficient_width, noise_prior, y_spread

_CHOICES, _QUANTILES = 128, 256
_LEVELS_PER_STATE = 16
_NEARLY_ONE = 1 - 1e-9
_MOST_CORRELATION = 0.9999


def axes_of(states: int, effects: list[Effect], data: Observations) -> dict[str, list[list[str]]]:
    """The labels along each parameter's axes, before any is shared between the states."""
    each = list(map(str, range(states)))
    moves = [f"{j}->{k}" for j, k in permutations(each, 2)]
    return {
        "initial": [each],
        "transition": [each, each],
        "transition_slope": [moves, data.transition_covariates.names],
        **{name: [each] for name in ("mean", "rate", "noise")},
        "probability": [each, list(map(str, data.categories))] if data.categories else [each],
        "slope": [each, data.covariates.names],
        "effect_variance": [[effect.name for effect in effects]],
        "effect_correlation": [],
    }


class Guides:
    """`each` has a guide for every parameter of the model. The choices of all go together."""

    def __init__(
        self,
        data: Observations,
        emission: str,
        states: int,
        effects: list[Effect],
        shared: Collection[str],
    ) -> None:
        self._panel = panel = data.weighted
        self._states, self._shared, self._categories = states, shared, len(data.categories)
        self._rng = np.random.default_rng(0)
        self._y, self._trials = panel.y[panel.seen], panel.trials[panel.seen]
        self._covariates = panel.covariates[:, panel.seen]
        self._weights = panel.row_weights[panel.seen] / panel.row_weights[panel.seen].mean()
        self._spread = 1.0
        if emission == "gaussian":
            self._spread = float(_std(self._y, self._weights)) or y_spread(self._y)
        self._slope_sizes = self._spread / _std(self._covariates, self._weights)
        self._trend = np.zeros(len(self._covariates))
        self.each = self._moves() if states > 1 else {}
        self.each |= getattr(self, f"_{emission}")()
        if len(self._covariates):
            trend = np.tile(self._trend, (*self._shape("slope"), 1))
            self.each["slope"] = _slope(trend, self._slope_sizes)
        if effects:
            self.each |= self._effects(effects)

    def _shape(self, name: str) -> tuple[int, ...]:
        return () if name in self._shared else (self._states,)

    def _moves(self) -> dict[str, Guide]:
        states, covariates = self._states, self._panel.transition_covariates
        even = np.full(states, 1 / states)
        stays = np.r_[0.6, self._rng.uniform(0, 0.9, _CHOICES - 1)][:, None, None]
        moves = stays * np.eye(states) + (1 - stays) * even
        each = {
            "initial": Guide.shares(even, choices=even),
            "transition": Guide.shares(moves[0], choices=moves[1:]),
        }
        if len(covariates):
            start = np.zeros((states * (states - 1), len(covariates)))
            each["transition_slope"] = _slope(start, 1 / _std(covariates, self._panel.row_weights))
        return each

    def _levels(self, name: str, values: Array) -> tuple[Array, Array]:
        """Many guesses at the states' levels, and at the variance about them. The first is the
        best k-means clustering of the sorted values, and the others are its random beginnings."""
        count = _LEVELS_PER_STATE * self._states
        if name in self._shared:
            return np.full(count, values.mean()), np.full(count, values.var())
        grid = _quantiles(values)
        chosen = [grid[self._rng.integers(_QUANTILES, size=(count, 1))]]
        gaps = np.square(grid - chosen[0])
        for _ in range(1, self._states):
            odds = np.cumsum(gaps, axis=1)
            drawn = odds > self._rng.random((count, 1)) * odds[:, -1:]
            chosen.append(grid[drawn.argmax(axis=1, keepdims=True)])
            gaps = np.minimum(gaps, np.square(grid - chosen[-1]))
        variances, levels = gaps.mean(axis=1), np.sort(np.hstack(chosen))
        best = levels[variances.argmin()].copy()
        for _ in range(5):
            owned = np.abs(grid - best[:, None]).argmin(axis=0) == np.arange(self._states)[:, None]
            best = (owned @ grid + 1e-6 * best) / (owned.sum(axis=1) + 1e-6)
        levels[0], variances[0] = best, variances.min()
        # States that start alike stay alike.
        spread = np.sqrt(variances.min()) or values.std()
        return levels + 0.05 * spread * np.linspace(-1, 1, self._states), variances

    def _gaussian(self) -> dict[str, Guide]:
        y, size = self._y, self._spread**2
        if len(self._covariates):
            centred = self._covariates.T - self._covariates.mean(axis=1)
            scales = centred.std(axis=0)
            self._trend = np.linalg.lstsq(centred / scales, y - y.mean())[0] / scales
            y = y - self._trend @ self._covariates
        y = np.sort(y)
        levels, variances = self._levels("mean", y)
        # A state narrower than the gaps between values could claim one of them with no limit.
        gaps = np.diff(np.sort(self._y) if len(self._covariates) else y)
        gaps = gaps[gaps > 0]
        separate = "noise" not in self._shared and len(gaps) > 0
        floor = max(separate and _lower_quartile(gaps) ** 2 / (2 * np.pi), 1e-14 * size)
        margin = min(0.01 * y.var(), variances[0] or np.inf)  # an outlier can swamp y's variance
        noises = np.multiply.outer(1.5 * variances + margin, np.ones(self._shape("noise")))
        if separate:  # or the states may differ in their noise alone
            unlike = 0.3 * 10 ** np.linspace(0, 1, self._states)
            levels[3::4], noises[3::4] = (
                y.mean() + 0.1 * (levels[3::4] - y.mean()),
                y.var() * unlike,
            )
            noises *= unlike if "mean" in self._shared else 1
            if "mean" not in self._shared:
                levels[2], noises[2] = _cut_at_gap(_quantiles(y), self._states)
        noises = noises.clip(min=2 * floor)
        meanings = (
            "the values are too few or too coarse to show less",
            "the data would take it higher",
        )
        level_prior = np.average(self._y, weights=self._weights), coefficient_width(self._spread)
        return {
            "mean": Guide.real(levels[0], self._spread, choices=levels[1:], prior=level_prior),
            "noise": Guide(
                noises[0],
                (0.01 * size, size),
                (floor, 1e6 * size),
                choices=noises[1:],
                meanings=meanings,
                prior=noise_prior(self._spread),
                floor=floor,
            ),
        }

    def _poisson(self) -> dict[str, Guide]:
        mean = np.average(self._y, weights=self._weights) or 1 / len(self._y)
        rates = np.square(self._levels("rate", np.sqrt(np.sort(self._y)))[0]) + 0.1 * min(mean, 1)
        span, limits = (mean / 3, mean * 3), (1e-12 * mean, 1e9 * mean)
        return {"rate": Guide(rates[0], span, limits, choices=rates[1:], prior=(mean, 2.0))}

    def _binomial(self) -> dict[str, Guide]:
        from scipy import stats

        logits = np.log((self._y + 0.5) / (self._trials - self._y + 0.5))
        chances = 1 / (1 + np.exp(-self._levels("probability", np.sort(logits))[0]))
        priors = {"distribution": stats.beta(1, 1), "wider": stats.beta(0.5, 0.5)}
        meanings = ("the data would take it to 0", "the data would take it to 1")
        limits = (1e-12, _NEARLY_ONE)
        guide = Guide(
            chances[0], (0.02, 0.98), limits, True, chances[1:], meanings, ceiling=1.0, **priors
        )
        return {"probability": guide}

    def _categorical(self) -> dict[str, Guide]:
        counts = np.bincount(self._y.astype(int), minlength=self._categories) + 1.0
        ranks = (np.cumsum(counts) - counts / 2) / counts.sum() - 0.5
        leans = np.linspace(-3, 3, self._states) if self._shape("probability") else 0.0
        start = counts * np.exp(np.multiply.outer(leans, ranks))
        choices = self._rng.gamma(1.0, np.sqrt(counts), (_CHOICES, *start.shape)) + 0.05
        start, choices = (each / each.sum(axis=-1, keepdims=True) for each in (start, choices))
        return {"probability": Guide.shares(start, choices=choices)}

    def _effects(self, effects: list[Effect]) -> dict[str, Guide]:
        from scipy import stats

        def scale(effect: Effect) -> Any:
            if effect.covariate is not None:
                return self._slope_sizes[effect.covariate]
            return self._spread if effect.states.any() else 1.0

        sizes = 0.25 * np.square([scale(effect) for effect in effects])
        meanings = ("the units do not differ in this", "the data would take it higher")
        span, limits = (sizes / 10, sizes * 4), (1e-7 * sizes, 1e4 * sizes)
        each = {
            "effect_variance": Guide(sizes, span, limits, meanings=meanings, prior=(sizes, 2.0))
        }
        if len(effects) == 2:
            each["effect_correlation"] = Guide(
                0.0,
                (-1.0, 1.0),
                (-_MOST_CORRELATION, _MOST_CORRELATION),
                positive=False,
                choices=np.zeros(1),
                meanings=("one effect would do for both",) * 2,
                distribution=stats.uniform(-1, 2),
                floor=-1.0,
                ceiling=1.0,
            )
        return each


def _quantiles(values: Array) -> Array:
    """Of sorted values."""
    grid = values[((np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(values)).astype(int)]
    # An outlier that has most of the variance needs a state, however rare it is.
    if np.square(far := values - values.mean()).max() > _QUANTILES * grid.var():
        grid[0] = values[np.abs(far).argmax()]
    return grid


def _lower_quartile(values: Array) -> float:
    """As np.quantile gives it, which would take a tenth of the time to build a small model."""
    return float(np.interp((len(values) - 1) / 4, np.arange(len(values)), np.sort(values)))


def _cut_at_gap(grid: Array, states: int) -> tuple[Array, Array]:
    """Means and variances, after a cut at the widest gap and then halvings of the fullest group.

    Given a few scattered outliers, k-means spends its states on them instead.
    """
    grid = np.sort(grid)
    groups = np.split(grid, [np.diff(grid).argmax() + 1])
    while len(groups) < states:
        most = max(range(len(groups)), key=lambda k: len(groups[k]))
        groups[most : most + 1] = np.array_split(groups[most], 2)
    return np.array([g.mean() for g in groups]), np.array([g.var() for g in groups])


def _std(values: Array, weights: Array) -> Array:
    """Along the last axis. It is exactly zero for values that never change."""
    values = values - values[..., :1]
    mean = np.average(values, -1, weights, keepdims=True) if values.size else 0
    return np.sqrt(np.sum(np.square(values - mean) * weights, axis=-1) / weights.sum())


def _slope(start: Array, size: Array) -> Guide:
    return Guide.real(start, size, choices=start, prior=(0.0, 2 * size))
