"""Each unit's random effects, integrated out."""

from collections.abc import Callable, Iterator
from itertools import permutations

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.hmm.chain import CELLS, Chain, Scores, Structure
from gpevidence.models.hmm.effects import covariance_root, covariance_scores
from gpevidence.models.hmm.panel import Panel
from gpevidence.models.hmm.quadrature import Nodes, integrate
from gpevidence.numerics.linalg import slices

TOLERANCE = 1e-4
_FARTHEST_EFFECT = 10.0


class Mixed:
    """The units' integrals at each of some `rows` of values. Only the `integrals` themselves are
    for more than one row, and then the units come again for each."""

    def __init__(
        self, structure: Structure, panel: Panel, rows: Array, tolerance: float = TOLERANCE
    ) -> None:
        self._structure, self._panel, self._rows = structure, panel, rows
        self._point, places = structure.point(rows), structure.places
        correlations = rows[:, np.ravel(places.get("effect_correlation", [])).astype(int)].sum(1)
        roots = covariance_root(rows[:, places["effect_variance"]], correlations)
        self._correlation, self._root = correlations[0], roots[0]
        self._roots = roots.repeat(len(panel.lengths), axis=0)
        count, size, _ = self._roots.shape
        problem = self._conditional, count, size, self._takeovers
        self.integrals = integrate(*problem, tolerance, structure.is_normal)

    def _chains(self, units: Array, points: Array) -> Iterator[tuple[slice, slice, Chain]]:
        """For a few of the units and lanes at a time."""
        panel, lanes, cells = self._panel, points.shape[1], CELLS // self._structure.states
        effects, point = (points @ self._roots[units].mT).T, self._point
        owners, units = np.divmod(units, len(panel.lengths))
        turn = np.cumsum(panel.lengths[units]) * lanes // cells
        edges = [0, *(np.flatnonzero(np.diff(turn)) + 1), len(units)]
        for some in map(slice, edges[:-1], edges[1:]):
            part = panel.take(units[some])
            if len(self._rows) > 1:
                point = self._structure.point(self._rows[owners[some]])
                point = {name: own.mT for name, own in point.items()}
            for own in slices(0, lanes, max(2 * cells // part.rows, 1)):
                yield some, own, Chain(self._structure, point, part, list(effects[:, own, some]))

    def _conditional(self, units: Array, points: Array) -> Array:
        logs = np.empty(points.shape[:2])
        for some, lanes, chain in self._chains(units, points):
            logs[some, lanes] = chain.log_likelihoods.T
        return logs

    def _takeovers(self, peak: Array) -> Array:
        """An effect on the emissions can move one state onto another's observations."""
        structure = self._structure
        on_levels = np.array([e.states * (e.covariate is None) for e in structure.effects])
        reach = (on_levels.T @ self._roots).swapaxes(0, 1)
        levels = structure.levels(self._rows, self._panel.typical_covariates)
        levels = levels.T.repeat(len(self._panel.lengths), axis=1)
        shifted, squares = levels + np.vecdot(reach, peak), np.vecdot(reach, reach)
        starts = [
            ((shifted[k] - levels[j]) / squares[j])[:, None] * reach[j]
            for j, k in permutations(range(structure.states), 2)
            if reach[j].any()
        ]
        near = np.abs(starts).max(axis=-1, keepdims=True, initial=0) <= _FARTHEST_EFFECT
        return np.where(near, starts, peak) if starts else np.zeros(0)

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
