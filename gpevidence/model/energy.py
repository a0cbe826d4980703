"""A likelihood and its priors, as a function of the optimiser's coordinates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.target import Evaluation
from gpevidence.parameters import Layout


class LogLikelihood(NamedTuple):
    """A likelihood at one vector of natural values.

    Attributes:
        values: The vector, with whatever the likelihood solved for in closed form.
        slopes: Given each value's `stretch`, its change per unit of a coordinate, returns the
            gradient in those coordinates and, if asked and able, an estimate of minus the Hessian.
    """

    value: float
    values: Array
    slopes: Callable[[Array, bool], tuple[Array, Array | None]]
    rounding: float = 0.0
    rough: bool = False


class Likelihood(Protocol):
    solved: Array
    """A mask of the values that it always solves for, and so ignores."""

    def __call__(self, values: Array, rough: bool = False) -> LogLikelihood: ...


def carried(
    gradient: Array, curvature: Array | None, jacobian: Array
) -> tuple[Array, Array | None]:
    """Slopes in other coordinates."""
    return gradient @ jacobian, None if curvature is None else jacobian.T @ curvature @ jacobian


class Energy:
    """−log likelihood − log prior. Coordinates are the logs of positive values, and real values
    in units of their plausible range. Fixed and `held` entries stay at `values`."""

    def __init__(
        self, likelihood: Likelihood, layout: Layout, values: Array, held: Sequence[int] = ()
    ) -> None:
        self.likelihood, self.layout, self._values = likelihood, layout, values
        self._moves = layout.free.copy()
        self._moves[list(held)] = False
        self.searched = np.flatnonzero(self._moves & ~likelihood.solved)
        self._grid = np.ix_(self.searched, self.searched)
        self._positive = layout.positive[self.searched]
        self._all_positive = bool(self._positive.all())
        width = layout.span_high - layout.span_low
        self._unit = np.where(width > 0, 0.1 * width, 1.0)
        self._origin = layout.start[self.searched]
        self.lower, self.upper = self.point(layout.low), self.point(layout.high)
        middle = 0.5 * (self.point(layout.span_low) + self.point(layout.span_high))
        self.typical = np.where(self._positive, middle, np.nan)

    def point(self, values: Array) -> Array:
        own = values[..., self.searched]
        if self._all_positive:
            return np.log(own)
        real = (own - self._origin) / self._unit[self.searched]
        return np.where(self._positive, np.log(np.where(self._positive, own, 1)), real)

    def values(self, point: Array) -> Array:
        values = self._values.copy()
        if self._all_positive:
            values[self.searched] = np.exp(point)
        else:
            real = self._origin + point * self._unit[self.searched]
            values[self.searched] = np.where(self._positive, np.exp(point * self._positive), real)
        return self.layout.shares.scaled(values, self._moves)

    def inside(self, point: Array) -> Array:
        """`values`, exactly within the limits, which a round trip through logs is not."""
        values = self.values(point)
        return np.where(self._moves, values.clip(self.layout.low, self.layout.high), values)

    def stretch(self, values: Array) -> Array:
        return np.where(self.layout.positive, values, self._unit)

    def jacobian(self, values: Array) -> Array:
        """The slope of each natural value in each coordinate."""
        followed = self.layout.shares.jacobian(values, self._moves)
        return self.stretch(values)[:, None] * followed[:, self.searched]

    def __call__(self, point: Array, rough: bool = False) -> Evaluation:
        return self.evaluate(point, rough)[0]

    def evaluate(self, point: Array, rough: bool = False) -> tuple[Evaluation, Array]:
        """The evaluation, and the natural values, which include those solved for."""
        layout = self.layout
        with np.errstate(all="ignore"):
            found = self.likelihood(
                self.inside(point) if layout.has_priors else self.values(point), rough
            )
            energy = -found.value - layout.log_prior(found.values)
        if not abs(energy) < np.inf:
            raise NumericalError("The energy is not finite.")

        def slopes() -> tuple[Array, Array | None]:
            stretch = self.stretch(found.values)
            with np.errstate(all="ignore"):
                gradient, curvature = found.slopes(stretch, True)
                if layout.has_priors:
                    first, second = layout.prior_slopes(found.values, stretch)
                    gradient = gradient + first
                    if curvature is not None:
                        bend = -second - first * layout.positive
                        bend += layout.shares.totals(first) * found.values
                        curvature = curvature + np.diag(bend.clip(min=0))
                if layout.shares:
                    followed = layout.shares.jacobian(found.values, self._moves)
                    gradient, curvature = carried(gradient, curvature, followed)
            gradient = -gradient[self.searched]
            curvature = None if curvature is None else curvature[self._grid]
            if not np.isfinite(gradient.sum() + (0 if curvature is None else curvature.sum())):
                raise NumericalError("The gradient is not finite.")
            return gradient, curvature

        moved = self.point(found.values)
        return Evaluation(energy, moved, slopes, found.rounding, found.rough), found.values
