"""How a hidden Markov model is searched: many starts on some rows, and the best on more."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.model import Likelihood, Mode, Plan, Rung
from gpevidence.models.hmm.labels import Labels, Sorted
from gpevidence.models.hmm.likelihood import PanelLikelihood
from gpevidence.models.hmm.panel import Panel

# Starts are tried on about this many rows, and so many of the best carried up by this factor.
_FEWEST_ROWS, _CARRIED, _GROWTH = 1500, 3, 8
_FEWEST_UNITS, _STRETCH = 30, 100
_LOOSE_QUADRATURE = 0.03
# Of screening: the starts by the number of states, how many go on to more rows, and the most rows.
_SCREENED, _KEPT, _MOST_SWEPT = {2: 8, 3: 16, 4: 48}, 8, 50_000
# In nats: how far behind a start may be, and still win on all the rows or on more of them.
_MARGIN, _MARGIN_ON_PART = 2.0, 8.0


def plan(exact: PanelLikelihood, labels: Labels, mode: Mode, rng: np.random.Generator) -> Plan:
    structure, layout, panel = exact.structure, exact.layout, exact.panel
    searching = mode == "search" and structure.states > 1
    has_shifts = structure.effects or {"slope", "transition_slope"} & structure.places.keys()
    screening = searching and not has_shifts and all(slot.plain for slot in layout.slots)
    sizes, least = [panel.rows], _FEWEST_ROWS * max(1, layout.size // 20)
    # A second stage has its own fixed costs, which a few cheap sweeps do not repay.
    most = least * (6 if screening and structure.states < 4 else 3)
    while mode == "search" and sizes[0] > most:
        sizes.insert(0, max(sizes[0] // _GROWTH, least))

    def part(rows: int) -> Panel:
        return panel if rows == panel.rows else _part(panel, rows, bool(structure.effects), rng)

    def likelihood(rows: int, near: Array) -> Likelihood:
        own = exact
        if rows < panel.rows:
            own = PanelLikelihood(structure, layout, part(rows), _LOOSE_QUADRATURE)
        return Sorted(own, labels) if labels.exchangeable else own

    def other_orders(likelihood: Any, values: Array) -> list[Array]:
        wanted = searching and not labels.exchangeable
        return list(labels.in_every_order(values))[1:] if wanted else []

    descents, starts, tried = 2 + 2 * structure.states if searching else 1, None, 0
    if screening:
        from gpevidence.models.hmm.screening import screened

        starts = drawn = layout.draw_starts(tried := _SCREENED[min(structure.states, 4)], rng)
        for rows in sizes[:1] + [rows for rows in sizes[1:] if rows <= _MOST_SWEPT]:
            margin = _MARGIN if rows == panel.rows else _MARGIN_ON_PART
            # A part may lack a whole state, so the lanes that its best leave idle start afresh.
            starts = np.vstack([starts, drawn[: max(_KEPT - len(starts), 0)]])
            starts = screened(structure, layout, part(rows), starts, margin)[:_KEPT]
        starts = starts[: _CARRIED if sizes[1:] else descents]
        sizes, descents = [each for each in sizes if each > rows] or sizes[-1:], len(starts)
    counts = [descents] + [min(descents, _CARRIED)] * (len(sizes) - 1)
    rungs = [
        Rung(partial(likelihood, rows), 1, count, other_orders)
        for rows, count in zip(sizes, counts, strict=True)
    ]
    tolerance = 1e-6 * panel.typical_weight * max(1, panel.rows / 1000)
    return Plan(rungs, tolerance, starts=starts, tried=tried)


def _part(panel: Panel, rows: int, has_effects: bool, rng: np.random.Generator) -> Panel:
    """Stretches from anywhere or, since an effect belongs to a whole unit, some units."""
    if has_effects:
        steps = max(rows // _FEWEST_UNITS, _STRETCH)
    else:
        panel, steps = panel.cut(_STRETCH), panel.rows
    order = rng.permutation(len(panel.lengths))
    count = np.searchsorted(np.cumsum(panel.lengths[order].clip(max=steps)), rows) + 1
    if has_effects or count >= len(order):
        return panel.take(order[:count], steps)
    # A rare state is likeliest where y is most extreme. Those stretches always join, weighted by
    # the chance that they would have had, so that a mere outlier counts for no more than it should.
    y = np.where(panel.seen, panel.y / panel.trials.clip(min=1), np.nan)
    extreme = np.unique(panel.unit_of_row[[np.nanargmin(y), np.nanargmax(y)]])
    weights = panel.weights.astype(float)
    weights[extreme] *= count / len(order)
    return replace(panel, weights=weights).take(np.union1d(order[:count], extreme))
