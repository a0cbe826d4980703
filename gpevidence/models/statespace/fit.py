"""A state-space model at one set of parameters: its states and forecasts."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpevidence.checks import Array, Immutable, as_count, read_only
from gpevidence.model import Fit, Prediction
from gpevidence.models.statespace.filtering import Series
from gpevidence.models.statespace.likelihood import filtering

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
        for part, means, covariances in parts:
            mean[part], covariance[part] = means[:, :size], covariances[:, :size, :size]
        self.mean, self.covariance = read_only(mean), read_only(covariance)
        self.std = read_only(np.sqrt(covariance.diagonal(axis1=1, axis2=2).clip(min=0)))

    def __repr__(self) -> str:
        return f"<States: mean and std of shape {self.mean.shape}, and covariance>"


class StateSpaceFit(Fit):
    """What `StateSpace.fit` and `StateSpace.condition` return."""

    model: "StateSpace"

    def _states(self, series: Series, smooth: bool) -> tuple[States, tuple[Array, ...]]:
        with np.errstate(all="ignore"):
            matrices = self.model._builder.linear(self._values, series)
            run = filtering(matrices, series, for_states=True)
            parts = run.smoothed() if smooth else run.filtered()
            return States(series.steps, len(matrices.diffuse), parts), matrices

    @cached_property
    def filtered(self) -> States:
        """The state at each step, given y up to and including that step."""
        return self._states(self.model._series, smooth=False)[0]

    @cached_property
    def smoothed(self) -> States:
        """The state at each step, given all of y."""
        return self._states(self.model._series, smooth=True)[0]

    @cached_property
    def fitted(self) -> Prediction:
        """The outputs at each step, gaps included, given all of y."""
        return self._outputs(self.model._series, slice(None))

    def forecast(self, steps: int = 1) -> Prediction:
        """The outputs at so many steps after the last row of y."""
        y = self.model._series.given
        future = np.full((as_count(steps, "steps"), y.shape[1]), np.nan)
        return self._outputs(Series(np.vstack([y, future])), slice(len(y), None))

    def _outputs(self, series: Series, steps: slice) -> Prediction:
        states, (_, Z, _, R, _, offset, *_) = self._states(series, smooth=True)
        stated = self.model._builder.stated(self._values, series).observation_noise.diagonal()
        Z = np.moveaxis(Z, -1, 0)
        mean = np.vecdot(Z, states.mean[:, None]) + offset.T
        variance = np.vecdot(Z @ states.covariance, Z) + (R.diagonal() - stated)
        shape = (-1, *self.model.y.shape[1:])
        each = np.broadcast_arrays(mean, variance, stated)
        mean, variance, noise = (array[steps].reshape(shape).copy() for array in each)
        return Prediction(mean, variance, noise)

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
