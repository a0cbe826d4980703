"""What every kernel is, and how kernels add and multiply."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import reduce
from itertools import product
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, Immutable
from gpevidence.checks.table import Table
from gpevidence.checks.wording import counted
from gpevidence.kernels import block as blocks
from gpevidence.kernels import markov
from gpevidence.kernels.block import Block, Pairs
from gpevidence.kernels.markov import Steps, Term
from gpevidence.kernels.survey import Survey
from gpevidence.parameters import Guide, Parameter, Value, checked_value, given_value

Columns = int | str | Sequence[int | str] | None

# Walks of a kernel recurse once or twice a level.
DEEPEST = 50


class Kernel(Immutable, ABC):
    """A covariance function. Combine kernels with `+`, `*` and numbers."""

    parameter_names: ClassVar[tuple[str, ...]] = ()
    """The attributes that are parameters, in the order of the block's partials."""
    settings: ClassVar[tuple[str, ...]] = ()
    """The other arguments that `repr` should show."""
    per_column_names: ClassVar[tuple[str, ...]] = ()
    """The parameters with a partial for each column, even where one number serves them all."""
    most_columns: ClassVar[float] = np.inf
    several_variances: ClassVar[bool] = False
    ignores_inputs: ClassVar[bool] = False
    reads_categories: ClassVar[bool] = False
    is_even: ClassVar[bool] = False
    """Whether its variance is the same everywhere, given that its parts' are."""
    distances: ClassVar[tuple[str, ...]] = ("lengthscale", "period", "width")
    """The parameters that are in the units of its columns."""
    is_markov: bool = False
    """Whether it has `terms`, given that its parts do and that they share one column."""

    # Or NumPy's scalars would take a kernel for a sequence in `np.float64(2) * kernel`.
    __array_ufunc__ = None

    def __init_subclass__(cls) -> None:
        # A subclass with a formula of its own must not inherit its parent's Markov form.
        if vars(cls).keys() & {"block", "unscaled", "profile"} and "is_markov" not in vars(cls):
            cls.is_markov = False

    def __init__(
        self, parts: Sequence["Kernel"] = (), columns: Columns = None, name: str | None = None
    ) -> None:
        for part in parts:
            check_is_kernel(part, f"A part of {type(self).__name__}")
        if name is not None and not (isinstance(name, str) and name and "." not in name):
            raise ValueError(f"name is {name!r}. Give some text without a dot.")
        self.parts = tuple(parts)
        self.columns = _checked_columns(columns)
        self.name = name
        self._indices: Array | None = None  # these two are set on meeting the data
        self._position = 0
        self._depth: int = 1 + max((part._depth for part in parts), default=0)
        if self._depth > DEEPEST:
            raise ValueError(f"The kernel is nested more than {DEEPEST} deep. Multiply it out.")
        if self.columns is not None:
            self.check_width(len(self.columns))

    @abstractmethod
    def block(self, pairs: Pairs) -> Block:
        """The covariance of these pairs. Every parameter must be a number by now."""

    def state_size(self) -> int:
        """Of the state-space form."""
        return 1

    def terms(self, steps: Steps) -> list[Term]:
        """The state-space form over these steps, with slopes in the order of the partials."""
        raise NotImplementedError(f"{type(self).__name__} has no state-space form.")

    def _terms_of_parts(self, steps: Steps) -> Iterator[list[Term]]:
        offset = 0
        for part in self.parts:
            yield [term.shifted(offset) for term in part.terms(steps)]
            offset += sum(len(node.parameter_names) for node in part.walk())

    def guides(self, survey: Survey) -> dict[str, Guide]:
        """Shapes, starts and limits. Parameters left out are positive, single and near 1.

        A variance's start is the one that makes the kernel about 1, and is scaled to suit y.
        """
        return {}

    def diagonal(self, X: Array) -> Array:
        return self.block(Pairs(X[:, None], X[:, None], same=True)).value[:, 0, 0]

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None) -> Array:
        """The covariance matrix at the values as given. B defaults to the same observations."""
        from gpevidence.kernels.binding import at_given_values

        table = Table.of(A)
        columns = (table if B is None else table.like(B)).values
        return at_given_values(self, table).block(Pairs(table.values, columns, B is None)).value

    def settled(self, X: Array, has_level: bool) -> "Kernel":
        """With whatever it takes from its own columns of the data, once and for all.

        `has_level` says that the model has a constant beside the kernel.
        """
        return self

    def check_width(self, width: int) -> None:
        if width > self.most_columns:
            raise ValueError(
                f"{type(self).__name__} is a valid covariance in at most "
                f"{counted(int(self.most_columns), 'column')}, but has {width}. "
                "Choose with columns=."
            )

    def positions(self, width: int) -> Array:
        """The columns that it acts on, once it has met an X of this width."""
        return np.arange(width) if self._indices is None else self._indices

    def used_columns(self, width: int) -> set[int]:
        """Those that any of its formulas reads."""
        leaves = (node for node in self.walk() if not (node.parts or node.ignores_inputs))
        return {column for leaf in leaves for column in leaf.positions(width)}

    def walk(self) -> Iterator["Kernel"]:
        """Every node from left to right, each after its parts: the order of the parameters."""
        for part in self.parts:
            yield from part.walk()
        yield self

    def __add__(self, other: "Kernel | float | Parameter") -> "Kernel":
        return self if isinstance(other, Real) and other == 0 else Sum(self, _as_kernel(other))

    def __radd__(self, other: "float | Parameter") -> "Kernel":
        return self if isinstance(other, Real) and other == 0 else Sum(_as_kernel(other), self)

    def __mul__(self, other: "Kernel | float | Parameter") -> "Kernel":
        return self._scaled(other) or Product(self, _as_kernel(other))

    def __rmul__(self, other: "float | Parameter") -> "Kernel":
        return self._scaled(other) or Product(_as_kernel(other), self)

    def _scaled(self, factor: object) -> "Kernel | None":
        """This kernel with a number folded into its variance, where that can be done."""
        return None

    def __repr__(self) -> str:
        arguments = [repr(part) for part in self.parts]
        for key in (*self.settings, *self.parameter_names, "columns", "name"):
            if (value := getattr(self, key)) is not None:
                arguments.append(f"{key}={_shown(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"


class Formula(Kernel):
    """A kernel with no parts: a variance times a function of the chosen columns.

    A subclass lists its `parameter_names`, "variance" first, and writes `unscaled`.
    """

    parameter_names: ClassVar[tuple[str, ...]] = ("variance",)
    variance: Any

    def __init__(
        self,
        variance: Value = None,
        *,
        columns: Columns = None,
        name: str | None = None,
        ard: bool | None = None,
        **values: Value,
    ) -> None:
        super().__init__(columns=columns, name=name)
        kind = type(self).__name__
        for key in values.keys() - set(self.parameter_names):
            known = get_close_matches(key, self.parameter_names) or self.parameter_names
            raise TypeError(f"{kind} has no argument {key!r}. Did you mean {' or '.join(known)}?")
        self.ard = ard
        for key in self.parameter_names:
            value = variance if key == "variance" else values.get(key)
            setattr(self, key, checked_value(value, f"{kind}'s {key}", positive=key != "angle"))

    def unscaled(self, pairs: Pairs) -> Block:
        """The block at variance 1 on the chosen columns, with the other parameters' partials."""
        raise NotImplementedError(f"{type(self).__name__} must define unscaled(pairs).")

    def block(self, pairs: Pairs) -> Block:
        return blocks.scale(blocks.on_columns(self.unscaled, pairs, self._indices), self.variance)

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        """As `unscaled`, for the state-space form."""
        return super().terms(steps)

    def terms(self, steps: Steps) -> list[Term]:
        return [term.scaled(self.variance) for term in self.unscaled_terms(steps)]

    def is_per_column(self, key: str, survey: Survey) -> bool:
        """Whether a parameter has an entry for each column: unless it is a single number."""
        value = given_value(getattr(self, key))
        if self.ard is False and np.size(value) > 1:
            raise ValueError(f"{self} has ard=False but several of {key}. Give one number.")
        wanted = self.ard if self.ard is not None else value is None or np.size(value) > 1
        return survey.width > 1 and wanted

    def _scaled(self, factor: object) -> "Kernel | None":
        if not isinstance(factor, Real) or isinstance(self.variance, Parameter):
            return None
        number = checked_value(float(factor), "A kernel's factor")
        return self._replace(variance=number * (1 if self.variance is None else self.variance))


class Sum(Kernel):
    """The covariance of a sum of independent functions: `a + b`."""

    is_markov = is_even = True

    def __init__(self, *terms: Kernel) -> None:
        super().__init__(_flattened(terms, Sum))

    def block(self, pairs: Pairs) -> Block:
        return blocks.add([part.block(pairs) for part in self.parts])

    def state_size(self) -> int:
        return sum(part.state_size() for part in self.parts)

    def terms(self, steps: Steps) -> list[Term]:
        return [term for terms in self._terms_of_parts(steps) for term in terms]

    def diagonal(self, X: Array) -> Array:
        return np.sum([part.diagonal(X) for part in self.parts], axis=0)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(Kernel):
    """The covariance of a product of independent functions: `a * b`. It has one free variance."""

    is_markov = is_even = True

    def __init__(self, *factors: Kernel) -> None:
        super().__init__(_flattened(factors, Product))

    def block(self, pairs: Pairs) -> Block:
        return blocks.multiply([part.block(pairs) for part in self.parts])

    def state_size(self) -> int:
        return math.prod(part.state_size() for part in self.parts)

    def terms(self, steps: Steps) -> list[Term]:
        factors = self._terms_of_parts(steps._replace(multiplied=True))
        return [reduce(markov.multiply, each) for each in product(*factors)]

    def diagonal(self, X: Array) -> Array:
        return np.prod([part.diagonal(X) for part in self.parts], axis=0)

    def _scaled(self, factor: object) -> "Kernel | None":
        scaled = self.parts[0]._scaled(factor)
        return scaled and self._replace(parts=(scaled, *self.parts[1:]))

    def __repr__(self) -> str:
        return " * ".join(f"({p})" if isinstance(p, Sum) else repr(p) for p in self.parts)


def check_is_kernel(kernel: object, name: str) -> None:
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise TypeError(f"{name} is the class {kernel.__name__}. Write {kernel.__name__}().")
    if not isinstance(kernel, Kernel):
        origin = type(kernel).__module__.partition(".")[0]
        raise TypeError(f"{name} is {kernel!r}, from {origin}. Use one from gpevidence.kernels.")


def _as_kernel(operand: Any) -> Kernel:
    from gpevidence.kernels.elementary import Constant

    is_value: bool = isinstance(operand, Real | Parameter)
    return Constant(operand) if is_value else operand


def _flattened(kernels: Sequence[Kernel], kind: type[Kernel]) -> list[Kernel]:
    if not kernels:
        raise ValueError(f"A {kind.__name__} needs at least one kernel.")
    return [part for k in kernels for part in (k.parts if isinstance(k, kind) else (k,))]


def _checked_columns(columns: Any) -> tuple[int | str, ...] | None:
    if columns is None:
        return None
    chosen = tuple(columns) if np.iterable(columns) and not isinstance(columns, str) else (columns,)
    valid = all(isinstance(c, Integral | str) and not isinstance(c, bool) for c in chosen)
    if not (chosen and valid):
        raise ValueError(f"columns is {columns!r}. Give one or more positions or names.")
    return tuple(str(column) if isinstance(column, str) else int(column) for column in chosen)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
