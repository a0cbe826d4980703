"""The last rungs of a search that ends on an approximation, which each rung lays out afresh."""

from functools import partial

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.gp.subsamples import GROWTH
from gpevidence.model import Mode, Rung
from gpevidence.solvers import Linearisable, Prepared
from gpevidence.solvers.vecchia import Neighbours

_FEWEST_ROWS = 4000


def approximate_rungs(
    structure: Structure, rows: Rows, prepared: Prepared, mode: Mode, rng: np.random.Generator
) -> list[Rung]:
    n = len(rows.y)

    def likelihood(size: int, near: Array) -> MarginalLikelihood[Linearisable]:
        kernel, own = structure.kernel_at(near), rows
        if size == n:
            frozen = prepared.near(kernel, rows.noise(structure.noise.at(near, rows.X)))
        elif isinstance(prepared, Neighbours):
            frozen = prepared.conditioned(kernel).sampled(size)
        else:
            own = rows.take(np.sort(rng.choice(n, size, replace=False)))
            frozen = structure.solver.prepare(own.X, kernel).near(kernel, own.weights)
        return MarginalLikelihood(structure, own, frozen.trial, solve_mean=True, solve_scale=True)

    sizes = [n]
    while mode != "local" and sizes[0] > 2 * _FEWEST_ROWS:
        sizes.insert(0, max(sizes[0] // GROWTH, _FEWEST_ROWS))
    # The first is laid out for values from far fewer rows, or none, so it is done twice.
    return [Rung(partial(likelihood, size), n, 1) for size in (sizes[0], *sizes)]
