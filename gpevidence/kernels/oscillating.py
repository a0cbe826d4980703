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
from gpevidence.kernels.survey import Survey
from gpevidence.numerics.linalg import matmul
from gpevidence.parameters import Guide, Value


class _Phase:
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
        halves = [_Phase(pairs, column, 2 * period) for column, period in enumerate(periods)]
        sines = [half.sine() for half in halves]
        terms = [sine * sine * (-2 / ell**2) for sine, ell in zip(sines, lengthscales, strict=True)]
        value = np.exp(sum(terms[1:], terms[0]))

        def partials() -> Iterator[Partial]:
            for term, ell in zip(terms, lengthscales, strict=True):
                yield Partial(value * term, -2 / ell)
            for half, sine, ell, period in zip(halves, sines, lengthscales, periods, strict=True):
                slope = value * sine * half.cosine() * half.cycles()
                yield Partial(slope, 8 * np.pi / (period * ell**2))

        return Block(value, partials)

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

    def block(self, pairs: Pairs) -> Block:
        pairs = pairs.on(self._indices)
        shape = (self.components, -1)
        rows = zip(self.lengthscale.reshape(shape), self.period.reshape(shape), strict=True)
        waves = [self._wave(pairs, lengthscale, period) for lengthscale, period in rows]
        scaled = [blocks.scale(*each) for each in zip(waves, self.variance, strict=True)]

        def partials() -> Iterator[Partial]:
            each, d = [list(block.partials()) for block in scaled], pairs.A.shape[-1]
            for group in (slice(1), slice(1, -d), slice(-d, None)):
                for own in each:
                    yield from own[group]

        return Block(blocks.add(scaled).value, partials)

    @staticmethod
    def _wave(pairs: Pairs, lengthscale: Array, periods: Array) -> Block:
        def cosine(column: int, period: float) -> Block:
            phase = _Phase(pairs, column, period)
            factor = 2 * np.pi / period
            return Block(phase.cosine(), lambda: [Partial(phase.sine() * phase.cycles(), factor)])

        distance = Distance(pairs, lengthscale, smooth=True)
        envelope = np.exp(-0.5 * distance.squared)
        drift = Block(envelope, lambda: distance.partials(-0.5 * envelope))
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


class SHO(Formula):
    """A damped oscillator driven by noise, with an undamped period and a quality factor Q.

    With t = 2π|x − x′|/period, γ = 1/2Q and η = √(1 − γ²),
    k = variance·exp(−γt)(cos ηt + γ/η·sin ηt), continued through η = 0 to Q < ½.
    """

    parameter_names = ("variance", "period", "quality")
    most_columns = 1
    period: Any
    quality: Any

    def __init__(
        self, period: Value = None, quality: Value = None, variance: Value = None, **options: Any
    ) -> None:
        super().__init__(variance, period=period, quality=quality, **options)

    def unscaled(self, pairs: Pairs) -> Block:
        t = np.abs(pairs.difference(0, self.period / (2 * np.pi)))
        damping = 0.5 / float(self.quality)
        z = 1 - damping**2
        eta = math.sqrt(abs(z))
        # `even` is exp(−γt) cos ηt, and `odd` is exp(−γt) sin(ηt)/η.
        if z > 0:
            decay = np.exp(-damping * t)
            if eta > 0.1:
                phase = _Phase(pairs, 0, self.period / eta)
                cosine, sine = phase.cosine(), phase.sine() * np.sign(phase.cycles())
            else:  # near critical damping the sine must be accurate relative to its own size
                cosine, sine = np.cos(eta * t), np.sin(eta * t)
            even, odd = decay * cosine, decay * sine / eta
        else:
            decay = np.exp(t / -(damping + eta))
            odd = decay * (np.expm1(-2 * eta * t) / (-2 * eta) if eta else t)
            even = decay - eta * odd

        def partials() -> Iterator[Partial]:
            yield Partial(odd * t, 1 / self.period)
            if abs(z) > 1e-6:
                slope = (odd - t * even) / z
            else:  # its series about critical damping
                slope = np.exp(-damping * t) * t * t * t * (1 / 3 - z * t * t / 30)
            yield Partial(slope, -2 * damping**2)

        return Block(even + damping * odd, partials)

    def guides(self, survey: Survey) -> dict[str, Guide]:
        meanings = ("the term is a Matern12, with no cycle", "the term is a pure sinusoid")
        quality = Guide(2.0, (0.3, 20.0), (1e-4, 1e6), meanings=meanings, prior=(2.0, 2.0))
        return {"period": survey.period(per_column=False), "quality": quality}
