"""The default priors' distribution. SciPy's takes longer to freeze, and to call, than a small
likelihood, and a kernel search makes thousands."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy  # which loads scipy.special on first use

from gpevidence.checks import Array


class Normal:
    """Stands for a frozen `stats.norm` or, if `positive`, `stats.lognorm`, of this median."""

    def __init__(self, median: Any, width: Any, positive: bool) -> None:
        self._centre = np.log(median) if positive else median
        self._width, self._positive = width, positive
        self.dist = SimpleNamespace(name="lognorm" if positive else "norm")
        self.args: tuple[Any, ...] = (width,) if positive else (median, width)
        self.kwds = {"scale": median} if positive else {}

    def _score(self, value: Array) -> Array:
        with np.errstate(divide="ignore"):
            raw = np.log(np.maximum(value, 0.0)) if self._positive else value
        return (raw - self._centre) / self._width

    def _value(self, score: Array) -> Array:
        raw = self._centre + self._width * score
        return np.exp(raw) if self._positive else raw

    def support(self) -> tuple[float, float]:
        return 0.0 if self._positive else -np.inf, np.inf

    def cdf(self, value: Array) -> Array:
        return scipy.special.ndtr(self._score(value))

    def sf(self, value: Array) -> Array:
        return scipy.special.ndtr(-self._score(value))

    def ppf(self, level: Array) -> Array:
        return self._value(scipy.special.ndtri(level))

    def isf(self, level: Array) -> Array:
        return self._value(-scipy.special.ndtri(level))

    def logpdf(self, value: Array) -> Array:
        z = self._score(value)
        # Of a positive value, the density has the Jacobian 1/value = exp(−centre − width·z).
        half, shift = (z / 2 + self._width, self._centre) if self._positive else (z / 2, 0.0)
        return -z * half - shift - np.log(np.sqrt(2 * np.pi) * self._width)
