"""The hidden Markov model of some units, given their random effects."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.models.hmm.effects import Effect
from gpevidence.models.hmm.emissions import Emission, Gaussian, Point, Scalar
from gpevidence.models.hmm.panel import Panel

# With a start or move less likely than this, scaled probabilities could underflow and matter.
_ALL_BUT_IMPOSSIBLE = 1e-100
# So many rows × lanes × states at a time stay in the cache.
CELLS = 2**17


class Structure(NamedTuple):
    """`places` has, for each parameter, where each state's entries are in the vector of values."""

    states: int
    emission: Emission
    effects: Sequence[Effect]
    places: dict[str, Array]

    @property
    def is_normal(self) -> bool:
        """Whether the likelihood is a normal density of the effects."""
        return self.states == 1 and isinstance(self.emission, Gaussian)

    def point(self, rows: Array) -> Point:
        """Each parameter with two more axes: a lane for each row of values, and one for steps."""
        point = {name: rows.T[places][..., None] for name, places in self.places.items()}
        return {"initial": np.ones((1, 1, 1)), "transition": np.ones((1, 1, 1, 1))} | point

    def levels(self, values: Array, covariates: Array) -> Array:
        """Of each state at these covariates, on the scale of the shift."""
        levels = self.emission.location(values[..., self.places[self.emission.level]])
        return (
            levels + values[..., self.places["slope"]] @ covariates if len(covariates) else levels
        )

    def check(self, values: Array) -> None:
        for name in ("probability", "effect_correlation"):
            own = np.abs(values[self.places.get(name, [])])
            if own.ndim < 2 and (own >= 1).any():
                raise ValueError(f"{name} is {own.max():g} in size. It must be less than 1.")


class Scores(NamedTuple):
    """By parameter, and in its log if it is positive.

    Attributes:
        slopes: Of each block, along the last axis.
        information: What all the weighted units would give if their states and effects were known.
        held: How many observations that rests on.
    """

    slopes: dict[str, Array]
    information: dict[str, Array]
    held: Array


class Chain:
    """The forward recursion, and what can be had from it.

    Args:
        point: Its last axis may be of the units. Then only `log_likelihoods` can be had.
        effects: Of shape (effects, lanes, units).
        blocks: The same rows, in the stretches over which slopes are summed.
    """

    def __init__(
        self,
        structure: Structure,
        point: Point,
        panel: Panel,
        effects: Sequence[Array] = (),
        blocks: Panel | None = None,
    ) -> None:
        self._blocks, self._varies = blocks or panel, "transition_slope" in point
        by_unit = ("initial",) if self._varies else ("initial", "transition")
        point = {
            name: own if name in by_unit or own.shape[-1] == 1 else own.repeat(panel.lengths, -1)
            for name, own in point.items()
        }
        self._structure, self._point, self._panel = structure, point, panel
        self._segment = np.arange(panel.rows) if self._varies else self._blocks.unit_of_row
        self._shift, moves = self._shifts(effects), self._moves(effects)
        self._logs = logs = structure.emission.log_density(point, panel, self._shift)
        if panel.has_gaps:
            logs[..., ~panel.seen] = 0
        top = logs.max(axis=0).clip(min=-1e300)
        states, lanes = structure.states, max(moves.shape[2], logs.shape[1])
        self._lanes = np.broadcast_to(moves, (states, states, lanes, self._segment[-1] + 1))
        self._states = np.empty((states, lanes, panel.rows))
        self.log_likelihoods = np.empty((lanes, len(panel.lengths)))
        initial, chances = point["initial"], logs - top
        self._in_logs = min(initial.min(), point["transition"].min()) < _ALL_BUT_IMPOSSIBLE
        if self._in_logs:
            initial, moves = np.log(initial), np.log(moves)
        else:
            np.exp(chances, out=chances)
        self._steps = np.broadcast_to(moves, self._lanes.shape)
        self._recursions().forward(
            panel.lengths,
            self._segment,
            np.broadcast_to(initial, (states, *self.log_likelihoods.shape)),
            self._steps,
            np.broadcast_to(chances, self._states.shape),
            self._states,
            self.log_likelihoods,
        )
        self.log_likelihoods += panel.totals(top) + panel.totals(panel.constant)

    def _recursions(self) -> Any:
        name = "log_recursions" if self._in_logs else "recursions"
        return import_module(f"gpevidence.models.hmm.{name}")

    def _shifts(self, effects: Sequence[Array]) -> Any:
        panel = self._panel
        shift: Any = 0.0
        if "slope" in self._point:
            shift = _times(self._point["slope"], panel.covariates)
        for effect, values in zip(self._structure.effects, effects, strict=True):
            if effect.states.any():
                rows = np.repeat(values, panel.lengths, axis=-1)[None]
                if effect.covariate is not None:
                    rows *= panel.covariates[effect.covariate]
                shift = shift + (
                    rows if effect.states.all() else rows * effect.states[:, None, None]
                )
        return shift

    def _moves(self, effects: Sequence[Array]) -> Array:
        """Shifts of the logits are against staying in the same state."""
        panel, states, logits = self._panel, self._structure.states, []
        if self._varies:
            leaving = _times(self._point["transition_slope"], panel.transition_covariates)
            logits.append(np.zeros((states, states, *leaving.shape[1:])))
            logits[0][~np.eye(states, dtype=bool)] = leaving
        for effect, values in zip(self._structure.effects, effects, strict=True):
            if effect.moves.any():
                own = np.repeat(values, panel.lengths, axis=-1) if self._varies else values
                logits.append(effect.moves[..., None, None] * own)
        if not logits:
            return self._point["transition"]
        logs = sum(logits, np.log(self._point["transition"]))
        moves = np.exp(logs - logs.max(axis=1, keepdims=True))
        return moves / moves.sum(axis=1, keepdims=True)

    def smoothed(self, weights: Array) -> tuple[Array, Array]:
        """Each row's states and each segment's moves, times the `weights` of lanes and units."""
        states, counts = self._states.copy(), np.zeros(self._lanes.shape)
        given = self._panel.lengths, self._segment, weights, self._steps
        self._recursions().backward(*given, states, counts, np.empty(len(states)))
        return states, counts

    def scores(self, weights: Array) -> Scores:
        """Over the weighted lanes, the mean of what there would be if the states were known."""
        panel, blocks, point = self._panel, self._blocks, self._point
        states, counts = self.smoothed(weights)
        starts = np.zeros((len(states), len(blocks.lengths)))
        starts[:, blocks.unit_of_row[panel.firsts]] = states[..., panel.firsts].sum(axis=1)
        surplus = (counts - counts.sum(axis=1, keepdims=True) * self._lanes).sum(axis=2)
        if self._logs.shape[1] == 1 < len(weights):
            states = states.sum(axis=1, keepdims=True)
        if panel.has_gaps:
            states *= panel.seen
        pull, scores = self._structure.emission.scores(
            point, panel, self._shift, states, lambda rows: blocks.totals(rows).sum(axis=-2)
        )
        scores["initial"] = starts - point["initial"][:, 0] * starts.sum(axis=0)
        scores["transition"] = blocks.totals(surplus) if self._varies else surplus
        if "slope" in point:
            scores["slope"] = blocks.totals(pull.sum(axis=1, keepdims=True) * panel.covariates)
        if self._varies:
            leaving = surplus[~np.eye(len(surplus), dtype=bool)][:, None]
            scores["transition_slope"] = blocks.totals(leaving * panel.transition_covariates)
        return Scores(scores, *self._information(states))

    def _information(self, states: Array) -> tuple[dict[str, Array], Array]:
        panel, emission = self._panel, self._structure.emission
        if not isinstance(emission, Scalar):
            return {}, np.zeros(len(states))
        bend, of_level = emission.information(self._point, panel, self._shift)
        held = np.einsum("kqt,t->k", states, panel.row_weights)
        if np.shape(bend)[1:] == (1, 1) and "slope" not in self._point:
            return {emission.level: held * bend[:, 0, 0] * of_level, "noise": held / 2}, held
        rows = (states * bend).sum(axis=1) * panel.row_weights
        slope = np.einsum("kt,ct,ct->kc", rows, panel.covariates, panel.covariates)
        level = rows.sum(axis=1) * of_level
        return {emission.level: level, "noise": held / 2, "slope": slope}, held

    def states(self) -> Array:
        """Each row's probabilities, where there is one lane."""
        return self.smoothed(np.ones(self.log_likelihoods.shape))[0][:, 0].T

    def path(self) -> Array:
        """The most likely states, in the first lane."""
        from gpevidence.models.hmm.viterbi import viterbi

        initial, moves = np.log(self._point["initial"][:, 0, 0]), np.log(self._lanes[:, :, 0])
        return viterbi(self._panel.lengths, self._segment, initial, moves, self._logs[:, 0])


def _times(slopes: Array, covariates: Array) -> Array:
    if slopes.shape[-1] == 1:
        return slopes[..., 0].mT @ covariates
    return np.einsum("kcqt,ct->kqt", slopes, covariates)
