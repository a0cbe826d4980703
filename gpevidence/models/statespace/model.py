"""A state-space model: the model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import signature

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, NumericalError, as_series
from gpevidence.checks.wording import counted
from gpevidence.inference.search import Search
from gpevidence.model import Fingerprint, Integrand, Mode, Model, Plan, Rung
from gpevidence.models.statespace.fit import StateSpaceFit
from gpevidence.models.statespace.likelihood import Builder, StateSpaceLikelihood
from gpevidence.models.statespace.ratio import scanned
from gpevidence.models.statespace.scales import noise_guides, real_guides
from gpevidence.models.statespace.series import Series
from gpevidence.models.statespace.system import System
from gpevidence.parameters import Guide, Layout, Value
from gpevidence.parameters.named import named_requests

_STARTS = 4
# Starts are tried on the beginning of a long series, and the best is carried up by this factor.
_FEWEST_STEPS, _GROWTH = 500, 8


class StateSpace(Model[StateSpaceFit]):
    """A hidden state that moves from step to step, and is seen through noise.

    Args:
        y: A row for each step, and a column for each output. NaN is a missing value.
        system: Takes the parameters by name, and returns a `System`.
        parameters: Their names, or a dict of each name's start or Parameter. Those that only
            scale a noise are kept positive, and start from the size of y's steps.
    """

    def __init__(
        self,
        y: ArrayLike,
        system: Callable[..., System],
        parameters: Mapping[str, Value] | Sequence[str] = (),
    ) -> None:
        if not callable(system):
            raise TypeError("system must be a function of the parameters that returns a System.")
        if isinstance(parameters, list | tuple):
            parameters = dict.fromkeys(parameters)
        self.y = as_series(y)
        self._series = series = Series(self.y.reshape(len(self.y), -1))
        self._fingerprint = Fingerprint.of(self.y[~np.isnan(self.y)])
        requests = named_requests(parameters)
        names = [request.name for request in requests]
        try:
            signature(system).bind(**dict.fromkeys(names))
        except TypeError as error:
            raise TypeError(f"system cannot take the parameters {names}: {error}.") from None

        def built(guides: dict[str, Guide]) -> Builder:
            layout = Layout(r._replace(guide=guides.get(r.name, r.guide)) for r in requests)
            return Builder(system, layout, names, series.steps)

        with np.errstate(all="ignore"):
            noises, self._powers = noise_guides(builder := built({}), series)
            builder = built(noises)
            if (builder.layout.free & (self._powers == 0)).any():
                with suppress(NumericalError):
                    likelihood = StateSpaceLikelihood(builder, series, self._powers)
                    builder = built(noises | real_guides(likelihood, builder, series))
            self._builder, self._layout = builder, builder.layout
            start = builder.linear(self._layout.start, Series(series.given[:1]), check=False)
        self._size, self._nonlinear = builder.size, builder.nonlinear
        self._diffuse = np.count_nonzero(start.diffuse)
        free = self._layout.free
        # Noises alone, started from the data, seldom have a second peak.
        only_noises = ((self._powers > 0) & ~self._layout.given)[free].all()
        self._starts = (1 if free.sum() <= 2 else 2) if only_noises else _STARTS
        self._exact = StateSpaceLikelihood(builder, series, self._powers)

    @property
    def kind(self) -> str:
        return "approximate" if self._nonlinear else "restricted" if self._diffuse else "exact"

    def _likelihood(self, given: Array) -> StateSpaceLikelihood:
        return self._exact

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        if not self._layout.free.any():
            return None

        def beginning(steps: int, near: Array) -> StateSpaceLikelihood:
            if steps == self._series.steps:
                return self._exact
            return StateSpaceLikelihood(
                self._builder, Series(self._series.given[:steps]), self._powers
            )

        lengths = [self._series.steps]
        while mode == "search" and lengths[0] >= _FEWEST_STEPS * _GROWTH:
            lengths.insert(0, lengths[0] // _GROWTH)
        starts = self._starts if mode == "search" else 1
        rungs = [
            Rung(partial(beginning, steps), 1, min(starts, 2) if rank else starts)
            for rank, steps in enumerate(lengths)
        ]
        plan = Plan(rungs, 1e-5 * max(1, self._series.steps / 1000))
        if (
            mode == "search"
            and starts == 1
            and self._layout.free.sum() == 2
            and not self._nonlinear
        ):
            series = self._series if len(rungs) == 1 else Series(self._series.given[: lengths[0]])
            with np.errstate(all="ignore"), suppress(NumericalError):
                return plan._replace(starts=scanned(self._builder, series, self._powers))
        return plan

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> StateSpaceFit:
        return StateSpaceFit(self, values, found)

    def _integrand(self, widen: bool) -> Integrand:
        return _StateSpaceIntegrand(self, widen)

    def _title(self) -> str:
        series = self._series
        method = "sigma-point filter" if self._nonlinear else "Kalman filter"
        return (
            f"State-space model of {counted(series.steps, 'step')}, "
            f"{counted(series.outputs, 'output')} and {counted(self._size, 'state')}: "
            f"{method} ({self.kind})"
        )


class _StateSpaceIntegrand(Integrand):
    survey_draws, survey_climbs, fewest_draws = 256, 8, 512
    rows, chunk = 1, 16

    def __init__(self, model: StateSpace, widen: bool) -> None:
        super().__init__(model._layout, model._exact, widen)
        self._model = model
        cost = model._series.steps * (500 if model._nonlinear else model._size)
        self.max_calls = int(np.clip(2e9 / cost, 10_000, 400_000))

    def hints(self, rng: np.random.Generator) -> Array:
        fit = self._model.fit(seed=rng, progress=False)
        self.own_calls += fit._search.evaluations if fit._search else 1
        return fit._values[None]
