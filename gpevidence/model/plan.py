"""A model's plan for its search, in natural values, and how the optimiser is set to it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gpevidence.checks import Array
from gpevidence.inference.progress import Progress
from gpevidence.inference.search import Search, search
from gpevidence.inference.target import Stage
from gpevidence.model.energy import Energy, Likelihood
from gpevidence.parameters import Layout

Mode = Literal["search", "warm", "local"]
"""A whole search; a descent from a good start, with checks; or one descent and no more."""

_MOST_REFRESHES = 2


class Rung(NamedTuple):
    """A `Stage` of the search, as functions of the best natural values so far.

    `fresh_starts` is also given the likelihood that was built.
    """

    likelihood: Callable[[Array], Likelihood]
    rows: int
    descents: int
    fresh_starts: Callable[[Any, Array], list[Array]] = lambda likelihood, values: []
    repair: Callable[[Array], Array] = lambda values: values


class Plan(NamedTuple):
    """Cheap stand-ins and then the likelihood itself, and the gain in nats at which to stop.

    `is_stale` says whether the last rung should be built again, for these values. A model that
    has `tried` so many starts by its own means gives the best as `starts`, in place of draws.
    """

    rungs: Sequence[Rung]
    tolerance: float
    is_stale: Callable[[Array], bool] = lambda values: False
    starts: Array | None = None
    tried: int = 0

    @classmethod
    def one_descent(cls, likelihood: Likelihood, layout: Layout, tolerance: float) -> "Plan | None":
        """With no stand-ins, or None if nothing is free."""
        return cls([Rung(lambda near: likelihood, 0, 1)], tolerance) if layout.free.any() else None

    def run(self, packing: Energy, first: Array, extra: Array, progress: bool | None) -> Search:
        """From the `first` starts, with the `extra` ones joining on the last rung."""
        layout = packing.layout

        def as_points(starts: list[Array]) -> Array:
            return packing.point(
                np.reshape(starts, (-1, layout.size)).clip(layout.low, layout.high)
            )

        def stage(rung: Rung) -> Stage:
            def objective(point: Array) -> Energy:
                return Energy(rung.likelihood(packing.values(point)), layout, layout.start)

            def fresh_starts(energy: Any, point: Array) -> Array:
                own = rung.fresh_starts(energy.likelihood, packing.values(point))
                return as_points(own + list(extra) * (rung is self.rungs[-1]))

            def repair(point: Array) -> Array:
                return packing.point(rung.repair(packing.values(point)))

            return Stage(objective, rung.rows, rung.descents, fresh_starts, repair)

        with Progress("Fitting", progress) as bar:
            found = search(list(map(stage, self.rungs)), packing.point(first), self.tolerance, bar)
            found = found._replace(starts=found.starts + max(self.tried - len(first), 0))
            for _ in range(_MOST_REFRESHES):
                if self.is_stale(packing.values(found.best.point)):
                    again = search(
                        [stage(self.rungs[-1])], found.best.point[None], self.tolerance, bar
                    )
                    found = found.continued(again)
        return found
