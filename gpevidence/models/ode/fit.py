"""An ODE model at one set of parameters: its trajectories."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gpevidence.checks import Array
from gpevidence.model import Distribution, Fit

if TYPE_CHECKING:
    from gpevidence.models.ode.model import ODE

_NOTICEABLE = 0.01


class ODEFit(Fit):
    """What `ODE.fit` and `ODE.condition` return."""

    model: "ODE"

    def trajectory(self, t: ArrayLike | None = None) -> dict[str, Array]:
        """Every state by name, at any times from t0 on. By default, at the model's own."""
        solution = self.model._trajectories(self._values[None], self.model.t if t is None else t)
        return dict(zip(self.model.states, solution[0].T, strict=True))

    def predict(self, t: ArrayLike, *, states: str | Sequence[str] | None = None) -> Distribution:
        """New observations at these times, with the parameters taken as known.

        Args:
            states: One name, for a number at each time, or several, for a column each. By default
                those that were observed. One that was not has no noise.
        """
        return self.model._predictions(self._values[None], t, states)[0]

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        likelihood, values = self.model._exact, self._values[None]
        solver = likelihood.solver
        found = solver(values[None], likelihood.times, likelihood.tolerances(values))
        if reason := solver.compiled[1]:
            yield f"SciPy solves it, far more slowly, since Numba cannot compile rhs: {reason}."
        elif found.by_scipy[0]:
            yield "The equations are stiff here, so SciPy solves them."
        if found.statuses[0]:
            yield f"The likelihood is zero: {self.model._failure(found.statuses[0])}."
        elif self.log_likelihood == -np.inf and self.model.distribution == "lognormal":
            yield "The likelihood is zero: an observed state is not positive."
        elif (shift := abs(likelihood.batch(values, 100)[0] - self.log_likelihood)) > _NOTICEABLE:
            yield (
                f"Integration error moves the log likelihood by about {shift:.2g}. Build the model "
                "with a smaller tolerance, or with breaks where rhs jumps."
            )
