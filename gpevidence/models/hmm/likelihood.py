"""The likelihood of a panel, with each unit's random effects integrated out."""

from collections.abc import Callable, Iterator
from itertools import permutations

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import LogLikelihood
from gpevidence.models.hmm.chain import Chain, Scores, Structure
from gpevidence.models.hmm.effects import covariance_root, covariance_scores
from gpevidence.models.hmm.panel import Panel
from gpevidence.models.hmm.quadrature import Nodes, integrate
from gpevidence.numerics.linalg import matmul, slices
from gpevidence.parameters import Layout

# So many rows × lanes × states at a time stay in the cache.
_CELLS = 2**17
# The slopes of stretches this long are nearly independent, so their scatter is the information.
_LONG_BLOCK = 20
_BLOCKS_PER_VALUE = 50, 5
_MOST_SCATTER = 3.0
_TOLERANCE = 1e-4
_FARTHEST_EFFECT = 10.0


class Mixed:
    """The units' integrals at one vector of values."""

    def __init__(
        self, structure: Structure, panel: Panel, values: Array, tolerance: float = _TOLERANCE
    ) -> None:
        self._structure, self._panel, self._values = structure, panel, values
        self._point, places = structure.point(values[None]), structure.places
        self._correlation = float(values[places.get("effect_correlation", [])].sum())
        self._root = covariance_root(values[places["effect_variance"]], self._correlation)
        self.integrals = integrate(
            self._conditional, len(panel.lengths), len(self._root), self._takeovers, tolerance
        )

    def _chains(self, units: Array, points: Array) -> Iterator[tuple[slice, slice, Chain]]:
        """For a few of the units and lanes at a time."""
        panel, lanes, cells = self._panel, points.shape[1], _CELLS // self._structure.states
        effects = (points @ self._root.T).T
        turn = np.cumsum(panel.lengths[units]) * lanes // cells
        edges = [0, *(np.flatnonzero(np.diff(turn)) + 1), len(units)]
        for some in map(slice, edges[:-1], edges[1:]):
            part = panel.take(units[some])
            width = max(2 * cells // part.rows, 1)
            for own in slices(0, lanes, width):
                given = list(effects[:, own, some])
                yield some, own, Chain(self._structure, self._point, part, given)

    def _conditional(self, units: Array, points: Array) -> Array:
        logs = np.empty(points.shape[:2])
        for some, lanes, chain in self._chains(units, points):
            logs[some, lanes] = chain.log_likelihoods.T
        return logs

    def _takeovers(self, peak: Array) -> Array:
        """An effect on the emissions can move one state onto another's observations."""
        structure = self._structure
        on_levels = np.array([e.states * (e.covariate is None) for e in structure.effects])
        reach = on_levels.T @ self._root
        levels = structure.levels(self._values, self._panel.typical_covariates)
        starts = [
            np.outer(levels[k] + peak @ reach[k] - levels[j], reach[j] / (reach[j] @ reach[j]))
            for j, k in permutations(range(structure.states), 2)
            if reach[j].any()
        ]
        far = np.abs(starts).max(axis=-1, keepdims=True, initial=0) > _FARTHEST_EFFECT
        return np.where(far, peak, starts) if starts else np.zeros(0)

    def _weighted(self) -> Iterator[tuple[Array, Chain, Array]]:
        for units, points, weights in self.integrals.nodes:
            for some, lanes, chain in self._chains(units, points):
                yield units[some], chain, weights[some, lanes].T

    def _mean(self, of: Callable[[Nodes], Array], *shape: int) -> Array:
        mean = np.zeros((len(self._panel.lengths), *shape))
        for nodes in self.integrals.nodes:
            np.add.at(mean, nodes.units, of(nodes))
        return mean

    def _squares(self) -> Array:
        return self._mean(lambda n: n.points.mT * n.weights[:, None] @ n.points, *self._root.shape)

    def scores(self) -> Iterator[tuple[Array, Scores]]:
        """Of some of the units at a time."""
        for units, chain, weights in self._weighted():
            yield units, chain.scores(weights)
        every = np.arange(len(self._panel.lengths))
        yield every, Scores(covariance_scores(self._squares(), self._correlation), {}, np.zeros(0))

    def effects(self) -> tuple[Array, Array]:
        """Each unit's posterior mean and standard deviation."""
        root = self._root
        mean = self._mean(lambda n: (n.weights[:, None] @ n.points)[:, 0], len(root)) @ root.T
        squares = (root @ self._squares() @ root.T).diagonal(axis1=1, axis2=2)
        return mean, np.sqrt((squares - mean**2).clip(min=0))

    def states(self) -> Array:
        found = np.zeros((self._panel.rows, self._structure.states))
        for units, chain, weights in self._weighted():
            np.add.at(found, self._panel.rows_of(units), chain.smoothed(weights)[0].sum(axis=1).T)
        return found

    def path(self) -> Array:
        effects = list((self.integrals.highest @ self._root.T).T[:, None])
        return Chain(self._structure, self._point, self._panel, effects).path()


class PanelLikelihood:
    """`informed` says that there are enough blocks for their scatter to give the curvature."""

    def __init__(
        self, structure: Structure, layout: Layout, panel: Panel, tolerance: float = _TOLERANCE
    ) -> None:
        self.structure, self.panel, self.layout = structure, panel, layout
        self.solved, self._tolerance = np.zeros(layout.size, bool), tolerance
        count = max(int(layout.free.sum()) - len(layout.shares.last), 1)
        ample, bare = (panel.rows // (each * count) for each in _BLOCKS_PER_VALUE)
        self._blocks = (
            panel if structure.effects else panel.cut(max(ample, min(bare, _LONG_BLOCK), 2))
        )
        self._scarcity = count / len(self._blocks.lengths)
        self._rounding = 1e-15 * float(np.linalg.norm(panel.constant * panel.row_weights))
        self.informed = self._scarcity < 0.05

    def chain(self, rows: Array) -> Chain:
        """Where there are no effects, with a lane for each row of values."""
        return Chain(self.structure, self.structure.point(rows), self.panel, (), self._blocks)

    def batch(self, rows: Array) -> Array:
        width = max(_CELLS // (self.panel.rows * self.structure.states), 1)
        parts = (rows[some] for some in slices(0, len(rows), width))
        return np.hstack([self.chain(own).log_likelihoods @ self.panel.weights for own in parts])

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        weights, rounding = self.panel.weights, self._rounding
        if self.structure.effects:
            mixed = Mixed(self.structure, self.panel, values, self._tolerance)
            logs, scores = mixed.integrals.logs, mixed.scores
            rounding += 0.003 * float(np.linalg.norm(weights * mixed.integrals.changes))
        else:
            logs = (chain := self.chain(values[None])).log_likelihoods[0]

            def scores() -> Iterator[tuple[Array, Scores]]:
                yield np.arange(len(self._blocks.lengths)), chain.scores(np.ones((1, len(logs))))

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array | None]:
            scale = np.where(self.layout.positive, stretch / values.clip(min=1e-300), stretch)
            return self._summed(scores(), scale * self.layout.free, curvature)

        value = float(np.sum(logs * weights))
        return LogLikelihood(value, values, slopes, rounding + 1e-14 * abs(value))

    def _summed(
        self, parts: Iterator[tuple[Array, Scores]], scale: Array, curvature: bool
    ) -> tuple[Array, Array | None]:
        blocks, places = self._blocks, self.structure.places
        scores = np.zeros((self.layout.size, len(blocks.lengths)))
        known, held = np.zeros((2, self.layout.size))
        for own, part in parts:
            for name in part.slopes.keys() & places.keys():
                np.add.at(scores, (places[name][..., None], own), part.slopes[name])
            for name in part.information.keys() & places.keys():
                np.add.at(known, places[name], part.information[name])
                np.add.at(held, places[name].T, np.broadcast_to(part.held, places[name].T.shape))
        scores *= scale[:, None]
        gradient = np.sum(scores * blocks.weights, axis=1)
        if not curvature:
            return gradient, None
        scores -= np.outer(gradient, blocks.lengths / np.sum(blocks.lengths * blocks.weights))
        scatter = matmul(scores * blocks.weights, scores.T)
        return gradient, self._curvature(scatter, known * scale**2, held / blocks.weights.mean())

    def _curvature(self, scatter: Array, known: Array, held: Array) -> Array:
        """The scatter of the slopes, mended by the information that `known` states would give.

        Hiding the states can only lose information, so far more scatter than that is misfit. And a
        state that has `held` one observation has no scatter, though its level is well known.
        """
        own = scatter.diagonal()
        excessive = (own > _MOST_SCATTER * known) & (known > 0)
        kept = np.divide(_MOST_SCATTER * known, own, out=np.ones(len(own)), where=excessive)
        least = 0 if self.structure.effects else held.clip(min=1) ** -2
        added = known * np.maximum(1 - kept, least)
        # Few blocks leave some directions with too little, or none.
        added += 0.2 * min(self._scarcity, 1) ** 2 * own * kept**2
        return scatter * np.outer(kept, kept) + np.diag(added)
