"""A kernel as the search sees it: a sum of products, whose values stay with their pieces.

A model numbers repeated kernels, and gives a product one variance, so names cannot carry values
from a parent to its child.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, permutations, product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.table import Table
from gpevidence.gp.model import GP
from gpevidence.gp.search.units import figure
from gpevidence.kernels import SHO, Formula, Kernel, Periodic, Product, Stationary, Sum

NO_STRUCTURE = "no structure"
_ROWS_MEASURED = 2000
_LEAST_QUALITY, _LEAST_TURNS = 0.9, 0.5


class Piece(NamedTuple):
    """A base kernel on some columns. `values` are all but its variance, and may be left out."""

    kind: type[Formula]
    columns: tuple[int, ...]
    values: Mapping[str, Any] = {}
    origin: float | None = None

    @property
    def is_cycle(self) -> bool:
        return self.kind in (Periodic, SHO)

    @property
    def is_smooth(self) -> bool:
        return issubclass(self.kind, Stationary)

    @property
    def role(self) -> tuple[str, tuple[int, ...]]:
        """Pieces of one role can stand in for each other."""
        kind = "cycle" if self.is_cycle else "smooth" if self.is_smooth else self.kind.__name__
        return kind, self.columns

    def at(self, **values: Any) -> "Piece":
        return self._replace(values={**self.values, **values})

    def kernel(self, table: Table) -> Kernel:
        options: dict[str, Any] = {} if self.origin is None else {"origin": self.origin}
        if self.is_cycle:  # as a start, which widens the limits that a sparse sample would set
            options["period"] = float(self.values["period"])
        if len(table.kinds) > 1 and self.columns:
            labels = ((table.label(column), column) for column in self.columns)
            options["columns"] = [a if isinstance(a, str | Integral) else b for a, b in labels]
        return self.kind(**options)

    def name(self, table: Table, scales: bool) -> str:
        details = [str(table.label(column)) for column in self.columns] * (len(table.kinds) > 1)
        if self.origin is not None and self.columns:
            column = table.values[:, self.columns[0]]
            if not column.min() <= self.origin <= column.max():
                digits = 2 + int(np.log10(max(abs(self.origin) / np.ptp(column), 1)))
                details.append(f"origin={figure(self.origin, digits).replace(',', '')}")
        if scales and self.is_cycle:
            details.append(f"period={self.values['period']:.4g}")
        return self.kind.__name__ + f"({', '.join(details)})" * bool(details)


class Term(NamedTuple):
    """A product, and its variance averaged over the rows."""

    pieces: tuple[Piece, ...]
    size: float

    @property
    def columns(self) -> list[int]:
        return sorted({column for piece in self.pieces for column in piece.columns})

    @property
    def form(self) -> tuple[Any, ...]:
        return tuple((p.kind.__name__, p.columns, p.origin or 0.0) for p in self.pieces)

    @property
    def roles(self) -> tuple[Any, ...]:
        return tuple(piece.role for piece in self.pieces)

    @property
    def drift(self) -> float:
        """For a cycle, the scale on which a smooth factor changes it: infinite if none does."""
        column = self.pieces[0].columns
        own = (p.values["lengthscale"] for p in self.pieces if p.is_smooth and p.columns == column)
        return float(np.min(list(own), initial=np.inf))

    @property
    def period(self) -> float:
        """For a cycle, where its spectrum peaks: infinite if it is forgotten within a turn."""
        values = self.pieces[0].values
        quality = values.get("quality", np.inf)
        if quality < _LEAST_QUALITY or self.drift < _LEAST_TURNS * values["period"]:
            return np.inf
        return float(values["period"] / np.sqrt(1 - 0.5 / quality**2))

    def replaced(self, place: int, *pieces: Piece) -> "Term":
        return self._replace(pieces=(*self.pieces[:place], *pieces, *self.pieces[place + 1 :]))

    def at_values_of(self, other: "Term") -> "Term":
        pieces = (
            own.at(**{key: value for key, value in theirs.values.items() if key in own.values})
            for own, theirs in zip(self.pieces, other.pieces, strict=True)
        )
        return Term(tuple(pieces), other.size)

    def times(self, piece: Piece) -> "Term":
        return self.replaced(len(self.pieces), piece)


class Design(NamedTuple):
    """The terms of a sum, and the values of the noise, the mean and any warp."""

    terms: tuple[Term, ...] = ()
    rest: Mapping[str, Any] = {}

    @property
    def pieces(self) -> list[Piece]:
        return [piece for term in self.terms for piece in term.pieces]

    @property
    def form(self) -> tuple[Any, ...]:
        """The same for designs that are one model, whatever their values and order."""
        return tuple(sorted(tuple(sorted(term.form)) for term in self.terms))

    def replaced(self, place: int, *terms: Term) -> "Design":
        return self._replace(terms=(*self.terms[:place], *terms, *self.terms[place + 1 :]))

    def plus(self, *terms: Term) -> "Design":
        return self.replaced(len(self.terms), *terms)

    def is_like(self, other: "Design") -> bool:
        """Whether it has the same form and the same periods, which no descent moves far."""
        if self.form != other.form:
            return False
        a, b = (sorted(p.values["period"] for p in d.pieces if p.is_cycle) for d in (self, other))
        return bool(np.allclose(a, b, rtol=0.01, atol=0))

    def recast(self, other: "Design") -> Iterator["Design"]:
        """Itself at another's values, in every way that their terms can be paired by role."""
        roles = [term.roles for term in self.terms]
        if sorted(roles) != sorted(term.roles for term in other.terms):
            return
        distinct = sorted(set(roles))
        places = sorted(range(len(roles)), key=roles.__getitem__)
        groups = ([term for term in other.terms if term.roles == own] for own in distinct)
        for orders in product(*map(permutations, groups)):
            lent = dict(zip(places, chain(*orders), strict=True))
            terms = (term.at_values_of(lent[place]) for place, term in enumerate(self.terms))
            yield Design(tuple(terms), other.rest)

    def kernel(self, table: Table) -> Kernel:
        factors = ([piece.kernel(table) for piece in term.pieces] for term in self.terms)
        terms = [Product(*each) if len(each) > 1 else each[0] for each in factors]
        return Sum(*terms) if len(terms) > 1 else terms[0]

    def name(self, table: Table, scales: bool = False) -> str:
        terms = (" * ".join(p.name(table, scales) for p in term.pieces) for term in self.terms)
        return " + ".join(terms) or NO_STRUCTURE

    def _beside(self, kernel: Kernel) -> Iterator[tuple[Term, Kernel, tuple[Kernel, ...]]]:
        """Each term, with its node in the model's kernel and that node's factors."""
        nodes = kernel.parts if isinstance(kernel, Sum) else (kernel,)
        for term, node in zip(self.terms, nodes, strict=False):
            yield term, node, node.parts or (node,)

    def components(self, model: GP) -> list[str]:
        """A name by which the model knows each term."""
        binding = model._binding
        return [binding.label(leaves[0]) for _, _, leaves in self._beside(binding.kernel)]

    def vector(self, model: GP) -> Array:
        """The values, laid out for a model of this design on any rows."""
        layout, label = model._layout, model._binding.label
        # A sample may lack some groups of the noise, or some categories of the mean.
        values = {
            name: value
            for name, value in self.rest.items()
            if name in layout and np.shape(value) in ((), layout[name].shape)
        }
        for term, _, leaves in self._beside(model._binding.kernel):
            for piece, leaf in zip(term.pieces, leaves, strict=True):
                values |= {f"{label(leaf)}.{key}": value for key, value in piece.values.items()}
        vector = layout.pack(values)[0]
        for term, node, leaves in self._beside(model._structure.kernel_at(vector)):
            free = next(name for leaf in leaves if (name := f"{label(leaf)}.variance") in layout)
            vector[layout[free].where] *= term.size / _size(node, model)
        return vector.clip(layout.low, layout.high)

    def at(self, model: GP, vector: Array) -> "Design":
        """The inverse of `vector`."""
        terms = []
        for term, node, leaves in self._beside(model._structure.kernel_at(vector)):
            pieces = (
                piece.at(**{key: getattr(leaf, key) for key in leaf.parameter_names[1:]})
                for piece, leaf in zip(term.pieces, leaves, strict=True)
            )
            terms.append(Term(tuple(pieces), _size(node, model)))
        own = {request.name for request in model._binding.requests}
        free = model._layout.unpack(vector, free_only=True)
        return Design(tuple(terms), {name: free[name] for name in free if name not in own})


def _size(node: Kernel, model: GP) -> float:
    X = model._data.rows.X
    return float(node.diagonal(X[:: 1 + len(X) // _ROWS_MEASURED]).mean()) or 1.0
