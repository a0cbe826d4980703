"""How a Gaussian process's search spends its effort, so as to need few steps on all the rows.

Starts are tried on a small subsample, then refined on all rows cut into independent clusters, and
finished on the exact likelihood. A solver of linear cost climbs through ever larger subsamples.
An approximation takes over from such a search on one subsample.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp import rivals
from gpevidence.gp.challengers import Challengers
from gpevidence.gp.functions import Function
from gpevidence.gp.large import approximate_plan
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.gp.scan import is_wide
from gpevidence.gp.subsamples import GROWTH, series_subsamples, subsample
from gpevidence.kernels import Spherical, Stationary
from gpevidence.kernels.binding import Binding
from gpevidence.model import Mode, Plan, Rung
from gpevidence.solvers import Linearisable, Prepared
from gpevidence.solvers.approximate import Following
from gpevidence.solvers.clusters import Clusters
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.inducing import Inducing
from gpevidence.solvers.vecchia import Neighbours

_FEWEST_ROWS, _ROWS_PER_PARAMETER = 60, 6
_CLUSTER_ROWS, _MOST_CLUSTERS, _FEWEST_ROWS_CLUSTERED = 200, 8, 450
_MOST_ROWS_RETRIED = _MOST_ROWS_PILOTED = 1000
_FEWEST_ROWS_POLISHED, _ROWS_A_POINT, _FEWEST_POINTS, _MOST_POINTS = 450, 10, 80, 600
# For a solver of linear cost.
_FEWEST_IN_SERIES, _MOST_RETRIED_IN_SERIES, _FEW_STATES = 250, 30_000, 8


def is_plain(binding: Binding) -> bool:
    """One plain kernel has a valley for each scale in the data. A composite has many more, and
    long flat floors in them."""
    nodes = (node for node in binding.kernel.walk() if not node.reads_categories)
    leaves = [node for node in nodes if len(node.parameter_names) > 1]
    smooth = (
        isinstance(leaf, Stationary)
        and not isinstance(leaf, Spherical)
        and leaf.metric != "rotated"
        for leaf in leaves
    )
    return len(leaves) <= 1 and all(smooth)


def _scan(function: Function, rng: np.random.Generator, own: Any, best: Array) -> list[Array]:
    return rivals.scanned(own, function, rng, best)


def plan_search(
    structure: Structure,
    binding: Binding,
    rows: Rows,
    prepared: Prepared,
    mode: Mode,
    rng: np.random.Generator,
) -> Plan:
    if structure.solver.kind == "exact":
        return _exact_plan(structure, binding, rows, mode, rng)
    plan, plain = approximate_plan(structure, rows, prepared, mode, rng), is_plain(binding)
    if mode == "warm" and isinstance(prepared, Neighbours) and len(rows.y) > _MOST_ROWS_PILOTED:
        faded = partial(rivals.revived, structure, binding, longest=1)
        return _retried(plan, Challengers(structure, binding, rows, prepared), faded)
    if mode != "search":
        return plan
    size = min(_MOST_ROWS_PILOTED * (1 if plain else 2), len(rows.y))
    pilot = rows.take(subsample(rows.X, size, rng))
    first = _exact_plan(structure._replace(solver=Dense()), binding, pilot, mode, rng).rungs
    if size < len(rows.y) and plain and not structure.functions:
        first = first[:-1]  # the exact rung is worth its cost only to choose between rivals
    layout, revive = structure.layout, partial(rivals.revived, structure, binding, longest=np.inf)
    # The pilot may have led astray the user's own start, or the periodogram of all the rows.
    stated = [layout.start] * bool((layout.given & layout.free).any() or not plain)
    waiting = []
    if size < len(rows.y) and isinstance(prepared, Following):
        waiting.append(Challengers(structure, binding, rows, prepared))

    def challenge(values: Array) -> Array:
        """Only the leader, and only once."""
        values = revive(values) if len(plan.rungs) == 1 else values
        return waiting.pop().winner(values, stated) if waiting else values

    rungs = [plan.rungs[0]._replace(repair=revive), *plan.rungs[1:]]
    rungs[-1] = rungs[-1]._replace(repair=challenge)
    return plan._replace(rungs=[*first, *rungs])


def _retried(plan: Plan, challengers: Challengers, revive: Callable[[Array], Array]) -> Plan:
    """After its descent, columns that have faded are tried again, on a layout that sees them."""
    waiting, winners = [challengers], []

    def is_stale(best: Array) -> bool:
        if waiting and ((start := revive(best)) != best).any():
            winner = waiting.pop().winner(best, [start])
            winners.extend([winner] * (winner is not best))
        return bool(winners) or plan.is_stale(best)

    rung = plan.rungs[-1]._replace(repair=lambda values: winners.pop() if winners else values)
    return plan._replace(rungs=[*plan.rungs[:-1], rung], is_stale=is_stale)


def _exact_plan(
    structure: Structure, binding: Binding, rows: Rows, mode: Mode, rng: np.random.Generator
) -> Plan:
    """A search goes by angles measured in the middle of the data, and ends in the user's."""
    centred = structure.centred() if mode == "search" else structure
    plan = _plan(centred, binding, rows, mode, rng)
    if not any(function.shears for function in centred.functions):
        return plan
    last = _plan(structure, binding, rows, "local", rng).rungs[0]
    last = last._replace(repair=partial(centred.turned, to_centre=False))
    return plan._replace(rungs=[*plan.rungs, last])


def _plan(
    structure: Structure, binding: Binding, rows: Rows, mode: Mode, rng: np.random.Generator
) -> Plan:
    n, layout, plain = len(rows.y), structure.layout, is_plain(binding) and not structure.functions
    # Precision is nearly free on few rows. On many, the step that is left is taken unseen.
    linear = structure.solver.linear
    most_retried = _MOST_ROWS_RETRIED
    if linear:
        share = min(1, _FEW_STATES / structure.kernel_at(layout.start).state_size()) ** 2
        most_retried = max(most_retried, int(share * _MOST_RETRIED_IN_SERIES))
    tried: list[float] = []
    cheap = (120 if plain else 350) * most_retried / _MOST_ROWS_RETRIED
    tolerance = min(0.03, 1e-6 * max(1, n / cheap) ** 8)

    def likelihood(rows: Rows, clusters: int, near: Array) -> MarginalLikelihood[Linearisable]:
        kernel = structure.kernel_at(near)
        whole = clusters == 1
        solver = (
            structure.solver.prepare(rows.X, kernel)
            if whole
            else Clusters(rows.X, kernel, clusters)
        )
        return MarginalLikelihood(structure, rows, solver.trial, solve_mean=True, solve_scale=True)

    @np.errstate(all="ignore")
    def on_first_seeing_every_row(own: Any, best: Array) -> list[Array]:
        # A subsample may have led astray the user's own start, or a long series' periodogram.
        informed = (layout.given & layout.free).any() or (linear and not plain)
        stated = mode == "search" and rungs[0].rows < len(own.rows.y) and informed
        return rivals.finer(own, binding, rng, best) + [layout.start] * bool(stated)

    def at_the_end(own: Any, best: Array) -> list[Array]:
        many = len(own.rows.y) > most_retried
        seen = clusters > 1 or (linear and many and mode == "search")
        starts = [] if seen else on_first_seeing_every_row(own, best)
        if linear:
            starts += rivals.overlooked(own, binding, best, tried)
        if many:
            return starts
        if mode == "warm":
            revived = rivals.revived(structure, binding, best, longest=30)
            return starts + [revived] * bool((revived != best).any())
        if plain:
            return starts + rivals.mirrored(structure, binding, rows, rng, best)
        return starts + rivals.swapped(structure, binding, best)

    clusters, exact = 1, partial(likelihood, rows, 1)
    if mode != "search":
        only = Rung(exact, n, 1, at_the_end) if mode == "warm" else Rung(exact, n, 1)
        return Plan([only], tolerance)

    kernel_values = int(layout.free.sum()) - len(structure.mean_entries)
    starts = 2 if plain else min(4 + kernel_values // 2, 12)
    fewest = max(_FEWEST_ROWS, _ROWS_PER_PARAMETER * kernel_values) * (1 if plain else 2)
    size, rungs = n, []
    while size // 3 >= fewest and not linear:
        size //= 3
    if linear:
        for part in series_subsamples(rows, binding, max(_FEWEST_IN_SERIES, fewest), rng):
            rungs.append(Rung(partial(likelihood, part, 1), len(part.y), starts, at_the_end))
            starts = 1 if plain or len(part.y) * GROWTH > most_retried else 3
    elif size < n:
        part = rows.take(subsample(rows.X, size, rng))
        rungs.append(Rung(partial(likelihood, part, 1), size, 1 if plain else starts))
        starts = 1 if plain else 3
    if n >= _FEWEST_ROWS_CLUSTERED and not linear:
        clusters = min(_MOST_CLUSTERS, round(n / _CLUSTER_ROWS))
        clustered = partial(likelihood, rows, clusters)
        rungs.append(Rung(clustered, n // clusters, starts, on_first_seeing_every_row))
        starts = 1 if plain else 2
    rungs.append(Rung(exact, n, starts if plain or rungs else 2 * starts, at_the_end))
    # Each scan sees what the others leave, so several functions go round twice.
    wide = [function for function in structure.functions if is_wide(function)]
    for function in wide * min(len(wide), 2):
        scan = partial(_scan, function, rng)
        rungs.append(Rung(exact, n, 2, scan))
    rungs += [rungs[-1]._replace(fresh_starts=at_the_end)] * bool(wide)
    # A lengthscale that collapsed on a stand-in feels no pull, however many rows it is given.
    repair = partial(rivals.revived, structure, binding, longest=np.inf)
    rungs[1:] = [rung._replace(repair=repair) for rung in rungs[1:]]
    if n >= _FEWEST_ROWS_POLISHED and not (linear or wide):
        count = min(max(n // _ROWS_A_POINT, _FEWEST_POINTS), _MOST_POINTS)
        points = Inducing(count).prepare(rows.X, binding.kernel)
        polished = Challengers(structure, binding, rows, points).polished
        rungs[-1] = rungs[-1]._replace(repair=lambda values: polished(repair(values)))
    return Plan(rungs, tolerance)
