"""Kernels of the scaled distance r, where r² = Σₖ ((xₖ − x′ₖ)/ℓₖ)²."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

from gpevidence.checks import Array, as_choice
from gpevidence.kernels import markov
from gpevidence.kernels.base import Columns, Formula
from gpevidence.kernels.block import Block, Pairs, Partial, each_column
from gpevidence.kernels.distance import Distance
from gpevidence.kernels.markov import Steps, Term
from gpevidence.kernels.metrics import METRICS, on_the_earth, rotated
from gpevidence.kernels.survey import Survey
from gpevidence.numerics.bessel import MOST_ORDER, matern_correlation
from gpevidence.parameters import Guide, Value


class Stationary(Formula):
    """k = variance · profile(r²). A subclass writes `profile`, and gets the rest.

    With no lengthscale, or an array, there is one per column; a number is one for all; `ard`
    overrides either. Further positive parameters are added to `parameter_names`.

    On two columns, `metric="rotated"` has lengthscales along and across a fitted `angle`, and
    `metric="lonlat"` has one, in kilometres of chord between longitudes and latitudes.
    """

    parameter_names: ClassVar[tuple[str, ...]] = ("variance", "lengthscale")
    per_column_names = ("lengthscale",)
    lengthscale: Any
    angle: Any
    is_even = True
    metric: str | None = None
    smooth: Any = False
    """Set this if the profile's slope is finite at r = 0, to spare some care with close pairs."""

    def __init__(
        self,
        lengthscale: Value = None,
        variance: Value = None,
        *,
        columns: Columns = None,
        name: str | None = None,
        ard: bool | None = None,
        metric: str | None = None,
        **values: Value,
    ) -> None:
        if metric is not None:
            as_choice(metric, "metric", METRICS)
            names = (*self.parameter_names, *["angle"] * (metric == "rotated"))
            settings = (*self.settings, "metric")
            vars(self).update(
                metric=metric, parameter_names=names, per_column_names=(), settings=settings
            )
        super().__init__(
            variance, columns=columns, name=name, ard=ard, lengthscale=lengthscale, **values
        )

    @abstractmethod
    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        """The correlation (1 at r = 0), and its derivatives in r² and each further parameter."""

    def check_width(self, width: int) -> None:
        if self.metric and width != 2:
            raise ValueError(
                f'metric="{self.metric}" needs two columns, not {width}. Use columns=.'
            )
        super().check_width(width)

    def unscaled(self, pairs: Pairs) -> Block:
        if self.metric is None:
            return self._plain(pairs)
        A, B = (
            rotated(X, pairs.B[..., :1, :], self.angle)
            if self.metric == "rotated"
            else on_the_earth(X)
            for X in (pairs.A, pairs.B)
        )
        plain, width = self._plain(pairs._replace(A=A.X, B=B.X)), A.X.shape[-1]

        def moved(da: Array, db: Array) -> Array:
            each = (plain.moved(k, da[..., :, None, k], db[..., None, :, k]) for k in range(width))
            return reduce(np.add, each).astype(pairs.dtype)

        def partials() -> Iterator[Partial]:
            if self.metric == "rotated":
                yield from plain.partials()
                yield Partial(moved(*(each.X[..., ::-1] * [1, -1] for each in (A, B))))
                return
            # A longer lengthscale is a smaller globe.
            centre = B.X[..., :1, :]
            yield Partial(moved(centre - A.X, centre - B.X), 1 / self.lengthscale)
            own = list(plain.partials())
            yield from own[len(own) - len(self.parameter_names) + 2 :]

        def along(column: int, da: Any, db: Any) -> Array:
            return moved(A.slopes[..., column] * da, B.slopes[..., column] * np.atleast_2d(db).mT)

        return Block(plain.value, partials, along)

    def _plain(self, pairs: Pairs) -> Block:
        distance = Distance(pairs, each_column(self.lengthscale, pairs), self.smooth)
        value, slope, *others = self.profile(distance.squared)

        def partials() -> Iterator[Partial]:
            yield from distance.partials(slope)
            yield from map(Partial, others)

        return Block(value, partials, partial(distance.along, slope))

    def diagonal(self, X: Array) -> Array:
        return np.full(len(X), self.variance)

    def finest_scale(self) -> tuple[Any, float]:
        """The lengthscale and the variance of the finest detail in its functions."""
        return self.lengthscale, self.variance

    def guides(self, survey: Survey) -> dict[str, Guide]:
        if self.metric == "lonlat":
            return {"lengthscale": replace(survey, X=on_the_earth(survey.X).X).lengthscale(False)}
        if self.metric == "rotated":
            one = survey.lengthscale(False)
            # Unequal, or the angle would feel no pull.
            both = replace(one, start=one.start * np.array([1.3, 0.7]))
            return {"lengthscale": both, "angle": Guide.angle(np.pi)}
        return {"lengthscale": survey.lengthscale(self.is_per_column("lengthscale", survey))}


def _over(numerator: Array, distance: Array) -> Array:
    """A slope that is infinite at r = 0, where it only ever multiplies zeros."""
    inverse = np.square(distance)
    inverse += np.finfo(distance.dtype).tiny
    return np.multiply(np.divide(distance, inverse, out=inverse), numerator, out=inverse)


class RBF(Stationary):
    """Infinitely smooth functions: k(r) = exp(−r²/2)."""

    smooth = True

    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        value = np.exp(-0.5 * squared_distance)
        return value, -0.5 * value


class _Matern(Stationary):
    nu: float

    def state_size(self) -> int:
        return round(self.nu + 0.5)

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        return [markov.matern(self.state_size(), steps, self.lengthscale)]


class Matern12(_Matern):
    """Continuous but rough functions: k(r) = exp(−r)."""

    nu, is_markov = 0.5, True

    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        r = np.sqrt(squared_distance)
        value = np.exp(-r)
        return value, _over(-0.5 * value, r)


class Matern32(_Matern):
    """Once-differentiable functions: k(r) = (1 + √3 r) exp(−√3 r)."""

    nu, is_markov, smooth = 1.5, True, True

    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        s = np.sqrt(3 * squared_distance)
        decay = np.exp(-s)
        return (1 + s) * decay, -1.5 * decay


class Matern52(_Matern):
    """Twice-differentiable functions: k(r) = (1 + √5 r + 5r²/3) exp(−√5 r)."""

    nu, is_markov, smooth = 2.5, True, True

    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        # In place, since this is the default kernel's inner loop.
        value = 5 * squared_distance
        slope = np.sqrt(value)
        decay = np.negative(slope)
        np.exp(decay, out=decay)
        slope += 1
        slope *= decay
        value *= decay
        value *= 1 / 3
        value += slope
        slope *= -5 / 6
        return value, slope


class Matern(_Matern):
    """Any smoothness ν, which is not fitted: k(r) = 2¹⁻ᵛ/Γ(ν) sᵛ Kᵥ(s), where s = √(2ν) r."""

    settings = ("nu",)

    def __init__(
        self, nu: float, lengthscale: Value = None, variance: Value = None, **options: Any
    ) -> None:
        if not (isinstance(nu, int | float | np.number) and 0 < nu <= MOST_ORDER):
            raise ValueError(
                f"nu is {nu!r}. Give a number above 0 and up to {MOST_ORDER}, or use RBF."
            )
        super().__init__(lengthscale, variance, **options)
        self.nu = float(nu)

    @property
    def is_markov(self) -> bool:  # type: ignore[override]
        return self.nu in (0.5, 1.5, 2.5)

    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        value, slope = matern_correlation(
            self.nu, math.sqrt(2 * self.nu) * np.sqrt(squared_distance)
        )
        return value, 2 * self.nu * slope


class RationalQuadratic(Stationary):
    """RBFs of many lengthscales, mixed: k(r) = (1 + r²/2α)^(−α)."""

    parameter_names = (*Stationary.parameter_names, "alpha")
    smooth = True
    alpha: Any

    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        alpha = float(self.alpha)
        u = squared_distance * (0.5 / alpha)
        log_base, inverse_base = np.log1p(u), 1 / (1 + u)
        value = np.exp(-alpha * log_base)
        return value, -0.5 * value * inverse_base, value * (u * inverse_base - log_base)

    def finest_scale(self) -> tuple[Any, float]:
        share = self.alpha / (1 + self.alpha)
        return self.lengthscale * np.sqrt(share), self.variance * share

    def guides(self, survey: Survey) -> dict[str, Guide]:
        meanings = ("the term is nearly a constant", "the term is an RBF")
        return super().guides(survey) | {"alpha": Guide.around(1.0, meanings=meanings)}


class Spherical(Stationary):
    """No correlation beyond the lengthscale: k(r) = 1 − 3r/2 + r³/2 for r < 1."""

    most_columns = 3

    def profile(self, squared_distance: Array) -> tuple[Array, ...]:
        r = np.sqrt(np.minimum(squared_distance, 1))
        return 1 - r * (1.5 - 0.5 * r * r), _over(0.75 * (r * r - 1), r)
