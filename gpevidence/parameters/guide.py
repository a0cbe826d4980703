"""What the data suggest for one parameter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpevidence.checks import Array
from gpevidence.parameters.shares import LEAST_SHARE


@dataclass(frozen=True)
class Guide:
    """Starting values and limits in the data's own units. Arrays have the parameter's shape.

    Attributes:
        start: The first starting value.
        span: The plausible range, from which further starts are drawn.
        limits: The search stays inside these, unless the user's value, bounds or prior say more.
        positive: Whether the parameter is positive, or any real number.
        choices: Further starts, along the first axis, in place of draws from `span`.
        meanings: What it means for the parameter to end at its low and at its high limit.
        prior: The median and width of the default prior for evidence, which is normal, in the log
            if `positive`. None if the user must give one.
        distribution, wider: A default prior of any other kind, and the same twice as wide.
        floor, ceiling: No prior has mass beyond these.
        circle: The length of a full turn, if it is an angle.
        simplex: Whether it is shares that sum to 1 along its last axis.
    """

    start: Any
    span: tuple[Any, Any]
    limits: tuple[Any, Any]
    positive: bool = True
    choices: Array | None = None
    meanings: tuple[str, str] = ("the data would take it lower", "the data would take it higher")
    prior: tuple[Any, Any] | None = None
    floor: float = 0.0
    ceiling: float = np.inf
    circle: float = 0.0
    simplex: bool = False
    distribution: Any = None
    wider: Any = None

    @classmethod
    def around(cls, start: Any, span: float = 3.0, limits: float = 1e6, **more: Any) -> "Guide":
        """A positive parameter that is plausible, and allowed, within these factors of `start`."""
        more.setdefault("prior", (start, 1.0))
        return cls(start, (start / span, start * span), (start / limits, start * limits), **more)

    @classmethod
    def real(cls, centre: Any, spread: Any, **more: Any) -> "Guide":
        return cls(
            centre, (centre - spread, centre + spread), (-np.inf, np.inf), positive=False, **more
        )

    @classmethod
    def angle(cls, turn: float, shape: tuple[int, ...] = ()) -> "Guide":
        start = np.full(shape, 0.1 * turn)[()]
        return cls(start, (0.0, turn), (-np.inf, np.inf), positive=False, circle=turn)

    @classmethod
    def shares(cls, start: Array, **more: Any) -> "Guide":
        """Their default prior is the flat Dirichlet."""
        more.setdefault("meanings", ("the data would take it to 0", "the data would take it to 1"))
        return cls(np.asarray(start), (0.02, 0.98), (LEAST_SHARE, 1.0), simplex=True, **more)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Further starts, stratified over the span. An array's entries move mostly together."""
        shape = np.shape(self.start)
        if self.choices is not None:
            return np.resize(self.choices, (count, *shape))
        if self.simplex:
            return rng.dirichlet(np.full(shape[-1], 2.0), (count, *shape[:-1]))
        level = ((rng.permutation(count) + 0.5) / count).reshape(count, *[1] * len(shape))
        if shape:
            level = level + 0.3 * rng.uniform(-1, 1, (count, *shape))
        low, high = self.span
        return low * (high / low) ** level if self.positive else low + (high - low) * level
