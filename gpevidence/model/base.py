"""The verbs that every model has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar, overload

import numpy as np

from gpevidence.checks import Array, Immutable, Seed, as_count
from gpevidence.inference.progress import Progress
from gpevidence.inference.search import Search, search
from gpevidence.inference.target import Stage
from gpevidence.model.energy import Energy, Likelihood
from gpevidence.model.fit import Fit
from gpevidence.numerics.threads import threads_for
from gpevidence.parameters import Layout, Values

FitType = TypeVar("FitType", bound=Fit)

# For each descent this many starts are drawn, and the best taken: a value costs little.
_DRAWS_PER_START = 4
_ONLY_ON_FITS = ("predict", "sample", "loo", "parameters", "log_marginal_likelihood")


class Rung(NamedTuple):
    """A `Stage` of the search, as functions of the best natural values so far."""

    likelihood: Callable[[Array], Likelihood]
    rows: int
    descents: int
    fresh_starts: Callable[[Array], Array] = lambda values: np.zeros((0, len(values)))


class Plan(NamedTuple):
    """Cheap stand-ins and then the likelihood itself, and the gain in nats at which to stop."""

    rungs: Sequence[Rung]
    tolerance: float


class Model(Immutable, ABC, Generic[FitType]):
    """Named parameters and a log likelihood."""

    _layout: Layout

    @abstractmethod
    def _likelihood(self, given: Array) -> Likelihood:
        """The likelihood as it stands. It may solve for values outside the mask `given`."""

    @abstractmethod
    def _plan(self, local: bool, rng: np.random.Generator) -> Plan | None:
        """How to search, or None if there is nothing to learn. `local` asks for one descent."""

    @abstractmethod
    def _fit_at(self, values: Array, given: Array, found: Search | None) -> FitType: ...

    def fit(
        self,
        start: Fit | Values | None = None,
        *,
        starts: int | None = None,
        seed: Seed = 0,
        progress: bool | None = None,
    ) -> FitType:
        """Minimise the energy, and return the fit. The model does not change.

        Args:
            start: An earlier fit, whose parameters are taken where name and shape match, or a
                dict of values. One descent from there takes the place of the search.
            starts: 1 for one descent from the starting values. More adds that many, less one, to
                the search, each followed on all the data.
            seed: For further starts and subsamples. The same seed gives the same fit.
            progress: Show a progress bar. By default, on long fits in a terminal or notebook.
        """
        layout, rng = self._layout, np.random.default_rng(seed)
        nothing_given = np.zeros(layout.size, bool)
        starts = None if starts is None else as_count(starts, "starts")
        plan = self._plan(starts == 1 or start is not None, rng)
        if plan is None:
            return self._fit_at(layout.start, nothing_given, None)
        packing = Energy(self._likelihood(nothing_given), layout, layout.start)
        first = layout.draw_starts(1 + _DRAWS_PER_START * (plan.rungs[0].descents - 1), rng)
        if start is not None:
            first[0] = self._warm_start(start)
        extra = layout.draw_starts(starts or 1, rng)[1:]

        def stage(rung: Rung) -> Stage:
            def objective(point: Array) -> Energy:
                return Energy(rung.likelihood(packing.values(point)), layout, layout.start)

            def fresh_starts(point: Array) -> Array:
                own = rung.fresh_starts(packing.values(point))
                return packing.point(
                    np.concatenate([own, extra]) if rung is plan.rungs[-1] else own
                )

            return Stage(objective, rung.rows, rung.descents, fresh_starts)

        with Progress("Fitting", progress) as bar:
            found = search(list(map(stage, plan.rungs)), packing.point(first), plan.tolerance, bar)
        with threads_for(plan.rungs[-1].rows):
            return self._fit_at(packing.inside(found.best.point), nothing_given, found)

    def _warm_start(self, start: Fit | Values) -> Array:
        layout = self._layout
        if isinstance(start, Fit):
            start = {
                name: value
                for name, value in start.parameters.items()
                if name in layout
                and np.shape(value) in ((), layout[name].shape)
                and (np.all(value > 0) or not layout[name].positive)
            }
        return layout.pack(start)[0].clip(layout.low, layout.high)

    def condition(self, values: Values | None = None) -> FitType:
        """A fit at the values as given, here or to the model. Nothing is optimised."""
        return self._fit_at(*self._layout.pack({} if values is None else values), None)

    @overload
    def energy(self, values: Values | None = None, gradient: Literal[False] = False) -> float: ...

    @overload
    def energy(self, values: Values | None, gradient: Literal[True]) -> tuple[float, Values]: ...

    @overload
    def energy(self, *, gradient: Literal[True]) -> tuple[float, Values]: ...

    def energy(self, values: Values | None = None, gradient: bool = False) -> Any:
        """−log likelihood − log of the priors given, with values as in `condition`.

        With `gradient`, also a dict of its derivative in each free parameter, in natural units.
        """
        layout = self._layout
        vector, given = layout.pack({} if values is None else values)
        with np.errstate(all="ignore"):
            found = self._likelihood(given)(vector)
            energy = -found.value - layout.log_prior(found.values)
            if not gradient:
                return energy
            ones = np.ones(layout.size)
            slope = found.slopes(ones, False)[0] + layout.prior_slopes(found.values, ones)[0]
        return energy, layout.unpack(-slope, free_only=True)

    def __getattr__(self, name: str) -> Any:
        kind = type(self).__name__
        if name in _ONLY_ON_FITS:
            raise AttributeError(
                f"A {kind} has no {name}: it never changes. Use what fit() returned, as in "
                f"fit = model.fit(); fit.{name}."
            )
        raise AttributeError(f"{kind!r} object has no attribute {name!r}")
