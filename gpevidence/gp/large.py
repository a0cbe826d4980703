"""The last rungs of a search that ends on an approximation, which each rung lays out afresh."""

from functools import partial

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.gp.subsamples import GROWTH
from gpevidence.model import Mode, Plan, Rung
from gpevidence.solvers import Linearisable, Prepared
from gpevidence.solvers.vecchia import Neighbours

_FEWEST_ROWS = 4000
# If a value has moved by this factor, the last rung is laid out again.
_STALE = 1.5


def approximate_plan(
    structure: Structure, rows: Rows, prepared: Prepared, mode: Mode, rng: np.random.Generator
) -> Plan:
    n, layout = len(rows.y), structure.layout
    laid_out_for = layout.start.copy()

    def likelihood(size: int, near: Array) -> MarginalLikelihood[Linearisable]:
        kernel, own, laid_out_for[:] = structure.kernel_at(near), rows, near
        if size == n:
            frozen = prepared.near(kernel, rows.noise(structure.noise.at(near, rows.X)))
        elif isinstance(prepared, Neighbours):
            frozen = prepared.conditioned(kernel).sampled(size)
        else:
            own = rows.take(np.sort(rng.choice(n, size, replace=False)))
            frozen = structure.solver.prepare(own.X, kernel).near(kernel, own.weights)
        return MarginalLikelihood(structure, own, frozen.trial, solve_mean=True, solve_scale=True)

    def is_stale(values: Array) -> bool:
        """Outside its plausible range a value is hardly felt, wherever it moves."""
        own = layout.positive & layout.free
        low, high = 1e-4 * layout.span_low[own], layout.span_high[own]
        ratios = values[own].clip(low, high) / laid_out_for[own].clip(low, high)
        return bool(np.abs(np.log(ratios)).max(initial=0) > np.log(_STALE))

    sizes = [n]
    while mode != "local" and sizes[0] > 2 * _FEWEST_ROWS:
        sizes.insert(0, max(sizes[0] // GROWTH, _FEWEST_ROWS))
    rungs = [Rung(partial(likelihood, size), n, 1) for size in sizes]
    tolerance = min(0.03, 1e-6 * max(1, n / 300) ** 3)
    return Plan(rungs, tolerance, is_stale)
