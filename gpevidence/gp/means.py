"""The means that users write, and their sums."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from numbers import Real
from typing import Any, NamedTuple

from gpevidence.checks import Array, Immutable, as_choice
from gpevidence.checks.table import Key
from gpevidence.parameters import Parameter, Value


class MeanTerm(Immutable):
    """Terms add with `+`, to one another and to "constant", "linear" or a number."""

    def __add__(self, other: "MeanOption") -> "MeanSum":
        return MeanSum(self, other)

    def __radd__(self, other: "MeanOption") -> "MeanSum":
        return MeanSum(other, self)


MeanOption = str | float | Parameter | MeanTerm


class Mean(MeanTerm):
    """A mean of your own: `function(X, **parameters)` gives its value at each row.

    Args:
        function: X is as you gave it, but that a frame's columns are arrays, such as `X["time"]`.
        name: The stem of its parameters' names. The default is the function's.
        gradient: Takes the same, and returns a dict of each parameter's derivative at each row.
        parameters: Starting values or Parameters. Evidence needs a prior on each.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        *,
        gradient: Callable[..., Mapping[str, Array]] | None = None,
        **parameters: Value,
    ) -> None:
        try:
            signature(function).bind(None, **parameters)
        except TypeError as error:
            raise TypeError(
                f"Mean needs a function of X and {list(parameters)}: {error}."
            ) from None
        stem = getattr(function, "__name__", "").strip("_")
        self.name = name or (stem if stem.isidentifier() and stem != "mean" else "function")
        if not isinstance(self.name, str) or "." in self.name or self.name == "mean":
            raise ValueError(f'name is {name!r}. Give some text without a dot, other than "mean".')
        self.function, self.gradient, self.parameters = function, gradient, parameters

    def __repr__(self) -> str:
        return f"Mean({self.name})"


class LinearMean(MeanTerm):
    """A constant, and a slope on each of these columns, which a kernel then leaves alone unless it
    names them. A column of categories has an offset for each but its first."""

    def __init__(self, columns: Key | Sequence[Key]) -> None:
        self.columns = (columns,) if isinstance(columns, str | Real) else tuple(columns)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"LinearMean({list(self.columns)})"


class MeanSum(MeanTerm):
    def __init__(self, *terms: MeanOption) -> None:
        self.terms: tuple[MeanOption, ...] = tuple(
            each for term in terms for each in (term.terms if isinstance(term, MeanSum) else [term])
        )

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


class MeanParts(NamedTuple):
    """A mean, taken apart.

    Attributes:
        kind: Of its linear part: "zero", "constant" or "linear".
        constant: What the user said of the constant.
        columns: Those with a slope, or None for all.
        covariates: Those that the kernel leaves alone.
    """

    kind: str
    constant: Any
    columns: list[Any] | None
    covariates: list[Any]
    functions: list[Mean]

    @classmethod
    def of(cls, mean: MeanOption) -> "MeanParts":
        terms = MeanSum(mean).terms
        # A 0 in a sum is what `sum` starts from.
        numbers = [
            t for t in terms if isinstance(t, Real | Parameter) and (len(terms) == 1 or bool(t))
        ]
        if len(numbers) > 1:
            raise ValueError("mean has two constants. Give one.")
        others = (t for t in terms if not isinstance(t, Real | Parameter | MeanTerm))
        kinds = {as_choice(t, "mean", ("zero", "constant", "linear")) for t in others}
        covariates = [key for t in terms if isinstance(t, LinearMean) for key in t.columns]
        kind = (
            "linear"
            if covariates or "linear" in kinds
            else "constant"
            if numbers or "constant" in kinds
            else "zero"
        )
        columns = None if "linear" in kinds else covariates
        functions = [term for term in terms if isinstance(term, Mean)]
        return cls(kind, numbers[0] if numbers else None, columns, covariates, functions)
