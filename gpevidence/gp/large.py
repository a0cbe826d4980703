"""The last rungs of a search that ends on an approximation, which each rung lays out afresh."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.gp.subsamples import GROWTH
from gpevidence.model import Energy, LogLikelihood, Mode, Plan, Rung
from gpevidence.model.energy import Likelihood
from gpevidence.parameters import Layout
from gpevidence.solvers.approximate import Frozen
from gpevidence.solvers.dense import Dense

if TYPE_CHECKING:
    from gpevidence.gp.fit import GPFit

_FEWEST_ROWS, _FEWEST_ANCHORED = 4000, 100_000
# The last rung is laid out again if a value, or the number of points, has moved by this factor.
_STALE, _OUTGROWN = 1.5, 1.2
# In the search's coordinates: how far from its anchor a sample is trusted.
_REACH = 0.5


def rows_learnt_on(structure: Structure, frozen: Any, rows: int) -> int:
    """The default spends no more on a step than it can afford."""
    return int(min(rows, frozen.affordable)) if structure.solver.name == "auto" else rows


def vecchias_loss(fit: "GPFit") -> float:
    """How far the exact likelihood lies above the peak of Vecchia's, which this fit is at.

    That differs between kernels by far more than their evidence may, and most for sums. What is
    left is that the exact peak lies a little aside, and so higher still.
    """
    structure, rows = fit.model._structure, fit._rows
    dense = Dense().prepare(rows.X, fit.kernel)
    exact = MarginalLikelihood(structure, rows, dense.factor, solve_mean=True, solve_scale=True)
    return exact(fit._values).value - fit.log_likelihood


class _Anchored:
    """A likelihood's estimate from a sample, tilted to have its true value and slope at one place.

    Near there it errs only as its curvature does, by a few percent, so one pass over all the rows
    serves several steps. Farther off, the likelihood itself is used.
    """

    def __init__(self, whole: Likelihood, sample: Likelihood, layout: Layout, near: Array) -> None:
        self._whole, self._sample, self.solved = whole, sample, whole.solved
        self._packing, self._near = Energy(whole, layout, near), near

    @cached_property
    def _anchor(self) -> tuple[Array, float, Array]:
        """The place, the gap in the value, and the gap in the slope along each coordinate."""
        whole = self._whole(self._near)
        sample, stretch = self._sample(whole.values), self._packing.stretch(whole.values)
        tilt = whole.slopes(stretch, False)[0] - sample.slopes(stretch, False)[0]
        place = self._packing.point(whole.values)
        return place, whole.value - sample.value, tilt[self._packing.searched]

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood:
        packing, (place, gap, tilt) = self._packing, self._anchor
        step = packing.point(values) - place
        if np.abs(step).max() > _REACH:
            return self._whole(values)
        found = self._sample(values)

        def slopes(stretch: Array, curvature: bool) -> tuple[Array, Array | None]:
            gradient, information = found.slopes(stretch, curvature)
            rates = (stretch / packing.stretch(values))[packing.searched]
            gradient[packing.searched] += tilt * rates
            return gradient, information

        return found._replace(value=found.value + gap + tilt @ step, slopes=slopes)


def approximate_plan(
    structure: Structure, rows: Rows, prepared: Any, mode: Mode, rng: np.random.Generator
) -> Plan:
    n, layout, seed = len(rows.y), structure.layout, int(rng.integers(2**63))
    laid_out_for, rank = layout.start, np.inf
    marginal = partial(MarginalLikelihood, structure, solve_mean=True, solve_scale=True)

    def laid_out(values: Array) -> Frozen:
        noise = rows.noise(structure.noise.at(values, rows.X))
        return prepared.near(structure.kernel_at(values), noise)

    def likelihood(thinning: int, near: Array) -> Likelihood:
        nonlocal laid_out_for, rank
        frozen = laid_out(near)
        laid_out_for, rank = near, frozen.rank
        size = max(rows_learnt_on(structure, frozen, n) // thinning, _FEWEST_ROWS)
        some, cheaper = frozen.stand_in(size, seed) if size < n else (None, frozen)
        own = marginal(rows if some is None else rows.take(some), cheaper.trial)
        if size == n >= _FEWEST_ANCHORED and mode != "local":
            some, cheaper = frozen.stand_in(n // GROWTH, seed)
            if some is None:
                sample = marginal(rows, cheaper.trial, solve_scale=False)
                return _Anchored(own, sample, layout, near)
        return own

    def is_stale(values: Array) -> bool:
        """Outside its plausible range a value is hardly felt, wherever it moves."""
        own = layout.positive & layout.free
        low, high = 1e-4 * layout.span_low[own], layout.span_high[own]
        ratios = values[own].clip(low, high) / laid_out_for[own].clip(low, high)
        if np.abs(np.log(ratios)).max(initial=0) > np.log(_STALE):
            return True
        # Too few points are a wall, which stops the values before they have moved far.
        return rank < np.inf and laid_out(values).rank > _OUTGROWN * rank

    thinnings = [1]
    while mode != "local" and n // thinnings[0] > 2 * _FEWEST_ROWS:
        thinnings.insert(0, thinnings[0] * GROWTH)
    rungs = [Rung(partial(likelihood, thinning), n, 1) for thinning in thinnings]
    # On many rows the step that is left is taken unseen, and gains nearly all that it promised.
    tolerance = min(1e-6 * max(1, n / 300) ** 3, 0.5)
    return Plan(rungs, tolerance, is_stale)
