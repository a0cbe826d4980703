"""The evidence of a hidden Markov model, whose posterior has a copy for each order of states."""

import math
from typing import TYPE_CHECKING

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import Integrand

if TYPE_CHECKING:
    from gpevidence.models.hmm.model import MixedHMM


class HMMIntegrand(Integrand):
    """It counts the one labelling that is most like the best fit's, so that no peak is cut in two.

    Effects that single out states mean them in rising order, so then that labelling is counted.
    """

    rows = 1

    def __init__(self, model: "MixedHMM", widen: bool) -> None:
        super().__init__(model._layout, model._exact, widen)
        structure, self._labels = model._structure, model._labelling
        self._best = best = model._best
        self.own_calls = best._search.evaluations if best._search else 1
        self._by_level = any(effect.singles_out_states for effect in structure.effects)
        if self._labels.exchangeable and self.space.size:
            self.copies = math.factorial(structure.states)
            unit = np.where(self.layout.positive, 1, best._energy.stretch(best._values))
            self._curvature = np.nan_to_num(best._curvature / unit**2, posinf=0)
        self.batch, cost = model._exact.batch, model._exact.panel.rows * structure.states
        if structure.effects:
            self.survey_draws, self.survey_climbs, self.fewest_draws = 128, 4, 512
            self.chunk = max(model._exact.batch_size, 8)
            self.max_calls = int(
                np.clip(1e9 / (cost * 20 * 5 ** len(structure.effects)), 8000, 50_000)
            )
        else:
            self.survey_climbs = 8
            # Where states overlap, a small first batch misses corners and understates its error.
            self.survey_draws, self.fewest_draws = (2048, 8192) if cost < 10_000 else (256, 1024)
            self.max_calls = int(np.clip(5e9 / cost, 20_000, 1_000_000))

    def folded(self, sampled: Array) -> Array:
        if self.copies == 1:
            return sampled
        full, labels = self.full(sampled), self._labels
        orders = (
            labels.rising(full)
            if self._by_level
            else labels.matching(full, self._best._values, self._curvature)
        )
        moved, folded = (np.diff(orders) < 0).any(axis=1), sampled.copy()
        if moved.any():
            folded[moved] = self.sampled(labels.relabelled(full[moved], orders[moved]))
        return folded

    def hints(self, rng: np.random.Generator) -> Array:
        """Other orders of the states are other peaks, unless they are mere copies."""
        best, structure = self._best._values, self._labels.structure
        if self.copies > 1 and not self._by_level:
            return best[None]
        hints = np.array(list(self._labels.in_every_order(best)))
        if self.copies > 1:  # states of much the same level could be in either order
            levels = structure.places[structure.emission.level]
            hints[:, levels] = best[levels]
        return hints
