"""Local minimisation: L-BFGS whose first metric is the target's curvature, renewed at each step.

SciPy's L-BFGS-B takes a metric only as a change of coordinates, which is fixed for the whole run
and turns the box into a slanted one. `benchmarks/optimiser.py` measures the difference.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from gpevidence.checks import Array, NumericalError
from gpevidence.inference.step import State, Step, propose
from gpevidence.inference.target import Objective

MOST_STEPS = 500
_MOST_MEMORY, _SHORT_STEP = 30, 1.0
_FIRST_RADIUS, _SMALLEST_RADIUS = 1.5, 1e-9
# With no curvature to go by, a long first step could leap out of a narrow valley.
_BLIND_RADIUS = 0.01
# Once a step promises less than this many nats, the next point may be the last, so it is exact.
_NEARLY_DONE = 0.05
# Descents this close, in nats and in squared standard errors, are in one valley.
_SAME_ENERGY, _SAME_PLACE = 1.0, 2.0

Path = list[tuple[float, Array]]


class Descent:
    """A descent from one start, which can be stopped early and taken up again.

    Attributes:
        point, energy, curvature: Where it stands. The energy is infinite if it could not start.
        failure: Why the last evaluation that failed did so.
        path: The energy and the point at the start, and after each step that was accepted.
    """

    def __init__(self, start: Array) -> None:
        self.point, self.energy, self.curvature = start, np.inf, np.zeros((len(start), len(start)))
        self.converged = False
        self.evaluations = self.failures = 0
        self.failure = ""
        self.path: Path = []
        self._here: State | None = None
        self._history: list[State] = []
        self._memory = 1
        self._radius = _FIRST_RADIUS

    @property
    def last_seen(self) -> Array:
        """`point` may be a short step beyond this, and so over a wall in the energy."""
        return self.point if self._here is None else self._here.point

    def reaches(self, other: Self) -> bool:
        """Whether another descent is about to end where this one has."""
        gap = (other.point - self.point).clip(-3, 3)
        level = abs(other.energy - self.energy) < _SAME_ENERGY
        return bool(level and gap @ self.curvature @ gap < _SAME_PLACE)

    def run(
        self,
        objective: Objective,
        tolerance: float,
        *,
        exact: bool = True,
        most_steps: int = MOST_STEPS,
        known: Sequence[Self] = (),
        on_step: Callable[[float], None] = lambda energy: None,
    ) -> Self:
        """Go on until a step promises less than `tolerance`, or a `known` end is met.

        With `exact` it ends in full precision, unless rounding is far below the tolerance.
        """

        def visit(point: Array, rough: bool, ceiling: float = np.inf) -> State | None:
            self.evaluations += 1
            try:
                at = objective(point, rough)
                on_step(at.energy)
                if at.energy > ceiling + at.rounding:
                    return None
                return State(at.point, at.energy, *at.slopes(), at.rounding, at.rough)
            except NumericalError as error:
                self.failures, self.failure = self.failures + 1, str(error)
                return None

        here = self._here or visit(self.point, rough=True)
        if here is None:
            return self
        if self._here is None and here.curvature is None:
            self._radius = _BLIND_RADIUS
        self.converged = False
        for _ in range(most_steps):
            memory = _MOST_MEMORY if here.curvature is None else self._memory
            step = propose(objective, here, self._history[-memory:], self._radius)
            if self._here is None or here.point is not self._here.point:
                self.path.append((here.energy, here.point))
            self._here, self.point, self.energy = here, here.point, here.energy
            self.curvature = step.metric if here.curvature is None else here.curvature
            if any(other.reaches(self) for other in known):
                break
            done = step.gain < max(tolerance * min(1, self._radius), here.rounding)
            coarse = exact and here.rough and here.rounding > 0.25 * tolerance
            if (done or self._radius < _SMALLEST_RADIUS) and not coarse:
                self.converged = done
                # A short step that promises so little cannot lose more, so it is taken unseen.
                if done and step.length < 0.5 and step.gain > here.rounding:
                    self.point = step.target
                break
            rough = here.rough and not (coarse and (done or step.gain < _NEARLY_DONE))
            there = visit(step.target, rough, np.inf if done else here.energy + here.rounding)
            if there is None:
                self._misled(step)
                self._radius = 0.25 * min(self._radius, step.length)
                here = here._replace(rough=False) if done else here
                continue
            fall = here.energy - there.energy
            if fall + here.rounding < 0.25 * step.gain and not done:
                self._misled(step)
                self._radius = 0.5 * min(self._radius, max(step.length, 0.25 * self._radius))
            elif fall + here.rounding > 0.6 * step.gain:
                self._radius = min(
                    (4 if self._radius < 0.2 and here.curvature is None else 2) * self._radius,
                    step.most_radius,
                )
            self._history, here = [*self._history[1 - _MOST_MEMORY :], here], there
        return self

    def _misled(self, step: Step) -> None:
        """A curvature that misleads even a short step needs more of the past to correct it."""
        if step.gain < _SHORT_STEP:
            self._memory = min(2 * self._memory, _MOST_MEMORY)
