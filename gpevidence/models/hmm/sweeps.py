"""Baum and Welch's re-estimation of a plain chain, from eight sets of values at once."""

from dataclasses import replace

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.hmm.chain import Structure
from gpevidence.models.hmm.emissions import Categorical, Gaussian, Point
from gpevidence.models.hmm.expectation import LANES, add_counts
from gpevidence.models.hmm.panel import Panel
from gpevidence.parameters import Layout

_MOST_DISTINCT, _RUNS = 600, 128
# In logs. Chances far below this are slow to compute with.
_FAINT = -100.0


class Sweeps:
    """Rows that are alike share a symbol, whose densities are computed once. Their mean log density
    stands for each, so that the likelihood is a lower bound, which every sweep still raises."""

    def __init__(self, structure: Structure, layout: Layout, panel: Panel) -> None:
        panel = replace(panel, weights=panel.weights / panel.typical_weight)
        self._structure, self._layout = structure, layout
        symbols, weights = _symbols(panel), panel.row_weights
        uses = np.bincount(symbols, weights)
        y, trials = (
            np.bincount(symbols, weights * each) / uses for each in (panel.y, panel.trials)
        )
        scatter = np.bincount(symbols, weights * np.square(panel.y - y[symbols])) / uses
        seen = slice(len(uses) - panel.has_gaps)
        self._uses, self._scatter = uses[seen], scatter[seen]
        self._typical = replace(panel, y=y[seen], trials=trials[seen])
        self._moves = np.vstack([structure.places["transition"], structure.places["initial"]])
        self._chances = np.ones((len(uses), structure.states, LANES))
        self._work = np.empty((panel.lengths.max() + 2, structure.states + 1, LANES))
        self._shape = (0,) * structure.states, panel.lengths, panel.weights, symbols

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        """For each row of values, its log likelihood less a constant, and a better row."""
        logs, better = np.empty(len(rows)), np.empty(rows.shape)
        for first in range(0, len(rows), LANES):
            some = np.minimum(np.arange(first, first + LANES), len(rows) - 1)
            logs[some], better[some] = self._sweep(rows[some])
        return logs, np.minimum(np.maximum(better, self._layout.low), self._layout.high)

    def _sweep(self, rows: Array) -> tuple[Array, Array]:
        seen, better, chances = len(self._uses), rows.copy(), self._chances
        point, moves = self._structure.point(rows), np.ascontiguousarray(rows.T[self._moves])
        densities = self._structure.emission.log_density(point, self._typical, 0.0)
        if "noise" in point:
            densities -= self._scatter * (0.5 / point["noise"])
        top = densities.max(axis=0)
        chances[:seen] = np.exp(np.maximum(densities - top, _FAINT)).transpose(2, 0, 1)
        logs, moved, emitted = top @ self._uses, np.zeros(moves.shape), np.zeros(chances.shape)
        add_counts(*self._shape, moves, chances, self._work, moved, emitted, logs)
        moved *= moves
        better.T[self._moves] = moved / moved.sum(axis=1, keepdims=True)
        self._reestimate(better, point, np.ascontiguousarray(emitted[:seen].transpose(1, 2, 0)))
        return logs, better

    def _reestimate(self, rows: Array, point: Point, held: Array) -> None:
        """The emissions' values, given how often each state `held` each symbol in each lane."""

        def update(name: str, above: Array, below: Array) -> Array:
            places = self._structure.places[name]
            if places.ndim > len(self._layout[name].shape):  # the states share it
                above, below = above.sum(axis=0), below.sum(axis=0)
            rows.T[places] = ratio = above / below
            return ratio

        emission, y, counts = self._structure.emission, self._typical.y, held @ self._typical.trials
        if isinstance(emission, Gaussian):
            noise = point["noise"][..., 0]
            residual = y - update("mean", held @ y / noise, counts / noise)[..., None]
            update("noise", np.vecdot(held, np.square(residual) + self._scatter), counts)
        elif isinstance(emission, Categorical):
            is_of = y == np.arange(point["probability"].shape[1])[:, None]
            update("probability", is_of @ held.mT, counts[:, None])
        else:
            update(emission.level, held @ y, counts)


def _symbols(panel: Panel) -> Array:
    """One for each distinct observation or, where there are many, for each run of close ones.
    The last is of those that are missing."""
    keys = np.where(panel.seen, panel.y + (panel.trials**2 - 1), np.inf)
    keys, symbols = np.unique(keys, return_inverse=True)
    if len(keys) <= _MOST_DISTINCT or np.ptp(panel.trials[panel.seen]):
        return symbols
    gaps = np.diff(keys)  # by their roots, a run is neither too wide nor too full
    widths = np.sqrt(gaps / np.median(gaps[:: len(gaps) // _RUNS])) * (_RUNS / len(keys))
    runs = np.append(0, widths.clip(max=1.001).cumsum().astype(np.intp))
    return np.append(0, np.cumsum(runs[1:] > runs[:-1]))[symbols]
