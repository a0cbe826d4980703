"""The winner's fit by marginal likelihood, carried up to all the rows as far as time allows."""

import time
from contextlib import suppress

import numpy as np

from gpevidence.checks import Array
from gpevidence.gp.fit import GPFit
from gpevidence.gp.model import GP
from gpevidence.gp.observations import Observations
from gpevidence.gp.search.clock import Clock, OutOfTime
from gpevidence.gp.search.design import Design
from gpevidence.gp.search.study import Study, general_filter
from gpevidence.inference.descent import Descent
from gpevidence.inference.search import Search
from gpevidence.model import Energy
from gpevidence.numerics.threads import threads_for
from gpevidence.solvers.dense import Dense
from gpevidence.solvers.statespace import Kalman

_GROWTH = 4
_STAND_IN_TOLERANCE = 0.5
# A rung is worth starting if there is time for this many steps on it.
_FEWEST_STEPS = 3
# A factorisation's share of a step, which also finds the gradient and the curvature.
_FACTORISATION = 0.4


class Refit:
    """Each rung has more rows than the last, whose pace says whether there is time for it.

    Attributes:
        fit: On all the rows.
        design: At its values.
        complete: Whether the time left it as it would have been with no limit.
    """

    def __init__(
        self, study: Study, design: Design, data: Observations, clock: Clock, seed: int
    ) -> None:
        self._study, self.design, self._clock = study, design, clock
        self._rng, self._pace = np.random.default_rng(seed), (0.0, 1, 1.0)
        self.complete, rows = True, len(study.data.rows.y)
        model = self._model(study.data, study.options.get("solver", "auto"))
        sizes = [] if data is study.data else [len(data.rows.y)]
        while sizes and 2 * _GROWTH * sizes[-1] <= rows:
            sizes.append(_GROWTH * sizes[-1])
        for size in sizes:
            if size > sizes[0] and not self._has_time(size, _FEWEST_STEPS, model):
                break
            some = study.sample(size, self._rng) if size > sizes[0] else data
            self._descend(self._stand_in(some, model), model)
        dense = isinstance(model._structure.solver, Dense) and model._solver_option == "auto"
        if dense and rows > 3000 and self._step(rows) * _FACTORISATION > clock.left:
            model, self.complete = self._model(study.data, "vecchia"), False
        found = None
        if not sizes or self._has_time(rows, _FEWEST_STEPS, model):
            found = self._descend(model, model)
        values, search = found or (self.design.vector(model), None)
        with threads_for(rows):
            self.fit: GPFit = model._fit_at(values, np.zeros(len(values), bool), search)

    def _model(self, data: Observations, solver: object) -> GP:
        model = self._study.model(self.design, data, solver)
        if solver == "auto" and isinstance(model._structure.solver, Kalman):
            structure = model._structure._replace(solver=general_filter())
            return model._replace(_structure=structure)._on(data)
        return model

    def _stand_in(self, data: Observations, final: GP) -> GP:
        """With the last rung's solver, so that its pace is a guide."""
        solver = final._structure.solver
        return self._study.model(self.design, data, "vecchia" if solver.name == "auto" else solver)

    def _step(self, rows: int) -> float:
        """The seconds that one is expected to take."""
        seconds, timed, power = self._pace
        return float(seconds * (rows / timed) ** power)

    def _has_time(self, rows: int, steps: int, final: GP) -> bool:
        last = _FACTORISATION * self._step(len(final._data.rows.y))
        enough = steps * self._step(rows) + last < self._clock.left
        self.complete &= enough
        return enough

    def _descend(self, model: GP, final: GP) -> tuple[Array, Search] | None:
        if (plan := model._plan("local", self._rng)) is None:
            return None
        layout, values, rows = model._layout, self.design.vector(model), len(model._data.rows.y)
        energy = Energy(plan.rungs[-1].likelihood(values), layout, layout.start)
        descent, times = Descent(energy.point(values)), [time.time()]
        power = 2.4 if isinstance(model._structure.solver, Dense) else 1.0

        def on_step(level: float) -> None:
            times.append(time.time())
            if len(times) > 2:  # the first has no gradient, and may have waited for Numba
                self._pace = float(np.median(np.diff(times[1:]))), rows, power
                last = _FACTORISATION * self._step(len(final._data.rows.y))
                self._clock.sooner(self._pace[0] + last).step()

        tolerance, finished = plan.tolerance if model is final else _STAND_IN_TOLERANCE, False
        with suppress(OutOfTime), threads_for(rows):
            descent.run(energy, tolerance, exact=model is final, on_step=on_step)
            finished = True
        if len(times) == 2:
            self._pace = time.time() - times[0], rows, power
        self.complete &= finished
        if descent.energy == np.inf:
            return None
        values = layout.wrapped(energy.inside(descent.point))
        self.design = self.design.at(model, values)
        return values, Search(descent, 1, descent.evaluations, descent.failures, ([descent.path],))
