"""The stochastically driven harmonic oscillator."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.kernels.base import Formula
from gpevidence.kernels.block import Block, Pairs, Partial
from gpevidence.kernels.markov import LONG_AGO, ONE, Slope, Steps, Term, combination, turn
from gpevidence.kernels.oscillating import Phase
from gpevidence.kernels.survey import Survey
from gpevidence.parameters import Guide, Value


class SHO(Formula):
    """A damped oscillator driven by noise, with an undamped period and a quality factor Q.

    With t = 2π|x − x′|/period, γ = 1/2Q and η = √(1 − γ²),
    k = variance·exp(−γt)(cos ηt + γ/η·sin ηt), continued through η = 0 to Q < ½.
    Below, `even` is exp(−γt) cos ηt, and `odd` is exp(−γt) sin(ηt)/η.
    """

    parameter_names = ("variance", "period", "quality")
    most_columns, is_markov = 1, True
    period: Any
    quality: Any

    def __init__(
        self, period: Value = None, quality: Value = None, variance: Value = None, **options: Any
    ) -> None:
        super().__init__(variance, period=period, quality=quality, **options)

    @property
    def _rates(self) -> tuple[float, float]:
        """γ and |η|."""
        damping = 0.5 / float(self.quality)
        return damping, math.sqrt(abs(1 - damping**2))

    def _overdamped(self, t: Array) -> tuple[Array, Array]:
        """`even` and `odd`."""
        damping, eta = self._rates
        decay = np.exp(t / -(damping + eta))
        odd = decay * (np.expm1(-2 * eta * t) / (-2 * eta) if eta else t)
        return decay - eta * odd, odd

    def _slope_in_damping(self, t: Array, even: Array, odd: Array) -> Array:
        damping = self._rates[0]
        if abs(z := 1 - damping**2) > 1e-6:
            return (odd - t * even) / z
        return np.exp(-damping * t) * t * t * t * (1 / 3 - z * t * t / 30)  # near critical damping

    def unscaled(self, pairs: Pairs) -> Block:
        t = np.abs(pairs.difference(0, self.period / (2 * np.pi)))
        damping, eta = self._rates
        if damping < 1:
            decay = np.exp(-damping * t)
            if eta > 0.1:
                phase = Phase(pairs, 0, self.period / eta)
                cosine, sine = phase.cosine(), phase.sine() * np.sign(phase.cycles())
            else:  # near critical damping the sine must be accurate relative to its own size
                cosine, sine = np.cos(eta * t), np.sin(eta * t)
            even, odd = decay * cosine, decay * sine / eta
        else:
            even, odd = self._overdamped(t)

        def partials() -> Iterator[Partial]:
            yield Partial(odd * t, 1 / self.period)
            yield Partial(self._slope_in_damping(t, even, odd), -2 * damping**2)

        def along(column: int, da: Any, db: Any) -> Array:
            return odd * np.sign(pairs.difference(0, 1.0)) * (2 * np.pi / self.period * (db - da))

        return Block(even + damping * odd, partials, along)

    def state_size(self) -> int:
        return 2

    def unscaled_terms(self, steps: Steps) -> list[Term]:
        """Position and speed: A = even·I + odd·(F + γI), where F = [[0, 1], [−1, −2γ]]."""
        damping, eta = self._rates
        slowest = damping if damping < 1 else 1 / (damping + eta)
        t = np.minimum(steps.lengths * (2 * np.pi / self.period), LONG_AGO / slowest)
        exponent, g, unit = -slowest * t, damping, 1.0
        if damping < 1:
            basis, unit = turn(eta, t), 1 / eta
            basis *= np.exp(exponent)
            basis[0] += np.expm1(exponent, out=exponent)
        else:
            basis = np.array([np.expm1(exponent), self._overdamped(t)[1]])
        matrices = np.array([[1.0, 0, 0, 1], [unit * x for x in (slowest, 1, -1, slowest - 2 * g)]])

        def slopes() -> Iterator[Slope]:
            odd = unit * basis[1]
            even = 1 + (basis[0] if damping < 1 else basis[0] - (damping - slowest) * odd)
            parts = np.array([t * even, t * odd, self._slope_in_damping(t, even, odd), odd])
            in_time = np.array([[0, 1, -1, -2 * g], [-1, -g, g, 2 * g * g - 1]])  # F and F² + γF
            yield Slope(0, combination(in_time / -self.period, parts[:2]))
            corner = [0, 0, 0, -1]
            in_damping = np.array([corner, [0, -1, 1, 2 * g], [1, g, -g, -g * g], corner])
            yield Slope(1, combination(-2 * g * g * in_damping, parts))

        return [Term(combination(matrices, basis), ONE, slopes)]

    def guides(self, survey: Survey) -> dict[str, Guide]:
        meanings = ("the term is a Matern12, with no cycle", "the term is a pure sinusoid")
        quality = Guide(2.0, (0.3, 20.0), (1e-4, 1e6), meanings=meanings, prior=(2.0, 2.0))
        return {"period": survey.period(per_column=False), "quality": quality}
