"""A second look, with all the rows, at the valley that samples of them have chosen.

A sample writes off as noise a detail that is finer than its spacing, or too faint for its size.
Inducing points that are laid out for its values would then never see that detail either.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.gp import rivals, weak_columns
from gpevidence.gp.likelihood import MarginalLikelihood, Structure
from gpevidence.gp.observations import Rows
from gpevidence.inference.descent import Descent
from gpevidence.kernels.binding import Binding
from gpevidence.model import Energy
from gpevidence.solvers.approximate import Following, Frozen, sample_rows
from gpevidence.solvers.clusters import Clusters, cluster_rows
from gpevidence.solvers.inducing import Inducing
from gpevidence.solvers.vecchia import Neighbours, Vecchia

_TERMS, _MORE_TERMS, _STEPS = 2000, 8000, 12
_ROWS_SCREENED, _CLUSTER_ROWS = 8000, 200
# In nats a row, on a sample: a descent stops at the first gain, and the second is of interest.
_SETTLED, _PROMISING = 1e-3, 0.02
# In lengthscales. Rows that are farther apart than this hide no finer valley.
_CLOSE = 0.25
# A faint signal is sought with so many points, from this share of the noise.
_FAINT_POINTS, _FAINT = 200, 0.003
# Weak effects are sought on so many rows, in parts of so many, and followed to within so many nats.
_MOST_ROWS, _PART_ROWS, _ROUGHLY = 100_000, 2000, 2.0
# A column has faded at a lengthscale of so many spreads. A new one must be under this share of it.
_FADED, _SHORTER = 10.0, 0.6
# In nats a row. A start that is so much worse has met a kernel that misfits, and no weak effect.
_ASTRAY = 0.3
# In nats: points with so small a penalty stand in for the exact likelihood, to so near their peak.
_NEGLIGIBLE, _CLOSELY = 2.0, 0.003


class Challengers:
    """Starts that are followed cheaply, and judged on all the rows if they show promise."""

    def __init__(
        self, structure: Structure, binding: Binding, rows: Rows, prepared: Following
    ) -> None:
        self._structure, self._binding, self._rows = structure, binding, rows
        self._prepared, self._layout = prepared, structure.layout
        self._lengthscales = [s.where for _, s in rivals.free_lengthscales(structure, binding)]

    @np.errstate(all="ignore")
    def winner(self, best: Array, starts: list[Array]) -> Array:
        """`best`, unless one of these starts, or one at another scale, leads to better values."""
        some = self._some(_ROWS_SCREENED)
        count = len(some.y) // _CLUSTER_ROWS
        screen = self._energy(some, Clusters(some.X, self._structure.kernel_at(best), count))
        ends = [*self._faint(best, screen, len(some.y))]
        if isinstance(self._prepared, Neighbours):  # points alone could hold no finer detail
            own: Any = screen.likelihood
            ends += self._finer(self._prepared, best)
            for start in starts + rivals.finer(own, self._binding, np.random.default_rng(0), best):
                neighbours = Vecchia().prepare(self._rows.X, self._binding.kernel)
                ends += self._on_neighbours(neighbours, start, start, best)
        return self._judged(best, [*ends, *self._weak(best)])

    @np.errstate(all="ignore")
    def polished(self, start: Array) -> Array:
        """For an exact search. If the points miss next to nothing, their peak is the exact one at
        a small part of the cost, and their residuals show any weak effect."""
        rows, frozen = self._affordable(start)
        noise = rows.noise(self._structure.noise.at(start, rows.X))
        with suppress(NumericalError):
            if frozen.trial(self._structure.kernel_at(start), noise).penalty < _NEGLIGIBLE:
                for best in _followed(self._energy(rows, frozen), start, _CLOSELY, np.inf):
                    return self._judged(best, list(self._weak(best)))
        return start

    def _judged(self, best: Array, ends: list[Array]) -> Array:
        if not ends:
            return best
        return min([best, *ends], key=partial(_at, self._energy(self._rows, self._prepared)))

    def _some(self, count: int) -> Rows:
        return self._rows.take(sample_rows(len(self._rows.y), count))

    def _energy(self, rows: Rows, solver: Any) -> Energy:
        own = MarginalLikelihood(
            self._structure, rows, solver.trial, solve_mean=True, solve_scale=True
        )
        return Energy(own, self._layout, self._layout.start)

    def _on_neighbours(
        self, neighbours: Neighbours, near: Array, start: Array, best: Array
    ) -> Iterator[Array]:
        """A promising end is followed further, on more terms and on neighbours of its own.

        Left halfway down a fine valley it could pass to inducing points, which push it back out.
        """
        n = len(self._rows.y)

        def on_terms(near: Array, count: int) -> Energy:
            terms = neighbours.conditioned(self._structure.kernel_at(near)).sampled(count)
            return self._energy(self._rows, terms)

        energy = on_terms(near, _TERMS)
        for end in _followed(energy, start, _SETTLED * n, _at(energy, best) - _PROMISING * n):
            yield from _followed(on_terms(end, _MORE_TERMS), end, _SETTLED * n / 10, np.inf)

    def _finer(self, neighbours: Neighbours, best: Array) -> Iterator[Array]:
        """From the finest term's lengthscales at a few times the spacing of the rows."""
        spacing = neighbours.conditioned(self._structure.kernel_at(best)).ordering.spacing
        if self._lengthscales and 0 < spacing < _CLOSE:
            start, sizes = best.copy(), best / self._layout.span_high
            start[min(self._lengthscales, key=lambda own: sizes[own].mean())] *= 2 * spacing
            yield from self._on_neighbours(neighbours, best, start, best)

    def _weak(self, best: Array) -> Iterator[Array]:
        """With lengthscales shortened to those on which the residuals still vary."""
        X, start = self._rows.X, best.copy()
        finest: dict[int, int] = {}
        for node, slot in rivals.free_lengthscales(self._structure, self._binding):
            for place, column in enumerate([] if node.metric else node.positions(X.shape[1])):
                entry = slot.where.start + place * bool(slot.shape)
                finest[column] = min(finest.get(column, entry), entry, key=best.__getitem__)
        rows, frozen = self._affordable(best)
        # Clusters take up whatever is smooth across them, and so show only faded columns.
        least = _FADED * (frozen.rank == np.inf)
        columns = [c for c, entry in finest.items() if best[entry] > least * X[:, c].std()]
        if columns:
            shown = weak_columns.lengthscales_shown(X, columns, self._parts(best, rows, frozen))
            entries = np.array([finest[column] for column in columns])
            is_new = (shown > 0) & (shown < _SHORTER * best[entries])
            np.minimum.at(start, entries[is_new], shown[is_new])
        if (start != best).any():
            energy = self._energy(*(cheaper := self._affordable(start)))
            if _at(energy, start) < _at(energy, best) + _ASTRAY * len(cheaper[0].y):
                yield from _followed(energy, start, _ROUGHLY, np.inf)

    def _affordable(self, values: Array) -> tuple[Rows, Frozen]:
        """The approximation as it is laid out for these values, at about a second a step."""
        structure, rows = self._structure, self._rows
        noise = rows.noise(structure.noise.at(values, rows.X))
        frozen = self._prepared.near(structure.kernel_at(values), noise)
        some, cheaper = frozen.stand_in(int(min(frozen.affordable, _MOST_ROWS)))
        return rows if some is None else rows.take(some), cheaper

    def _parts(self, best: Array, rows: Rows, frozen: Frozen) -> Iterator[tuple[Array, Array]]:
        """Inputs that are near one another, and K⁻¹ times their residuals."""

        def solved(rows: Rows, solver: Any) -> Array:
            own = MarginalLikelihood(self._structure, rows, solver.trial, solve_mean=True)
            solution = own.solve(best, rough=True)
            return solution.factor.solve(solution.residual)[:, 0]

        kernel, n = self._structure.kernel_at(best), len(rows.y)
        parts = cluster_rows(rows.X, kernel, n // _PART_ROWS + 1)
        with suppress(NumericalError):
            if frozen.rank < np.inf:
                alpha = solved(rows, frozen)
                yield from ((rows.X[some], alpha[some]) for some in parts)
                return
            for part in map(rows.take, parts[:: n // _MOST_ROWS + 1]):
                clusters = Clusters(part.X, kernel, len(part.y) // _CLUSTER_ROWS + 1)
                yield part.X, solved(part, clusters)

    def _faint(self, best: Array, screen: Energy, screened: int) -> Iterator[Array]:
        """If the kernel explains next to nothing, from small and smooth functions."""
        structure, layout = self._structure, self._layout
        variances = [slot.where for slot in structure.kernel_at.scaling or []]
        if not variances:
            return

        def faded(share: float, shrink: float) -> Array:
            values = best.copy()
            values[structure.noise.entries] += structure.kernel_at(best).diagonal(self._rows.X[:1])
            for own in variances:
                values[own] = share * layout.start[own]
            for own in self._lengthscales:
                values[own] = shrink * layout.start[own]
            return np.where(layout.free, values, best)

        nothing = faded(1e-9, 1)
        if _at(screen, nothing) - _at(screen, best) < _PROMISING * screened:
            rows = self._some(_MOST_ROWS)
            points = Inducing(_FAINT_POINTS).prepare(rows.X, self._binding.kernel)
            start = faded(_FAINT, 0.3)
            energy = self._energy(rows, points.near(structure.kernel_at(start), rows.weights))
            yield from _followed(energy, start, 0.5, _at(energy, nothing) - 1)


def _followed(energy: Energy, start: Array, tolerance: float, mark: float) -> Iterator[Array]:
    """The end of a short descent, if its energy is below the mark."""
    first = energy.point(start).clip(energy.lower, energy.upper)
    end = Descent(first).run(energy, tolerance, exact=False, most_steps=_STEPS)
    if end.energy < mark:
        yield energy.values(end.point)


def _at(energy: Energy, values: Array) -> float:
    with suppress(NumericalError):
        return energy(energy.point(values)).energy
    return np.inf
