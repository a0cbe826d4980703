"""The designs that are one step from a parent. Each move gives starts of one form, to choose from.

All but RBF and Categorical have a state-space form, so that a long series can be fitted exactly.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from gpevidence.gp.search.clues import Clues
from gpevidence.gp.search.design import Design, Piece, Term
from gpevidence.gp.search.study import Study
from gpevidence.kernels import (
    RBF,
    SHO,
    Categorical,
    Constant,
    Formula,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
)

Move = list[Design]

_BY_SMOOTHNESS: list[type[Formula]] = [Matern12, Matern32, Matern52, RBF]
_MOST_PIECES, _FEWEST_TURNS = 3, 4.5
# A size that grows in a line starts from nothing this share of the extent before the data.
_LEAD = 0.3
# A column whose lengthscale is this many times its extent may be of no use.
_IDLE = 2.0
# Below this share of y's variance, what is left is rounding, and no new term may be made of it.
_EXPLAINED = 1e-9


class Moves:
    def __init__(self, study: Study, parent: Design, clues: Clues) -> None:
        self._study, self._parent, self._clues = study, parent, clues
        self._axes, self._columns = study.axes, clues.columns()
        self._categories = clues.categories()

    def __iter__(self) -> Iterator[Move]:
        """Those that promise most come first, in case the time runs out."""
        parent = self._parent
        if self._clues.noise > _EXPLAINED * self._study.variance:
            yield from self._sums()
        for place, term in enumerate(parent.terms):
            for changed in (*self._products(term), *self._swaps(term)):
                yield [parent.replaced(place, each) for each in changed]
            yield [parent.replaced(place)]
            for two in (*self._unwound(term), *self._levelled(term)):
                yield [parent.replaced(place, *two)]
        yield from self._merges()

    def _line(self, column: int) -> Piece:
        return Piece(Linear, (column,), origin=self._axes[column].centre)

    def _ramps(self, column: int) -> list[Piece]:
        """Factors by which a size grows, and shrinks."""
        axis = self._axes[column]
        origins = axis.low - _LEAD * axis.extent, axis.high + _LEAD * axis.extent
        return [Piece(Linear, (column,), origin=origin) for origin in origins]

    def _smooth(self, columns: list[int], share: float) -> Piece:
        extents = np.array([self._axes[column].extent for column in columns])
        return Piece(Matern52, tuple(columns), {"lengthscale": share * extents})

    def _added(self, *options: tuple[Piece, ...]) -> Move:
        """A new term may be faint, or may take over from one that did its work badly."""
        noise, whole = self._clues.noise, self._study.variance
        sizes = np.geomspace(noise, whole, 1 + min(int(np.log10(whole / noise + 1)), 2)) / 2
        return [self._parent.plus(Term(pieces, size)) for pieces in options for size in sizes]

    def _lacks(self, *pieces: Piece) -> bool:
        return Term(pieces, 1.0).form not in [term.form for term in self._parent.terms]

    def _sums(self) -> Iterator[Move]:
        study, clues, rows = self._study, self._clues, len(self._clues.X)
        if not study.has_level and self._lacks(level := Piece(Constant, ())):
            yield [self._parent.plus(Term((level,), float(np.mean(study.data.rows.y**2))))]
        if len(self._axes) > 1 and self._lacks(joint := self._smooth(list(self._axes), 1)):
            yield self._added(*((self._smooth(list(joint.columns), s),) for s in (0.2, 1)))
        for column in self._columns:
            yield self._added(*((self._smooth([column], share),) for share in (0.1, 1)))
            if column not in study.sloped and self._lacks(self._line(column)):
                yield self._added((self._line(column),))
            elif self._lacks(*(bend := (self._line(column),) * 2)):
                yield self._added(bend)
        for rank, (column, period) in enumerate(clues.periods()):
            yield self._added((Piece(Periodic, (column,), {"period": period, "lengthscale": 1.5}),))
            if not rank or not self._parent.terms:
                yield self._added((Piece(SHO, (column,), {"period": period, "quality": 5.0}),))
        for column in self._columns[:1]:
            fine = self._smooth([column], min(3 / rows, 0.03))
            yield self._added((fine._replace(kind=Matern12),))
        for column in self._categories:
            if self._lacks(offsets := Piece(Categorical, (column,), {"similarity": 0.3})):
                yield self._added((offsets,))
        for column, category in clues.contrasts():
            each = Piece(Categorical, (category,), {"similarity": 0.3})
            yield self._added((self._line(column), each))
            yield self._added(*((self._smooth([column], share), each) for share in (0.1, 1)))
        lines = [line for line in map(self._line, clues.slopes()) if self._lacks(line)]
        if len(lines) > 1:
            yield [self._parent.plus(*(Term((line,), clues.noise / len(lines)) for line in lines))]
        for pair in clues.pairs():
            yield self._added(tuple(map(self._line, pair)))

    def _products(self, term: Term) -> Iterator[list[Term]]:
        first, kinds = term.pieces[0], [piece.kind for piece in term.pieces]
        if len(kinds) == _MOST_PIECES or first.kind in (Constant, Categorical):
            return
        column = first.columns[0]
        axis = self._axes[column]
        if first.kind is Periodic and not any(piece.is_smooth for piece in term.pieces):
            shares = (2 * first.values["period"] / axis.extent, 0.5, 3)
            yield [term.times(self._smooth([column], share)) for share in shares]
        if first.is_cycle and Linear not in kinds:
            yield from ([term.times(ramp)] for ramp in self._ramps(column))
        for other in self._categories:
            if other not in term.columns:
                yield [term.times(Piece(Categorical, (other,), {"similarity": 0.7}))]
        for other in [each for each in self._columns if each not in term.columns][:1]:
            if first.is_smooth:
                yield [term.replaced(0, _joined(first, self._smooth([other], 1)))]
            else:
                yield [term.times(self._smooth([other], 1))]

    def _swaps(self, term: Term) -> Iterator[list[Term]]:
        first, others = term.pieces[0], term.pieces[1:]
        for place in range(1, len(term.pieces)):
            yield [term.replaced(place)]
        if first.is_smooth:
            yield from ([term.replaced(0, piece)] for piece in self._for_smooth(first))
        elif first.kind is Linear:
            yield [term.replaced(0, self._smooth([first.columns[0]], s)) for s in (0.5, 3)]
        elif first.kind is SHO:
            period, axis = first.values["period"], self._axes[first.columns[0]]
            exact = term.replaced(0, Piece(Periodic, first.columns, {"period": period}))
            share = first.values["quality"] * period / axis.extent / 2
            yield [exact]
            # An oscillator's period suits the short lags, and may be off the periodogram's peak.
            peaks = [p for p in self._study.periods(first.columns[0]) if 0.7 < p / period < 1.4]
            for own in [*peaks[:1], period]:
                drifting = exact.replaced(0, exact.pieces[0].at(period=own))
                yield [drifting.times(self._smooth(list(first.columns), s * share)) for s in (1, 4)]
        elif first.kind is Periodic:
            period, axis = first.values["period"], self._axes[first.columns[0]]
            kept = tuple(p for p in others if not (p.is_smooth and p.columns == first.columns))
            loose = (Piece(SHO, first.columns, {"period": period, "quality": q}) for q in (3, 30))
            yield [Term((piece, *kept), term.size) for piece in loose]
            # The strongest peak may be a harmonic, or the cycle found may be several of the true.
            for factor in (2, 3, 1 / 2):
                if axis.shows(factor * period):
                    detail = first.values["lengthscale"] / factor
                    yield [term.replaced(0, first.at(period=factor * period, lengthscale=detail))]

    def _unwound(self, term: Term) -> Iterator[tuple[Term, Term]]:
        """A cycle without a fast one that it has taken for its own detail, as a week may a day."""
        first = term.pieces[0]
        if first.kind is not Periodic:
            return
        known = [piece.values["period"] for piece in self._parent.pieces if piece.is_cycle]
        for period in self._study.periods(first.columns[0])[:2]:
            turns = first.values["period"] / period
            is_new = not np.isclose(known, period, rtol=0.01, atol=0).any()
            if is_new and turns > _FEWEST_TURNS and abs(turns - round(turns)) < 0.05:
                slow = term.replaced(0, first.at(lengthscale=3 * first.values["lengthscale"]))
                yield slow, Term((first.at(period=period, lengthscale=1.5),), term.size)

    def _levelled(self, term: Term) -> Iterator[tuple[Term, Term]]:
        """A drifting cycle has a level that drifts too, and may be standing in for a trend."""
        cycle, *others = term.pieces
        if cycle.kind is Periodic and len(others) == 1 and term.drift < np.inf:
            trend, size = Term((others[0],), term.size), term.size / 4
            if all(each.roles != trend.roles for each in self._parent.terms):
                steady = Term((cycle,), size)
                yield trend, steady
                yield from ((trend, steady.times(ramp)) for ramp in self._ramps(cycle.columns[0]))

    def _for_smooth(self, piece: Piece) -> Iterator[Piece]:
        rank, scales = _BY_SMOOTHNESS.index(piece.kind), np.ravel(piece.values["lengthscale"])
        for other in (rank - 1, rank + 1):
            if 0 <= other < len(_BY_SMOOTHNESS):
                kind = _BY_SMOOTHNESS[other]
                yield piece._replace(kind=kind).at(lengthscale=scales * 1.5 ** (rank - other))
        shares = scales / [self._axes[column].extent for column in piece.columns]
        if len(shares) == 1 and shares[0] > 0.3 and self._lacks(self._line(piece.columns[0])):
            yield self._line(piece.columns[0])
        if len(shares) == 1 and self._axes[piece.columns[0]].shows(4 * scales[0]):
            yield Piece(SHO, piece.columns, {"period": 4 * scales[0], "quality": 1.5})
        for kept in (shares < _IDLE, shares < shares.max()):
            if kept.any() and not kept.all():
                columns = tuple(np.array(piece.columns)[kept].tolist())
                yield piece._replace(columns=columns).at(lengthscale=scales[kept])

    def _merges(self) -> Iterator[Move]:
        """Two smooth terms as one, in which their columns interact, and the reverse."""
        parent = self._parent
        plain = [
            (place, term)
            for place, term in enumerate(parent.terms)
            if len(term.pieces) == 1 and term.pieces[0].is_smooth
        ]
        for (i, a), (j, b) in combinations(sorted(plain, key=lambda e: -e[1].size)[:3], 2):
            if not set(a.columns) & set(b.columns):
                both = Term((_joined(a.pieces[0], b.pieces[0]),), a.size + b.size)
                yield [parent.replaced(max(i, j)).replaced(min(i, j), both)]
        for place, ((piece,), size) in plain:
            if (count := len(piece.columns)) > 1:
                each = zip(piece.columns, piece.values["lengthscale"], strict=True)
                alone = (Piece(piece.kind, (c,), {"lengthscale": scale}) for c, scale in each)
                yield [parent.replaced(place, *(Term((p,), size / count) for p in alone))]
                yield from ([parent.replaced(place, *two)] for two in self._peeled(piece, size))
                yield from self._straightened(place, piece, min(size, self._study.variance))

    def _straightened(self, place: int, piece: Piece, size: float) -> Iterator[Move]:
        """A surface as a plane or, over two columns, as a plane with a twist."""
        every = tuple(map(self._line, piece.columns))
        lines = [Term((line,), size / len(every)) for line in every if self._lacks(line)]
        if lines:
            yield [self._parent.replaced(place, *lines)]
        if len(every) == 2 and self._lacks(*every):
            yield [self._parent.replaced(place, *lines, Term(every, size / 2))]

    def _peeled(self, piece: Piece, size: float) -> Iterator[tuple[Term, Term]]:
        """Without the column along which it is smoothest, and a term for that column alone."""
        scales = piece.values["lengthscale"]
        place = np.argmax(scales / [self._axes[column].extent for column in piece.columns])
        column, others = piece.columns[place], tuple(np.delete(piece.columns, place).tolist())
        rest = piece._replace(columns=others).at(lengthscale=np.delete(scales, place))
        for own in (self._line(column), self._smooth([column], 1)):
            if self._lacks(own):
                yield Term((rest,), size), Term((own,), self._study.variance / len(scales))


def _joined(a: Piece, b: Piece) -> Piece:
    columns = np.array([*a.columns, *b.columns])
    scales = np.hstack([a.values["lengthscale"], b.values["lengthscale"]])
    return Piece(
        a.kind, tuple(sorted(columns.tolist())), {"lengthscale": scales[columns.argsort()]}
    )
