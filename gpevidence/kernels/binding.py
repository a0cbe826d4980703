"""A kernel meets data: its columns, names and variances are resolved, once."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.table import Table
from gpevidence.kernels.base import Kernel, Product, Sum
from gpevidence.kernels.columns import with_columns
from gpevidence.kernels.survey import Survey
from gpevidence.parameters import Guide, Layout, Parameter, Request, given_value, numbered
from gpevidence.parameters.defaults import variance_prior
from gpevidence.parameters.parameter import Days


class Use(NamedTuple):
    """One parameter of one node of a kernel.

    Attributes:
        partials: How many partials the node's block gives for it: one a column for a
            lengthscale, even if all columns share it.
        scales: Whether it is one of the variances that, together, scale the whole kernel.
        hidden: Whether it is a factor's redundant variance, which the user never mentioned.
    """

    node: Kernel
    key: str
    request: Request
    partials: int
    scales: bool
    hidden: bool


class Binding:
    """The parameters that a kernel needs on some data.

    `variance` is the size that the whole kernel should start at, and y what it should explain.
    `typical` is the size that the default priors expect, which is the same for rival models.
    `covariates` are the columns that a kernel reads only if it names them.
    `has_level` is as in `Kernel.settled`.
    """

    def __init__(
        self,
        kernel: Kernel,
        table: Table,
        y: Array,
        variance: float,
        typical: float = 1.0,
        covariates: Collection[int] = (),
        has_level: bool = False,
    ) -> None:
        self._typical, self._table, X = typical, table, table.values
        self.kernel = _located(with_columns(kernel, table, covariates), table, count(), has_level)
        self._labels = _labels(self.kernel)
        self.uses = list(self._visit(self.kernel, Survey(X, y, count()), variance, True, False))

    @property
    def requests(self) -> list[Request]:
        return [use.request for use in self.uses if not use.hidden]

    def in_days(self, node: Kernel, key: str) -> list[bool]:
        """Whether a parameter is a time, along each of the node's columns."""
        kinds = (
            self._table.kinds[column].kind for column in node.positions(len(self._table.kinds))
        )
        return [key in node.distances and kind in ("date", "duration") for kind in kinds]

    def label(self, node: Kernel) -> str:
        """The stem of a node's parameter names."""
        return self._labels[node._position]

    @property
    def formula(self) -> str:
        """The kernel's structure, in the names that its parameters have."""
        return self._formula(self.kernel)

    def _formula(self, node: Kernel) -> str:
        parts = [self._formula(part) for part in node.parts]
        if isinstance(node, Sum):
            return " + ".join(parts)
        if isinstance(node, Product):
            sums = (isinstance(part, Sum) for part in node.parts)
            return " * ".join(f"({p})" if s else p for p, s in zip(parts, sums, strict=True))
        details = ", ".join(parts or [type(node).__name__] * bool(node.name))
        return self.label(node) + (f"({details})" if details else "")

    def _visit(
        self, node: Kernel, survey: Survey, size: float, scales: bool, held: bool
    ) -> Iterator[Use]:
        """`held` says that another factor of a product sets this node's size."""
        if isinstance(node, Product):
            carrier = max(node.parts, key=_claim)
            for part in node.parts:
                own = part is carrier
                yield from self._visit(
                    part, survey, size if own else 1, scales and own, held or not own
                )
            return
        fineness = _fineness(node) if isinstance(node, Sum) else [0.0] * len(node.parts)
        for rank, (part, fine) in enumerate(zip(node.parts, fineness, strict=True)):
            view = replace(survey, fineness=max(fine, survey.fineness))
            yield from self._visit(part, view, size * 0.1**fine, scales, held and not rank)

        survey = survey.on(node._indices)
        guides = node.guides(survey) if node.parameter_names else {}
        for key in node.parameter_names:
            value, guide = getattr(node, key), guides.get(key) or Guide.around(1.0)
            hidden = False
            if key == "variance":
                guide = _variance_guide(
                    size * guide.start, (self._typical if scales else 1) * guide.start
                )
                if held and not isinstance(value, Parameter):
                    hidden = value is None
                    value = Parameter(guide.start if hidden else value, fixed=True)
            if isinstance(given_value(value), Days) and not any(self.in_days(node, key)):
                raise ValueError(
                    f"{self.label(node)}.{key} is a duration, but is not measured along a column "
                    "of dates. Give a number, or give the times as dates."
                )
            request = Request(f"{self.label(node)}.{key}", value, guide)
            partials = survey.width if key in node.per_column_names else np.size(guide.start)
            yield Use(node, key, request, partials, scales and key == "variance", hidden)


class KernelMap:
    """From a model's vector of values to a kernel of numbers, and from its gradient back.

    Attributes:
        selection: The 0/1 matrix from the kernel's partials to the vector, which sums over ties.
        scaling: The slots that scale the kernel, if the fit may solve for their common factor.
    """

    def __init__(self, binding: Binding, layout: Layout) -> None:
        self._kernel = binding.kernel
        self.selection = np.zeros((sum(use.partials for use in binding.uses), layout.size))
        sources: dict[int, dict[str, Any]] = {}
        row = 0
        for use in binding.uses:
            source: Any = use.request.guide.start
            if not use.hidden:
                source = layout[use.request.name]
                self.selection[row + np.arange(use.partials), source.entries.ravel()] = 1
            sources.setdefault(id(use.node), {})[use.key] = source
            row += use.partials
        self._sources = [sources.get(id(node), {}) for node in self._kernel.walk()]
        scaling = [layout[use.request.name] for use in binding.uses if use.scales]
        self.scaling = scaling if all(slot.plain for slot in scaling) else None

    def __call__(self, values: Array) -> Kernel:
        return _filled(self._kernel, iter(self._sources), values)

    @property
    def unstated(self) -> list[Any]:
        """The factors' redundant variances, which are no parameters. A saved fit sets its own."""
        return [source["variance"] for source in self._holding_unstated()]

    @unstated.setter
    def unstated(self, variances: list[Any]) -> None:
        for source, variance in zip(self._holding_unstated(), variances, strict=True):
            source["variance"] = variance

    def _holding_unstated(self) -> list[dict[str, Any]]:
        return [s for s in self._sources if "variance" in s and not hasattr(s["variance"], "read")]


def _variance_guide(start: Any, typical: Any) -> Guide:
    meanings = ("the term adds nothing", "the function is smoother than the kernel expects")
    return Guide(
        start,
        (0.1 * start, 3 * start),
        (1e-12 * start, 1e12 * start),
        meanings=meanings,
        prior=variance_prior(typical),
    )


def at_given_values(kernel: Kernel, table: Table) -> Kernel:
    """The kernel as numbers, with 1 for each value that was left open (0 for a location)."""
    binding = Binding(kernel, table, np.zeros(len(table.values)), 1.0)
    layout = Layout(binding.requests)
    values = np.where(layout.given, layout.start, 1.0 * layout.positive)
    return KernelMap(binding, layout)(values)


def _filled(node: Kernel, sources: Iterator[dict[str, Any]], values: Array) -> Kernel:
    parts = tuple(_filled(part, sources, values) for part in node.parts)
    own = {key: s.read(values) if hasattr(s, "read") else s for key, s in next(sources).items()}
    return node._replace(parts=parts, **own)


def _located(node: Kernel, table: Table, positions: Iterator[int], has_level: bool) -> Kernel:
    """A copy in which every node knows its place in the walk, and its columns' positions."""
    indices, X = None, table.values
    if node.columns is not None:
        indices = np.array([table.position(column, node) for column in node.columns])
        if len(set(indices)) < len(indices):
            raise ValueError(f"{node} has a column twice. Name each once.")
        for index in () if node.reads_categories or node.ignores_inputs else indices:
            if not table.kinds[index].is_numeric:
                raise ValueError(
                    f"{node} needs numbers, but column {table.label(index)!r} holds categories. "
                    "Give it to a Categorical kernel."
                )
    first = table.label(0 if indices is None else indices[0])
    if getattr(node, "metric", None) == "lonlat" and str(first).lower().startswith("lat"):
        raise ValueError(f"{node} has {first!r} first. Give columns=[longitude, latitude].")
    node.check_width(X.shape[1] if indices is None else len(indices))
    parts = tuple(_located(part, table, positions, has_level) for part in node.parts)
    node = node._replace(parts=parts, _indices=indices, _position=next(positions))
    return node.settled(X if indices is None else X[:, indices], has_level)


def _labels(kernel: Kernel) -> dict[int, str]:
    nodes = [node for node in kernel.walk() if node.parameter_names]
    labels = numbered([node.name or type(node).__name__.lower() for node in nodes])
    for label, times in Counter([*labels, "mean"]).items():
        if times > 1:
            raise ValueError(f"The name {label!r} is taken. Give the kernel another name.")
    return {node._position: label for node, label in zip(nodes, labels, strict=True)}


def _claim(factor: Kernel) -> tuple[int, bool]:
    """How strongly a factor claims its product's one free variance. Ties go to the left."""
    variance = getattr(factor, "variance", None)
    if isinstance(variance, Parameter):
        stated = 1 if variance.fixed else 3
    else:
        stated = 0 if variance is None else 2
    return stated, bool(factor.parts) or factor.several_variances


def _fineness(terms: Sum) -> list[float]:
    """Terms that could take one another's place start from coarse to fine, left to right."""
    kinds = [
        frozenset(node.columns for node in nodes)
        if any("lengthscale" in node.parameter_names for node in nodes)
        and not any("period" in node.parameter_names for node in nodes)
        else None
        for nodes in (list(term.walk()) for term in terms.parts)
    ]
    return [
        0.0 if kind is None else kinds[:rank].count(kind) / max(kinds.count(kind) - 1, 1)
        for rank, kind in enumerate(kinds)
    ]
