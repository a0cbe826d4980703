"""A scan of one mean function over the whole range of its parameters, for its narrow peaks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.functions import Function
from gpevidence.parameters import Slot
from gpevidence.parameters.priors import quantiles

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_WORK = 2000, 400_000, 4e7
_DRAWS_PER_CHANGE, _FINALISTS, _REFINED = 20, 6, 48


def _has_range(slot: Slot) -> bool:
    bounded = np.isfinite(np.subtract(*slot.parameter.bounds)).all()
    return bool(slot.parameter.prior is not None or slot.guide.circle or bounded)


def is_wide(function: Function) -> bool:
    """Whether the user has stated the whole range of any of its parameters."""
    return any(_has_range(slot) and not slot.parameter.fixed for slot in function.slots.values())


class Scan:
    """Against what the other terms leave, with K held.

    Draws compete by shape alone, at any size, which spares them from guessing an amplitude. Each
    finalist then has its parameters redrawn one at a time.
    """

    def __init__(
        self,
        function: Function,
        X: Any,
        residual: Array,
        solve: Callable[[Array], Array],
        best: Array,
    ) -> None:
        self._function, self._X, self._solve, self._best = function, X, solve, best
        self._rows = len(residual)
        self._pull = solve((residual + function.at(X, self._rows, best))[:, None])[:, 0]
        self._slots = [slot for slot in function.slots.values() if not slot.parameter.fixed]

    def starts(self, rng: np.random.Generator) -> list[Array]:
        best = self._best
        trials = self._drawn(best, self._slots, rng.random((self._draws_needed(rng), len(best))))
        along, size = self._products(trials)
        finalists = trials[np.argsort(-np.nan_to_num(along * np.abs(along) / size))[:_FINALISTS]]
        for finalist in finalists:
            for slot in self._slots:
                levels = rng.random((_REFINED, len(best)))
                trials = np.vstack([finalist, self._drawn(finalist, [slot], levels)])
                along, size = self._products(trials)
                finalist[:] = trials[np.nan_to_num(along - size / 2, nan=-np.inf).argmax()]
        return list(finalists)

    def _draws_needed(self, rng: np.random.Generator) -> int:
        """In proportion to how often the shape changes across the ranges."""
        levels = rng.uniform(0.001, 0.999, (100, len(self._best)))
        a, b = (self._shapes(self._drawn(self._best, self._slots, levels + u)) for u in (0, 1e-8))
        rates = np.nan_to_num(np.linalg.norm(a - b, axis=1) / np.linalg.norm(a, axis=1), posinf=0)
        wanted = np.clip(
            _DRAWS_PER_CHANGE * 1e8 * np.quantile(rates, 0.95), _FEWEST_DRAWS, _MOST_DRAWS
        )
        return int(min(wanted, max(_MOST_WORK / self._rows, 100)))

    def _drawn(self, values: Array, slots: list[Slot], levels: Array) -> Array:
        """A parameter with only a start keeps it in half the draws, and else strays from it."""
        trials, layout = np.tile(values, (len(levels), 1)), self._function.layout
        for slot in slots:
            own, (low, high) = levels[:, slot.where].reshape(-1, *slot.shape), slot.guide.span
            if slot.parameter.prior is not None:
                drawn = quantiles(slot.parameter.prior, own)
            elif not _has_range(slot):
                stray, here = np.where(own < 0.5, 0, 8 * own - 6), slot.read(values)
                drawn = (
                    here * np.exp(stray)
                    if slot.positive
                    else here + stray * np.maximum(high - low, np.abs(here))
                )
            elif np.all(low > 0) and np.all(high > 10 * low):
                drawn = low * (high / low) ** own
            else:
                drawn = low + (high - low) * own
            trials[:, slot.where] = drawn.reshape(len(levels), -1)
        return trials.clip(layout.low, layout.high)

    def _shapes(self, trials: Array) -> Array:
        return self._function.shapes(self._X, self._rows, trials)

    def _products(self, trials: Array) -> Array:
        """fᵀK⁻¹r and fᵀK⁻¹f."""
        parts = []
        for some in np.array_split(
            trials, min(1 + len(trials) * self._rows // 500_000, len(trials))
        ):
            shapes = self._shapes(some)
            size = np.einsum("ij,ji->i", shapes, self._solve(shapes.T))
            parts.append([np.einsum("ij,j", shapes, self._pull), size])
        return np.hstack(parts)
