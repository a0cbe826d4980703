"""A state-space model at one set of parameters: its states and forecasts."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpevidence.checks import Array, Immutable, as_count, read_only
from gpevidence.inference.search import Search
from gpevidence.model import Fit, Prediction
from gpevidence.models.statespace.filtering import Filtering
from gpevidence.models.statespace.likelihood import filtering
from gpevidence.models.statespace.series import Series
from gpevidence.models.statespace.system import Matrices

if TYPE_CHECKING:
    from gpevidence.models.statespace.model import StateSpace

# Steps × states² × parameters, up to which the exact Hessian takes about a second.
_CHEAP_HESSIAN = 2e7


class States(Immutable):
    """A normal distribution of the state at each step.

    Attributes:
        mean, std: Of shape (steps, states).
        covariance: Of shape (steps, states, states).
    """

    def __init__(self, steps: int, size: int, parts: Iterator[tuple[slice, Array, Array]]) -> None:
        mean, covariance = np.empty((steps, size)), np.empty((steps, size, size))
        with np.errstate(all="ignore"):
            for part, means, covariances in parts:
                mean[part], covariance[part] = means[:, :size], covariances[:, :size, :size]
        self.mean, self.covariance = read_only(mean), read_only(covariance)
        self.std = read_only(np.sqrt(covariance.diagonal(axis1=1, axis2=2).clip(min=0)))

    def __repr__(self) -> str:
        return f"<States: mean and std of shape {self.mean.shape}, and covariance>"


class StateSpaceFit(Fit):
    """What `StateSpace.fit` and `StateSpace.condition` return."""

    model: "StateSpace"

    def __init__(self, model: "StateSpace", values: Array, search: Search | None) -> None:
        with np.errstate(all="ignore"):
            self._linear = model._builder.linear(values, model._series)
            self._filtering = filtering(self._linear, model._series)
            super().__init__(model, values, self._filtering.log_likelihood, search)

    @cached_property
    def _run(self) -> Filtering:
        with np.errstate(all="ignore"):
            return self._filtering.for_states()

    @cached_property
    def filtered(self) -> States:
        """The state at each step, given y up to and including that step."""
        return States(len(self.model.y), self.model._size, self._run.filtered())

    @cached_property
    def smoothed(self) -> States:
        """The state at each step, given all of y."""
        return States(len(self.model.y), self.model._size, self._run.smoothed())

    @cached_property
    def fitted(self) -> Prediction:
        """The outputs at each step, gaps included, given all of y."""
        stated = self.model._builder.stated(self._values, self.model._series)
        return self._outputs(self.smoothed, stated, self._linear)

    def forecast(self, steps: int = 1) -> Prediction:
        """The outputs at so many steps after the last row of y."""
        model, steps = self.model, as_count(steps, "steps")
        future = Series(np.full((steps, model._series.outputs), np.nan))
        with np.errstate(all="ignore"):
            start = self._run.end(model._size)
            stated, linear = model._builder.continued(self._values, future, len(model.y), start)
        states = States(steps, model._size, filtering(linear, future).filtered())
        return self._outputs(states, stated, linear)

    def _outputs(self, states: States, stated: Matrices, linear: Matrices) -> Prediction:
        """What the linear system has beyond the stated noise is a nonlinear function's spread."""
        Z, noise = linear.observation.transpose(2, 0, 1), stated.observation_noise.diagonal()
        mean = np.vecdot(Z, states.mean[:, None]) + linear.offset.T
        spread = linear.observation_noise.diagonal() - noise
        variance = np.vecdot(Z @ states.covariance, Z) + spread
        each = mean, variance, noise + np.zeros(mean.shape)
        return Prediction(*(array.reshape(-1, *self.model.y.shape[1:]) for array in each))

    @property
    def _hessian_is_cheap(self) -> bool:
        model = self.model
        step = 500 * len(self._energy.searched) if model._nonlinear else 4 + model._size**2
        return model._series.steps * step * len(self._energy.searched) <= _CHEAP_HESSIAN

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        series, diffuse = self.model._series, self.model._diffuse
        if missing := series.values.size - series.count:
            yield f"Missing values: {missing:,} of {series.values.size:,}."
        if diffuse:
            yield (
                f"Diffuse states: {diffuse}. The likelihood is restricted to what y says beyond "
                "where they start."
            )
