"""EM for a mixture of experts. Its objective, less the gate's penalty, is

    Σₖ log ∫ Πₙ N(yₙ | fₖ, σₖ²)^rₖₙ dP(fₖ) + Σₖₙ rₖₙ log(gₖₙ/rₖₙ).

It is a lower bound on the log likelihood, for any shares r that sum to 1 on each row.
"""

from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.experts.expert import Expert, Recipe, is_line, parameter_count, scores
from gpevidence.gp.experts.gate import Gate
from gpevidence.gp.experts.inputs import Inputs
from gpevidence.inference.fixed_point import Iteration, iterate
from gpevidence.inference.progress import Progress
from gpevidence.numerics.logs import log_sum
from gpevidence.numerics.parallel import parallel_map

# An expert drops rows of a smaller share than the first, and is not offered those where its gate is
# below the second.
_NEGLIGIBLE, _SHUT = 1e-2, 1e-2
_FEWEST_ROWS, _ROWS_PER_PARAMETER = 5.0, 1.5
# In nats: how near its peak an expert is taken while its rows are still changing hands.
_ROUGHLY = 0.1
# Until then the gate takes few steps, so that it stays soft and lets them.
_GATE_STEPS, _ROUGH_GATE_STEPS = 25, 2
# In nats a row: the gain at which EM stops.
_FINE, _COARSE = 1e-4, 3e-3


class Mixture(NamedTuple):
    """`shares` and `log_gates` have shape (experts, rows)."""

    recipes: list[Recipe]
    experts: list[Expert]
    gate: Gate
    shares: Array
    log_gates: Array
    objective: float


class Problem(NamedTuple):
    """`lines` says whether every expert is one, which makes a step cheap."""

    X: Array
    y: Array
    inputs: Inputs
    gate: str
    seed: int
    lines: bool

    @property
    def tolerance(self) -> float:
        """In nats. It is coarser where each step factorises large matrices."""
        rows = len(self.y)
        return rows * (_FINE if self.lines else min(max(1e-6 * rows, _FINE), _COARSE))

    @property
    def numbers(self) -> Array:
        return self.inputs.numbers(self.X)

    def started(self, recipes: list[Recipe], shares: Array, gate: Gate | None = None) -> Mixture:
        """From a soft gate, unless one is given."""
        gate = gate or Gate.even(self.gate, self.numbers, len(recipes))
        return self._maximised(recipes, [None] * len(recipes), gate, shares, _ROUGHLY)

    def sharp_gate(self, shares: Array) -> Gate:
        even = Gate.even(self.gate, self.numbers, len(shares))
        return even.fitted(self.numbers, shares, self.tolerance / 200, _GATE_STEPS)

    def _maximised(
        self, recipes: list[Recipe], starts: list[Any], gate: Gate, shares: Array, slack: float
    ) -> Mixture:
        """The M step, for the experts that have any rows."""
        alive = np.flatnonzero(shares.any(axis=1))
        gate, shares = gate._replace(coefficients=gate.coefficients[alive]), shares[alive]
        recipes = [recipes[k] for k in alive]
        jobs = []
        for recipe, own, k in zip(recipes, shares, alive, strict=True):
            rows = np.flatnonzero(own)
            table = self.inputs.table(self.X[rows], for_a_line=recipe.kernel is None)
            given = table, self.y[rows], own[rows], starts[k], self.seed, slack
            jobs.append(partial(recipe.fitted, *given))
        experts, numbers = parallel_map(call, jobs), self.numbers
        steps = _ROUGH_GATE_STEPS if slack else _GATE_STEPS
        gate = gate.fitted(numbers, shares, self.tolerance / 200, steps)
        log_gates = gate.log_weights(numbers)
        objective = _worth(shares, log_gates).sum() - gate.penalty - sum(e.energy for e in experts)
        return Mixture(recipes, experts, gate, shares, log_gates, float(objective))

    def joint(self, mixture: Mixture, bold: bool, also: Any = False) -> Array:
        """The log of gate times density, for each expert and row that it is offered, or `also`."""
        offered = (mixture.log_gates > np.log(_SHUT)) | (mixture.shares > 0) | also
        jobs = []
        for expert, rows, shares in zip(mixture.experts, offered, mixture.shares, strict=True):
            X = self.inputs.table(self.X[rows], is_line(expert)).values
            jobs.append(partial(scores, expert, X, self.y[rows], shares[rows] if bold else None))
        joint = np.full(offered.shape, -np.inf)
        joint[offered] = mixture.log_gates[offered] + np.concatenate(parallel_map(call, jobs))
        return joint

    def step(self, mixture: Mixture, bold: bool = False) -> Mixture:
        """Unless it is `bold`, it cannot lower the objective."""
        joint = self.joint(mixture, bold)
        shares = shares_from(joint)
        if not bold:  # dropping a small share could lose a little
            worse = _worth(shares, joint) < _worth(mixture.shares, joint)
            shares[:, worse] = mixture.shares[:, worse]
        slack = _ROUGHLY * bold
        return self._maximised(mixture.recipes, mixture.experts, mixture.gate, shares, slack)

    def without(self, mixture: Mixture, removed: int) -> Mixture:
        """Its rows go to whichever of the others explain them best."""
        orphans = mixture.shares[removed] > 0
        joint = self.joint(mixture, bold=True, also=orphans)
        joint[removed] = -np.inf
        shares = mixture.shares.copy()
        shares[:, orphans] = shares_from(joint[:, orphans])
        return self._maximised(mixture.recipes, mixture.experts, mixture.gate, shares, _ROUGHLY)

    def without_collapsed(self, mixture: Mixture) -> Mixture:
        """An expert on a few rows can fit them perfectly, and says nothing of any others."""
        while len(mixture.experts) > 1:
            counts = np.array([parameter_count(expert) for expert in mixture.experts])
            needed = np.maximum(_FEWEST_ROWS, _ROWS_PER_PARAMETER * counts)
            spare = mixture.shares.sum(axis=1) / needed
            if spare.min() >= 1:
                break
            mixture = self.without(mixture, int(spare.argmin()))
        return mixture

    def improved(
        self, mixture: Mixture, most_steps: int, bar: Progress, bold: bool = False
    ) -> Iteration[Mixture]:
        """Removing an expert makes another model, so the history starts again from there."""
        while True:
            mixture = self.without_collapsed(mixture)
            run = iterate(partial(self.step, bold=bold), mixture, self.tolerance, most_steps, bar)
            if (mixture := self.without_collapsed(run.state)) is run.state:
                return run


def shares_from(joint: Array) -> Array:
    shares = np.exp(joint - log_sum(joint, axis=0))
    shares[shares < _NEGLIGIBLE * shares.max(axis=0)] = 0
    return shares / shares.sum(axis=0)


def _worth(shares: Array, logs: Array) -> Array:
    """Σₖ rₖ(logsₖ − log rₖ) on each row."""
    held = shares > 0
    return np.sum(shares * (np.where(held, logs, 0) - np.log(np.where(held, shares, 1))), axis=0)
