"""Each warp g, with its inverse and derivatives. `chain.py` continues the flexible ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpevidence.checks import Array, Immutable, as_count, as_numbers
from gpevidence.parameters import Guide, Value, checked_value

Extent = tuple[float, float]
_POWERS = np.linspace(-1, 3, 17)


class Image(NamedTuple):
    """g and log g′ at some values.

    `partials` gives the derivative of log g′ in the value, and then rows of the derivatives of g
    and of log g′ in each parameter. They need hold only within the extent of the data.
    """

    value: Array
    log_slope: Array
    partials: Callable[[], tuple[Any, Any, Any]]


class Warp(Immutable, ABC):
    """One with a `domain` sees y as it is. The others see it standardised, and so have no units."""

    parameter_names: ClassVar[tuple[str, ...]] = ()
    domain: Extent | None = None
    _extent: Extent

    @abstractmethod
    def image(self, u: Array) -> Image:
        """Every parameter must be a number by now."""

    @abstractmethod
    def inverse(self, g: Array) -> Array: ...

    def guides(self) -> dict[str, Guide]:
        return {}

    def trials(self) -> list[dict[str, Any]]:
        """Values, of which those that make y most nearly normal are the first start."""
        return [{}]

    def __repr__(self) -> str:
        given = ((key, value) for key, value in vars(self).items() if not key.startswith("_"))
        arguments = (f"{key}={value!r}" for key, value in given if value is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"


class Log(Warp):
    """For a positive y whose scatter grows in proportion to it: g = log y."""

    domain = (0.0, np.inf)

    def image(self, u: Array) -> Image:
        log = np.log(u)
        return Image(log, -log, lambda: (-1 / u, (), ()))

    def inverse(self, g: Array) -> Array:
        return np.exp(g)


class Logit(Warp):
    """For a y between two bounds: g = log((y − low)/(high − y))."""

    def __init__(self, low: float = 0.0, high: float = 1.0) -> None:
        self.low, self.high = as_numbers([low, high], "Logit's bounds").tolist()
        if not -np.inf < self.low < self.high < np.inf:
            raise ValueError(f"Logit's bounds are {low} and {high}. Put a finite low below high.")

    @property
    def domain(self) -> Extent:  # type: ignore[override]
        return self.low, self.high

    def image(self, u: Array) -> Image:
        below, above = np.log(u - self.low), np.log(self.high - u)
        log_slope = np.log(self.high - self.low) - below - above
        return Image(below - above, log_slope, lambda: (np.exp(-above) - np.exp(-below), (), ()))

    def inverse(self, g: Array) -> Array:
        return self.low + (self.high - self.low) * np.exp(-np.logaddexp(0, -g))


def _turning_point(power: float, logs: Extent) -> float:
    """The log beyond which a power is continued, on the side where it would level off. It is where
    the slope in the log has halved since the last datum, so it recedes as the power nears 0."""
    return (logs[0] if power > 0 else logs[1]) - np.log(2) / power


def _power(log: Array, power: float, logs: Extent) -> tuple[Array, Array]:
    """(xᵖ − 1)/p and the log of its slope. It goes on as a log toward 0, and a line toward ∞."""
    if not power:
        return log, -log
    turn = _turning_point(power, logs)
    inside = np.maximum(log, turn) if power > 0 else np.minimum(log, turn)
    beyond = log - inside if power > 0 else np.expm1(log - inside)
    value = np.expm1(power * inside) / power + np.exp(power * inside) * beyond
    return value, power * inside - (log if power > 0 else inside)


def _log_of_root(g: Array, power: float, logs: Extent) -> Array:
    """The inverse of `_power`."""
    if not power:
        return g
    turn = _turning_point(power, logs)
    edge = np.expm1(power * turn) / power
    inside = np.maximum(g, edge) if power > 0 else np.minimum(g, edge)
    beyond = (g - inside) * np.exp(-power * turn)
    return np.log1p(power * inside) / power + (beyond if power > 0 else np.log1p(beyond))


def _slope_in_power(log: Array, power: Any) -> Array:
    x = power * log
    small = np.abs(x) < 1e-3
    exact = (x * np.exp(x) - np.expm1(x)) / np.where(small, 1, x * x)
    return log * log * np.where(small, 1 / 2 + x / 3 + x * x / 8, exact)


class _Power(Warp):
    parameter_names = ("power",)

    def __init__(self, power: Value = None) -> None:
        self.power: Any = checked_value(power, "A warp's power", positive=False)

    def guides(self) -> dict[str, Guide]:
        meanings = ("y is very skewed to the right", "y is very skewed to the left")
        return {"power": Guide(1.0, (-0.5, 1.5), (-4.0, 6.0), False, None, meanings, (0.5, 1.0))}

    def trials(self) -> list[dict[str, Any]]:
        return [{"power": power} for power in _POWERS]


class BoxCox(_Power):
    """For a positive y: g = (yᵖ − 1)/p, which is the log at power 0 and no warp at 1."""

    domain = (0.0, np.inf)

    @property
    def _unit(self) -> tuple[float, Extent]:
        """The log that is subtracted, so that no power overflows, and the extent about it."""
        low, high = np.log(self._extent)
        return (low + high) / 2, ((low - high) / 2, (high - low) / 2)

    def image(self, u: Array) -> Image:
        middle, logs = self._unit
        log = np.log(u) - middle
        value, log_slope = _power(log, self.power, logs)

        def partials() -> tuple[Any, Any, Any]:
            return (self.power - 1) / u, [_slope_in_power(log, self.power)], [log]

        return Image(value, log_slope - middle, partials)

    def inverse(self, g: Array) -> Array:
        middle, logs = self._unit
        return np.exp(middle + _log_of_root(g, self.power, logs))


class YeoJohnson(_Power):
    """For a skewed y of any sign: Box–Cox of 1 + |u|, at the power above 0 and 2 − it below."""

    def _sides(self) -> list[tuple[float, Extent]]:
        reach = np.log1p(np.abs(self._extent))
        return [(self.power, (0.0, reach[1])), (2 - self.power, (0.0, reach[0]))]

    def image(self, u: Array) -> Image:
        log, sign = np.log1p(np.abs(u)), np.where(u < 0, -1, 1)
        above, below = (_power(log, *side) for side in self._sides())
        value, log_slope = np.where(u < 0, below, above)

        def partials() -> tuple[Any, Any, Any]:
            power = 1 + sign * (self.power - 1)
            return (self.power - 1) / (1 + np.abs(u)), [_slope_in_power(log, power)], [sign * log]

        return Image(sign * value, log_slope, partials)

    def inverse(self, g: Array) -> Array:
        above, below = (np.expm1(_log_of_root(np.abs(g), *side)) for side in self._sides())
        return np.where(g < 0, -below, above)


class SinhArcsinh(Warp):
    """g = sinh(tail·arcsinh(u) − skew). A `tail` below 1 suits heavy tails (Jones and Pewsey)."""

    parameter_names = ("skew", "tail")

    def __init__(self, skew: Value = None, tail: Value = None) -> None:
        self.skew: Any = checked_value(skew, "SinhArcsinh's skew", positive=False)
        self.tail: Any = checked_value(tail, "SinhArcsinh's tail")

    def image(self, u: Array) -> Image:
        inner, squares = np.arcsinh(u), 1 + u * u
        w = self.tail * inner - self.skew
        log_slope = np.log(self.tail / 2) + np.logaddexp(w, -w) - 0.5 * np.log(squares)

        def partials() -> tuple[Any, Any, Any]:
            cosh, tanh = np.cosh(w), np.tanh(w)
            bend = self.tail * tanh / np.sqrt(squares) - u / squares
            return bend, [-cosh, cosh * inner], [-tanh, 1 / self.tail + tanh * inner]

        return Image(np.sinh(w), log_slope, partials)

    def inverse(self, g: Array) -> Array:
        return np.sinh((np.arcsinh(g) + self.skew) / self.tail)

    def guides(self) -> dict[str, Guide]:
        skews = ("y is very skewed to the left", "y is very skewed to the right")
        tails = ("y has very heavy tails", "y has very light tails")
        return {
            "skew": Guide(0.0, (-1.0, 1.0), (-3.0, 3.0), False, None, skews, (0.0, 1.0)),
            # Below this the inverse grows so fast that a prediction's mean is all tail.
            "tail": Guide(1.0, (0.5, 1.5), (0.2, 5.0), meanings=tails, prior=(1.0, 0.4)),
        }

    def trials(self) -> list[dict[str, Any]]:
        return [{"skew": s, "tail": t} for s, t in product(np.linspace(-1, 1, 5), (0.5, 1.0))]


class Tanh(Warp):
    """Snelson's sum of steps, for any shape: g = u + Σ height·tanh(steepness·(u − centre))."""

    parameter_names = ("height", "steepness", "centre")

    def __init__(
        self, terms: int = 2, height: Value = None, steepness: Value = None, centre: Value = None
    ) -> None:
        self.terms = as_count(terms, "terms")
        self.height: Any = checked_value(height, "Tanh's height")
        self.steepness: Any = checked_value(steepness, "Tanh's steepness")
        self.centre: Any = checked_value(centre, "Tanh's centre", positive=False)

    def image(self, u: Array) -> Image:
        a, b, c = (getattr(self, key).reshape(-1, *[1] * u.ndim) for key in self.parameter_names)
        tanh = np.tanh(b * (u - c))
        flat = 1 - tanh * tanh
        slope = 1 + np.sum(a * b * flat, axis=0)

        def partials() -> tuple[Any, Any, Any]:
            bend = -2 * a * b * tanh * flat
            of_value = np.concatenate([tanh, a * flat * (u - c), -a * b * flat])
            of_slope = np.concatenate([b * flat, a * flat + bend * (u - c), -b * bend])
            return np.sum(b * bend, axis=0) / slope, of_value, of_slope / slope

        return Image(u + np.sum(a * tanh, axis=0), np.log(slope), partials)

    def inverse(self, g: Array) -> Array:
        # Between these knots the slope changes by a tenth at most, and beyond them not at all,
        # so two of Newton's steps take an interpolated start to rounding error.
        knots = np.unique(self.centre + np.linspace(-20, 20, 801)[:, None] / self.steepness)
        u = np.interp(g, self.image(knots).value, knots)
        for _ in range(2):
            image = self.image(u)
            u = u - (image.value - g) * np.exp(-image.log_slope)
        return u

    def guides(self) -> dict[str, Guide]:
        ones, centres = np.ones(self.terms), np.linspace(-1.5, 1.5, self.terms + 2)[1:-1]
        heights = ("the step adds nothing", "the steps are all that counts")
        # A sheer step at any one value of y would make the likelihood infinite.
        slopes = ("the step is a straight line", "y crowds at one value")
        sides = ("the step is below all of y", "the step is above all of y")
        return {
            "height": Guide(0.5 * ones, (0.1, 3.0), (1e-6, 1e3), True, None, heights, (0.5, 1.0)),
            "steepness": Guide(ones, (0.5, 3.0), (0.05, 10.0), True, None, slopes, (1.0, 0.7)),
            "centre": Guide(centres, (-1.5, 1.5), (-6.0, 6.0), False, None, sides, (centres, 1.0)),
        }
