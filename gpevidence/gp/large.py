"""The last rungs of a search that ends on an approximation, which each rung lays out afresh."""

from functools import partial
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.gp.subsamples import GROWTH
from gpevidence.model import Mode, Plan, Rung
from gpevidence.solvers import Linearisable, Prepared
from gpevidence.solvers.inducing.factor import ThroughPoints
from gpevidence.solvers.vecchia.factor import Conditioned

_FEWEST_ROWS = 4000
# Rows × inducing points², for a step of about a second.
_MOST_WORK = 1.5e10
# The last rung is laid out again if a value, or the number of points, has moved by this factor.
_STALE, _OUTGROWN = 1.5, 1.2


def rows_learnt_on(structure: Structure, frozen: Prepared, rows: int) -> int:
    """Where the default takes inducing points, it spends no more on a step than it can afford."""
    if isinstance(frozen, ThroughPoints) and structure.solver.name == "auto":
        return min(rows, int(_MOST_WORK / max(len(frozen.Z), 300) ** 2))
    return rows


def sampled(rows: Rows, size: int, seed: Any = 0) -> Rows:
    n = len(rows.y)
    return rows.take(np.sort(np.random.default_rng(seed).choice(n, min(size, n), replace=False)))


def _points(frozen: Prepared) -> float:
    return len(frozen.Z) if isinstance(frozen, ThroughPoints) else np.inf


def approximate_plan(
    structure: Structure, rows: Rows, prepared: Prepared, mode: Mode, rng: np.random.Generator
) -> Plan:
    n, layout = len(rows.y), structure.layout
    laid_out_for, points, seed = layout.start.copy(), [np.inf], rng.integers(2**63)

    def laid_out(values: Array) -> Prepared:
        noise = rows.noise(structure.noise.at(values, rows.X))
        return prepared.near(structure.kernel_at(values), noise)

    def likelihood(size: int, near: Array) -> MarginalLikelihood[Linearisable]:
        kernel, own, laid_out_for[:] = structure.kernel_at(near), rows, near
        if size < n and structure.solver.kind == "bound":
            own = sampled(rows, size, seed)
            frozen = structure.solver.prepare(own.X, kernel).near(kernel, own.weights)
        else:
            frozen = laid_out(near)
        points[0] = _points(frozen)
        if isinstance(frozen, Conditioned):
            frozen = frozen.sampled(size) if size < n else frozen
        elif isinstance(frozen, ThroughPoints) and (
            most := rows_learnt_on(structure, frozen, size)
        ) < len(own.y):
            own = sampled(rows, most, seed)
            frozen = ThroughPoints(frozen.solver, own.X, frozen.Z)
        return MarginalLikelihood(structure, own, frozen.trial, solve_mean=True, solve_scale=True)

    def is_stale(values: Array) -> bool:
        """Outside its plausible range a value is hardly felt, wherever it moves."""
        own = layout.positive & layout.free
        low, high = 1e-4 * layout.span_low[own], layout.span_high[own]
        ratios = values[own].clip(low, high) / laid_out_for[own].clip(low, high)
        if np.abs(np.log(ratios)).max(initial=0) > np.log(_STALE):
            return True
        # Too few points are a wall, which stops the values before they have moved far.
        return points[0] < np.inf and _points(laid_out(values)) > _OUTGROWN * points[0]

    sizes = [n]
    while mode != "local" and sizes[0] > 2 * _FEWEST_ROWS:
        sizes.insert(0, max(sizes[0] // GROWTH, _FEWEST_ROWS))
    rungs = [Rung(partial(likelihood, size), n, 1) for size in sizes]
    # On many rows the step that is left is taken unseen, and gains nearly all that it promised.
    tolerance = min(1e-6 * max(1, n / 300) ** 3, 0.5)
    return Plan(rungs, tolerance, is_stale)
