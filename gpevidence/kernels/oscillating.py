"""Kernels with a period."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpevidence.checks import Array, as_count
from gpevidence.kernels import block as blocks
from gpevidence.kernels.base import Formula
from gpevidence.kernels.block import Block, Pairs, Partial, each_column
from gpevidence.kernels.distance import Distance
from gpevidence.kernels.markov import Steps, Term, coefficients, rotations
from gpevidence.kernels.survey import Survey
from gpevidence.numerics.linalg import matmul
from gpevidence.parameters import Guide, Value

_MOST_COMPONENTS = 200
# With fewer, the state would be small enough to be compiled afresh at each size.
_FEWEST_HARMONICS = 4


def _harmonics(lengthscale: float) -> int:
    """As many as leave out less than 10⁻¹⁶ of a periodic kernel's variance."""
    from scipy.special import ive

    enough = int(8.6 / lengthscale) + 10
    if lengthscale < 0.01:
        return enough
    return max(int(np.sum(ive(np.arange(1, enough), lengthscale**-2.0) > 3e-17)), _FEWEST_HARMONICS)


class Phase:
    """The angle 2π(a − b)/period along one column.

    Its sine and cosine come from the addition formulas: one sine a row, not one a pair.
    """

    def __init__(self, pairs: Pairs, column: int, period: float) -> None:
        self._pairs, self._column, self._period = pairs, column, period
        origin = pairs.B[..., :1, column]
        self._a: Array
        self._b: Array
        self._a, self._b = (
            np.stack([np.cos(angle), np.sin(angle)], axis=-2).astype(pairs.dtype)
            for X in (pairs.A, pairs.B)
            for angle in [(X[..., column] - origin) % period * (2 * np.pi / period)]
        )

    def cosine(self) -> Array:
        return matmul(self._a.mT, self._b)

    def sine(self) -> Array:
        turned = np.stack([self._a[..., 1, :], -self._a[..., 0, :]], axis=-1)
        return matmul(turned, self._b)

    def cycles(self) -> Array:
        return self._pairs.difference(self._column, self._period)


class Periodic(Formula):
    """Functions that repeat exactly: k = variance·exp(−2 Σₖ sin²(π(xₖ − x′ₖ)/pₖ)/ℓₖ²).

    The sum over columns keeps it positive definite in any dimension. The lengthscale has no
    unit: below 1 the cycle has fine detail, and far above 1 it is a sinusoid.
    """

    parameter_names = ("variance", "lengthscale", "period")
    per_column_names = ("lengthscale", "period")
    distances, is_markov = ("period",), True
    lengthscale: Any
    period: Any

    def __init__(
        self,
        period: Value = None,
        lengthscale: Value = None,
        variance: Value = None,
        **options: Any,
    ) -> None:
        super().__init__(variance, period=period, lengthscale=lengthscale, **options)

    def unscaled(self, pairs: Pairs) -> Block:
        lengthscales = each_column(self.lengthscale, pairs).tolist()
        periods = each_column(self.period, pairs).tolist()
        halves = [Phase(pairs, column, 2 * period) for column, period in enumerate(periods)]
        sines = [half.sine() for half in halves]
        terms = [sine * sine * (-2 / ell**2) for sine, ell in zip(sines, lengthscales, strict=True)]
        value = np.exp(sum(terms[1:], terms[0]))

        def partials() -> Iterator[Partial]:
            for term, ell in zip(terms, lengthscales, strict=True):
                yield Partial(value * term, -2 / ell)
            for half, sine, ell, period in zip(halves, sines, lengthscales, periods, strict=True):
                slope = value * sine * half.cosine() * half.cycles()
                yield Partial(slope, 8 * np.pi / (period * ell**2))

        def along(column: int, da: Any, db: Any) -> Array:
            rate = -4 * np.pi / (periods[column] * lengthscales[column] ** 2)
            return value * sines[column] * halves[column].cosine() * (rate * (da - db))

        return Block(value, partials, along)

    def state_size(self) -> int:
        return 1 + 2 * _harmonics(self.lengthscale)

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        """Its Fourier series. Harmonic j has the variance 2Iⱼ(x)e⁻ˣ, where x = 1/ℓ²."""
        from scipy.special import ive

        x, orders = self.lengthscale**-2.0, np.arange(_harmonics(self.lengthscale) + 1)
        shares = ive(orders, x).clip(min=1e-300)
        sizes = np.sqrt(np.where(orders, 2, 1) * shares)
        growth = (orders + x * (ive(orders + 1, x) / shares - 1)) / -self.lengthscale
        form = rotations if steps.multiplied else coefficients
        return form(steps, self.period, sizes[:, None], (sizes * growth)[:, None])

    def guides(self, survey: Survey) -> dict[str, Guide]:
        start = survey.shaped(math.sqrt(survey.width), self.is_per_column("lengthscale", survey))
        meanings = ("the cycle is a row of spikes", "there is no cycle along it")
        return {
            "lengthscale": Guide.around(start, span=2.5, limits=1e4, meanings=meanings),
            "period": survey.period(self.is_per_column("period", survey)),
        }


class SpectralMixture(Formula):
    """Cycles that each drift: k = Σ_q variance_q exp(−r_q²/2) Πₖ cos(2π(xₖ − x′ₖ)/p_qk).

    The variance has an entry for each component. The lengthscale and the period have shape
    (components, columns), or (components,) on one column. A number starts them all.
    """

    parameter_names = ("variance", "lengthscale", "period")
    settings = ("components",)
    several_variances = True
    lengthscale: Any
    period: Any

    def __init__(
        self,
        components: int = 2,
        period: Value = None,
        lengthscale: Value = None,
        variance: Value = None,
        **options: Any,
    ) -> None:
        super().__init__(variance, period=period, lengthscale=lengthscale, **options)
        self.components = as_count(components, "components")
        if self.components > _MOST_COMPONENTS:
            raise ValueError(f"components is {components:,}. It can be at most {_MOST_COMPONENTS}.")

    def block(self, pairs: Pairs) -> Block:
        return blocks.on_columns(self._waves, pairs, self._indices)

    def _waves(self, pairs: Pairs) -> Block:
        shape = (self.components, -1)
        rows = zip(self.lengthscale.reshape(shape), self.period.reshape(shape), strict=True)
        waves = [self._wave(pairs, lengthscale, period) for lengthscale, period in rows]
        scaled = [blocks.scale(*each) for each in zip(waves, self.variance, strict=True)]

        def partials() -> Iterator[Partial]:
            each, d = [list(block.partials()) for block in scaled], pairs.A.shape[-1]
            for group in (slice(1), slice(1, -d), slice(-d, None)):
                for own in each:
                    yield from own[group]

        return blocks.add(scaled)._replace(partials=partials)

    @staticmethod
    def _wave(pairs: Pairs, lengthscale: Array, periods: Array) -> Block:
        def cosine(column: int, period: float) -> Block:
            phase = Phase(pairs, column, period)
            factor = 2 * np.pi / period
            return Block(
                phase.cosine(),
                lambda: [Partial(phase.sine() * phase.cycles(), factor)],
                lambda moved, da, db: (
                    phase.sine() * (factor * (db - da)) if moved == column else 0.0
                ),
            )

        distance = Distance(pairs, lengthscale, smooth=True)
        envelope = np.exp(-0.5 * distance.squared)
        drift = Block(
            envelope,
            lambda: distance.partials(-0.5 * envelope),
            lambda *move: distance.along(-0.5 * envelope, *move),
        )
        return blocks.multiply([drift, *(cosine(*each) for each in enumerate(periods))])

    def guides(self, survey: Survey) -> dict[str, Guide]:
        each, count = survey.width > 1, self.components
        cycles = [survey.period(each) for _ in range(count)]
        # A further start gives one component to the trend, which the periodogram leaves out.
        period = _stacked(cycles)
        assert period.choices is not None
        choices = np.repeat([period.start], 2 * len(period.choices), axis=0)
        choices[0::2, -1], choices[1::2, -1] = period.span[1][-1], period.choices[:, -1]
        return {
            "variance": Guide.around(np.full(count, 1 / count)),
            "lengthscale": _stacked([survey.lengthscale(each)] * count),
            "period": replace(period, choices=choices),
        }


def _stacked(guides: list[Guide]) -> Guide:
    def pair(name: str) -> tuple[Array, Array]:
        low, high = zip(*(getattr(guide, name) for guide in guides), strict=True)
        return np.array(low), np.array(high)

    choices = [guide.choices for guide in guides if guide.choices is not None]
    fewest = min(map(len, choices), default=0)
    return replace(
        guides[0],
        start=np.array([guide.start for guide in guides]),
        span=pair("span"),
        limits=pair("limits"),
        choices=np.stack([each[:fewest] for each in choices], axis=1) if choices else None,
    )
