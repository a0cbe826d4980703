"""An ODE model: the model."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array, NumericalError, as_choice, as_count
from gpevidence.checks.wording import counted
from gpevidence.inference.search import Search
from gpevidence.model import (
    Distribution,
    Fingerprint,
    Integrand,
    LogLikelihood,
    Mode,
    Model,
    Plan,
    Prediction,
    Rung,
)
from gpevidence.models.ode.fit import ODEFit
from gpevidence.models.ode.function import Argument, RightHandSide
from gpevidence.models.ode.likelihood import ODELikelihood
from gpevidence.models.ode.observations import Observations, as_states, as_times
from gpevidence.models.ode.prediction import LogNormalPrediction
from gpevidence.models.ode.requests import initial_requests, noise_requests
from gpevidence.models.ode.solver import Solver
from gpevidence.models.ode.status import STALLED
from gpevidence.parameters import Layout, Value
from gpevidence.parameters.named import named_requests

# An oscillator has a peak for each way of being out of step, and few starts lead to the highest.
_STARTS, _STARTS_BY_SCIPY = 96, 12
_TOLERANCE = 1e-7


class ODE(Model[ODEFit]):
    """States that follow dy/dt = rhs(t, y, **parameters), some of which are seen through noise.

    Args:
        t: The times of the observations, in any order. They may repeat.
        y: A dict or frame by state name, or an array with a row for each time. NaN is a gap.
        rhs: Takes the time, an array of the states, and the parameters by name. Returns the
            derivatives as a list, tuple or array.
        parameters: Each name's start or Parameter.
        initial: Each state's name, in the order of rhs, with its start or Parameter at t0. None
            starts from its first observation.
        t0: The initial time. By default, the earliest of t.
        noise: A variance that all states share, or a dict by state. By default each has its own.
        distribution: Of the noise: "normal", or "lognormal", where it is added to the logs.
        observed: The states in the columns of an array, or the columns of a frame to use.
        breaks: Times at which rhs jumps. They are needed only for the very briefest of pulses.
        tolerance: The most relative error in a step. Precise observations tighten it.
        max_steps: A solution that needs more steps than this has stalled.
    """

    t: Array
    y: Array
    t0: float
    states: tuple[str, ...]
    observed: tuple[str, ...]
    distribution: str
    _data: Observations
    _exact: ODELikelihood

    def __init__(
        self,
        t: ArrayLike,
        y: Any,
        rhs: Callable[..., Any],
        parameters: Mapping[str, Value],
        initial: Mapping[str, Value],
        *,
        t0: float | None = None,
        noise: Value | Mapping[str, Value] = None,
        distribution: str = "normal",
        observed: str | Sequence[str] | None = None,
        breaks: ArrayLike = (),
        tolerance: float = 1e-6,
        max_steps: int = 100_000,
    ) -> None:
        if not (isinstance(initial, Mapping) and initial and all(map(_is_name, initial))):
            raise TypeError(
                "initial must be a dict with every state by name, in the order of rhs, as in "
                '{"prey": Parameter(30.0, fixed=True), "predator": None}.'
            )
        if not (isinstance(tolerance, Real) and 1e-12 <= float(tolerance) <= 1e-2):
            raise ValueError(f"tolerance is {tolerance!r}. Give a number from 1e-12 to 0.01.")
        if not (t0 is None or (isinstance(t0, Real) and np.isfinite(float(t0)))):
            raise ValueError(f"t0 is {t0!r}. Give a finite number, in the units of t.")
        self.distribution = as_choice(distribution, "distribution", ("normal", "lognormal"))
        states = list(initial)
        self._data = data = Observations(t, y, states, observed, distribution == "lognormal")
        self.t, self.y, self.t0 = data.t, data.y, float(data.t.min() if t0 is None else t0)
        self.states, self.observed = tuple(states), tuple(data.names)
        as_times(self.t, "t", self.t0)
        self._fingerprint = Fingerprint.of(data.given)

        rates, firsts = named_requests(parameters), initial_requests(initial, data)
        noises, noise_names = noise_requests(noise, data)
        if clash := {each.name for each in rates} & {each.name for each in firsts + noises}:
            raise ValueError(f"parameters has {clash.pop()!r}, a name that is taken. Rename it.")
        self._layout = layout = Layout(rates + firsts + noises)
        variances = [each.value for each in noises]
        self._stated = {
            "parameters": {each.name: each.value for each in rates},
            "initial": {name: each.value for name, each in zip(states, firsts, strict=True)},
            "noise": variances[0]
            if noises[0].name == "noise"
            else dict(zip(data.names, variances, strict=True)),
        }
        slots = [(each.name, layout[each.name]) for each in rates]
        arguments = [Argument(name, s.where.start, s.where.stop, s.shape) for name, s in slots]
        moving = np.zeros(layout.size, bool)
        for each in rates + firsts:
            moving[layout[each.name].where] = True
        jumps = as_times(breaks, "breaks") if np.size(breaks) else np.zeros(0)
        solver = Solver(
            RightHandSide(rhs, states, arguments),
            layout.draw_starts(4, np.random.default_rng(0)),
            np.array([layout[each.name].where.start for each in firsts]),
            data.sizes(len(states)),
            self.t0,
            jumps[jumps > self.t0],
            as_count(max_steps, "max_steps"),
        )
        places = np.array([layout[name].where.start for name in noise_names])
        moving = np.flatnonzero(moving & layout.free)
        self._exact = ODELikelihood(solver, data, layout, places, moving, float(tolerance))

    @cached_property
    def _slow(self) -> bool:
        """Whether SciPy solves many of the plausible values."""
        exact = self._exact
        if exact.solver.compiled[0] is None:
            return True
        rows = self._layout.draw_starts(16, np.random.default_rng(0))
        found = exact.solver(rows[:, None], exact.times, exact.tolerances(rows))
        return bool(found.by_scipy.mean() > 0.25)

    def _likelihood(self, given: Array) -> ODELikelihood:
        return self._exact

    def _plan(self, mode: Mode, rng: np.random.Generator) -> Plan | None:
        if mode != "search" or not self._layout.free.any():
            return Plan.one_descent(self._exact, self._layout, _TOLERANCE)
        starts = _STARTS_BY_SCIPY if self._slow else _STARTS
        return Plan([Rung(lambda near: self._exact, 1, starts)], _TOLERANCE)

    def _fit_at(self, values: Array, given: Array, found: Search | None) -> ODEFit:
        return ODEFit(self, values, self._exact(values).value, found)

    def _integrand(self, widen: bool) -> Integrand:
        return _ODEIntegrand(self, widen)

    def _trajectories(self, rows: Array, t: ArrayLike) -> Array:
        """Of shape (rows, times, states). The steps stop at the model's own times too."""
        times, exact = as_times(t, "t", self.t0), self._exact
        stops = np.concatenate([times, exact.times[exact.times < times.max()]])
        states, statuses, _ = exact.solver(rows[:, None], stops, exact.tolerances(rows))
        if failed := np.count_nonzero(statuses):
            share = f", for {failed} of {len(rows)} draws" * (len(rows) > 1)
            raise NumericalError(
                f"There is no trajectory up to t={times.max()}{share}: "
                f"{self._failure(statuses.max())}. Ask for earlier times."
            )
        return states[:, : len(times), 0]

    def _predictions(self, rows: Array, t: ArrayLike, states: Any) -> list[Distribution]:
        flat = self.y.ndim == 1 if states is None else isinstance(states, str)
        names = as_states(self.observed if states is None else states, "states", self.states)
        chosen = np.array([self.states.index(name) for name in names])[0 if flat else slice(None)]
        noises = np.zeros((len(rows), len(self.states)))
        noises[:, list(map(self.states.index, self.observed))] = rows[:, self._exact.noises]
        each = zip(self._trajectories(rows, t)[..., chosen], noises[:, chosen], strict=True)
        if self._data.logged:
            return [LogNormalPrediction(path, noise) for path, noise in each]
        return [Prediction(path, np.zeros(path.shape), noise) for path, noise in each]

    def _failure(self, status: int) -> str:
        if status == STALLED:
            return "the solution stalls, or needs more than max_steps"
        return "the solution blows up, or rhs is not finite"

    def _title(self) -> str:
        values = counted(len(self._data.values), "value")
        noise = self.distribution.replace("log", "log-")
        return (
            f"ODE model of {', '.join(self.observed)} ({values}): "
            f"{counted(len(self.states), 'state')}, {noise} noise"
        )


def _is_name(key: object) -> bool:
    return isinstance(key, str)


class _ODEIntegrand(Integrand):
    rows, prediction_draws, fewest_draws = 1, 400, 2048

    def __init__(self, model: ODE, widen: bool) -> None:
        super().__init__(model._layout, model._exact, widen)
        self._model, self.batch = model, model._exact.batch
        if model._slow:
            self.survey_draws, self.survey_climbs, self.fewest_draws = 256, 8, 512
            self.max_calls, self.chunk = 50_000, 16

    def with_slopes(self, sampled: Array) -> LogLikelihood:
        """A solution that fails is counted."""
        found = super().with_slopes(sampled)
        if found.value == -np.inf:
            return found._replace(value=self.log_likelihoods(sampled[None])[0])
        return found

    def hints(self, rng: np.random.Generator) -> Array:
        try:
            fit = self._model.fit(seed=rng, progress=False)
        except NumericalError:  # the survey of the prior looks harder
            return super().hints(rng)
        self.own_calls += fit._search.evaluations if fit._search else 1
        return fit._values[None]

    def doubt(self, sampled: Array, log_matters: float) -> str:
        rows, batch = self.full(sampled), self._model._exact.batch
        self.own_calls += 2 * len(rows)
        if np.abs(batch(rows, 100) - batch(rows)).mean() > 0.02:
            return "integration error moves the likelihood; give the model a smaller tolerance"
        return super().doubt(sampled, log_matters)

    def predict(
        self, sampled: Array, X: Any, states: Any = None, **options: Any
    ) -> Sequence[Distribution]:
        if options:
            raise TypeError(f"predict has no option {next(iter(options))!r}. It takes states.")
        return self._model._predictions(self.full(sampled), X, states)
