"""The likelihood of a panel, with each unit's random effects integrated out."""

from collections.abc import Iterator

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import LogLikelihood
from gpevidence.models.hmm.chain import CELLS, Chain, Scores, Structure
from gpevidence.models.hmm.mixed import TOLERANCE, Mixed
from gpevidence.models.hmm.panel import Panel
from gpevidence.numerics.linalg import matmul, slices
from gpevidence.parameters import Layout

# The slopes of stretches this long are nearly independent, so their scatter is the information.
_LONG_BLOCK = 20
_BLOCKS_PER_VALUE = 50, 5
_MOST_SCATTER = 3.0
# Of a share. The moves of a state that is met in one block alone have no scatter, and with no
# curvature the optimiser would take every step in them to the limit.
_LEAST_BEND = 0.01


class PanelLikelihood:
    """`informed` says that there are enough blocks for their scatter to give the curvature."""

    def __init__(
        self, structure: Structure, layout: Layout, panel: Panel, tolerance: float = TOLERANCE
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
        cells = panel.rows * structure.states * (5 if structure.effects else 1)
        self.batch_size = max(CELLS // cells, 1)
        self.informed = self._scarcity < 0.05

    def chain(self, rows: Array) -> Chain:
        """Where there are no effects, with a lane for each row of values."""
        return Chain(self.structure, self.structure.point(rows), self.panel, (), self._blocks)

    def _of_units(self, rows: Array) -> Array:
        if not self.structure.effects:
            return self.chain(rows).log_likelihoods
        logs = Mixed(self.structure, self.panel, rows, self._tolerance).integrals.logs
        return logs.reshape(len(rows), -1)

    def batch(self, rows: Array) -> Array:
        parts = (self._of_units(rows[some]) for some in slices(0, len(rows), self.batch_size))
        return np.hstack([logs @ self.panel.weights for logs in parts])

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        weights, rounding = self.panel.weights, self._rounding
        if self.structure.effects:
            mixed = Mixed(self.structure, self.panel, values[None], self._tolerance)
            logs, scores = mixed.integrals.logs, mixed.scores
            rounding += 0.003 * float(np.linalg.norm(weights * mixed.integrals.changes))
        else:
            logs = (chain := self.chain(values[None])).log_likelihoods[0]

            def scores() -> Iterator[tuple[Array, Scores]]:
                yield np.arange(len(self._blocks.lengths)), chain.scores(np.ones((1, len(logs))))

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array | None]:
            scale = np.where(self.layout.positive, stretch / values.clip(min=1e-300), stretch)
            gradient, bends = self._summed(scores(), scale * self.layout.free, curvature)
            if bends is not None:
                shares = stretch * (self.layout.shares.mask & self.layout.free)
                bends += np.diag(_LEAST_BEND * self.panel.typical_weight * shares**2)
            return gradient, bends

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
