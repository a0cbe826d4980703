"""Constants, noise, polynomials and random walks."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, as_count
from gpevidence.kernels.base import Formula
from gpevidence.kernels.block import Block, Pairs, Partial, each_column, on_columns, unmoved
from gpevidence.kernels.distance import Products
from gpevidence.kernels.markov import STILL, Steps, Term
from gpevidence.kernels.survey import Survey
from gpevidence.parameters import Guide, Parameter, Value, checked_value, given_value

_HIGHEST_DEGREE = 100
# A column that is this many times its own range from 0 counts from an epoch, as years do.
_REMOTE = 3


class Constant(Formula):
    """An unknown level: k = variance."""

    is_markov = ignores_inputs = True

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        return [Term(STILL, driven=False)]

    def unscaled(self, pairs: Pairs) -> Block:
        return Block(np.ones(pairs.shape, pairs.dtype), along=unmoved)


class White(Formula):
    """Independent values: k = variance for an observation with itself, else 0."""

    is_markov = ignores_inputs = True

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        return [Term(np.full((1, 1, 1), -1.0))]

    def unscaled(self, pairs: Pairs) -> Block:
        value: Array = np.zeros(pairs.shape, pairs.dtype)
        own = np.arange(pairs.shape[-2] if pairs.same else 0)
        value[..., own, own] = 1
        return Block(value, along=unmoved)


class _Anchored(Formula):
    """A kernel of x − origin. The origin is a number or one per column, and is not fitted."""

    settings: ClassVar[tuple[str, ...]] = ("origin",)
    _may_move = True

    def __init__(
        self, variance: Value = None, *, origin: ArrayLike | None = None, **options: Any
    ) -> None:
        super().__init__(variance, **options)
        if isinstance(origin, Parameter) or hasattr(origin, "logpdf"):
            raise TypeError("origin is never fitted. Give a plain number, or one for each column.")
        self.origin = checked_value(origin, "origin", positive=False)

    def settled(self, X: Array, has_level: bool) -> Formula:
        """From a remote 0, every power of x looks like a constant. So such a column is measured
        from beside its data, unless the mean needs that 0, or the kernel is a complete formula."""
        low, high = X.min(axis=0), X.max(axis=0)
        remote = (high > low) & (np.maximum(low, -high) > _REMOTE * (high - low))
        is_open = any(given_value(getattr(self, key)) is None for key in self.parameter_names)
        if not (self.origin is None and is_open and has_level and self._may_move and remote.any()):
            return self
        gap = (high - low) / len(X)
        return self._replace(
            origin=(remote * np.where(low > 0, low - gap, high + gap)).squeeze()[()]
        )

    @property
    def _origin(self) -> Any:
        return 0.0 if self.origin is None else self.origin

    def _reach(self, survey: Survey) -> Array:
        """The root mean square distance of each column from the origin."""
        if np.shape(self._origin) not in ((), (survey.width,)):
            raise ValueError(
                f"{self} has {survey.width} columns. Give one origin, or one for each."
            )
        reach = np.sqrt(np.mean((survey.X - self._origin) ** 2, axis=0))
        return np.where(reach > 0, reach, 1.0)


class Linear(_Anchored):
    """Planes through the origin: k = Σₖ varianceₖ xₖx′ₖ.

    The variance is that of a slope, so like a lengthscale it is per column unless it is a number.
    """

    per_column_names = ("variance",)
    several_variances = is_markov = True

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        return [Term(STILL, steps.times[None] - self._origin, driven=False)]

    def block(self, pairs: Pairs) -> Block:
        return on_columns(self._planes, pairs, self._indices)

    def _planes(self, pairs: Pairs) -> Block:
        variance = each_column(self.variance, pairs)
        products = Products.of(pairs, self._origin, variance**-0.5)
        value = products.sum()
        return Block(
            value,
            lambda: [Partial(np.ones_like(value), 1 / variance, products)],
            partial(products.along, variance**-0.5),
        )

    def guides(self, survey: Survey) -> dict[str, Guide]:
        squares = self._reach(survey) ** 2
        each = self.is_per_column("variance", survey)
        return {"variance": Guide.around(1 / (survey.width * squares if each else squares.sum()))}


class Polynomial(_Anchored):
    """Polynomials up to a degree, which is not fitted: k = variance (1 + Σₖ xₖx′ₖ/ℓₖ²)^degree."""

    parameter_names = ("variance", "lengthscale")
    per_column_names = ("lengthscale",)
    settings = ("degree", "origin")
    lengthscale: Any

    def __init__(
        self, degree: int = 2, lengthscale: Value = None, variance: Value = None, **options: Any
    ) -> None:
        super().__init__(variance, lengthscale=lengthscale, **options)
        self.degree = as_count(degree, "degree")
        if self.degree > _HIGHEST_DEGREE:
            raise ValueError(
                f"degree is {degree:,}. It can be at most {_HIGHEST_DEGREE}. For any smooth "
                "function, use RBF."
            )

    def unscaled(self, pairs: Pairs) -> Block:
        lengthscale = each_column(self.lengthscale, pairs)
        products = Products.of(pairs, self._origin, lengthscale)
        base = 1 + products.sum()
        lower = base ** (self.degree - 1)
        return Block(
            lower * base,
            lambda: [Partial(lower, -2 * self.degree / lengthscale, products)],
            lambda *move: self.degree * lower * products.along(lengthscale, *move),
        )

    def guides(self, survey: Survey) -> dict[str, Guide]:
        reach = self._reach(survey) * np.sqrt(survey.width)
        start = reach if self.is_per_column("lengthscale", survey) else np.sqrt(np.mean(reach**2))
        meanings = ("only the highest powers count", "the function does not change along it")
        return {
            "variance": Guide.around(0.5**self.degree),
            "lengthscale": Guide.around(start, limits=1e4, meanings=meanings),
        }


class Brownian(_Anchored):
    """A random walk that leaves the origin in both directions: k = variance·min(x, x′) after it."""

    most_columns, is_markov = 1, True

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        """At unit variance the transition is √(near/far), for the distances from the origin."""
        a, b = steps.times - self._origin, steps.ends - self._origin
        far, mean = np.maximum(np.abs(a), np.abs(b)), np.sqrt(np.maximum(a * b, 0))
        change = np.divide(-steps.lengths, far + mean, out=np.full(len(a), -1.0), where=mean > 0)
        return [Term(change[None, None], np.sqrt(np.abs(a))[None])]

    def unscaled(self, pairs: Pairs) -> Block:
        a, b = pairs.A - self._origin, (pairs.B - self._origin).mT
        same_side = (a > 0) == (b > 0)

        def along(column: int, da: Any, db: Any) -> Array:
            nearer = np.sign(np.abs(b) - np.abs(a))
            return same_side * np.sign(a) * (0.5 * (da + db) + 0.5 * nearer * (da - db))

        value = np.minimum(np.abs(a), np.abs(b)) * same_side
        return Block(value.astype(pairs.dtype), along=along)

    def guides(self, survey: Survey) -> dict[str, Guide]:
        self._reach(survey)
        return {"variance": Guide.around(1 / survey.spread[0])}
